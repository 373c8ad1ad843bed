"""The README's first two commands, against stand-ins that behave like the real hosts."""

import hashlib
import json
from pathlib import PurePosixPath

import pytest

from fibbench.sources import splits
from fibbench_tasks import ucf101
from support import checkpoints, plain_frames, real_data, write_video
from support.servers import file_server, https_file_server, zip_of


@pytest.fixture
def ucf(monkeypatch):
    """UCF's server, which sends no intermediate certificate."""
    with https_file_server(whole_chain=False) as server:
        monkeypatch.setattr(ucf101, "LISTS_URL", f"{server.url}/lists.zip")
        monkeypatch.setattr(ucf101, "VIDEOS_URL", f"{server.url}/videos.zip")
        yield server


@pytest.fixture
def drive(monkeypatch):
    with file_server() as server:
        monkeypatch.setattr(splits, "AUTHORS_URL", f"{server.url}/view")
        yield server


@pytest.fixture
def publish(ucf, drive, monkeypatch, tmp_path):
    """Offers these lists, and a video for each line: the given one, or else a plain clip of its class."""

    def offer(lists, clips):
        test, train = (
            [PurePosixPath(line.split()[0]) for line in lists[f"{part}list01.txt"].decode().splitlines()]
            for part in ("test", "train")
        )
        plain = {
            name: write_video(
                tmp_path / "plain.avi", plain_frames([*hashlib.sha256(name.encode()).digest()[:3]])
            ).read_bytes()
            for name in {path.parent.name for path in train}
        }

        def archived(path):
            return path.stem.replace("HandStand", "Handstand")

        videos = {
            f"UCF101/{archived(path)}.avi": clips.get(path.stem, plain[path.parent.name])
            for path in test + train
        }
        ucf.files["videos.zip"] = zip_of(videos | {"UCF101/padding": bytes(2**17)})
        ucf.files["lists.zip"] = zip_of({f"ucfTrainTestlist/{name}": text for name, text in lists.items()})
        ucf.faults["videos.zip"] = [slice(2**17)]
        for name in ("lists", "videos"):
            monkeypatch.setattr(
                ucf101, f"{name.upper()}_SHA256", hashlib.sha256(ucf.files[f"{name}.zip"]).hexdigest()
            )
        ids = [archived(path) for path in test]
        members = {"full": ids, "debiased": ids[::2]}
        drive.files["view"] = zip_of({"UTD_splits/splits_ucf_testlist01.json": json.dumps(members)})

    return offer


def small_lists():
    stems = {"Archery": "v_Archery", "HandstandPushups": "v_HandStandPushups"}
    lists = dict.fromkeys(["classInd.txt", "testlist01.txt", "trainlist01.txt"], "")
    for index, (name, stem) in enumerate(stems.items(), 1):
        lists["classInd.txt"] += f"{index} {name}\r\n"
        lists["testlist01.txt"] += "".join(f"{name}/{stem}_g0{n}_c01.avi\r\n" for n in (1, 2))
        lists["trainlist01.txt"] += "".join(f"{name}/{stem}_g1{n}_c01.avi {index}\r\n" for n in range(3))
    return {name: text.encode() for name, text in lists.items()}


def check_fetch_and_run(cli, ucf, tmp_path, *, test, train):
    fetched = cli("data", "fetch", "ucf101-utd", "--json")
    counts = [(part["samples"], part["missing"]) for part in (fetched.json, fetched.json["train"])]
    assert counts == [(test, 0), (train, 0)]
    assert "certificate cannot be verified" in fetched.err
    assert (ucf.requested, ucf.offsets) == (["lists.zip", "videos.zip", "videos.zip"], [0, 0, 2**17])

    checkpoint = checkpoints.videomae(tmp_path / "videomae")
    run = cli(
        "run", "--model", "videomae", "--task", "ucf101-utd", "-M", f"checkpoint={checkpoint}", "--json"
    )
    assert run.json["coverage"] == {"expected": test, "scored": test, "missing": 0, "unreadable": 0}
    assert run.json["scores"]["debiased"]["n"] == (test + 1) // 2


def test_fetch_and_run_miss_no_video(cli, ucf, publish, tmp_path):
    publish(small_lists(), {})
    check_fetch_and_run(cli, ucf, tmp_path, test=4, train=6)


@pytest.mark.real
def test_fetch_and_run_miss_no_video_of_the_real_lists(cli, ucf, publish, tmp_path):
    lists = {path.name: path.read_bytes() for path in real_data("annotations/ucf101").iterdir()}
    clips = {path.stem: path.read_bytes() for path in real_data("ucf101-sample").rglob("*.mp4")}
    assert len(clips) == 117
    publish(lists, clips)
    check_fetch_and_run(cli, ucf, tmp_path, test=3783, train=9537)


@pytest.mark.parametrize(
    ("pinned", "cause"), [("0" * 64, "expected checksum"), (None, "no SHA-256 is pinned")]
)
def test_without_the_right_checksum_that_server_is_refused(
    cli, publish, monkeypatch, tmp_path, pinned, cause
):
    publish(small_lists(), {})
    monkeypatch.setattr(ucf101, "LISTS_SHA256", pinned)
    result = cli("data", "fetch", "ucf101-utd")
    assert (result.code, cause in result.err) == (1, True)
    assert not list(tmp_path.rglob("testlist01.txt"))
