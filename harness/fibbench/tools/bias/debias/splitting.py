"""From ballots to splits."""

from __future__ import annotations

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from fibbench.files import digest
from fibbench.kinds import TaskKind
from fibbench.tools.bias.debias.voters import Election
from fibbench.tools.bias.debias.votes import given_away

Masks = dict[str, NDArray[np.bool_]]


def split(election: Election, kind: TaskKind, seed: int) -> Masks:
    """Which samples each split keeps."""
    kept = ~given_away(election.panel)
    masks = {"full": np.ones(len(kept), bool), "debiased": kept}
    if kind.has_classes:
        masks["debiased-balanced"] = _balanced(election, int(kept.sum()), seed)
    return masks


def quotas(sizes: dict[str, int], total: int, seed: int) -> dict[str, int]:
    """`total` shared out by size. Each share is rounded down, and the largest remainders get the rest."""
    whole = sum(sizes.values())
    counts = {name: size * total // whole for name, size in sizes.items()}
    by_remainder = sorted(sizes, key=lambda name: (-(sizes[name] * total % whole), digest(seed, name)))
    for name in by_remainder[: total - sum(counts.values())]:
        counts[name] += 1
    return counts


def _balanced(election: Election, total: int, seed: int) -> NDArray[np.bool_]:
    """Each class keeps its samples with the fewest votes, and then with the least support for their class."""
    votes = np.sum([ballot.votes for ballot in election.panel], axis=0)
    support = np.mean([ballot.support for ballot in election.panel], axis=0).round(9)
    members = defaultdict(list)
    for index, sample in enumerate(election.samples):
        members[sample.target].append((votes[index], support[index], digest(seed, sample.id), index))
    kept = np.zeros(len(votes), bool)
    for name, count in quotas({name: len(own) for name, own in members.items()}, total, seed).items():
        kept[[index for *_, index in sorted(members[name])[:count]]] = True
    return kept
