"""The index of the videos' hashes, and hashing beside the model."""

import gc
import threading
from collections import Counter
from pathlib import Path

import pytest

from fibbench.engine.cache import NAMESPACES
from fibbench.files import digest_file
from support.toys import colour_task, encoded, ranks

CLIPS = 21


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("fibbench.engine.file_hashes.SETTLING_SECONDS", 0)
    command = ["run", "--model", "support.toys:Cached", *colour_task(tmp_path / "data", noise=90), "--json"]
    return lambda *flags: cli(*command, "--workers", 0, *flags)


@pytest.fixture
def hashed(monkeypatch):
    files = []
    monkeypatch.setattr(
        "fibbench.video.decoding.digest_file", lambda path: files.append(path) or digest_file(path)
    )
    return files


def segments():
    return list(Path("cache").glob("*/file-index-1/???/*"))


def test_a_repeated_run_hashes_nothing_and_reads_no_entry_twice(run, hashed, monkeypatch):
    first = run("--protocol", "linear").json
    hashed.clear()
    reads, read_bytes = Counter(), Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: reads.update([path]) or read_bytes(path))
    assert run("--protocol", "linear").json == first
    assert not hashed
    entries = [count for path, count in reads.items() if NAMESPACES in path.parts]
    assert entries == [1] * 5  # two segments of the index, the probe, its details and the test features
    reads.clear()
    run("-P", "c=3")
    assert max(count for path, count in reads.items() if NAMESPACES in path.parts) == 1
    assert encoded() == CLIPS


def test_a_damaged_index_is_made_again(run, hashed):
    first = run().json
    for path in segments():
        path.write_bytes(path.read_bytes()[:-1] + b"?")
    assert run().json == run().json == first
    assert len(hashed) == 2 * CLIPS


def test_many_segments_become_one(run, hashed, monkeypatch):
    monkeypatch.setattr("fibbench.engine.file_hashes.SAVING_SECONDS", -1)
    first = run().json
    assert len(segments()) == CLIPS
    assert run().json == run().json == first
    assert (len(segments()), len(hashed)) == (1, CLIPS)


def test_an_old_cache_is_counted_and_pruned_but_for_its_fitted_models(run, cli):
    first = run().json
    features, weights = Path("cache/shelves-1/a/123/456"), Path("cache/shelves-1/b/fitted/c/weights")
    for path in (features, weights):
        path.parent.mkdir(parents=True)
        path.write_bytes(bytes(500))
    listed = cli("cache", "info", "--json").json["models"]
    assert sum(row["bytes"] for row in listed if row["model"] == "(old cache)") == 1000
    assert "Freed 500 bytes" in cli("cache", "prune").out
    assert weights.exists() and not features.exists()
    assert run().json == first and encoded() == CLIPS
    cli("cache", "prune", "--all")
    assert not Path("cache/shelves-1").exists()


def test_the_model_starts_before_all_files_are_hashed(run, monkeypatch):
    expected = ranks(run("--cache", "at-once").json)
    before, has_started = encoded(), threading.Event()

    def slow_hash(path):
        if threading.current_thread() is not threading.main_thread():
            for _ in range(200):
                if has_started.is_set() or encoded() > before:
                    break
                has_started.wait(0.05)
            assert encoded() > before, "the model waited for the hashes"
            has_started.set()
        return digest_file(path)

    monkeypatch.setattr("fibbench.engine.file_hashes.FILES_A_PART", 2)
    monkeypatch.setattr("fibbench.video.decoding.digest_file", slow_hash)
    assert ranks(run().json) == expected
    assert has_started.is_set()
    assert encoded() == 2 * CLIPS


def test_copies_and_bad_files_in_later_parts_are_counted_rightly(run, monkeypatch):
    monkeypatch.setattr("fibbench.engine.file_hashes.FILES_A_PART", 2)
    Path("data/train-red-3.mp4").write_bytes(Path("data/train-blue-0.mp4").read_bytes())
    for name in ("train-red-2.mp4", "train-green-1.mp4"):
        Path("data", name).write_bytes(b"no video")
    assert run("--allow-missing").json["train_coverage"]["unreadable"] == 2
    assert encoded() == CLIPS - 3
    Path("data").rename("moved")
    assert run("--allow-missing", "--data", "moved").json["train_coverage"]["unreadable"] == 2
    assert encoded() == CLIPS - 3


def test_the_garbage_collector_is_left_as_it_was(run):
    assert run().code == 0
    assert (gc.isenabled(), gc.get_freeze_count()) == (True, 0)
