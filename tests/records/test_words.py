"""Per-word figures: `words.csv`, mean TPR by kind of word, and the files that `compare` writes."""

import csv
from pathlib import Path

import pytest

from fibbench.records import SampleRow, record_run
from fibbench.report.summary import print_runs
from support.records import setup_of, store

# The answer, its tag, its training count, and what two models said. The split keeps every other question.
QUESTIONS = [
    ("walk", "verb", 60, "walk", "walk"),
    ("walk", "verb", 60, "walk", "run"),
    ("walk", "verb", 60, "run", "walk"),
    ("walk", "noun", 60, "walk", "walk"),
    ("run", "verb", 199, "walk", "walk"),
    ("=dog", "noun", 0, "walk", "run"),
]


def answered(model):
    rows = [
        SampleRow(
            f"q{i}",
            f"g{i}",
            word,
            said[model],
            1 if said[model] == word else 2,
            train_count=n,
            part_of_speech=tag,
        )
        for i, (word, tag, n, *said) in enumerate(QUESTIONS)
    ]
    setup = setup_of(f"m{model}", kind="fill-in")
    return record_run(Path("results"), setup, rows, {"debiased": {row.id for row in rows[::2]}})


def read(file, *names):
    return [[row[name] for name in names] for row in csv.DictReader(Path(file).read_text().splitlines())]


def test_each_word_has_its_tag_band_and_splits_and_each_kind_its_mean_tpr(cli, capsys):
    run = answered(0)
    names = ("word", "part_of_speech", "frequency_band", "tpr", "count_in_debiased", "tpr_in_debiased")
    assert read(run.run_dir / "words.csv", *names) == [
        ["walk", "verb", "50-199", "75.0", "2", "50.0"],
        ["'=dog", "noun", "0", "0.0", "0", ""],
        ["run", "verb", "50-199", "0.0", "1", "0.0"],
    ]
    words = run.summary["words"]
    verbs, band = words["by_part_of_speech"]["verb"], words["by_frequency"]["50-199"]
    assert (verbs["accuracy"]["value"], verbs["mean_tpr"]["value"]) == pytest.approx((50, 100 / 3))
    assert (band["accuracy"]["value"], band["mean_tpr"]["value"]) == (60, 37.5)
    print_runs([run], verbose=True)
    assert "37.5 [" in capsys.readouterr().out
    assert cli("leaderboard").code == cli("leaderboard", "--check").code == 0


def test_compare_writes_every_word_and_the_samples_that_differ(cli):
    runs = [answered(model).run_dir for model in (0, 1)]
    assert cli("compare", *runs, "--write-classes", "w.csv", "--write-samples", "out/s.csv").code == 0
    assert read("w.csv", "name", "n", "first", "second", "difference") == [
        ["walk", "4", "75.0", "75.0", "0.0"],
        ["'=dog", "1", "0.0", "0.0", "0.0"],
        ["run", "1", "0.0", "0.0", "0.0"],
    ]
    assert read("out/s.csv", "id", "right", "first_prediction", "second_prediction", "in_debiased") == [
        ["q1", "first", "walk", "run", "False"],
        ["q2", "second", "run", "walk", "True"],
        ["q5", "neither", "walk", "run", "False"],
    ]


def test_a_class_difference_is_first_less_second(cli):
    runs = [store(Path("results"), [rank] * 2 + [1] * 6, f"m{rank}").run_dir for rank in (1, 2)]
    cli("compare", *runs, "--write-classes", "c.csv")
    assert read("c.csv", "name", "first", "second", "difference")[0] == ["c0", "100.0", "0.0", "100.0"]


def test_compare_refuses_files_that_would_lose_something(cli):
    runs = [answered(model).run_dir for model in (0, 1)]
    before = (runs[0] / "words.csv").read_bytes()
    for flags, message in (
        (["--write-classes", runs[0] / "words.csv"], "belongs to a record"),
        (["--write-samples", runs[0] / "run.json"], "ends in .csv"),
        (["--write-samples", "x.csv", "--write-classes", "x.csv"], "Name two files"),
    ):
        done = cli("compare", *runs, *flags)
        assert (done.code, message in done.err) == (2, True)
    assert (runs[0] / "words.csv").read_bytes() == before
    searches = [store(Path("results"), [1, 2] * 4, name, kind="retrieval").run_dir for name in "ab"]
    assert "has no classes" in cli("compare", *searches, "--write-classes", "c.csv").err
