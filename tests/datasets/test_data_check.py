import json
import os
import shutil
import subprocess

import pytest

from support import layouts
from support.layouts import write


@pytest.fixture
def data(tmp_path):
    layouts.ucf101(tmp_path / "ucf")
    return tmp_path / "ucf"


def check(cli, data, *more, task="ucf101"):
    return cli("data", "check", task, "--data", data, *more)


def test_counts_both_parts_and_names_missing_videos(cli, data):
    for path in data.rglob("*.avi"):  # identical files would be a leak, which comes first
        path.write_text(path.name)
    (data / "UCF-101/Red/v_Red_g00_c01.avi").unlink()
    result = check(cli, data, "--json").json
    assert (result["samples"], result["classes"], result["missing_ids"]) == (6, 3, ["v_Red_g00_c01"])
    assert (result["train"]["samples"], result["train"]["missing"], result["unreadable"]) == (9, 0, None)
    shown = check(cli, data)
    assert shown.out.startswith("1 of 15 items lack a video, and there are warnings above.\n")
    assert "6 items, 3 classes, 6 groups, 1 missing" in shown.out
    assert "not the standard 3,783" in shown.err


def test_lists_the_classes_with_their_sizes(cli, data):
    lines = "Red/v_Red_g00_c01.avi\nRed/v_Red_g01_c01.avi\nBlue/v_Blue_g00_c01.avi"
    write(data, {"ucfTrainTestlist/testlist01.txt": lines})
    result = check(cli, data, "--json").json
    assert list(result["class_sizes"].items()) == [("Red", 2), ("Green", 0), ("Blue", 1)]
    assert "Green: 0 / 3" in check(cli, data).out


def test_warns_of_a_test_file_that_is_also_in_training(cli, data):
    for number, path in enumerate(sorted(data.rglob("*.avi"))):
        path.write_text(f"{number:02}")
    assert "identical" not in check(cli, data).err
    shutil.copy(data / "UCF-101/Red/v_Red_g00_c01.avi", data / "UCF-101/Blue/v_Blue_g03_c01.avi")
    assert "1 (v_Red_g00_c01 = v_Blue_g03_c01)" in check(cli, data).err


def test_all_of_a_table_s_faults_are_reported_at_once(cli, tmp_path):
    rows = ["a,cat,train", "b,,trian", "c,cat,test,extra", "d,Cat,test", "a,dog,train"]
    spec = 'table = "t.csv"\n[columns]\nlabel = "label"\npart = "part"'
    write(tmp_path, {"t.toml": spec, "t.csv": "\n".join(["video,label,part", *rows])})
    result = cli("data", "check", "t.toml")
    assert result.code == 2 and "5 faults" in result.err
    for fault in (
        "line 3: 'label' is empty",
        "'trian' is no part",
        "line 4: 4 cells",
        "two spellings",
        "two classes",
    ):
        assert fault in result.err
    write(tmp_path, {"val.csv": "label,youtube_id,time_start,time_end\n" + "a,b,x,1\n" * 500})
    assert "The first 100 faults" in check(cli, tmp_path, task="k400").err


def test_decode_finds_what_names_cannot(cli, data):
    (data / "UCF-101/Red/v_Red_g00_c01.avi").write_bytes(b"")
    (data / "UCF-101/Red/v_Red_g01_c01.avi").unlink()
    os.mkfifo(data / "UCF-101/Red/v_Red_g01_c01.avi")
    (data / "UCF-101/Blue/v_Blue_g03_c01.avi").write_bytes(b"no video")
    result = check(cli, data, "--decode", "--workers", 1, "--decode-timeout", 10, "--json").json
    assert (result["missing"], list(result["unreadable_reasons"])) == (0, ["v_Red_g00_c01", "v_Red_g01_c01"])
    assert (result["unreadable"], result["train"]["unreadable"]) == (2, 1)


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg program")
def test_decode_counts_hdr_videos_and_non_square_pixels(cli, tmp_path):
    videos = {
        "hlg.mov": "-color_trc arib-std-b67 -pix_fmt yuv420p10le",
        "pq.ts": "-color_trc smpte2084 -c:v libx264",
        "wide.mp4": "-vf setsar=2",
        "narrow-by-container.mkv": "-aspect 1:2 -c:v ffv1",
        "nearly-square.mp4": "-vf setsar=1280/1281:max=2000 -color_trc bt709",
        "unstated.avi": "-vf setsar=0",
    }
    (tmp_path / "videos/a").mkdir(parents=True)
    (tmp_path / "videos/b").mkdir()
    for number, (name, options) in enumerate(videos.items()):
        source = ["-f", "lavfi", "-i", "testsrc2=s=32x32:d=0.3:r=10"]
        target = f"videos/{'ab'[number % 2]}/{name}"
        subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *source, *options.split(), target], check=True)
    write(tmp_path, {"task.toml": 'folders = "videos"\ntest_share = 1\n'})
    command = "data", "check", "task.toml", "--workers", 0
    result = cli(*command, "--decode", "--json").json
    assert (result["unreadable"], result["hdr_videos"], result["non_square_pixel_videos"]) == (0, 2, 2)
    assert sorted(result["hdr_video_ids"]) == ["hlg", "pq"]
    assert sorted(result["non_square_pixel_video_ids"]) == ["narrow-by-container", "wide"]
    shown = cli(*command, "--decode").out
    assert "2 of 6 videos in HDR" in shown and "2 of 6 videos with non-square pixels" in shown
    assert cli(*command, "--json").json["hdr_videos"] is None and "HDR" not in cli(*command).out


def test_absent_splits_are_said_and_the_list_is_still_counted(cli, data):
    result = check(cli, data, "--json", task="ucf101-utd")
    assert (result.json["samples"], result.json["splits"]) == (6, None)
    assert "fibbench data fetch ucf101-utd" in result.err
    assert "--splits" in result.err


@pytest.mark.parametrize(("extra", "origin"), [({}, "authors"), ({"fibbench": {"version": 1}}, "fibbench")])
def test_an_id_of_the_splits_that_the_list_lacks_is_missing(cli, data, extra, origin):
    splits = {"full": ["v_Red_g00_c01", "v_Red_g07_c07"], "debiased": [], **extra}
    result = check(cli, write(data, {"splits_ucf_testlist01.json": splits}), "--json", task="ucf101-utd").json
    assert (result["samples"], result["listed"], result["missing_ids"]) == (2, 6, ["v_Red_g07_c07"])
    assert (result["splits"], result["splits_origin"]) == ({"full": 2, "debiased": 0}, origin)


def test_lists_that_disagree_need_a_choice_and_copies_do_not(cli, data):
    lines = (data / "ucfTrainTestlist/testlist01.txt").read_text().splitlines()
    write(data, {"copy/TestList01.txt": "\n".join(reversed(lines))})
    assert check(cli, data, "--json").json["samples"] == 6
    refused = check(cli, write(data, {"copy/TestList01.txt": lines[0]}))
    assert refused.code == 2
    assert "ucfTrainTestlist/testlist01.txt" in refused.err
    assert "-T test_list=copy/TestList01.txt" in refused.err
    assert check(cli, data, "-T", "test_list=copy/TestList01.txt", "--json").json["samples"] == 1


def test_videos_that_disagree_need_a_choice_and_copies_do_not(cli, data):
    shutil.copytree(data / "UCF-101/Red", data / "flat")
    assert check(cli, data, "--json").json["missing"] == 0
    refused = check(cli, write(data, {"flat/v_Red_g00_c01.avi": "other"}))
    assert refused.code == 2
    assert "flat/v_Red_g00_c01.avi" in refused.err
    assert "-T prefer=/UCF-101/" in refused.err
    assert (
        check(cli, data, "-T", "prefer=/UCF-101/", "--decode", "--workers", 0, "--json").json["unreadable"]
        == 0
    )
    assert check(cli, data, "-T", "videos=flat", "--json").json["missing"] == 4


def test_a_damaged_training_list_is_a_warning(cli, data):
    result = check(
        cli, write(data, {"ucfTrainTestlist/trainlist01.txt": "Pink/v_Pink_g08_c01.avi 4"}), "--json"
    )
    assert result.json["train"] is None
    assert "classes that the class file lacks: Pink" in result.err


def test_no_list_is_an_error_that_names_it(cli, tmp_path):
    result = check(cli, tmp_path, task="didemo")
    assert result.code == 2
    assert "test_data.json" in result.err


def test_a_gated_dataset_says_where_to_ask(cli):
    result = cli("data", "fetch", "lsmdc")
    assert result.code == 0
    assert "permission from MPII" in result.out
    assert json.loads(cli("data", "fetch", "lsmdc", "--json").out)["samples"] is None
