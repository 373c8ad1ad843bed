"""Which frames to take from a video of a given length."""

from __future__ import annotations

import numpy as np

from fibbench.model import Sampling


def sampled_positions(sampling: Sampling, total: int) -> list[int]:
    """The numbers, from 0, of the frames that a model sees of `total`."""
    window = sampling.window
    starts = (max(0, min(centre - window // 2, total - window)) for centre in _centres(sampling, total))
    return [min(start + offset, total - 1) for start in starts for offset in range(window)]


def _centres(sampling: Sampling, total: int) -> list[int]:
    count = sampling.count
    if stride := sampling.stride:
        start = max(0, total - (count - 1) * stride - 1) // 2
        last = (total - 1 - start) // stride
        return [start + min(i, last) * stride for i in range(count)]
    if sampling.rule == "utd":
        step = (total - 1) / count
        return [round(i * step) + int(step // 2) for i in range(count)]
    if sampling.rule == "mteb":
        return [min(i * max(1, total // count), total - 1) for i in range(count)]
    if sampling.rule == "endpoints" and count > 1:
        return [i * (total - 1) // (count - 1) for i in range(count)]
    return [(2 * i + 1) * total // (2 * count) for i in range(count)]


def random_positions(count: int, seed: int, total: int) -> list[int]:
    """One random frame from each of `count` equal segments."""
    offsets = np.random.default_rng(seed).random(count)
    return [min(int((i + offset) * total / count), total - 1) for i, offset in enumerate(offsets)]
