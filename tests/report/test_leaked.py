"""Runs whose test items are in their training data."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import fibbench
from support.layouts import write
from support.records import store
from support.toys import colour_task, write_list

TEST_IDS = [f"test-{colour}-{take}" for take in range(3) for colour in ("red", "green", "blue")]


@pytest.mark.parametrize(("shared", "leaked"), [(0, False), (2, False), (61, False), (62, True)])
def test_the_limit_at_the_size_of_ucf101(tmp_path, shared, leaked):
    run = store(tmp_path / "a", [1] * 3783, train_overlap=shared)
    assert list(run.exclusions) == (["leaked"] if leaked else [])
    assert run.id == store(tmp_path / "b", [1] * 3783).id


@pytest.mark.parametrize("how", ["copy", "link", "id"])
@pytest.mark.parametrize("count", [2, 3])
def test_a_probe_takes_no_rank_once_three_of_nine_test_items_leak(cli, tmp_path, how, count):
    data = tmp_path / "data"
    task = colour_task(data)
    train = json.loads((data / "train.json").read_text())
    for key in TEST_IDS[:count]:
        train.append({"id": key if how == "id" else f"twin-{key}", "target": key.split("-")[1]})
        if how == "copy":
            shutil.copy(data / f"{key}.mp4", data / f"twin-{key}.mp4")
        if how == "link":
            (data / f"twin-{key}.mp4").symlink_to(data / f"{key}.mp4")
    write_list(data, "train", train)
    done = cli("run", "--model", "support.toys:Cached", *task, "--workers", 0, "-P", "c=1", "--json")
    assert fibbench.load_run(done.json["run_dir"]).setup.train_overlap == count
    assert f"an identical file in training: {count} (test-" in done.err
    assert cli("data", "check", task[1], "--data", data, "--json").json["train_overlap"] == count
    verdict = cli("data", "check", task[1], "--data", data).out
    assert verdict.startswith("So much of the test set is in training" if count == 3 else "All ")
    page = cli("leaderboard", "--output", "-").out
    (row,) = (line for line in page.splitlines() if "run.json" in line)
    assert row.startswith("| - |" if count == 3 else "| 1 |")
    assert ("(leaked)" in row) == ("3 of 9 test items are in the training data too" in page) == (count == 3)


class Counting:
    """Fits itself, and answers in the candidates' order."""

    def fingerprint(self):
        return "1"

    def fit(self, training):
        pass

    def restore(self, folder):
        pass

    def rank_answers(self, queries, candidates):
        return [-np.arange(len(candidates), dtype=float) for query in queries for _ in query.questions]


def test_the_validation_part_counts_for_a_model_that_was_fitted_on_it(tmp_path):
    data = tmp_path / "data"
    colour_task(data)
    for key in TEST_IDS:
        shutil.copy(data / f"{key}.mp4", data / f"twin-{key}.mp4")
    for part in ("train", "test"):
        rows = json.loads((data / f"{part}.json").read_text())
        write_list(data, part, [row | {"text": "It is _____."} for row in rows])
    write_list(data, "validation", [row | {"id": f"twin-{row['id']}", "text": "_____"} for row in rows])
    model = Counting()
    model.inputs = {"colour": fibbench.Input("support.toys:Frames")}
    run = fibbench.evaluate(
        model, "support.toys:Listed", data=data, task_options={"kind": "fill-in"}, workers=0
    )
    assert run.exclusions["leaked"]["reason"] == "9 of 9 test items are in the training data too"


@pytest.mark.parametrize(("trained", "shared"), [("0,10", 0), ("8,12", 1), ("9,19", 1), ("0,11", 0)])
def test_segments_of_one_video_are_the_same_only_if_they_share_half(cli, tmp_path, trained, shared):
    spec = 'table = "t.csv"\n[columns]\nlabel = "label"\npart = "part"\nstart = "start"\nend = "end"'
    table = f"video,label,part,start,end\na.mp4,x,train,{trained}\na.mp4,x,test,10,20"
    write(tmp_path, {"t.toml": spec, "t.csv": table, "a.mp4": "a"})
    assert cli("data", "check", "t.toml", "--json").json["train_overlap"] == shared


def test_lists_that_each_count_from_one_share_no_video(cli, tmp_path):
    spec = 'table = "t.csv"\n[columns]\nid = "id"\nlabel = "label"\npart = "part"'
    write(tmp_path, {"t.toml": spec, "t.csv": "id,video,label,part\n1,a,x,train\n1,b,x,test"})
    assert cli("data", "check", "t.toml", "--json").json["train_overlap"] == 0


@pytest.mark.parametrize(("flags", "found"), [((), ["leaked"]), (("--protocol", "zero-shot"), [])])
def test_imported_predictions_are_leaked_unless_nothing_was_trained(cli, tmp_path, flags, found):
    spec = 'table = "t.csv"\n[columns]\nlabel = "label"\npart = "part"'
    table = "video,label,part\na,x,train\nb,y,train\na,x,test\nb,y,test"
    write(tmp_path, {"t.toml": spec, "t.csv": table, "p.csv": "id,prediction\na,x\nb,y"})
    done = cli("score", "p.csv", "--task", "t.toml", "--name", "m", *flags, "--json")
    assert list(done.json["exclusions"]) == found


@pytest.mark.parametrize(
    "edit",
    [
        lambda record: record["exclusions"].clear(),
        lambda record: record["setup"].update(train_overlap=0),
        lambda record: record["warnings"].pop(0),
        lambda record: record.pop("warnings"),
        lambda record: record["setup"]["task"]["notes"].clear(),
    ],
)
def test_check_finds_a_mark_or_a_warning_that_was_taken_off(cli, edit):
    file = store(Path("results"), [1] * 16, train_overlap=8, task_notes=["A note."]).run_dir / "run.json"
    cli("leaderboard")
    assert cli("leaderboard", "--check").code == 0
    record = json.loads(file.read_text())
    edit(record)
    file.write_text(json.dumps(record))
    cli("leaderboard")
    assert cli("leaderboard", "--check").code == 1
