"""Figures that say whether a split is sound. Shares are percentages."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fibbench.datasets.dataset import members_of
from fibbench.errors import InputError
from fibbench.scoring import Layout, share
from fibbench.task import Sample, Splits
from fibbench.tools.bias.debias.splitting import Masks
from fibbench.tools.bias.debias.voters import Election
from fibbench.tools.bias.debias.votes import given_away


def weigh(election: Election, masks: Masks, groups: Sequence[str]) -> dict[str, Any]:
    layout, panel = Layout(np.unique(groups, return_inverse=True)[1]), election.panel
    right, votes = np.array([b.right for b in panel]), np.array([b.votes for b in panel])
    accuracy = share(right.mean(0), masks["full"], layout)
    second = election.second_panel
    return {
        "chance": 100 * election.chance,
        "accuracy": accuracy.as_dict(),
        "above_chance": bool(accuracy.low > 100 * election.chance),
        "vote_counts": np.bincount(votes.sum(0), minlength=len(panel) + 1).tolist(),
        "kappa": fleiss_kappa(votes),
        "kept_as_guesses": int((right.all(0) & masks["debiased"]).sum()),
        "removed_by_luck": _removed_by_luck(election),
        "next_seed": overlap(masks["debiased"], ~given_away(second)) if second else None,
        "outsider": {
            "name": election.outsider_name,
            "accuracy": {
                name: share(election.outsider.right, mask, layout).as_dict() if mask.any() else None
                for name, mask in masks.items()
            },
        },
    }


def fleiss_kappa(votes: NDArray[np.bool_]) -> float | None:
    """Of `(voters, samples)`. `None` when all votes are the same, which leaves it undefined."""
    count, rate = len(votes), float(votes.mean())
    if rate in (0, 1):
        return None
    ayes = votes.sum(0)
    disagreeing = float(np.mean(2 * ayes * (count - ayes))) / (count * (count - 1))
    return round(1 - disagreeing / (2 * rate * (1 - rate)), 10)


def _removed_by_luck(election: Election) -> float:
    """How many samples these ballots would remove, on average, if the right answers were shuffled."""
    answers = np.array([ballot.answers for ballot in election.panel])
    united = (answers == answers[0]).all(0) & np.all([ballot.sure for ballot in election.panel], axis=0)
    counts = Counter(election.targets.tolist())
    return sum(counts[answer] for answer in answers[0][united].tolist()) / len(election.targets)


def overlap(ours: NDArray[np.bool_], theirs: NDArray[np.bool_]) -> dict[str, Any]:
    """Of two splits of the same samples. An overlap is what both have, as a share of what either has."""
    both, size = int((ours & theirs).sum()), len(ours)
    neither = int((~ours & ~theirs).sum())
    kept = int(ours.sum() + theirs.sum())
    expected = float(ours.sum()) * float(theirs.sum()) / size
    return {
        "samples": size,
        "kept_by_both": both,
        "only_here": int(ours.sum()) - both,
        "only_there": int(theirs.sum()) - both,
        "kept_overlap": _percent(both, size - neither),
        "removed_overlap": _percent(neither, size - both),
        "kept_overlap_by_chance": _percent(expected, kept - expected),
    }


def check_comparable(other: Splits, samples: Sequence[Sample]) -> None:
    if "debiased" not in other.members:
        raise InputError(f"{other.source} has no 'debiased' split to compare with. Leave out --against.")
    if not members_of(samples, other.members["full"]):
        raise InputError(
            f"{other.source} is for another dataset: its ids look like {other.members['full'][0]}, "
            f"and this task's like {samples[0].id}. Check --against."
        )


def compare(other: Splits, samples: Sequence[Sample], masks: Masks) -> dict[str, Any]:
    """On the samples that both have in `full`."""
    theirs = {}
    for name, ids in other.members.items():
        inside = {sample.id for sample in members_of(samples, ids)}
        theirs[name] = np.array([sample.id in inside for sample in samples])
    common = theirs.pop("full")
    splits = {
        name: overlap(masks[name][common], mask[common]) for name, mask in theirs.items() if name in masks
    }
    return {"source": other.source, "splits": splits}


def _percent(part: float, whole: float) -> float | None:
    return 100 * part / whole if whole else None
