"""Which test sets are whole benchmarks, and which are samples."""

import json
import shutil

import pytest

from fibbench import load_run
from support import REPOSITORY
from support.layouts import write

SPEC = 'table = "t.csv"\n{}\n[columns]\noptions = ["a", "b"]\nanswer = "answer"\n'
IDS = [f"v{n}" for n in range(8)]
FILES = {
    "t.csv": "video,a,b,answer\n" + "".join(f"{key},cat,dog,{'AB'[n % 2]}\n" for n, key in enumerate(IDS)),
    "p.csv": "id,prediction\n" + "".join(f"{key},A\n" for key in IDS),
    "all.json": {"full": IDS, "debiased": IDS[:4]},
    "half.json": {"full": IDS[:4]},
}


@pytest.mark.parametrize(
    ("key", "flags", "labels"),
    [
        ("", [], []),
        ("", ["--splits", "all.json"], []),
        ('splits = "all.json"', [], []),
        ("", ["--splits", "half.json"], ["sample"]),
        ('splits = "half.json"', [], ["sample"]),
    ],
)
def test_a_record_and_an_audit_call_only_a_part_of_a_task_file_a_sample(cli, tmp_path, key, flags, labels):
    write(tmp_path, FILES | {"t.toml": SPEC.format(key)})
    task = ("--task", "t.toml", *flags, "--json")
    assert cli("score", "p.csv", "--name", "m", "--allow-missing", *task).json["labels"] == [
        *labels,
        "imported",
    ]
    assert cli("audit", "--no-tags", *task).json["labels"] == labels


def test_an_older_record_of_a_whole_task_file_is_no_sample_and_passes_the_check(cli, tmp_path):
    name = "msrvtt-vitatecs/siglip2_match_71f09c3f6249"
    folder = shutil.copytree(REPOSITORY / "tests/frozen/whole-task-file-1", tmp_path / "results" / name)
    assert json.loads((folder / "run.json").read_text())["labels"] == ["sample"]
    run = load_run(folder)
    assert (run.id, run.summary["labels"]) == ("71f09c3f6249", [])
    assert cli("leaderboard").code == cli("leaderboard", "--check").code == 0
