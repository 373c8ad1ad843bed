import json
from pathlib import Path

import pytest

from support import toys
from support.toys import colour_task


class Keyed(toys.MeanColour):
    def __init__(
        self, api_key="", hf_token="", token="", url="", headers=None, max_tokens=8, pool_token="cls"
    ):
        self.api_key = api_key

    def fingerprint(self):
        return f"signed with {self.api_key}"


class Telltale(Keyed):
    def encode_videos(self, clips):
        raise ValueError(f"the server refused {self.api_key}")


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(toys, "Keyed", Keyed, raising=False)
    monkeypatch.setattr(toys, "Telltale", Telltale, raising=False)
    task = colour_task(tmp_path / "data")
    return lambda model, *flags: cli("run", "--model", f"support.toys:{model}", *task, "--workers", 0, *flags)


@pytest.mark.parametrize(
    "option",
    [
        "api_key=MADEUP-first",
        "hf-token=MADEUP-second",
        "token=MADEUP0123456",
        "url=https://me:MADEUP@localhost/v1",
        "url=https://localhost/v1?key=MADEUP7654321&page=2",
        'headers={"Authorization": "Bearer MADEUP-third"}',
    ],
)
def test_a_secret_reaches_no_record_page_or_log(cli, run, option):
    done = run("Keyed", "-M", option)
    assert done.code == cli("leaderboard", "--html", "site", "--output", "board.md").code == 0
    files = [Path("board.md"), *Path("site").rglob("*.html"), *Path("results").rglob("*.json")]
    assert "MADEUP" not in done.out + done.err + "".join(file.read_text() for file in files)


def test_other_options_stay_readable(run):
    summary = run("Keyed", "-M", "max_tokens=64", "-M", "pool_token=mean", "--json").json
    changed = json.loads(Path(summary["run_dir"], "run.json").read_text())["setup"]["model"]["changed"]
    assert changed == {"max_tokens": 64, "pool_token": "mean"}


def test_an_error_does_not_quote_a_secret(run):
    twice = run("Keyed", "-M", "api_key=MADEUP-4th", "-M", "api_key=MADEUP-5th")
    assert twice.code == 2 and "MADEUP" not in twice.err
    refused = run("Telltale", "-M", "api_key=MADEUP-sixth")
    assert refused.code == 1 and "the server refused <hidden>" in refused.err
