"""Whether a model may have seen a task's videos in training."""

from __future__ import annotations

import re

from fibbench.plugins import installed_task_facts
from fibbench.records import Setup


def overlapping_sets(setup: Setup) -> list[str]:
    """The declared training sets, of the model or of its inputs, that share videos with the task."""
    declared = {name for names in _declared(setup) for name in names or ()}
    if not declared:
        return []
    dataset = _plain(setup.task.dataset)
    families = [{*map(_plain, (facts.dataset, *facts.same_videos_as))} for facts in installed_task_facts()]
    related = {dataset}.union(*(family for family in families if dataset in family))
    return sorted(name for name in declared if _plain(name) in related)


def undeclared(setup: Setup) -> bool:
    return None in _declared(setup)


def _declared(setup: Setup) -> list[tuple[str, ...] | None]:
    facts = [setup.model.facts, *(model.facts for model in setup.model.inputs.values())]
    return [each.training_sets for each in facts]


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
