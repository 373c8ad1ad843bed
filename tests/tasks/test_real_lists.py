"""The datasets' real lists give their published sizes."""

import shutil

import pytest

from support import real_data
from support.layouts import load


@pytest.mark.parametrize(
    ("task", "files", "samples", "classes", "groups", "standard"),
    [
        ("ucf101", "ucf101/testlist01.txt", 3783, 101, 707, True),
        ("ssv2", "ssv2/validation.json", 24777, 174, 24777, True),
        ("k400", "kinetics400/kinetics-400_val.csv", 19906, 400, 19906, True),
        ("k400", "kinetics400/validate.csv", 18009, 400, 18009, True),
        ("k400", "kinetics400/val.txt kinetics400/label_map_k400.txt", 19877, 400, 19877, False),
        ("k600", "kinetics600/validate.csv", 28267, 600, 28262, True),
        ("k600", "kinetics600/kinetics-600_val.csv", 30000, 600, 29994, True),
        ("k700", "kinetics700/validate.csv", 33909, 700, 33856, True),
        ("mit", "mit/val_split.txt", 30500, 305, 30500, True),
        ("msrvtt", "msrvtt/MSRVTT_JSFUSION_test.csv", 1000, 0, 1000, True),
        ("msrvtt", "msrvtt/msrvtt_ret_test1k.json", 1000, 0, 1000, True),
        ("msrvtt", "msrvtt/msrvtt_ret_test1k.json msrvtt/MSRVTT_JSFUSION_test.csv", 1000, 0, 1000, True),
        ("didemo", "didemo/test_data.json", 1037, 0, 1004, True),
        ("activitynet", "activitynet/val_1.json", 4917, 0, 4917, True),
        ("youcook2", "youcook2/youcookii_annotations_trainval.json", 3492, 0, 457, True),
        ("youcook2", "youcook2/validation_youcook.csv", 3350, 0, 436, False),
    ],
)
def test_a_list_alone_gives_its_size(cli, tmp_path, task, files, samples, classes, groups, standard):
    for name in files.split():
        shutil.copy(real_data("annotations") / name, tmp_path)
    result = cli("data", "check", task, "--data", tmp_path, "--json")
    counts = [result.json[key] for key in ("samples", "classes", "groups", "missing")]
    assert counts == [samples, classes, groups, samples]
    assert ("not the standard" not in result.err) == standard


def test_a_copy_of_kinetics_agrees_with_the_official_list():
    data = real_data("annotations") / "kinetics400"
    official, copy = (
        {(sample.id, sample.target) for sample in load("k400", data, test_list=name).samples}
        for name in ("kinetics-400_val.csv", "val.txt")
    )
    assert len(official & copy) == len(copy) == 19877


def test_mil_nce_rows_get_the_official_ids():
    data = real_data("annotations") / "youcook2"
    official = {(sample.id, sample.text) for sample in load("youcook2", data).samples}
    derived = load("youcook2", data, test_list="validation_youcook.csv").samples
    assert {(sample.id, sample.text) for sample in derived} <= official
