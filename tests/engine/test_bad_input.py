import json
import os
import resource
import signal
from pathlib import Path

import av
import numpy as np
import pytest

from fibbench import Clip, VideoError, load_run
from fibbench.video.pool import DecoderPool
from support import toys, write_video
from support.toys import colour_task, encoded, events, start


@pytest.fixture
def command(tmp_path):
    task = colour_task(tmp_path / "data")
    return ["run", "--model", "support.toys:Cached", *task, "--json", "--workers", 0]


def truncate(path, container, **options):
    noise = np.random.default_rng(0).integers(0, 255, (30, 32, 32, 3), np.uint8)
    write_video(path, noise, container=container, container_options=options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])


def write_audio(path):
    with av.open(path, "w") as output:
        stream = output.add_stream("aac", rate=8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), format="fltp", layout="mono")
        frame.sample_rate = 8000
        output.mux(stream.encode(frame) + stream.encode())


def make_pipe(path):
    path.unlink()
    os.mkfifo(path)


BREAKAGES = {
    "empty": (lambda path: path.write_bytes(b""), "is empty"),
    "web page": (lambda path: path.write_text("<html>Not found</html>"), "not a video"),
    "truncated mp4": (lambda path: truncate(path, "mp4"), "cut short"),
    "truncated streaming mp4": (lambda path: truncate(path, "mp4", movflags="faststart"), "cut short"),
    "truncated avi": (lambda path: truncate(path, "avi"), "cut short"),
    "truncated mkv": (lambda path: truncate(path, "matroska"), "cut short"),
    "audio only": (write_audio, "no video stream"),
    "pipe": (make_pipe, "not a regular file"),
}


@pytest.mark.parametrize("breakage", BREAKAGES)
def test_an_unreadable_video_stops_the_run_at_its_end_or_is_counted(cli, command, breakage):
    spoil, reason = BREAKAGES[breakage]
    spoil(Path("data/test-red-1.mp4"))
    stopped = cli(*command)
    assert stopped.code == 2
    assert all(words in stopped.err for words in ("1 of 9 test", "test-red-1", reason, "--allow-missing"))
    assert encoded() == 20 and not Path("results").exists()

    summary = cli(*command, "--allow-missing").json
    assert summary["coverage"] == {"expected": 9, "scored": 8, "missing": 0, "unreadable": 1}
    (row,) = [row for row in load_run(summary["run_dir"]).samples.to_pylist() if row["status"] != "ok"]
    assert (row["id"], row["rank"], row["prediction"]) == ("test-red-1", None, None)
    assert encoded() == 20


def test_a_hanging_video_is_killed_at_the_deadline(cli, command):
    os.mkfifo("data/silent")
    Path("data/test-red-1.mp4").write_text("ffconcat version 1.0\nfile silent\n")
    result = cli(*command, "--workers", 2, "--decode-timeout", 5, "--allow-missing")
    assert result.json["coverage"] == {"expected": 9, "scored": 8, "missing": 0, "unreadable": 1}
    assert "not read within 5 s" in result.err


def test_a_file_that_crashes_its_decoder_takes_no_other_with_it(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(toys.__file__).parents[1]))
    with DecoderPool(1, 60) as pool:
        good, bad, unlucky = pool.map(
            toys.crash_on, [(Clip(Path(name)),) for name in ("good", "always", "once")]
        )
    assert (good, unlucky) == ("good", "once")
    assert isinstance(bad, VideoError) and "crashed" in bad.reason


def test_missing_videos_stop_the_run_before_the_model_loads(cli, command):
    for name in ("test-red-1", "test-blue-0", "train-green-2"):
        Path(f"data/{name}.mp4").unlink()
    stopped = cli(*command)
    assert stopped.code == 2 and events() == []
    assert "2 of 9 test videos are missing: test-red-1, test-blue-0" in stopped.err
    assert "1 of 12 training videos" in stopped.err
    summary = cli(*command, "--allow-missing").json
    assert summary["coverage"] == {"expected": 9, "scored": 7, "missing": 2, "unreadable": 0}
    assert summary["train_coverage"] == {"expected": 12, "scored": 11, "missing": 1, "unreadable": 0}


def test_an_unreadable_training_video_is_counted_apart(cli, command):
    Path("data/train-red-1.mp4").write_text("no")
    assert "1 of 12 training" in cli(*command).err
    assert encoded() == 20
    summary = cli(*command, "--allow-missing").json
    assert (summary["train_coverage"]["unreadable"], summary["coverage"]["scored"]) == (1, 9)


def test_an_id_of_the_splits_that_the_list_lacks_is_a_missing_video(cli, command):
    full = ["test-red-0", "test-blue-0", "test-green-0", "gone"]
    Path("s.json").write_text(json.dumps({"full": full, "debiased": ["test-red-0", "gone"]}))
    assert "1 of 4 test videos are missing: gone" in cli(*command, "--splits", "s.json").err
    summary = cli(*command, "--splits", "s.json", "--allow-missing").json
    assert summary["coverage"] == {"expected": 4, "scored": 3, "missing": 1, "unreadable": 0}
    assert summary["scores"]["debiased"]["n"] == 1


def test_splits_of_another_dataset_are_named_as_such(cli, command):
    Path("s.json").write_text(json.dumps({"full": ["video7020", "video7021"], "debiased": []}))
    result = cli(*command, "--splits", "s.json", "--allow-missing")
    assert result.code == 2
    assert all(words in result.err for words in ("another dataset or id scheme", "video7020", "test-red-0"))


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (lambda n: np.full((n, 3), np.nan), "returned NaN for train-red-0.mp4"),
        (lambda n: np.full((n, 3), np.inf), "returned infinity"),
        (lambda n: np.ones((n + 1, 3)), "returned shape (2, 3), not an array of shape (1, width)"),
        (lambda n: np.ones((n, 2, 3)), "returned shape (1, 2, 3)"),
        (lambda n: np.ones((n, 0)), "returned shape (1, 0)"),
        (lambda n: None, "not an array"),
        (lambda n: {"features": 1}, "returned dict"),
        (lambda n: 1 / 0, "failed in `encode_videos`: ZeroDivisionError"),
    ],
)
def test_a_faulty_adapter_is_named_and_leaves_the_cache_clean(cli, command, monkeypatch, output, message):
    with monkeypatch.context() as patch:
        patch.setattr(toys.Cached, "encode_videos", lambda self, clips: output(len(clips)))
        result = cli(*command)
    assert result.code == 1
    assert message in result.err and "support.toys:Cached" in result.err
    assert cli(*command).json["scores"]["full"]["top1"]["value"] == 100
    assert encoded() == 21


def test_a_width_that_follows_the_batch_is_refused_and_not_kept(cli, command, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(toys.Cached, "encode_videos", lambda self, clips: np.ones((len(clips), len(clips))))
        result = cli(*command)
    assert result.code == 1 and "one shape" in result.err
    assert cli(*command).json["scores"]["full"]["top1"]["value"] == 100


@pytest.mark.parametrize("largest_file", [50, 1500], ids=["in the cache", "in the results"])
def test_a_full_disk_is_a_message_and_harms_nothing(cli, command, largest_file):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))

    process = start(*command, preexec_fn=limit_files)
    out, err = process.communicate()
    assert (process.returncode, out) == (1, "")
    assert "The disk is full" in err and "Traceback" not in err
    assert not list(Path().rglob("*.partial")) and not list(Path().rglob("run.json"))
    Path("events.log").unlink()
    assert cli(*command).json["scores"]["full"]["top1"]["value"] == 100
