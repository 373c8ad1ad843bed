"""Small adapters and tasks for testing the harness itself. Subprocesses name them as `support.toys:Class`."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from fibbench import Clip, DataNotFoundError, Partition, Preprocess, Sample, Sampling, TaskFacts
from support import plain_frames, write_video

COLOURS = {"red": (200, 40, 40), "green": (40, 200, 40), "blue": (40, 40, 200)}


def note(event, folder="."):
    """Leaves a trace in the working directory, which works across processes."""
    with Path(folder, "events.log").open("a") as log:
        log.write(f"{event}\n")


def events(prefix=""):
    log = Path("events.log")
    return [line for line in log.read_text().splitlines() if line.startswith(prefix)] if log.exists() else []


def encoded():
    return sum(int(line.split()[1]) for line in events("encode"))


def start(*arguments, **options):
    """The command in a process of its own."""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "fibbench", *map(str, arguments)]
    return subprocess.Popen(
        command, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options
    )


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)


def ranks(summary):
    from fibbench import load_run

    return {row["id"]: row["rank"] for row in load_run(summary["run_dir"]).samples.to_pylist()}


class MeanColour:
    frames = 8

    def encode_videos(self, clips):
        note(f"encode {len(clips)}")
        return np.stack([clip.mean(axis=(0, 1, 2)) for clip in clips])


class Cached(MeanColour):
    """Its weights are the file `weights.txt`."""

    def __init__(self, gain=1.0):
        self.gain = gain

    def fingerprint(self):
        return Path("weights.txt").read_text() if Path("weights.txt").exists() else "none"

    def load(self, device, dtype):
        print("Loading, as libraries like to say on stdout.")
        note(f"load {device} {dtype}")

    def encode_videos(self, clips):
        time.sleep(float(os.environ.get("TOY_SECONDS", 0)) * len(clips))
        return self.gain * super().encode_videos(clips)


class Traced:
    """Logs each clip that it is given, and the process that gave it, from any working directory."""

    neutral_options = ("log", "seconds")

    def __init__(self, log: str = ".", seconds=0.0):
        self.log, self.seconds = log, seconds

    def fingerprint(self):
        return "1"

    def encode_videos(self, clips):
        for clip in clips:
            time.sleep(self.seconds)
            note(f"clip {os.getpid()} {clip[0, 0, 0].tobytes().hex()}", self.log)
        return np.stack([clip.mean(axis=(0, 1, 2)) for clip in clips])


class Frames:
    def fingerprint(self):
        return "1"

    def encode_frames(self, frames):
        note(f"encode {len(frames)}")
        return np.stack([frame.mean(axis=(0, 1)) for frame in frames])


class Tokens:
    """One token a frame: its mean colour, spread over 16 channels."""

    sampling = Sampling(2, fixed=True)

    @property
    def preprocess(self):
        return Preprocess(int(os.environ.get("TOY_SIZE", 16)), 16)

    def fingerprint(self):
        return "1"

    def encode_tokens(self, clips):
        import torch

        note(f"encode {len(clips)}")
        if len(events("encode")) == int(os.environ.get("TOY_FAILS_AT", 0)):
            raise RuntimeError("the power went out")
        spread = torch.from_numpy(np.random.default_rng(0).normal(size=(3, 16))).to(clips)
        return clips.mean(dim=(3, 4)) @ spread

    def encode_videos(self, clips):
        return self.encode_tokens(clips).mean(1)


class Listed:
    """Reads `<part>.json`, a list of sample fields. A sample's video is `<video id>.mp4`."""

    def __init__(self, kind="classification"):
        self.facts = TaskFacts(kind, "listed")

    def load(self, data, part):
        if not (data / f"{part}.json").exists():
            raise DataNotFoundError(f"There is no {part} list.")
        samples = []
        for row in json.loads((data / f"{part}.json").read_text()):
            path = data / f"{row.get('video') or row['id']}.mp4"
            samples.append(Sample(**{"group": row["id"], **row}, clip=Clip(path) if path.exists() else None))
        return Partition(samples)


class Fetchable(Listed):
    def fetch(self, data):
        colour_task(data)


def write_list(data, part, rows):
    data.mkdir(parents=True, exist_ok=True)
    (data / f"{part}.json").write_text(json.dumps(rows))


def colour_task(data, train=4, test=3, noise=20):
    """Clips of one colour each, named like `test-red-0`. Returns the flags that run them."""
    generator = np.random.default_rng(0)
    for part, count in (("train", train), ("test", test)):
        rows = [{"id": f"{part}-{name}-{i}", "target": name} for name in COLOURS for i in range(count)]
        write_list(data, part, rows)
        for row in rows:
            colour = np.clip(COLOURS[row["target"]] + generator.normal(0, noise, 3), 0, 255)
            write_video(data / f"{row['id']}.mp4", plain_frames(colour))
    return ["--task", "support.toys:Listed", "--data", data]


def crash_on(clip):
    """Stands in for a decoder: it dies on the clip `always`, and on its first try at `once`."""
    note(clip.path.name)
    if clip.path.name == "always" or (clip.path.name == "once" and len(events("once")) == 1):
        os._exit(139)
    return clip.path.name


class ColourTagger(Frames):
    """Embeds a frame as its mean colour, and a text as the colour that it names or else as grey."""

    def encode_texts(self, texts):
        tools = {"knife": "red", "jug": "green", "spoon": "blue"}
        names = [text.rstrip(".").split()[-1] for text in texts]
        return np.array([COLOURS.get(tools.get(name), (120, 120, 120)) for name in names], np.float32) - 93


class BallTagger:
    """Embeds a frame as its brightest colour, and a text as a seeded colour, so each ball gets its tags."""

    def encode_frames(self, frames):
        return np.stack([np.quantile(frame, 0.98, axis=(0, 1)) for frame in frames]) - 128

    def encode_texts(self, texts):
        return np.stack([np.random.default_rng(list(text.encode())).normal(size=3) for text in texts])
