"""Testing one split: its size, its voters, its controls and its judges. docs/audit.md gives the rules."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fibbench.report.wording import number, with_interval
from fibbench.scoring.controls import drop_gap, split_controls
from fibbench.tools.audit.cues import LEVEL
from fibbench.tools.audit.least_input import beats_chance

READY, NOT_READY = "ready", "not ready"
Role = Literal["shortcut only", "judge", "circular"]
_FEWEST_KEPT, _FEWEST_GROUPS, _FEWEST_REMOVED = 20, 10, 10
_LEAST_BEYOND_LUCK, _LEAST_SEED_OVERLAP, _LEAST_KAPPA = 1.25, 50, 0.2


@dataclass(frozen=True, eq=False)
class Contestant:
    """A model's hits on the samples of a split's `full`, and its part in the test."""

    name: str
    role: Role
    right: NDArray[np.bool_]


@dataclass(frozen=True)
class SplitUnderTest:
    """A split, as arrays over the samples of its `full`."""

    kept: NDArray[np.bool_]
    groups: NDArray[Any]
    strata: NDArray[Any] | None
    mix: str | None
    """What a stratum is called."""
    chance: float
    """In percent."""
    evidence: Mapping[str, Any] | None
    """What `debias` found about the voters, where that is known."""


def judge_split(split: SplitUnderTest, contestants: Sequence[Contestant]) -> dict[str, Any]:
    """Run every control that the contestants allow, and give the verdict with its reasons.

    Of the models with only the shortcut, the first that beats chance stands for it.
    """
    kept = split.kept
    can_drop = kept.any() and not kept.all()
    able = [each for each in contestants if can_drop and beats_chance(each.right, split.groups, split.chance)]
    # A shortcut at chance has nothing to lose, and every ablated run would otherwise get a column.
    shown = [each for each in contestants if can_drop and (each.role != "shortcut only" or each in able)]
    models = {
        each.name: {"role": each.role, **split_controls(each.right, kept, split.groups, split.strata)}
        for each in shown
    }
    shortcut = next((each for each in able if each.role == "shortcut only"), None)
    judges = [each for each in able if each.role == "judge"]
    gaps = {judge.name: _gap(split, shortcut, judge) for judge in judges} if shortcut else {}
    reasons, not_checked = [*_too_small(split), *_voter_faults(split.evidence)], []
    if shortcut:
        reasons += _failed_controls(shortcut.name, models[shortcut.name], split.mix)
        reasons += _failed_judging(shortcut.name, gaps)
    elif can_drop:
        not_checked.append(
            "Whether a model with only the shortcut loses more here than on random subsets, or than a judge: "
            "no such model that did not vote beats chance. Give the run of one with --shortcut."
        )
    if can_drop and not judges:
        if any(each.role == "judge" for each in contestants):
            reasons.append(
                "No judge beats chance, so none has anything to lose. Give --from-run a stronger model."
            )
        else:
            not_checked.append(
                "Whether a model without the shortcut loses less: there is no judge. Give --model or "
                "--from-run a model that took no part in making the split."
            )
    if split.evidence is None:
        not_checked.append("The voters' accuracy, luck and stability: no votes file lies beside the splits.")
        if not shortcut and not reasons:
            reasons.append(
                "Nothing but the split's size could be tested. Give --model, or --shortcut and --from-run."
            )
    return {
        "verdict": NOT_READY if reasons else READY,
        "reasons": reasons,
        "not_checked": not_checked,
        "sizes": {"full": len(kept), "debiased": int(kept.sum())},
        "mix": split.mix,
        "models": models,
        "shortcut_model": shortcut and shortcut.name,
        "drop_differences": gaps,
    }


def _gap(split: SplitUnderTest, shortcut: Contestant, judge: Contestant) -> dict[str, Any]:
    sides = (shortcut.right, judge.right, split.kept, split.groups)
    gap = drop_gap(*sides)
    within = {} if split.strata is None else {"within": drop_gap(*sides, split.strata).as_dict()}
    return {**gap.as_dict(), "p": gap.p, **within}


def _too_small(split: SplitUnderTest) -> Iterator[str]:
    kept, removed = int(split.kept.sum()), int((~split.kept).sum())
    groups = len(np.unique(split.groups[split.kept]))
    if kept < _FEWEST_KEPT or groups < _FEWEST_GROUPS:
        yield (
            f"The split is too small to show a drop: it keeps {kept:,} items in {groups:,} independent "
            f"groups, and needs {_FEWEST_KEPT} in {_FEWEST_GROUPS}. Add test items without the shortcut."
        )
    if removed < _FEWEST_REMOVED:
        yield (
            f"Too little is removed to show a drop: {removed:,} items, and it takes {_FEWEST_REMOVED}. A "
            "larger test set or stronger voters would help. A cue that the voters are never sure of must "
            "be mended in the annotations."
        )


def _voter_faults(evidence: Mapping[str, Any] | None) -> Iterator[str]:
    if evidence is None:
        return
    removed, luck = evidence["vote_counts"][-1], evidence["removed_by_luck"]
    remedy = "Use stronger voters: better descriptions, or runs of a better model."
    if not evidence["above_chance"]:
        yield (
            f"The voters are near chance: they get {with_interval(evidence['accuracy'])} % right, and "
            f"chance is {number(evidence['chance'])} %. {remedy}"
        )
        return
    if removed and removed < max(_LEAST_BEYOND_LUCK * luck, luck + 3 * math.sqrt(luck)):
        yield (
            f"The voters are near chance: they remove {removed:,} items, and luck alone would remove "
            f"{number(luck)}. {remedy}"
        )
    seeds, kappa = evidence["next_seed"], evidence["kappa"]
    if seeds and seeds["removed_overlap"] is not None and seeds["removed_overlap"] < _LEAST_SEED_OVERLAP:
        yield (
            f"The seeds disagree: what two seeds remove overlaps by {number(seeds['removed_overlap'])} %, "
            f"and it takes {_LEAST_SEED_OVERLAP} %. More items for the voters to learn from would help."
        )
    if not seeds and kappa is not None and kappa < _LEAST_KAPPA:
        yield (
            f"The voters disagree: Fleiss' kappa is {kappa:.2f}, and it takes {_LEAST_KAPPA}. They solve "
            "the same items little more often than by accident. Choose voters that share one shortcut."
        )


def _failed_controls(name: str, controls: Mapping[str, Any], mix: str | None) -> Iterator[str]:
    if controls["drop"]["low"] <= 0:
        yield (
            f"The split is no better than a random one: {name}, which has only the shortcut, drops by "
            f"{with_interval(controls['drop'])} points. Stronger voters or more items would help; "
            "otherwise the shortcut must be mended in the data."
        )
    elif mix and controls["drop_within"]["low"] <= 0:
        yield (
            f"The split is no better than a random one with its {mix} mix: within each {mix}, {name} drops "
            f"by {with_interval(controls['drop_within'])} points. Add items without the shortcut to each "
            f"{mix} that has it."
        )


def _failed_judging(name: str, gaps: Mapping[str, Any]) -> Iterator[str]:
    """One judge that loses less is enough, since the others may have the shortcut themselves."""
    if gaps and not any(gap["value"] > 0 and gap["p"] * len(gaps) < LEVEL for gap in gaps.values()):
        best = max(gaps, key=lambda judge: gaps[judge]["value"])
        yield (
            f"The split may only be harder for every model: {name}, which has only the shortcut, is not "
            f"shown to lose more than {best}. The difference of their drops is {with_interval(gaps[best])} "
            "points. Try a judge that cannot use the shortcut, or more items."
        )
