"""The survey: its command, its stored figures, and their table and chart on the board."""

import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from fibbench.report.survey import read_survey
from fibbench.tools.shortcuts.audit.card import render_card
from fibbench.tools.shortcuts.audit.survey import write_chart
from support import REPOSITORY
from support.benchmarks import WORDS, questions
from support.pages import parse, section, table_rows

SURVEY = Path("results/survey")
FROZEN = REPOSITORY / "tests/frozen/survey-1"


def publish(name, samples, size=None):
    """Write a benchmark's list under lists/, and its task file where the survey looks."""
    rows = [
        {"id": s.id, "video": s.video, "q": s.text, "options": s.options, "a": s.target, "type": s.category}
        for s in samples
    ]
    for folder in (Path("lists", name), SURVEY / "tasks"):
        folder.mkdir(parents=True, exist_ok=True)
    Path("lists", name, "rows.json").write_text(json.dumps(rows))
    (SURVEY / "tasks" / f"{name}.toml").write_text(
        f'size = {size or len(rows)}\n[columns]\nid = "id"\nquestion = "q"\noptions = "options"\n'
        'answer = "a"\ncategory = "type"\n[[lists]]\ntable = "rows.json"\n'
    )


@pytest.fixture
def lists():
    """Two benchmarks whose lists have one file name."""
    publish("long", questions(0, 200, "longest", 0.7))
    publish("fair", questions(1, 200))


def test_a_survey_stores_what_an_audit_finds_and_the_board_shows_it(cli, lists):
    publish("cut", questions(2, 50), size=200)
    done = cli("survey", "--data", "lists")
    assert done.code == 0, done.err
    assert "beats chance on 1 of 2 test sets" in done.out
    assert "No whole list was found of" in done.out
    assert sorted(path.name for path in SURVEY.glob("*.*")) == [
        *("chart.svg", "fair.json", "fair.md", "long.json", "long.md")
    ]
    stored = "".join(path.read_text() for path in SURVEY.glob("*.*"))
    assert not {*WORDS, *(f"q{n}" for n in range(200))} & set(re.findall(r"\w+", stored))

    audit = cli("audit", "--task", SURVEY / "tasks/long.toml", "--data", "lists/long", "--json").json
    figure = "{value:.1f} [{low:.1f}, {high:.1f}]".format(**audit["levels"][1])
    assert cli("leaderboard", "--output", "LEADERBOARD.md", "--html", "site").code == 0
    board = Path("LEADERBOARD.md").read_text()
    lead = "{:.1f} [{:.1f}, {:.1f}]".format(
        *(audit["levels"][1][end] - audit["chance"] for end in ("value", "low", "high"))
    )
    assert f"| [long](results/survey/long.md) | {figure} | {audit['chance']:.1f} | {lead} |" in board
    assert "](results/survey/chart.svg)" in board
    assert "learns from the test set's other items, so it shows what a model could exploit" in board
    on_site = section(parse(Path("site/index.html")), "scores-without-watching")
    assert [row[0] for row in table_rows(on_site)] == ["long", "fair"]
    for chart in (on_site, ElementTree.parse(SURVEY / "chart.svg").getroot()):
        chances = [float(mark.get("x1")[:-1]) for mark in chart.iterfind(".//*[@class='baseline']")]
        scores = [float(dot.get("cx")[:-1]) for dot in chart.iterfind(".//*[@cx]")]
        assert len(chances) == 2
        assert scores[0] - chances[0] > 3 * abs(scores[1] - chances[1])


def test_a_survey_of_one_task_keeps_the_others_and_the_users_files(cli, lists):
    cli("survey", "--data", "lists")
    before = {path: path.read_bytes() for path in SURVEY.glob("*.*")}
    again = cli("survey", "--data", "lists", "--task", SURVEY / "tasks/fair.toml", "--json")
    assert again.json["task"] == "fair"
    assert {path: path.read_bytes() for path in SURVEY.glob("*.*")} == before
    for name in ("fair.md", "fair.json", "chart.svg"):
        (SURVEY / name).write_text("{}")
        refused = cli("survey", "--data", "lists")
        assert (refused.code, name in refused.err, (SURVEY / name).read_text()) == (2, True, "{}")
        (SURVEY / name).unlink()


def test_what_is_absent_is_refused_by_name(cli):
    Path("empty").mkdir()
    assert "No benchmark's list was found" in cli("survey", "--data", "empty").err
    assert "nowhere is not a folder" in cli("survey", "--data", "nowhere").err
    assert "holds no list of tomato" in cli("survey", "--data", "empty", "--task", "tomato").err
    assert not Path("results").exists()


def test_figures_of_version_1_open_and_later_ones_are_refused(cli):
    shutil.copytree(FROZEN, SURVEY)
    stored = json.loads((SURVEY / "long.json").read_text())
    assert (
        f"| long | {stored['levels'][1]['score']['value']:.1f} [" in cli("leaderboard", "--output", "-").out
    )
    (SURVEY / "long.json").write_text(json.dumps(stored | {"schema": 2}))
    assert "Upgrade fibbench" in cli("leaderboard").err


def test_the_committed_cards_and_chart_follow_from_the_committed_figures():
    survey = read_survey(REPOSITORY / "results")
    names = {each.figures.task for each in survey}
    assert names >= {path.stem for path in (REPOSITORY / SURVEY).glob("tasks/*.toml")}
    assert len({name.split("-")[0] for name in names}) >= 14
    assert all(each.card.read_text("utf-8") == render_card(each.figures) for each in survey)
    write_chart(survey, Path("chart.svg"))
    assert Path("chart.svg").read_text("utf-8") == (REPOSITORY / SURVEY / "chart.svg").read_text("utf-8")
