import pytest

from fibbench import InputError
from fibbench.sources import find_authors_splits, read_splits
from support import REPOSITORY
from support.layouts import write


def read(tmp_path, content):
    return read_splits(write(tmp_path, {"s.json": content}) / "s.json")


def test_known_splits_come_in_order_with_ids_as_text(tmp_path, capsys):
    splits = read(
        tmp_path, {"debiased-balanced": [], "splits_for_auc": [[1]], "debiased": ["7"], "full": [7, "a"]}
    )
    assert list(splits.members.items()) == [
        ("full", ("7", "a")),
        ("debiased", ("7",)),
        ("debiased-balanced", ()),
    ]
    assert (splits.source, splits.origin, capsys.readouterr().err) == ("s.json", "user", "")


def test_the_frozen_file_still_opens():
    splits = read_splits(REPOSITORY / "tests/frozen/splits-1/splits.json")
    assert (splits.origin, splits.members["debiased"]) == ("fibbench", ("a", "c"))


@pytest.mark.parametrize(
    ("key", "meant"), [("debiased_balanced", "debiased-balanced"), ("DEBIASED", "debiased")]
)
def test_a_near_miss_is_a_warning(tmp_path, capsys, key, meant):
    assert list(read(tmp_path, {"full": ["a"], key: ["a"]}).members) == ["full"]
    assert f"Did you mean {meant!r}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "not valid JSON"),
        ('{"full": ["a"', "not valid JSON"),
        pytest.param("[" * 100_000, "nested too deeply", id="nested"),
        ('{"full": ["a"], "full": ["b"]}', "'full' occurs twice"),
        (["a"], "not hold a JSON object"),
        ({"debiased": ["a"]}, "no key 'full'"),
        ({"full": []}, "'full' is empty"),
        ({"full": "abc"}, "not a list of ids"),
        ({"full": ["a", None]}, "item 2 of 'full'"),
        ({"full": [True]}, "not an id"),
        ({"full": [1, "1"]}, "repeats ids: 1"),
        ({"full": ["a"], "debiased": ["b"]}, "'full' lacks: b"),
        ({"full": ["a"], "fibbench": {"version": 2}}, "Upgrade fibbench"),
        ({"full": ["a"], "fibbench": 1}, "with a version"),
    ],
)
def test_a_malformed_file_is_a_clear_error(cli, tmp_path, content, message):
    write(tmp_path, {"s.json": content, "testlist01.txt": "A/v_A_g01_c01.avi"})
    result = cli("data", "check", "ucf101", "--data", ".", "--splits", "s.json")
    assert result.code == 2
    assert "s.json" in result.err
    assert message in result.err


def test_two_different_files_under_the_authors_name_are_an_error(tmp_path):
    write(tmp_path, {"a/splits_x.json": {"full": ["1"]}, "b/splits_x.json": {"full": ["2"]}})
    with pytest.raises(InputError, match="Choose one with --splits"):
        find_authors_splits(tmp_path, "x", "x-utd")
