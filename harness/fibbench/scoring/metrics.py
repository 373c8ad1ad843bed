"""The metrics of each kind of task, on every split."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fibbench.scoring.intervals import Estimate, Layout, difference, drop, median, share
from fibbench.task import Kind


@dataclass(frozen=True)
class Metric:
    name: str
    k: int
    by_class: bool = False


METRICS: dict[Kind, tuple[Metric, ...]] = {
    "classification": (Metric("top1", 1), Metric("top5", 5), Metric("mean_class", 1, by_class=True)),
    "retrieval": (Metric("r1", 1), Metric("r5", 5), Metric("r10", 10)),
    "fill-in": (Metric("accuracy", 1), Metric("top5", 5), Metric("mean_tpr", 1, by_class=True)),
}
"""The first of each kind is its main metric."""


def hits(ranks: np.ndarray, k: int = 1) -> np.ndarray:
    """A tie for first place is wrong, but a rank of 5.5 is in the top 5, as in the UTD authors' code."""
    return ranks == 1 if k == 1 else ranks < k + 1


@dataclass(frozen=True)
class Outcomes:
    """The scored samples of one run."""

    kind: Kind
    ranks: np.ndarray
    """From 1; infinite for a wrong answer that has no rank."""
    groups: np.ndarray
    classes: np.ndarray
    """Codes from 0, like `groups`."""
    splits: Mapping[str, np.ndarray] = field(default_factory=dict)
    """A mask for each split but `full`."""
    depth: int | None = None
    """The number of answers that the model gave, where it did not rank them all."""

    @cached_property
    def plain(self) -> Layout:
        return Layout(self.groups)

    @cached_property
    def by_class(self) -> Layout:
        return Layout(self.groups, self.classes)

    @property
    def metrics(self) -> list[Metric]:
        return [metric for metric in METRICS[self.kind] if self.depth is None or metric.k <= self.depth]

    @property
    def masks(self) -> dict[str, np.ndarray]:
        return {"full": np.ones(len(self.ranks), bool), **self.splits}

    def layout(self, metric: Metric) -> Layout:
        return self.by_class if metric.by_class else self.plain


def scores(outcomes: Outcomes) -> dict[str, dict[str, Any]]:
    """Each split's size and metrics. An empty split has only its size."""
    result: dict[str, dict[str, Any]] = {}
    for split, inside in outcomes.masks.items():
        result[split] = {"n": int(inside.sum())}
        if not inside.any():
            continue
        for metric in outcomes.metrics:
            right = hits(outcomes.ranks, metric.k)
            result[split][metric.name] = share(right, inside, outcomes.layout(metric)).as_dict()
        if outcomes.kind == "retrieval" and np.isfinite(outcomes.ranks[inside]).all():
            result[split]["median_rank"] = median(outcomes.ranks, inside, outcomes.plain).as_dict()
    return result


def drops(outcomes: Outcomes) -> dict[str, dict[str, Any]]:
    """Full less split, for each split. An empty split has none."""
    result: dict[str, dict[str, Any]] = {}
    for split, inside in outcomes.splits.items():
        result[split] = {}
        if not inside.any():
            continue
        for metric in outcomes.metrics:
            right = hits(outcomes.ranks, metric.k)
            result[split][metric.name] = drop(right, inside, outcomes.layout(metric)).as_dict()
        if outcomes.kind != "retrieval":
            matched = drop(hits(outcomes.ranks), inside, outcomes.by_class, "matched")
            result[split]["class_matched"] = matched.as_dict()
    return result


def differences(outcomes: Outcomes, other_ranks: np.ndarray) -> dict[str, dict[str, Estimate]]:
    """This run less another on the same samples, for each split and metric."""
    return {
        split: {
            metric.name: difference(_gains(outcomes, other_ranks, metric), inside, outcomes.layout(metric))
            for metric in outcomes.metrics
            if inside.any()
        }
        for split, inside in outcomes.masks.items()
    }


def drop_differences(outcomes: Outcomes, other_ranks: np.ndarray) -> dict[str, dict[str, Estimate]]:
    """This run's drops less another's."""
    return {
        split: {
            metric.name: drop(
                _gains(outcomes, other_ranks, metric), inside, outcomes.layout(metric), paired=True
            )
            for metric in outcomes.metrics
            if inside.any()
        }
        for split, inside in outcomes.splits.items()
    }


def _gains(outcomes: Outcomes, other_ranks: np.ndarray, metric: Metric) -> np.ndarray:
    return hits(outcomes.ranks, metric.k).astype(float) - hits(other_ranks, metric.k)
