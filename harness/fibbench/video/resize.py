"""The geometry of `Preprocess`, on uint8 frames and without torch, so that decoder processes can do it."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fibbench.model import Preprocess
from fibbench.video.multi_view import MultiView


def resized_size(preprocess: Preprocess, height: int, width: int) -> tuple[int, int]:
    if not isinstance(preprocess.resize, int):
        return preprocess.resize
    short = min(height, width)
    return preprocess.resize * height // short, preprocess.resize * width // short


def crop_start(preprocess: Preprocess, margin: int) -> int:
    return round(margin / 2) if preprocess.rounding == "nearest" else margin // 2


def resize_and_crop(preprocess: Preprocess, frame: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Resize one frame with Pillow, and crop its centre."""
    return resize_and_crops(preprocess, frame, MultiView())[0]


def resize_and_crops(
    preprocess: Preprocess, frame: NDArray[np.uint8], views: MultiView
) -> list[NDArray[np.uint8]]:
    """Resize one frame, and cut each crop: the centre, or several from end to end of the longer side."""
    height, width = resized_size(preprocess, *frame.shape[:2])
    resample = Image.Resampling[preprocess.interpolation.upper()]
    image = Image.fromarray(frame).resize((width, height), resample)
    crop_height, crop_width = preprocess.size
    down, across = height - crop_height, width - crop_width
    top, left = crop_start(preprocess, down), crop_start(preprocess, across)
    if views.crops == 1:
        corners = [(top, left)]
    elif down >= across:
        corners = [(start, left) for start in _spread(down, views)]
    else:
        corners = [(top, start) for start in _spread(across, views)]
    return [np.asarray(image.crop((x, y, x + crop_width, y + crop_height))) for y, x in corners]


def _spread(margin: int, views: MultiView) -> list[int]:
    if views.mmaction2:
        return [crop * (margin // 2) for crop in range(views.crops)]
    return [crop * margin // (views.crops - 1) for crop in range(views.crops)]


def square_preprocess(resize: str, height: int, width: int) -> Preprocess:
    """The geometry that makes a frame a square of its short side, by `crop` or by `squash`."""
    side = min(height, width)
    return Preprocess(side, side) if resize == "crop" else Preprocess((side, side), interpolation="bicubic")
