"""Which frames to take from a video of a given length."""

from __future__ import annotations

import numpy as np

from fibbench.model import Sampling


def sampled_positions(sampling: Sampling, total: int) -> list[int]:
    count = sampling.count
    if sampling.rule == "utd":
        step = (total - 1) / count
        centres = [round(i * step) + int(step // 2) for i in range(count)]
    else:
        centres = [(2 * i + 1) * total // (2 * count) for i in range(count)]
    starts = (max(0, min(centre - sampling.window // 2, total - sampling.window)) for centre in centres)
    return [min(start + offset, total - 1) for start in starts for offset in range(sampling.window)]


def random_positions(count: int, seed: int, total: int) -> list[int]:
    """One random frame from each of `count` equal segments."""
    offsets = np.random.default_rng(seed).random(count)
    return [min(int((i + offset) * total / count), total - 1) for i, offset in enumerate(offsets)]
