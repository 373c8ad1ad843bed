import json
import os
import shutil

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
    (data / "UCF-101/Red/v_Red_g00_c01.avi").unlink()
    result = check(cli, data, "--json").json
    assert (result["samples"], result["classes"], result["missing_ids"]) == (6, 3, ["v_Red_g00_c01"])
    assert (result["train"]["samples"], result["train"]["missing"], result["unreadable"]) == (9, 0, None)
    shown = check(cli, data)
    assert "6 samples, 3 classes, 6 groups, 1 missing" in shown.out
    assert "not the standard 3,783" in shown.err


def test_decode_finds_what_names_cannot(cli, data):
    (data / "UCF-101/Red/v_Red_g00_c01.avi").write_bytes(b"")
    (data / "UCF-101/Red/v_Red_g01_c01.avi").unlink()
    os.mkfifo(data / "UCF-101/Red/v_Red_g01_c01.avi")
    (data / "UCF-101/Blue/v_Blue_g03_c01.avi").write_bytes(b"no video")
    result = check(cli, data, "--decode", "--workers", 1, "--decode-timeout", 10, "--json").json
    assert (result["missing"], list(result["unreadable_reasons"])) == (0, ["v_Red_g00_c01", "v_Red_g01_c01"])
    assert (result["unreadable"], result["train"]["unreadable"]) == (2, 1)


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
