"""Write tiny H.264 clips with lists like those of Kinetics-400, a thirteenth for testing: COUNT FOLDER."""

from __future__ import annotations

import io
import sys
from pathlib import Path

import av
import numpy as np

_CLASSES, SCENES = 10, 500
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


def clip_path(folder: Path, number: int) -> Path:
    """The clip with this number. It shows the same scene as the one whose number is `SCENES` lower."""
    return folder / _part(number) / f"class {number % _CLASSES}" / f"{number:011d}_000000_000010.mp4"


def _part(number: int) -> str:
    return "val" if number // _CLASSES % 13 == 0 else "train"


def main(count: str, folder: str) -> None:
    random = np.random.default_rng(0)
    colours = random.integers(256, size=(_CLASSES, 3))
    scenes = [_clip(random, colours[scene % _CLASSES]) for scene in range(min(SCENES, int(count)))]
    lists = {part: ["label,youtube_id,time_start,time_end"] for part in ("train", "val")}
    for number in range(int(count)):
        path = clip_path(Path(folder), number)
        path.parent.mkdir(parents=True, exist_ok=True)
        # The cache would compute equal files once. A padding box with the clip's number makes each its own.
        path.write_bytes(scenes[number % SCENES] + (16).to_bytes(4) + b"free" + number.to_bytes(8))
        lists[_part(number)].append(f"{path.parent.name},{number:011d},0,10")
    for part, lines in lists.items():
        Path(folder, f"{part}.csv").write_text("\n".join(lines))


if __name__ == "__main__":
    main(*sys.argv[1:])
