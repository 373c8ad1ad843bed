"""Compare the frames that `decode` saved with FFmpeg's, read from the start: FFMPEG FOLDER LIBRARY..."""

from __future__ import annotations

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.jobs.decode import Segment, centres

_SPARSE = np.s_[:, ::5, ::5]


def _every_frame(ffmpeg: str, path: str, segment: Segment) -> Any:
    trim = ["-vf", f"trim=start={segment[0]}:end={segment[1]}"] if segment else []
    output = ["-fps_mode", "passthrough", "-f", "image2pipe", "-pix_fmt", "rgb24", "-c:v", "ppm", "-"]
    command = [ffmpeg, "-nostdin", "-v", "error", "-i", path, *trim, *output]
    images = subprocess.run(command, capture_output=True, check=True).stdout
    header = re.match(rb"P6\n(\d+) (\d+)\n255\n", images)
    assert header
    width, height = int(header[1]), int(header[2])
    rows = np.frombuffer(images, np.uint8).reshape(-1, header.end() + 3 * width * height)
    return rows[:, header.end() :].reshape(-1, height, width, 3)


def verdict(frames: Any, every: Any) -> str:
    """`exact` allows another colour conversion: no frame of the video is nearer than the right one."""
    wanted = centres(len(every))
    if np.array_equal(frames, every[wanted]):
        return "identical"
    if frames.shape[1:] != every.shape[1:]:
        return "wrong"
    sparse = every[_SPARSE].astype(np.int16)
    distances = np.array([np.abs(sparse - frame).sum(axis=(1, 2, 3)) for frame in frames[_SPARSE]])
    return "exact" if (distances[range(len(wanted)), wanted] == distances.min(axis=1)).all() else "wrong"


def main(ffmpeg: str, folder: str, *libraries: str) -> None:
    verdicts: dict[str, list[str]] = {library: [] for library in libraries}
    for index, clip in enumerate(json.loads(Path(folder, "clips.json").read_bytes())):
        every = _every_frame(ffmpeg, *clip)
        for library in libraries:
            saved = Path(folder, f"{library}-{index}.npy")
            verdicts[library].append(verdict(np.load(saved), every) if saved.exists() else "unread")
    version = subprocess.check_output([ffmpeg, "-version"], text=True).split()[2]
    print(json.dumps({**verdicts, "version": version}))


if __name__ == "__main__":
    main(*sys.argv[1:])
