"""`data fetch`, with every address pointed at a loopback server."""

import hashlib
import json

import pytest

from fibbench.sources import splits
from fibbench_tasks import activitynet, didemo, kinetics, msrvtt, ucf101, youcook2
from support import layouts
from support.servers import file_server, tar_of, zip_of


@pytest.fixture(autouse=True)
def server(monkeypatch):
    with file_server() as server:
        for module in (activitynet, didemo, kinetics, msrvtt, splits, ucf101, youcook2):
            for name in vars(module):
                if name.endswith("_URL"):
                    monkeypatch.setattr(module, name, f"{server.url}/{name.removesuffix('_URL').lower()}")
        yield server


def contents(root, pattern):
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob(pattern)}


@pytest.fixture
def ucf(server, tmp_path, monkeypatch):
    origin = tmp_path / "origin"
    ids = layouts.ucf101(origin)
    server.files["lists"] = zip_of(contents(origin, "*.txt"))
    server.files["videos"] = zip_of(contents(origin, "*.avi") | {"padding": bytes(2**18)})
    server.files["authors"] = zip_of(
        {"s/splits_ucf_testlist01.json": json.dumps({"full": ids, "debiased": ids[:2]})}
    )
    monkeypatch.setattr(ucf101, "LISTS_SHA256", hashlib.sha256(server.files["lists"]).hexdigest())
    monkeypatch.setattr(ucf101, "VIDEOS_SHA256", hashlib.sha256(server.files["videos"]).hexdigest())
    return origin


def test_ucf101_utd_gets_lists_videos_and_splits_once(cli, server, ucf, tmp_path):
    for _ in range(2):
        result = cli("data", "fetch", "ucf101-utd", "--json").json
        assert (result["samples"], result["missing"], result["train"]["missing"]) == (6, 0, 0)
        assert (result["splits"], result["splits_origin"]) == ({"full": 6, "debiased": 2}, "authors")
    assert server.requested == ["lists", "videos", "authors"]
    assert contents(tmp_path / "datasets/ucf101", "*.avi") == contents(ucf, "*.avi")


def test_an_own_copy_needs_only_the_splits(cli, server, ucf):
    assert cli("data", "fetch", "ucf101-utd", "--data", ucf).code == 0
    assert server.requested == ["authors"]


def test_a_broken_transfer_is_made_good_by_the_next_fetch(cli, server, ucf):
    server.broken.add("videos")
    failed = cli("data", "fetch", "ucf101")
    assert failed.code == 1
    assert "Try again" in failed.err
    assert cli("data", "check", "ucf101", "--json").json["missing"] == 6
    server.broken.clear()
    assert cli("data", "fetch", "ucf101", "--json").json["missing"] == 0
    assert server.requested.count("lists") == 1
    assert server.offsets[-1] > 0


def test_ucf101_is_held_to_its_checksum(cli, server, ucf):
    server.files["videos"] = zip_of({"v_Red_g00_c01.avi": "something else"})
    assert "expected checksum" in cli("data", "fetch", "ucf101").err


def test_kinetics_resumes_between_archives_and_prefers_replacements(cli, server, tmp_path):
    names = ["a_000000_000010.mp4", "b_000000_000010.mp4"]
    server.files |= {
        "cvdf/400/annotations/val.csv": b"label,youtube_id,time_start,time_end\nx,a,0,10\nx,b,0,10\n",
        "cvdf/400/val/k400_val_path.txt": f"{server.url}/part 0.tgz\n{server.url}/part 1.tgz\n".encode(),
        "part 0.tgz": tar_of({names[0]: b"damaged"}),
        "part 1.tgz": tar_of({names[1]: b"second"}),
        "cvdf/400/replacement_for_corrupted_k400.tgz": tar_of({f"new/{names[0]}": b"mended"}),
    }
    server.broken.add("part 1.tgz")
    assert cli("data", "fetch", "k400").code == 1
    server.broken.clear()
    assert cli("data", "fetch", "k400").code == 0
    assert server.requested.count("part 0.tgz") == 1
    samples = layouts.load("k400", tmp_path / "datasets/k400").samples
    assert [sample.clip.path.read_bytes() for sample in samples] == [b"mended", b"second"]


@pytest.mark.parametrize("has_incomplete_list", [False, True])
def test_k600_gets_the_whole_list(cli, server, tmp_path, has_incomplete_list):
    incomplete = "label,youtube_id,time_start,time_end\nx,a,0,10\n"
    server.files |= {
        "cvdf/600/annotations/val.csv": incomplete.encode(),
        "cvdf/600/annotations/val.txt": f"{incomplete}x,b,0,10\n".encode(),
        "cvdf/600/val/k600_val_path.txt": f"{server.url}/x (y's).tar.gz\n".encode(),
        "x (y's).tar.gz": tar_of({f"./{key}_000000_000010.mp4": b"video" for key in "ab"}),
    }
    if has_incomplete_list:
        layouts.write(tmp_path, {"datasets/k600/annotations/val.csv": incomplete})
    result = cli("data", "fetch", "k600", "--json").json
    assert (result["samples"], result["missing"]) == (2, 0)


def test_didemo_counts_a_video_that_the_server_lacks_and_asks_again(cli, server):
    rows = json.dumps([{"video": f"u@N0_{n}_s.mov", "description": "text"} for n in (1, 2)]).encode()
    server.files |= dict.fromkeys(["lists/test_data.json", "lists/train_data.json"], rows)
    server.files |= {
        "lists/yfcc100m_hash.txt": b"1\tabcdef01\n2\tabcdef02\n",
        "videos/abc/def/abcdef01.mp4": b"x",
    }
    assert cli("data", "fetch", "didemo", "--json").json["missing_ids"] == ["u@N0_2_s.mov"]
    server.files["videos/abc/def/abcdef02.mp4"] = b"back again"
    assert cli("data", "fetch", "didemo", "--json").json["missing"] == 0


@pytest.mark.parametrize(
    ("task", "lists", "pack", "missing"),
    [("msrvtt", "*.csv", zip_of, 0), ("youcook2", "*.json", tar_of, 0), ("activitynet", "*.json", zip_of, 3)],
)
def test_what_is_openly_offered_is_fetched(cli, server, tmp_path, task, lists, pack, missing):
    origin = tmp_path / "origin"
    layouts.LAYOUTS[task][0](origin)
    server.files |= {"lists": pack(contents(origin, lists)), "videos": pack(contents(origin, "*.m[pk][4v]"))}
    result = cli("data", "fetch", task, "--json").json
    assert (result["samples"], result["missing"]) == (3, missing)
