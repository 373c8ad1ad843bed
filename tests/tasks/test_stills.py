"""One image in place of each video."""

import json

import numpy as np
import pytest
from PIL import Image

import fibbench
from fibbench import Sampling, VideoError, read_frames
from support import plain_frames, write_video
from support.layouts import LAYOUTS, load, write

COLOURS = {"Archery": (200, 40, 40), "Biking": (40, 200, 40), "YoYo": (40, 40, 200)}


def still(path, colour=(0, 0, 0)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.array(plain_frames(colour, 1)[0])).save(path)
    return path


def ucf101(root, suffix):
    """Four test and four training clips of each class, as videos or as stills."""
    lists = {"classInd.txt": "1 Archery\n2 Biking\n3 YoYo", "testlist01.txt": "", "trainlist01.txt": ""}
    for name, colour in COLOURS.items():
        for group in range(1, 9):
            clip = f"{name}/v_{name}_g{group:02}_c01"
            lists["testlist01.txt" if group <= 4 else "trainlist01.txt"] += f"{clip}.avi\n"
            shade = np.add(colour, 3 * group)
            if suffix == ".avi":
                write_video(root / f"{clip}.avi", plain_frames(shade))
            else:
                still(root / f"{clip}{suffix}", shade)
    write(root, lists)
    return root


class CountsFrames:
    def __init__(self):
        self.counts = set()

    def encode_videos(self, clips):
        self.counts |= {len(clip) for clip in clips}
        return np.stack([clip.mean(axis=(0, 1, 2)) for clip in clips])


class TakesFourFrames(CountsFrames):
    sampling = Sampling(4, fixed=True)


@pytest.mark.parametrize("task", LAYOUTS)
def test_every_dataset_finds_stills_under_the_ids_of_their_videos(tmp_path, task):
    LAYOUTS[task][0](tmp_path)
    videos = {sample.id: sample.clip.path for sample in load(task, tmp_path).samples}
    for path in list(tmp_path.rglob("*")):
        if fibbench.sources.video_stem(path.name) != path.name:
            path.unlink()
            still(path.with_suffix(".jpg"))
    stills = {sample.id: sample.clip.path for sample in load(task, tmp_path).samples}
    assert stills == {key: path.with_suffix(".jpg") for key, path in videos.items()}


def test_a_run_on_stills_says_so_counts_one_frame_and_has_a_table_of_its_own(cli, tmp_path):
    runs = {}
    for suffix in (".avi", ".png"):
        data = ucf101(tmp_path / suffix[1:], suffix)
        options = "--data", data, "--workers", 0, "-P", "c=10", "--json"
        summary = cli("run", "--model", "appearance", "--task", "ucf101", *options).json
        assert ("stills" in summary["labels"]) == (suffix == ".png")
        assert summary["scores"]["full"]["top1"]["value"] == 100
        runs[suffix] = fibbench.load_run(summary["run_dir"])
    assert runs[".png"].read_samples()["id"] == runs[".avi"].read_samples()["id"]
    assert cli("leaderboard").code == 0
    page = (tmp_path / "LEADERBOARD.md").read_text()
    tables = [part for part in page.split("\n#") if "\n| 1 |" in part]
    headings = [table.splitlines()[0] for table in tables]
    assert sorted("stills" in heading for heading in headings) == [False, True]
    for heading, table in zip(headings, tables, strict=True):
        (row,) = (line for line in table.splitlines() if line.startswith("| 1 |"))
        assert ("| 8 |" in row) != ("stills" in heading)


@pytest.mark.parametrize(("model", "frames"), [(CountsFrames, 1), (TakesFourFrames, 4)])
def test_a_still_is_repeated_only_for_a_model_that_needs_it(tmp_path, model, frames):
    adapter = model()
    run = fibbench.evaluate(adapter, "ucf101", data=ucf101(tmp_path / "data", ".jpg"), workers=0)
    assert adapter.counts == {frames}
    assert run.setup.frames == 1


def test_ablations_of_time_do_not_apply_to_stills(cli, tmp_path):
    command = "run", "--model", "appearance", "--task", "ucf101", "--data", ucf101(tmp_path / "data", ".jpg")
    refused = cli(*command, "--ablate", "shuffle")
    assert refused.code == 2
    assert "stills" in refused.err
    assert "--ablate shuffle needs" in cli(*command, "--ablate", "blind", "--ablate", "shuffle").err
    runs = cli(*command, "--workers", 0, "-P", "c=10", "--ablate", "all", "--json").lines
    assert [run.get("ablation") for run in runs] == [None, "blind"]


def test_the_frames_of_stills_cannot_be_swept(cli, tmp_path):
    data = ucf101(tmp_path / "data", ".jpg")
    refused = cli("sweep", "--model", "appearance", "--task", "ucf101", "--data", data, "--frames", "1,4")
    assert (refused.code, "stills" in refused.err) == (2, True)
    assert not list(tmp_path.rglob("run.json"))


def test_an_audit_runs_a_model_on_stills_and_says_what_they_cannot_show(cli, tmp_path):
    options = "--data", ucf101(tmp_path / "data", ".jpg"), "--workers", 0, "--no-tags", "--json"
    report = cli("audit", "--task", "ucf101", "--model", "appearance", *options).json
    assert report["least_input"]["one frame"]["solved"]["value"] == 100
    assert report["verdict"] != "ready"
    assert any("stills" in sentence for sentence in report["not_checked"])


@pytest.mark.parametrize(("suffix", "stills"), [(".jpg", True), (".avi", False), ("", False)])
def test_predictions_are_on_stills_if_their_ids_name_images(cli, tmp_path, suffix, stills):
    data = ucf101(tmp_path / "data", ".jpg")
    rows = [f"v_{name}_g{group:02}_c01{suffix},{name}\n" for name in COLOURS for group in range(1, 5)]
    write(tmp_path, {"p.csv": "id,prediction\n" + "".join(rows)})
    run = cli("score", "p.csv", "--task", "ucf101", "--data", data, "--name", "m", "--json").json
    assert ("stills" in run["labels"]) == stills


@pytest.mark.parametrize("listing", ['folders="images"', 'table="t.csv"\n[columns]\nlabel="label"'])
def test_predictions_for_a_task_file_of_images_are_on_stills(cli, tmp_path, listing):
    for name, colour in COLOURS.items():
        still(tmp_path / f"images/{name}/{name}1.jpg", colour)
    files = {
        "t.csv": "video,label\n" + "".join(f"{name}1.jpg,{name}\n" for name in COLOURS),
        "p.csv": "id,prediction\n" + "".join(f"{name}1,{name}\n" for name in COLOURS),
        "t.toml": f"test_share=1\n{listing}",
    }
    write(tmp_path, files)
    assert "stills" in cli("score", "p.csv", "--task", "t.toml", "--name", "m", "--json").json["labels"]


def test_a_thumbnail_does_not_stand_in_for_a_missing_video(tmp_path):
    data = ucf101(tmp_path, ".avi")
    (data / "YoYo/v_YoYo_g01_c01.avi").unlink()
    still(data / "YoYo/v_YoYo_g01_c01.jpg")
    assert [sample.id for sample in load("ucf101", data).samples if not sample.clip] == ["v_YoYo_g01_c01"]


def test_a_frame_of_another_video_does_not_stand_in_for_a_missing_video(cli, tmp_path):
    for name in ("7/1.jpg", "7/2.jpg", "7/3.jpg", "8/1.jpg", "8/2.jpg"):
        still(tmp_path / name)
    table = "video,label\n7,cat\n8,dog\n3,cat\n"
    write(tmp_path, {"t.csv": table, "t.toml": 'table="t.csv"\ntest_share=1\n[columns]\nlabel="label"'})
    assert cli("data", "check", "t.toml", "--json").json["missing_ids"] == ["3"]


@pytest.mark.parametrize("parts", [[""], ["train", "test"]])
def test_class_folders_may_hold_stills(cli, tmp_path, parts):
    for part in parts:
        for name, colour in COLOURS.items():
            for number in range(1, 6):
                still(tmp_path / "images" / part / name / f"{number}.jpg", colour)
    write(tmp_path, {"t.toml": 'folders = "images"'})
    test = cli("data", "check", "t.toml", "--decode", "--workers", 0, "--json").json
    assert (test["stills"], test["classes"], test["unreadable"]) == (15 if "test" in parts else 3, 3, 0)


def test_a_partition_and_splits_that_name_stills_with_their_extension_still_fit(cli, tmp_path):
    names = [f"{name}{number}.jpg" for name in COLOURS for number in range(4)]
    for name in names:
        still(tmp_path / name)
    tested = names[::2]
    partition = {"version": 1, "seed": 0, "test_share": 0.2, "train": names[1::2], "test": tested}
    files = {
        "t.csv": "video,label\n" + "".join(f"{name},{name[:-5]}\n" for name in names),
        "t.toml": 'table="t.csv"\n[columns]\nlabel="label"',
        "t.partition.json": json.dumps(partition),
        "s.json": json.dumps({"full": tested, "debiased": tested[:2]}),
    }
    write(tmp_path, files)
    checked = cli("data", "check", "t.toml", "--splits", "s.json", "--json").json
    assert (checked["missing"], checked["splits"]) == (0, {"full": 6, "debiased": 2})
    assert json.loads((tmp_path / "t.partition.json").read_text()) == partition


def test_a_still_has_pillows_pixels_and_no_later_segment(tmp_path):
    path = tmp_path / "a.jpg"
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)).save(path)
    assert np.array_equal(read_frames(path, 2), [np.asarray(Image.open(path))] * 2)
    with pytest.raises(VideoError, match="still"):
        read_frames(path, 1, segment=(2, 4))
