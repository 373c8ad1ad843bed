"""The geometry of `Preprocess`, on uint8 frames and without torch, so that decoder processes can do it."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fibbench.model import Preprocess


def resize_and_crop(preprocess: Preprocess, frame: NDArray[np.uint8]) -> NDArray[np.uint8]:
    height, width = frame.shape[:2]
    if isinstance(preprocess.resize, int):
        short = min(height, width)
        height, width = preprocess.resize * height // short, preprocess.resize * width // short
    else:
        height, width = preprocess.resize
    resample = Image.Resampling[preprocess.interpolation.upper()]
    image = Image.fromarray(frame).resize((width, height), resample)
    crop_height, crop_width = preprocess.size
    top, left = (height - crop_height) // 2, (width - crop_width) // 2
    return np.asarray(image.crop((left, top, left + crop_width, top + crop_height)))
