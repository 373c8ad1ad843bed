import csv
import errno
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import precision_score, recall_score

import fibbench
from fibbench import InputError, RunError, Sampling
from fibbench.records import SampleRow, record_run
from fibbench.records.folders import find_folders, safe_name
from fibbench.report.summary import print_runs
from support.records import HOSTILE, rows_of, setup_of, store, store_bias


def test_a_record_reads_back_as_it_was_written(tmp_path):
    rows = [
        *rows_of([1, 2, None, 1.5]),
        SampleRow("lost", "lost", None, status="missing"),
        SampleRow("broken", "g9", "c1", status="unreadable"),
    ]
    run = record_run(tmp_path, setup_of(), rows, {"debiased": {"s00000", "lost"}, "empty": set()})
    assert run.coverage == {"expected": 6, "scored": 4, "missing": 1, "unreadable": 1}
    assert run.summary["split_coverage"]["debiased"] == {
        "expected": 2,
        "scored": 1,
        "missing": 1,
        "unreadable": 0,
    }
    assert (run.scores["full"]["top1"]["value"], run.scores["full"]["top5"]["value"]) == (25, 75)
    assert (run.drop["debiased"]["top1"]["value"], run.scores["empty"]) == (-75, {"n": 0})
    again = fibbench.load_run(run.run_dir / "run.json")
    assert (again.summary, again.setup) == (run.summary, run.setup)
    stored = pq.read_table(run.run_dir / "samples.parquet")
    assert stored.equals(again.samples)
    assert stored["rank"].to_pylist() == [None, None, 1, 2, None, 1.5]
    assert stored["in_debiased"].to_pylist() == [False, True, True, False, False, False]


def test_only_the_same_settings_replace_a_record(tmp_path):
    changes = [
        {},
        {"seed": 1},
        {"limit": 4},
        {"dtype": "float16"},
        {"device": "cuda"},
        {"sampling": Sampling(4)},
        {"allow_missing": True},
        {"inputs_digest": "other videos"},
        {"training_digest": "other videos"},
        {"model_fingerprint": "other weights"},
        {"model_options": {"flip": False}},
        {"model_options": {"flip": None}},
        {"protocol_details": {"gallery_digest": "other"}},
        {"model": "M"},
    ]
    folders = [store(tmp_path, [1, 2], **change).run_dir for change in changes]
    again = store(tmp_path, [1, 2], timings={"all": 3}, protocol_details={"C": 10}, versions={"torch": "9"})
    assert again.run_dir == folders[0]
    assert sorted((tmp_path / "toy").iterdir()) == sorted(folders)
    assert fibbench.load_run(folders[0]).setup.timings == {"all": 3}


@given(st.text() | st.sampled_from(["..", "NUL", "a/b", "-rf", "x" * 999]))
def test_any_name_makes_a_plain_folder_name(name):
    safe = safe_name(name)
    assert 0 < len(safe) <= 48
    assert set(safe) <= set("abcdefghijklmnopqrstuvwxyz0123456789-")
    assert safe != "nul"
    assert not safe.startswith("-")


def test_a_record_holds_no_absolute_path(tmp_path):
    run = store(
        tmp_path,
        [1, 2],
        model_options={"checkpoint": tmp_path / "weights", "hub": "org/name"},
        task_notes=[f"Skipped {tmp_path}/a.txt; see https://example.org/a/b"],
        command=f"fibbench run -M checkpoint={tmp_path}/weights",
    )
    assert str(tmp_path) not in (run.run_dir / "run.json").read_text()
    assert run.setup.model.options == {"checkpoint": "<local>/weights", "hub": "org/name"}
    assert run.setup.task.notes == ["Skipped <local>/a.txt; see https://example.org/a/b"]


def test_numpy_numbers_are_stored_as_numbers(tmp_path):
    run = store(tmp_path, [1, 2], protocol_details={"share": np.float32(0.5), "count": np.int64(3)})
    assert fibbench.load_run(run.run_dir).setup.protocol.details == {"share": 0.5, "count": 3}


@pytest.mark.parametrize("step", ["fsync", "rename"])
def test_a_failed_write_keeps_the_old_record(tmp_path, monkeypatch, step):
    old, rename = store(tmp_path, [1, 2]), os.rename

    def fail(source, target=None):
        if target is None or (source.suffix == ".partial" and not target.exists()):
            raise OSError(errno.ENOSPC, "No space left on device")
        rename(source, target)

    monkeypatch.setattr(os, step, fail)
    with pytest.raises(OSError, match="No space") as raised:
        store(tmp_path, [1, 2], timings={"all": 3})
    assert raised.value.filename == str(old.run_dir)
    assert list(old.run_dir.parent.iterdir()) == [old.run_dir]
    assert fibbench.load_run(old.run_dir).document == old.document


def test_a_record_that_a_killed_writer_set_aside_is_found_until_it_is_replaced(tmp_path):
    folder = store(tmp_path, [1, 2]).run_dir
    aside = folder.rename(folder.with_name(f".{folder.name}.0123.replaced"))
    assert find_folders(tmp_path, "run.json") == [aside]
    store(tmp_path, [1, 1])
    assert find_folders(tmp_path, "run.json") == [folder]


def test_writers_at_once_leave_one_whole_record_of_each_result(tmp_path):
    ranks = [1, 2, 3, 4] * 6
    with ThreadPoolExecutor(8) as pool:
        runs = list(pool.map(lambda rank: store(tmp_path, [1, rank]), ranks))
    assert len(list((tmp_path / "toy").iterdir())) == 4
    assert [fibbench.load_run(run.run_dir).samples["rank"][1].as_py() for run in runs] == ranks


@pytest.mark.parametrize(
    ("rows", "error", "message"),
    [
        (rows_of([0]), RunError, "ranks count from 1"),
        (rows_of([float("nan")]), RunError, "ranks count from 1"),
        (rows_of([1]) * 2, RunError, "an id twice"),
        ([SampleRow("a", "a", "c", status="missing")], InputError, "None of the 1 items"),
    ],
)
def test_rows_that_cannot_be_scored_are_refused(tmp_path, rows, error, message):
    with pytest.raises(error, match=message):
        record_run(tmp_path, setup_of(), rows)
    assert not list(tmp_path.iterdir())


def test_video_to_text_counts_a_video_once(tmp_path):
    rows = [
        SampleRow(f"{video}{caption}", video, video, rank=2, video=video, video_to_text_rank=rank)
        for video, captions, rank in (("a", 3, 1), ("b", 1, 7))
        for caption in range(captions)
    ]
    found = record_run(tmp_path, setup_of(kind="retrieval"), rows, {"debiased": {"a2"}}).summary
    assert (found["scores"]["full"]["n"], found["video_to_text"]["full"]["n"]) == (4, 2)
    assert [block["r1"]["value"] for block in found["video_to_text"].values()] == [50, 100]


def test_an_ablation_is_paired_on_the_samples_that_both_runs_scored(tmp_path):
    intact = store(tmp_path, [1, 1, 1, 1, 2, 1])
    run = store(tmp_path, [1, 2, 2, 1, 1, 2, 2, 2], inside=[3, 4, 7], ablation="reverse", intact=intact)
    lost = run.summary["ablation_drop"]
    assert run.setup.intact_run == intact.id
    assert (lost["full"]["n"], lost["full"]["top1"]["value"]) == (6, pytest.approx(100 * 2 / 6))
    assert (lost["debiased"]["n"], lost["debiased"]["top1"]["value"]) == (2, -50)


def test_clips_are_resampled_where_the_setup_says_so(tmp_path):
    rows = [replace(row, group="one film", video=row.group) for row in rows_of([1, 2, 1, 1] * 20)]
    films, clips = (record_run(tmp_path, setup_of(resampled=unit), rows) for unit in ("groups", "clips"))
    assert films.scores["full"]["top1"]["low"] == 0
    assert clips.scores["full"]["top1"] == store(tmp_path, [1, 2, 1, 1] * 20).scores["full"]["top1"]


@pytest.fixture
def answers():
    random = np.random.default_rng(0)
    targets = random.zipf(1.5, 2000) % 40
    said = np.where(random.random(2000) < 0.8 / (1 + targets / 9), targets, random.integers(45, size=2000))
    return [
        SampleRow(
            id=f"q{i}",
            group=f"film{i % 17}",
            target=f"w{target}",
            prediction=f"w{guess}",
            # Some right guesses are only tied for first place.
            rank=None if guess != target else 1 if i % 9 else 1.5,
            train_count=3000 // (1 + target) ** 2,
            part_of_speech="verb" if target % 2 else "noun",
        )
        for i, (target, guess) in enumerate(zip(targets, said, strict=True))
    ]


def test_per_word_tpr_equals_scikit_learns_recall(tmp_path, answers):
    run = record_run(tmp_path, setup_of(kind="fill-in", protocol_depth=1), answers)
    table = list(csv.DictReader((run.run_dir / "words.csv").read_text().splitlines()))
    words = [row["word"] for row in table]
    truth, said = run.samples["target"].to_pylist(), [w or "" for w in run.samples["prediction"].to_pylist()]
    recall = 100 * recall_score(truth, said, labels=words, average=None)
    precision = 100 * precision_score(truth, said, labels=words, average=None, zero_division=np.nan)
    assert set(words) == set(truth)
    assert [float(row["tpr"]) for row in table] == pytest.approx(recall, abs=1e-4)
    assert [float(row["precision"] or "nan") for row in table] == pytest.approx(
        precision, abs=1e-4, nan_ok=True
    )
    assert run.scores["full"]["mean_tpr"]["value"] == pytest.approx(recall.mean())
    wrong = [
        guess for word, guess in zip(truth, said, strict=True) if word == words[0] and guess not in ("", word)
    ]
    word, count = table[0]["wrong_answers"].split("; ")[0].split()
    assert count == f"({wrong.count(word)})" == f"({max(map(wrong.count, wrong))})"

    found, trained = run.summary["words"], [int(row["train_count"]) for row in table]
    assert found["frequency_correlation"]["spearman"] == pytest.approx(stats.spearmanr(trained, recall)[0])
    assert found["frequency_correlation"]["pearson_log"] == pytest.approx(
        stats.pearsonr(np.log(trained), recall)[0]
    )
    for block, chosen in (
        (found["by_frequency"]["10-49"], [row for row in answers if 10 <= row.train_count < 50]),
        (found["by_part_of_speech"]["verb"], [row for row in answers if row.part_of_speech == "verb"]),
    ):
        assert block["n"] == len(chosen)
        assert block["accuracy"]["value"] == pytest.approx(100 * np.mean([row.rank == 1 for row in chosen]))


def test_the_terminal_shows_the_best_and_worst_of_the_common_words(tmp_path, capsys):
    counts = {"best": (20, 19), "worst": (30, 1), "rare": (19, 19)}
    rows = [
        SampleRow(f"{word}{i}", f"g{i}", word, word if i < right else "oops", 1 if i < right else None)
        for word, (count, right) in counts.items()
        for i in range(count)
    ]
    print_runs([record_run(tmp_path, setup_of(kind="fill-in", protocol_depth=1), rows)], verbose=True)
    shown = capsys.readouterr().out
    assert shown.index("  best") < shown.index("worst words") < shown.index("  worst")
    assert "oops" in shown
    assert "rare" not in shown
    assert "top-5" not in shown


def test_runs_are_shown_together_in_80_columns(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("fibbench.terminal.stdout._width", 80)
    common = {"task_standard_size": False, "origin": "fibbench"}
    runs = [
        store(tmp_path, [1, 1, 1, 2] * 5, HOSTILE, **common),
        store(tmp_path, [1] * 20, "[bold]\x1b[2Jb", limit=20, imported=True, **common),
        store(tmp_path, [2] * 20, "third", **common),
    ]
    print_runs(runs, verbose=True)
    shown = capsys.readouterr().out
    table = shown.split("\n\n")[1].splitlines()
    assert max(map(len, table)) <= 80
    headline = table[table.index(next(line for line in table if line.startswith("top-1"))) + 1]
    assert re.fullmatch(rf"  {re.escape(HOSTILE)} +75.0 \[.*\] +70.0 \[.*\] +5.0 \[.*\]", headline)
    assert "[bold]" in shown
    assert "\x1b" not in shown
    for text in ("third", "20 of 20", "class-matched", "sample, partial, imported", "not the authors'"):
        assert text in shown


def test_ablations_read_as_one_profile(tmp_path, capsys):
    intact = store(tmp_path, [1] * 20)
    ablated = {"blind": [2] * 20, "reverse": [2] * 10 + [1] * 10}
    runs = [store(tmp_path, ranks, ablation=name, intact=intact) for name, ranks in ablated.items()]
    print_runs([intact, *runs], verbose=True)
    shown = capsys.readouterr().out
    assert re.search(r"blind +100.0 \[.*\] +100.0 \[.*\]\n +reverse +50.0 \[.*\] +0.0 \[", shown)
    # Ten groups cannot show that the gap is nearly certain to be whole.
    assert runs[0].summary["ablation_drop"]["full"]["top1"]["low"] < 75


@pytest.mark.parametrize(
    "write",
    [
        lambda results, right: store(results, [1] * right + [2] * (40 - right)),
        lambda results, right: store_bias(results, right={("objects", "common_sense"): right}),
    ],
    ids=["run", "bias"],
)
def test_other_ranks_under_the_same_settings_get_a_record_of_their_own(cli, tmp_path, write):
    results = tmp_path / "results"
    first = write(results, 30)
    stored = (first.run_dir / "samples.parquet").read_bytes()
    second = write(results, 10)
    assert (first.run_dir / "samples.parquet").read_bytes() == stored
    assert [write(results, right).id for right in (30, 10)] == [first.id, second.id]
    assert len(list(results.glob("*/*"))) == 2
    assert cli("leaderboard").code == cli("leaderboard", "--check").code == 0
    shutil.rmtree(first.run_dir)
    assert write(results, 10).id == second.id


def test_a_repeated_run_keeps_the_users_files_and_mends_its_record(tmp_path):
    folder = store(tmp_path, [1, 2] * 20).run_dir
    (folder / "notes.txt").write_text("mine")
    (folder / "samples.parquet").write_text("damaged")
    assert store(tmp_path, [1, 2] * 20).run_dir == folder
    assert fibbench.load_run(folder).samples["rank"].to_pylist() == [1, 2] * 20
    assert (folder / "notes.txt").read_text() == "mine"
