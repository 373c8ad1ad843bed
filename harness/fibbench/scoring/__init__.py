"""Scores, intervals and tests, as pure functions of arrays. docs/statistics.md gives the methods."""

from fibbench.scoring.intervals import Estimate, Layout, difference, drop, share
from fibbench.scoring.leaderboard_ranks import places
from fibbench.scoring.metrics import METRICS, Outcomes, differences, drop_differences, drops, hits, scores

__all__ = [
    "METRICS",
    "Estimate",
    "Layout",
    "Outcomes",
    "difference",
    "differences",
    "drop",
    "drop_differences",
    "drops",
    "hits",
    "places",
    "scores",
    "share",
]
