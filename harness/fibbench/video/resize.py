"""The geometry of `Preprocess`, on uint8 frames and without torch, so that decoder processes can do it."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fibbench.model import Preprocess


def resized_size(preprocess: Preprocess, height: int, width: int) -> tuple[int, int]:
    if not isinstance(preprocess.resize, int):
        return preprocess.resize
    short = min(height, width)
    return preprocess.resize * height // short, preprocess.resize * width // short


def crop_start(preprocess: Preprocess, margin: int) -> int:
    return round(margin / 2) if preprocess.rounding == "nearest" else margin // 2


def resize_and_crop(preprocess: Preprocess, frame: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Resize one frame with Pillow, and crop its centre."""
    height, width = resized_size(preprocess, *frame.shape[:2])
    resample = Image.Resampling[preprocess.interpolation.upper()]
    image = Image.fromarray(frame).resize((width, height), resample)
    crop_height, crop_width = preprocess.size
    top, left = crop_start(preprocess, height - crop_height), crop_start(preprocess, width - crop_width)
    return np.asarray(image.crop((left, top, left + crop_width, top + crop_height)))


def square_preprocess(resize: str, height: int, width: int) -> Preprocess:
    """The geometry that makes a frame a square of its short side, by `crop` or by `squash`."""
    side = min(height, width)
    return Preprocess(side, side) if resize == "crop" else Preprocess((side, side), interpolation="bicubic")
