"""Places on a leaderboard, shared wherever a test cannot tell models apart."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from fibbench.scoring.intervals import Layout, difference

LEVEL = 0.05


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction for the number of comparisons."""
    order = np.argsort(p_values, kind="stable")
    scaled = np.asarray(p_values, float)[order] * np.arange(len(order), 0, -1)
    return np.minimum(np.maximum.accumulate(scaled), 1)[np.argsort(order)].tolist()


def places(hit_rates: Sequence[np.ndarray], inside: np.ndarray, groups: np.ndarray) -> list[int]:
    """For each model, one more than the number of models that are significantly better.

    A model's hit rates are 0 or 1 for each sample, or the mean over its seeds.
    """
    layout = Layout(np.unique(groups[inside], return_inverse=True)[1])
    rates = [np.asarray(rate[inside], float) for rate in hit_rates]
    everything = np.ones(int(inside.sum()), bool)
    pairs = list(combinations(range(len(rates)), 2))
    gaps = [difference(rates[a] - rates[b], everything, layout) for a, b in pairs]
    corrected = holm([1.0 if gap.p is None else gap.p for gap in gaps])
    result = [1] * len(rates)
    for (a, b), gap, p in zip(pairs, gaps, corrected, strict=True):
        if p < LEVEL:
            result[b if gap.value > 0 else a] += 1
    return result
