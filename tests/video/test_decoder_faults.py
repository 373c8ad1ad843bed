"""What goes wrong on the machine is never blamed on a video."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from fibbench import Clip, RunError, VideoError, read_frames
from fibbench.video import frames
from fibbench.video.pool import DecoderPool
from support import REPOSITORY, decoders, plain_frames, write_video
from support.toys import colour_task, events, wait_until

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and /proc")


@pytest.fixture(autouse=True)
def decoders_find_support(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY / "tests"))


def python(script):
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def outcome(name, workers=1):
    with DecoderPool(workers, 60) as pool:
        return next(pool.map(decoders.fail, [(Clip(Path(name)),)]))


@linux_only
def test_a_memory_limit_gives_the_right_frames_or_a_memory_error(tmp_path):
    shades = [np.full((720, 1280, 3), 20 * number, np.uint8) for number in range(12)]
    write_video(tmp_path / "a.ts", shades, codec="libx264", options={"preset": "veryfast", "refs": "8"})
    seen = python("""
import os, resource
from fibbench import read_frames
for megabytes in [*range(6, 32), 500]:
    if not os.fork():
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (megabytes << 20),) * 2)
        try:
            print((read_frames("a.ts", 2)[:, 0, 0, 0] / 20).round().tolist(), flush=True)
        except Exception as error:
            print("memory" if isinstance(error, MemoryError) else error, flush=True)
        os._exit(0)
    os.wait()
""")
    assert set(seen.splitlines()) == {"memory", "[3.0, 9.0]"}


def test_a_header_that_asks_for_an_impossible_allocation_is_damage(tmp_path):
    path = write_video(tmp_path / "a.mp4", plain_frames((0, 0, 0)))
    content = bytearray(path.read_bytes())
    entries = content.index(b"stts") + 8
    content[entries : entries + 4] = b"\x7f\xff\xff\xff"
    path.write_bytes(content)
    with pytest.raises(VideoError, match="impossible size"):
        read_frames(path, 1)


@pytest.mark.parametrize(
    ("name", "workers", "cause"),
    [
        ("memory", 1, "ran out of memory"),
        ("ENOMEM", 0, "ran out of memory"),
        ("EMFILE", 0, "Too many open files"),
        ("bug", 1, "KeyError"),
        ("SIGKILL", 1, "killed.*out of memory"),
        ("SIGTERM", 1, "was ended"),
    ],
)
def test_a_fault_of_the_machine_or_of_ours_is_raised(name, workers, cause):
    with pytest.raises(RunError, match=cause):
        outcome(name, workers)


@pytest.mark.parametrize(("name", "reason"), [("EACCES", "permission denied"), ("SIGSEGV", "crashed")])
def test_a_fault_of_the_file_is_returned(name, reason):
    assert reason in outcome(name).reason


@linux_only
def test_a_crash_under_a_memory_limit_is_not_blamed_on_the_file():
    assert "out of memory under a limit" in python("""
import resource
from pathlib import Path
from fibbench import Clip, RunError
from fibbench.video.pool import DecoderPool
from support.decoders import fail
resource.setrlimit(resource.RLIMIT_AS, (64 << 30,) * 2)
with DecoderPool(1, 60) as pool:
    try:
        next(pool.map(fail, [(Clip(Path("SIGSEGV")),)]))
    except RunError as error:
        print(error)
""")


def test_a_decoder_that_cannot_import_its_function_blames_no_file(monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    with pytest.raises(RunError, match="as it started"):
        outcome("EACCES")


@pytest.mark.parametrize(("error", "cause"), [(MemoryError, "out of memory"), (IndexError, "IndexError")])
def test_allow_missing_does_not_hide_it(cli, tmp_path, monkeypatch, error, cause):
    def fail_on_one(path):
        if path.name == "test-red-0.mp4":
            raise error

    monkeypatch.setattr(frames, "is_cut_short", fail_on_one)
    task = colour_task(tmp_path / "data", train=2, test=1)
    result = cli("run", "--model", "support.toys:MeanColour", *task, "--workers", 0, "--allow-missing")
    assert result.code == 1 and cause in result.err and not Path("results").exists()


def test_time_spent_suspended_does_not_count_against_a_video():
    script = """
from pathlib import Path
from fibbench import Clip
from fibbench.video.pool import DecoderPool
from support.decoders import wait_for_file
with DecoderPool(1, 1.5) as pool:
    print(*pool.map(wait_for_file, [(Clip(Path("late")),)]))
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as driver:
        wait_until(lambda: events("waiting"))
        job = driver.pid, int(events("waiting")[0].split()[1])
        for signal_number, pause in ((signal.SIGSTOP, 2), (signal.SIGCONT, 0.1)):
            for process in job:
                os.kill(process, signal_number)
            time.sleep(pause)
        Path("late").touch()
        assert driver.communicate()[0] == "read\n"


def test_a_video_that_takes_too_long_is_still_unreadable():
    with DecoderPool(1, 0.2) as pool:
        (late,) = pool.map(decoders.wait_for_file, [(Clip(Path("never")),)])
    assert "not read within 0.2 s" in late.reason and len(events("waiting")) == 1


@linux_only
def test_decoders_start_when_linux_refuses_a_wide_pipe(monkeypatch):
    """As it does to a user who is not root, past `fs.pipe-user-pages-soft`."""
    import fcntl

    real, refused = fcntl.fcntl, []

    def refuse(file, command, *arguments):
        if command != fcntl.F_SETPIPE_SZ:
            return real(file, command, *arguments)
        refused.append(file)
        raise PermissionError

    monkeypatch.setattr(fcntl, "fcntl", refuse)
    with DecoderPool(1, 60) as pool:
        assert list(pool.map(decoders.wait_for_file, [(Clip(Path()),)])) == ["read"]
    assert refused
