"""Small videos of one moving shape, for the demo tasks."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fibbench import Clip
from fibbench.sources import replacing

SIDE = 64
FRAMES = 16
PIXELS_A_FRAME = 2
DIRECTIONS = {"down": (1, 0), "left": (0, -1), "right": (0, 1), "up": (-1, 0)}
SHAPES = ("ball", "square", "diamond")
COLOURS = {
    "red": (235, 45, 45),
    "green": (45, 210, 60),
    "blue": (70, 110, 255),
    "yellow": (240, 225, 45),
    "white": (240, 240, 240),
    "purple": (190, 70, 230),
    "orange": (250, 145, 30),
    "cyan": (50, 220, 225),
}


@dataclass(frozen=True)
class Scene:
    """A shape that crosses a grey background. Scenes of one group share their background."""

    name: str
    group: str
    direction: str
    colour: str
    shape: str = "ball"

    def frames(self) -> np.ndarray:
        """Draw the frames. The start is uniform and the edges wrap round, so no frame shows the direction."""
        start = _generator(self.name).randint(SIDE, size=2)
        centres = start + np.outer(np.arange(FRAMES) * PIXELS_A_FRAME, DIRECTIONS[self.direction])
        offsets = np.abs((np.arange(SIDE) - centres[:, :, None] + SIDE // 2) % SIDE - SIDE // 2)
        y, x = offsets[:, 0, :, None].astype(np.float32), offsets[:, 1, None, :].astype(np.float32)
        distance = {"ball": np.hypot, "square": np.maximum, "diamond": np.add}[self.shape](y, x)
        cover = np.clip((12 - distance) / 3, 0, 1)[..., None]
        grey = np.float32(_generator(self.group).randint(20, 60))
        return (grey + cover * (np.array(COLOURS[self.colour], np.float32) - grey)).astype(np.uint8)

    def clip(self, folder: Path) -> Clip:
        """Write the video unless it is there. It appears whole or not at all, always with the same bytes."""
        path = folder / f"{self.name}.mp4"
        if not path.exists():
            with replacing(path) as partial:
                _encode(self.frames(), partial)
        return Clip(path)


def _generator(name: str) -> np.random.RandomState:
    # Unlike `default_rng`, its numbers stay the same in every NumPy release.
    return np.random.RandomState(zlib.crc32(name.encode()))


def _encode(frames: np.ndarray, path: Path) -> None:
    import av

    with av.open(str(path), "w", format="mp4", options={"fflags": "+bitexact"}) as output:
        stream = output.add_stream("mpeg4", rate=8, options={"flags": "+bitexact", "qmin": "2", "qmax": "2"})
        stream.width = stream.height = SIDE
        stream.pix_fmt = "yuv420p"
        stream.thread_count = 1
        for frame in frames:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        output.mux(stream.encode())
