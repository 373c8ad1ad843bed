"""Whether a model may have seen a task's videos in training."""

from __future__ import annotations

import re

from fibbench.records import Setup

# Datasets that are cut from the same videos.
_FAMILIES = (
    {"kinetics", "k400", "k600", "k700", "k710", "unlabeledhybrid"},
    {"ssv2", "somethingsomethingv2", "unlabeledhybrid"},
    {"lsmdc", "moviefib"},
    {"mit", "momentsintime", "smit", "spokenmoments"},
    {"activitynet", "activitynetcaptions"},
)


def overlapping_sets(setup: Setup) -> list[str]:
    """The declared training sets, of the model or of its inputs, that share videos with the task."""
    dataset = _plain(setup.task.dataset)
    related = {dataset}.union(*(family for family in _FAMILIES if dataset in family))
    return sorted({name for names in _declared(setup) for name in names or () if _plain(name) in related})


def undeclared(setup: Setup) -> bool:
    return None in _declared(setup)


def _declared(setup: Setup) -> list[tuple[str, ...] | None]:
    facts = [setup.model.facts, *(model.facts for model in setup.model.inputs.values())]
    return [each.training_sets for each in facts]


def _plain(name: str) -> str:
    return re.sub(r"^kinetics(?=\d)", "k", re.sub(r"[\W_]", "", name.lower()))
