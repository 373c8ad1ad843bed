"""Scores by category, chance and warnings."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import fibbench
from fibbench.records import SampleRow, record_run
from fibbench.report.summary import print_runs
from support import REPOSITORY
from support.layouts import COLOURS, video, write
from support.records import HOSTILE, rows_of, setup_of

RESULTS = Path("results")
RANKS = [1, 2, 1, 1, 7, 1, 3, 1, 1, 2] * 3


def categorised():
    """Twelve samples of two options, twelve of five, and six with no category; the last twenty are kept."""
    kinds = [("why", 50)] * 12 + [(HOSTILE, 20)] * 12 + [("", 25)] * 6
    rows = [replace(row, category=c, chance=p) for row, (c, p) in zip(rows_of(RANKS), kinds, strict=True)]
    return rows, {"debiased": {row.id for row in rows[10:]}}


def test_a_category_scores_as_a_run_on_its_samples_alone(tmp_path):
    rows, splits = categorised()
    lost = SampleRow("lost", "g", "c0", status="missing", category="why", chance=100)
    summary = record_run(tmp_path, setup_of(task_notes=["Odd."]), [*rows, lost], splits).summary
    assert set(summary["categories"]) == {"why", HOSTILE}
    assert summary["categories"]["why"] == record_run(tmp_path, setup_of(), rows[:12], splits).scores
    assert summary["categories"][HOSTILE]["full"]["top1"]["value"] == pytest.approx(100 * 8 / 12)
    assert summary["chance"] == pytest.approx((12 * 50 + 12 * 20 + 6 * 25) / 30)
    assert summary["split_chance"] == {"debiased": pytest.approx((2 * 50 + 12 * 20 + 6 * 25) / 20)}
    assert summary["category_chance"] == {"why": 50, HOSTILE: 20}
    assert summary["warnings"] == [
        "Odd.",
        "1 of 31 test items are missing or unreadable, and are left out.",
    ]


def test_the_terminal_and_the_report_show_chance_and_categories(cli, capsys):
    run = record_run(RESULTS, setup_of(), *categorised())
    print_runs([run], verbose=True)
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["chance", "33.0", "24.5"] in lines
    assert ["why", "58.3", "50.0", "12"] in [line[:2] + line[-2:] for line in lines]
    cli("report", run.run_dir, "--output", "page.html")
    page = Path("page.html").read_text()
    assert "Top-1 by category" in page
    assert HOSTILE not in page


@pytest.mark.parametrize(
    "edit",
    [
        lambda document: document.update(chance=1),
        lambda document: document["categories"].pop("why"),
        lambda document: document["categories"]["why"]["full"]["top1"].update(value=60),
    ],
)
def test_check_covers_chance_and_categories(cli, edit):
    file = record_run(RESULTS, setup_of(), *categorised()).run_dir / "run.json"
    assert cli("leaderboard").code == cli("leaderboard", "--check").code == 0
    edit(document := json.loads(file.read_text()))
    file.write_text(json.dumps(document))
    assert "does not follow" in cli("leaderboard", "--check").err


def test_older_records_get_chance_where_it_can_be_known(tmp_path):
    frozen = REPOSITORY / "tests/frozen/records-1"
    chances = {"toy-retrieval/*": 12.5, "demo-fib/*": pytest.approx(100 / 15), "demo/*_reverse_*": 25}
    for pattern, chance in chances.items():
        (folder,) = frozen.glob(pattern)
        summary = fibbench.load_run(folder).summary
        assert (summary["chance"], summary["categories"]) == (chance, {})
    shutil.copy(folder / "run.json", tmp_path)
    assert fibbench.load_run(tmp_path).summary["scores"] == summary["scores"]
    # A sample of a dataset may lack classes, and a linear probe did not record how many there were.
    assert record_run(tmp_path, setup_of(task_standard_size=False), rows_of(RANKS)).summary["chance"] is None


def test_a_task_files_categories_reach_runs_and_imports_and_only_then_change_ids(cli, tmp_path):
    lines = ["video,label,light"]
    for colour in COLOURS:
        for light in ("day", "night", ""):
            video(tmp_path / f"{colour}{light}.mp4", colour)
            lines.append(f"{colour}{light},{colour},{light}")
    spec = 'table = "t.csv"\ntest_share = 1\n[columns]\nlabel = "label"\n'
    answers = "id,prediction\n" + "".join(f"{c}day,{c}\n{c}night,red\n{c},{c}\n" for c in COLOURS)
    write(tmp_path, {"t.csv": "\n".join(lines), "p.csv": answers, "task.toml": spec})
    run = ("run", "--model", "support.layouts:NamesColours", "--workers", 0, "--json", "--task", "task.toml")
    run += ("--protocol", "zero-shot")
    plain = cli(*run).json
    write(tmp_path, {"task.toml": spec + 'category = "light"'})
    ran, imported = cli(*run).json, cli("score", "p.csv", "--name", "x", "--json", "--task", "task.toml").json
    assert ran["scores"]["full"].pop("mean_category")["value"] == 100
    assert (plain["categories"], plain["scores"]) == ({}, ran["scores"])
    assert plain["id"] != ran["id"]
    assert {name: scores["full"]["n"] for name, scores in ran["categories"].items()} == {"day": 3, "night": 3}
    night, day = (imported["categories"][name]["full"]["top1"]["value"] for name in ("night", "day"))
    assert [night, day, ran["chance"], imported["chance"]] == pytest.approx([100 / 3, 100, 100 / 3, 100 / 3])
