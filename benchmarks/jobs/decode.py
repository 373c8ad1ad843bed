"""Open each clip of FOLDER/clips.json and read 8 frames, on one thread: ROUNDS PASSES FOLDER.

Times are CPU times. The libraries take turns on each file, since a shared machine's speed drifts
within seconds.
"""

from __future__ import annotations

import json
import math
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

_COUNT = 8
Segment = tuple[float, float] | None
Reader = Callable[[str, Segment], Any]


def centres(total: int) -> list[int]:
    return [(2 * i + 1) * total // (2 * _COUNT) for i in range(_COUNT)]


def _indices(total: int, rate: Any, segment: Segment) -> list[int]:
    """The rivals are told that a segment's video has a constant rate. fibbench has to find that out."""
    first, stop = (math.ceil(seconds * rate) for seconds in segment) if segment else (0, total)
    return [first + position for position in centres(stop - first)]


def _fibbench() -> tuple[Reader, str]:
    import av

    from fibbench import read_frames

    return lambda path, segment: read_frames(path, _COUNT, segment), f" on FFmpeg {av.ffmpeg_version_info}"


def _torchcodec() -> tuple[Reader, str]:
    import torch
    import torchcodec
    from torchcodec.decoders import VideoDecoder

    torch.set_num_threads(1)

    def read(path: str, segment: Segment) -> Any:
        video = VideoDecoder(path, seek_mode="exact", num_ffmpeg_threads=1, dimension_order="NHWC")
        return video.get_frames_at(_indices(len(video), video.metadata.average_fps, segment)).data.numpy()

    return read, f" on FFmpeg {torchcodec.ffmpeg_major_version}"


def _decord() -> tuple[Reader, str]:
    from decord import VideoReader

    def read(path: str, segment: Segment) -> Any:
        video = VideoReader(path, num_threads=1)
        return video.get_batch(_indices(len(video), video.get_avg_fps(), segment)).asnumpy()

    return read, ""


def main(rounds: str, passes: str, folder: str) -> None:
    libraries = {"torchcodec": _torchcodec(), "fibbench": _fibbench(), "decord": _decord()}
    clips = json.loads(Path(folder, "clips.json").read_bytes())
    seconds = {library: np.full((int(rounds), len(clips)), np.inf) for library in libraries}
    turns = product(range(int(rounds)), enumerate(clips), range(int(passes)), libraries.items())
    for round_number, (index, clip), _, (library, (read, _)) in turns:
        started = time.process_time()
        try:
            frames = read(*clip)
        except Exception:  # with no frames saved, the file counts against this library
            continue
        times = seconds[library][round_number]
        times[index] = min(times[index], time.process_time() - started)
        if not (saved := Path(folder, f"{library}-{index}.npy")).exists():
            np.save(saved, frames)
    versions = ", ".join(f"{name} {version(name)}{built_on}" for name, (_, built_on) in libraries.items())
    print(
        json.dumps(
            {"seconds": {name: times.tolist() for name, times in seconds.items()}, "versions": versions}
        )
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
