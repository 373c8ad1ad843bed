"""From scores to ranks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fibbench.protocols.job import Ranked
from fibbench.task import Sample


def rank_of(scores: NDArray[Any], score: float) -> float:
    """The rank from 1 of a score that is among `scores`. Tied scores share the mean of their ranks."""
    return float(np.count_nonzero(scores > score) + (np.count_nonzero(scores == score) + 1) / 2)


def rank_target(scores: NDArray[Any], target: int | None, names: Sequence[str]) -> Ranked:
    """`target` is `None` when the right answer is not among the names."""
    rank = None if target is None else rank_of(scores, scores[target])
    best = np.flatnonzero(scores == scores.max())[:2]
    # A tie for first place is wrong, so the prediction is then the target's rival.
    return Ranked(names[best[-1] if best[0] == target else best[0]], rank)


def rank_samples(
    samples: Sequence[Sample], rows: Iterable[NDArray[Any]], names: Sequence[str]
) -> dict[str, Ranked]:
    index = {name: position for position, name in enumerate(names)}
    return {
        sample.id: rank_target(row, index.get(sample.target), names)
        for sample, row in zip(samples, rows, strict=True)
    }
