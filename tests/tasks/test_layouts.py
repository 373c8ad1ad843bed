"""Every task name, run from the command line on a tiny copy in its real layout."""

import pytest

from support.layouts import LAYOUTS, write

MODEL = ("--model", "support.layouts:NamesColours", "--workers", 0, "--json")


@pytest.mark.parametrize("task", LAYOUTS)
def test_a_dataset_runs_plain_and_with_the_authors_splits(cli, tmp_path, task):
    build, key = LAYOUTS[task]
    data = tmp_path / "datasets" / task
    ids = build(data)
    write(tmp_path / "datasets/utd-splits", {f"splits/splits_{key}.json": {"full": ids, "debiased": ids[1:]}})

    plain = cli("run", "--task", task, "--data", data, *MODEL).json
    utd = cli("run", "--task", f"{task}-utd", *MODEL).json

    for result in (plain, utd):
        full = result["scores"]["full"]
        assert result["coverage"] == {"expected": len(ids), "scored": len(ids), "missing": 0, "unreadable": 0}
        assert full.get("top1", full.get("r1"))["value"] == 100
    assert list(plain["scores"]) == ["full"]
    assert utd["scores"]["debiased"]["n"] == len(ids) - 1
