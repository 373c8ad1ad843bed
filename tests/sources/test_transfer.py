"""Downloads from servers that break, change their files, or keep to HTTP only in part."""

import hashlib

import pytest

from fibbench import RunError
from fibbench.sources import download, transfer
from support.servers import file_server, files_in

HALF = 2**19  # Bytes are written in whole chunks, so transfers break at a multiple of those.
OLD, NEW = (hashlib.shake_128(seed).digest(2 * HALF) for seed in (b"old", b"new"))


def sha256(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture
def server():
    with file_server() as server:
        server.files["f"] = OLD
        yield server


def get(server, tmp_path, **options):
    content = download(f"{server.url}/f", tmp_path / "f", **options).read_bytes()
    assert files_in(tmp_path) == ["f"]
    return content


def fail_half_way(server, tmp_path, **options):
    server.broken.add("f")
    with pytest.raises(RunError, match="connection broke") as failure:
        get(server, tmp_path, **options)
    assert not (tmp_path / "f").exists()
    server.broken.clear()
    server.offsets.clear()
    return str(failure.value)


def test_retries_last_as_long_as_they_make_progress(server, tmp_path):
    ends = range(2**16, 2 * HALF, 2**16)
    server.faults["f"] = [503, *(fault for end in ends for fault in (slice(end), 500))]
    assert get(server, tmp_path) == OLD
    assert server.offsets == [0, *ends]


def test_google_drive_resumes_within_a_command(server, tmp_path, monkeypatch):
    monkeypatch.setattr(transfer, "_GOOGLE_DRIVE", "127.0.0.1")
    monkeypatch.setattr("random.uniform", lambda *_: 0)
    server.faults["f"] = [slice(HALF)]
    assert (get(server, tmp_path), server.offsets) == (OLD, [0, HALF])


@pytest.mark.parametrize(("status", "requests"), [(404, 1), (403, 1), (503, 3)])
def test_only_a_passing_failure_is_retried(server, tmp_path, status, requests):
    server.faults["f"] = [status] * 10
    with pytest.raises(RunError, match=f"answered {status}"):
        get(server, tmp_path)
    assert len(server.requested) == requests


@pytest.mark.parametrize(("header", "pinned"), [("ETag", None), ("Last-Modified", None), (None, sha256(OLD))])
def test_the_next_command_goes_on_where_the_last_stopped(server, tmp_path, header, pinned):
    server.validator_header = header
    assert "What arrived is kept" in fail_half_way(server, tmp_path, sha256=pinned)
    assert (get(server, tmp_path, sha256=pinned), server.offsets) == (OLD, [HALF])


@pytest.mark.parametrize("pinned", [None, sha256(NEW)])
@pytest.mark.parametrize("honours", ["both", "range", "neither"])
@pytest.mark.parametrize("header", ["ETag", "Last-Modified", None])
def test_two_versions_of_a_file_are_never_spliced(server, tmp_path, header, honours, pinned):
    server.validator_header = header
    server.honours_range, server.honours_if_range = honours != "neither", honours == "both"
    fail_half_way(server, tmp_path, sha256=pinned)
    server.files["f"] = NEW
    assert get(server, tmp_path, sha256=pinned) == NEW


def test_bytes_from_another_address_are_not_resumed(server, tmp_path):
    fail_half_way(server, tmp_path)
    server.files["g"] = OLD
    assert (download(f"{server.url}/g", tmp_path / "f").read_bytes(), server.offsets) == (OLD, [0])
