"""Runs that take no rank."""

import csv
import json
from pathlib import Path

import pytest

import fibbench
from fibbench.records import SampleRow, exclusions, record_run
from fibbench.records.schema import Exclusion
from fibbench.report.board import build_board
from fibbench.report.summary import print_runs
from support import REPOSITORY
from support.boards import board_ranks
from support.records import setup_of

RESULTS = Path("results")


def answering(targets, predictions, model="m", results=RESULTS, **fields):
    """A run with one letter for each answer; `?` is an unreadable reply."""
    rows = [
        SampleRow(f"s{i:03}", f"g{i}", target, None if said == "?" else said, 1 if said == target else None)
        for i, (target, said) in enumerate(zip(targets, predictions, strict=True))
    ]
    setup = setup_of(model, **{"protocol_depth": 1} | fields)
    return record_run(results, setup, rows, {"debiased": {row.id for row in rows[::2]}})


@pytest.mark.parametrize(
    ("targets", "predictions", "fields", "reason"),
    [
        ("abcd" * 25, "a" * 100, {}, "'a' comes first for 100 of 100 items, but is right for only 25"),
        ("abcd" * 25, "z" * 51 + "b" * 49, {}, "'z' comes first for 51"),
        ("abcd" * 25, "a" * 63 + "b" * 37, {}, "'a' comes first for 63"),
        ("abcd" * 25, "a" * 62 + "b" * 38, {}, None),
        ("ab" * 50, "a" * 70 + "b" * 30, {}, None),
        ("a" * 90 + "b" * 10, "a" * 93 + "b" * 7, {}, None),
        ("a" * 90 + "b" * 10, "a" * 100, {}, "right for only 90"),
        ("abab", "aaaa", {}, None),
        ("abcd" * 25, "abcd" * 10 + "a" * 60, {}, None),
        ("abcd" * 25, "abcd" * 2 + "a" * 92, {}, "'a' comes first for 94"),
        ("abcd" * 25, "a" * 100, {"ablation": "blind"}, None),
        ("abcd" * 25, "abcd" * 20 + "?" * 20, {}, "20 of 100 replies"),
        ("abcd" * 25, "abcd" * 20 + "?" * 20, {"ablation": "blind"}, "20 of 100 replies"),
        ("abcd" * 25, "abcd" * 20 + "a" + "?" * 19, {}, None),
        ("abcd" * 25, "abcd" * 10 + "?" * 60, {"protocol_depth": None}, None),
        ("abcd", "abc?", {}, None),
        ("abcd", "????", {}, "4 of 4 replies"),
    ],
)
def test_what_is_degenerate(tmp_path, targets, predictions, fields, reason):
    summary = answering(targets, predictions, results=tmp_path, **fields).summary
    assert list(summary["exclusions"]) == (["degenerate"] if reason else [])
    assert [reason in sentence for sentence in summary["warnings"]] == ([True] if reason else [])


def test_a_degenerate_run_is_marked_everywhere_and_moves_no_rank(cli, capsys):
    targets = "aaaaaabcde" * 20
    stuck = answering(targets, "a" * 200, "stuck")
    assert "degenerate" in capsys.readouterr().err
    weak = answering(targets, "bcdeaebcab" * 20, "weak")
    print_runs([stuck, weak], verbose=True)
    assert "stuck (degenerate): the answer 'a' comes first for 200" in capsys.readouterr().out
    (ranking,) = build_board(RESULTS).rankings
    assert [(row.name, board_ranks(row)) for row in ranking.rows] == [
        ("weak", {"full": 1, "debiased": 1}),
        ("stuck", {}),
    ]

    assert cli("leaderboard", "--html", "site", "--output", "board.md").code == 0
    assert "| - | [stuck]" in Path("board.md").read_text()
    for page in (Path("board.md"), Path("site/index.html"), *Path("site").rglob("*stuck*.html")):
        assert "comes first for 200 of 200 items" in page.read_text()
    assert "60.0 (degenerate)" in cli("leaderboard", "--format", "latex").out
    lines = csv.DictReader(cli("leaderboard", "--format", "csv").out.splitlines())
    assert {line["model"]: line["labels"] for line in lines} == {"stuck": "degenerate", "weak": ""}
    assert "degenerate" in cli("compare", stuck.run_dir, weak.run_dir).err
    assert set(fibbench.load_results(RESULTS).query("model == 'stuck'").labels) == {"degenerate"}


@pytest.mark.parametrize("edited", [{}, {"degenerate": {"splits": [], "reason": "none"}}])
def test_check_finds_a_mark_that_was_taken_off(cli, edited):
    file = answering("abcd" * 25, "a" * 100).run_dir / "run.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"exclusions": edited}))
    cli("leaderboard")
    assert "exclusions.degenerate" in cli("leaderboard", "--check").err


@pytest.mark.parametrize(
    ("ending", "ranks"),
    [
        ("?" * 30, {}),
        ("bcda" * 7 + "??", {"full": 2, "debiased": 2}),
        ("abcd" * 7 + "??", {"full": 1, "debiased": 1}),
    ],
)
def test_a_run_takes_no_rank_that_its_unreadable_replies_could_change(cli, ending, ranks):
    targets = "ab" + "abcd" * 49 + "ab"
    answering(targets, targets, "rival")
    answering(targets, targets[:170] + ending, "wordy")
    answering(targets, "ba" + "bcda" * 49 + "ba", "weak")
    found = {row.name: board_ranks(row) for row in build_board(RESULTS).rankings[0].rows}
    assert found["wordy"] == ranks
    assert found["weak"]["full"] == (3 if ranks else 2)
    assert cli("leaderboard", "--html", "site", "--output", "board.md").code == 0
    note = "wordy is unsettled: on full its rank is 2 if its unreadable replies are wrong, and 1 if"
    assert (note in Path("board.md").read_text()) == (not ranks)


def test_a_record_that_an_older_rule_called_degenerate_takes_its_rank(cli):
    file = answering("abcd" * 25, "abcd" * 10 + "a" * 60).run_dir / "run.json"
    older = {"degenerate": {"splits": ["full", "debiased"], "reason": "the answer 'a' comes first"}}
    file.write_text(
        json.dumps(json.loads(file.read_text()) | {"exclusions": older, "warnings": ["Degenerate."]})
    )
    summary = fibbench.load_run(file).summary
    assert (summary["exclusions"], summary["warnings"]) == ({}, [])
    cli("leaderboard")
    assert cli("leaderboard", "--check").code == 0


def test_older_records_are_marked_from_their_samples():
    frozen = REPOSITORY / "tests/frozen/records-1"
    runs = [fibbench.load_run(file) for file in frozen.rglob("run.json")]
    assert {run.task for run in runs if run.exclusions} == {"demo-fib", "toy-retrieval"}
    (hub,) = (run for run in runs if run.task == "toy-retrieval")
    assert "the video 'v0' comes first for 8 of 8 queries" in hub.summary["warnings"][0]


def test_a_rule_can_take_a_run_out_on_one_split(cli, monkeypatch):
    def rule(setup, scored, splits):
        return (
            Exclusion(splits=splits[1:], reason="it made the split") if setup.model.name == "voter" else None
        )

    monkeypatch.setitem(exclusions._RULES, "circular", rule)
    answering("abcd" * 25, "abcd" * 25, "voter")
    answering("abcd" * 25, "bcda" * 25, "weak")
    (ranking,) = build_board(RESULTS).rankings
    assert [board_ranks(row) for row in ranking.rows] == [{"full": 1}, {"full": 2, "debiased": 1}]
    cli("leaderboard")
    page = Path("LEADERBOARD.md").read_text()
    assert "voter is circular on debiased: it made the split." in page
    assert "That leaves out voter;" in page
    assert "| 1 (no change) |" in page, "weak has overtaken nobody"
