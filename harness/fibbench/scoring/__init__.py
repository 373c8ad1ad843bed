"""Scores, intervals and tests, as pure functions of arrays. docs/statistics.md gives the methods."""

from fibbench.scoring.by_split import differences, drop_differences, drops, scores
from fibbench.scoring.intervals import Estimate, Layout, difference, drop, share
from fibbench.scoring.leaderboard_ranks import places
from fibbench.scoring.metrics import METRICS, Metric, RankedSamples, hits, metrics_of

__all__ = [
    "METRICS",
    "Estimate",
    "Layout",
    "Metric",
    "RankedSamples",
    "difference",
    "differences",
    "drop",
    "drop_differences",
    "drops",
    "hits",
    "metrics_of",
    "places",
    "scores",
    "share",
]
