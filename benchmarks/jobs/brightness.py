"""A third model that costs next to nothing, beside `appearance` and `motion`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np


class Brightness:
    """The mean of each colour, over a coarse grid of a frame's pixels."""

    frames = 8

    def fingerprint(self) -> str:
        return "1"

    def encode_frames(self, frames: Sequence[Any]) -> Any:
        return np.array([frame[::16, ::16].mean((0, 1)) for frame in frames], np.float32)
