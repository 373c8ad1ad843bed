"""Pillow's resize as two matrix products, so that a GPU gives the very bytes that a decoder process would.

Pillow filters one axis and then the other, with fixed-point weights, and rounds to bytes after each pass.
Those sums are exact in float64. So where frames were resized never matters to the cache.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fibbench.model import Preprocess
from fibbench.video.resize import crop_start, resize_and_crop, resized_size

_FIXED_POINT = 1 << 22


def _cubic(x: NDArray[Any]) -> NDArray[Any]:
    near, far = (1.5 * x - 2.5) * x * x + 1, -0.5 * (((x - 5) * x + 8) * x - 4)
    return np.where(x < 1, near, np.where(x < 2, far, 0))


_FILTERS = {"bilinear": lambda x: np.maximum(1 - x, 0), "bicubic": _cubic}


def resize_on_device(frames: Tensor, preprocess: Preprocess) -> Tensor:
    if resize := _resizer(frames.shape[1], frames.shape[2], preprocess, frames.device):
        return resize(frames)
    resized = [resize_and_crop(preprocess, frame) for frame in frames.cpu().numpy()]
    return torch.from_numpy(np.stack(resized)).to(frames.device)


@lru_cache(maxsize=256)
def _resizer(
    height: int, width: int, preprocess: Preprocess, device: torch.device
) -> Callable[..., Tensor] | None:
    """Pillow orders its passes by the shape, so both orders are tried on noise. `None` if neither fits."""
    if preprocess.interpolation not in _FILTERS:
        return None
    sizes = zip((height, width), resized_size(preprocess, height, width), preprocess.size, strict=True)
    down, across = (torch.from_numpy(_weights(*size, preprocess)).to(device) for size in sizes)
    passes = [lambda planes: planes @ across.T, lambda planes: down @ planes]
    noise = np.random.default_rng(0).integers(0, 256, (1, height, width, 3), np.uint8)
    for resize in (partial(_apply, passes), partial(_apply, passes[::-1])):
        if np.array_equal(
            resize(torch.from_numpy(noise).to(device))[0].cpu(), resize_and_crop(preprocess, noise[0])
        ):
            return resize
    return None


def _apply(passes: Sequence[Callable[[Tensor], Tensor]], frames: Tensor) -> Tensor:
    planes = frames.permute(0, 3, 1, 2).to(torch.float64, memory_format=torch.contiguous_format)
    for filtered in passes:
        planes = filtered(planes).add_(0.5).floor_().clamp_(0, 255)
    return planes.to(torch.uint8).permute(0, 2, 3, 1)


def _weights(source: int, resized: int, cropped: int, preprocess: Preprocess) -> NDArray[np.float64]:
    """`(cropped, source)`: each kept pixel's share of each source pixel, along one axis."""
    scale = source / resized
    kept = np.arange(cropped) + crop_start(preprocess, resized - cropped)
    distances = np.abs(np.arange(source) - (kept[:, None] + 0.5) * scale + 0.5) * (1 / max(scale, 1))
    weights = _FILTERS[preprocess.interpolation](distances) * ((kept >= 0) & (kept < resized))[:, None]
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)
    return np.trunc(weights * _FIXED_POINT + np.copysign(0.5, weights)) / _FIXED_POINT
