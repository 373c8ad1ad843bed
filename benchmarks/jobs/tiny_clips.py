"""Write a task of tiny H.264 clips in class folders: COUNT FOLDER."""

from __future__ import annotations

import io
import sys
from pathlib import Path

import av
import numpy as np

_CLASSES, _SCENES = 10, 500
_FRAMES, _SIDE, _TILE = 8, 32, 8


def _clip(random: np.random.Generator, colour: np.ndarray) -> bytes:
    tiles = random.normal(random.normal(colour, 40), 30, (_SIDE // _TILE, _SIDE // _TILE, 3))
    picture = tiles.clip(0, 255).astype(np.uint8).repeat(_TILE, 0).repeat(_TILE, 1)
    content = io.BytesIO()
    with av.open(content, "w", "mp4") as container:
        stream = container.add_stream("libx264", 8, width=_SIDE, height=_SIDE)
        for shift in range(_FRAMES):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(picture, shift, 1), "rgb24")))
        container.mux(stream.encode())
    return content.getvalue()


def main(count: str, folder: str) -> None:
    random = np.random.default_rng(0)
    colours = random.integers(256, size=(_CLASSES, 3))
    scenes = [_clip(random, colours[scene % _CLASSES]) for scene in range(min(_SCENES, int(count)))]
    for number in range(int(count)):
        part = "test" if number // _CLASSES % 5 == 0 else "train"
        path = Path(folder, "videos", part, f"class{number % _CLASSES}", f"{number}.mp4")
        path.parent.mkdir(parents=True, exist_ok=True)
        # The cache would compute equal files once. A padding box with the clip's number makes each its own.
        path.write_bytes(scenes[number % len(scenes)] + (16).to_bytes(4) + b"free" + number.to_bytes(8))
    Path(folder, "task.toml").write_text('version = 1\nfolders = "videos"\n')


if __name__ == "__main__":
    main(*sys.argv[1:])
