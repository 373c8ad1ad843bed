"""Which frames to take from a video of a given length."""

from __future__ import annotations

import numpy as np

from fibbench.model import Sampling
from fibbench.video.multi_view import MultiView


def sampled_positions(sampling: Sampling, total: int, views: MultiView | None = None) -> list[int]:
    """The numbers, from 0, of the frames that a model sees of `total`; with `views`, clip after clip."""
    window, views = sampling.window, views or MultiView()
    centres = (centre for clip in range(views.clips) for centre in _centres(sampling, total, views, clip))
    starts = (max(0, min(centre - window // 2, total - window)) for centre in centres)
    return [min(start + offset, total - 1) for start in starts for offset in range(window)]


def has_several_clips(sampling: Sampling) -> bool:
    """Whether the rule says where more clips than one would lie."""
    return bool(sampling.stride) or sampling.rule in ("centres", "utd")


def _centres(sampling: Sampling, total: int, views: MultiView, clip: int) -> list[int]:
    count, clips = sampling.count, views.clips
    if sampling.stride:
        return _strided(count, sampling.stride, total, views, clip)
    if sampling.rule == "utd":
        step = (total - 1) / count
        return [round(i * step) + int(step / (clips + 1) * (clip + 1)) for i in range(count)]
    if sampling.rule == "mteb":
        return [min(i * max(1, total // count), total - 1) for i in range(count)]
    if sampling.rule == "endpoints" and count > 1:
        return [i * (total - 1) // (count - 1) for i in range(count)]
    if clips > 1:
        return [(i * clips + clip) * total // (clips * count) for i in range(count)]
    return [(2 * i + 1) * total // (2 * count) for i in range(count)]


def _strided(count: int, stride: int, total: int, views: MultiView, clip: int) -> list[int]:
    # The gap between clips is a float before it is multiplied, so that it rounds as in the originals.
    spare = max(0, total - (count - 1) * stride - 1)
    if views.clips == 1:
        start = spare // 2
    elif views.mmaction2:
        start = round(clip * (spare / (views.clips - 1)))
    else:
        start = stride * int(clip * (spare // stride / (views.clips - 1)))
    if views.mmaction2:
        return [(start + i * stride) % total for i in range(count)]
    last = (total - 1 - start) // stride
    return [start + min(i, last) * stride for i in range(count)]


def random_positions(count: int, seed: int, total: int) -> list[int]:
    """One random frame from each of `count` equal segments."""
    offsets = np.random.default_rng(seed).random(count)
    return [min(int((i + offset) * total / count), total - 1) for i, offset in enumerate(offsets)]
