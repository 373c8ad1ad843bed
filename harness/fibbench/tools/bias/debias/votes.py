"""What one voter says about the test samples, and when that counts as a vote.

Voters that share an embedder or a training set also share their guesses. With ten classes they can all
favour one class on every clip that tells them nothing, and unanimity alone would then remove a tenth of those
clips. So an answer counts only if it is right and is not a guess.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

NO_ANSWER = -1
IsSure = Callable[[NDArray[Any], int], bool]
"""Takes a sample's scores and the voter's answer."""


@dataclass(frozen=True)
class Ballot:
    answers: NDArray[np.int64]
    """`NO_ANSWER` where candidates tie for first place."""
    right: NDArray[np.bool_]
    sure: NDArray[np.bool_]
    support: NDArray[np.float64]
    """The right answer's score."""

    @property
    def votes(self) -> NDArray[np.bool_]:
        return self.right & self.sure


def fill_ballot(
    scores: Iterable[NDArray[Any]], targets: NDArray[Any], is_sure: IsSure | None = None
) -> Ballot:
    """`scores` has a row for each sample. A target of `NO_ANSWER` is not among the candidates."""
    answers, sure, support = [], [], []
    for row, target in zip(scores, targets, strict=True):
        best = np.flatnonzero(row == row.max())
        answers.append(best[0] if len(best) == 1 else NO_ANSWER)
        sure.append(len(best) == 1 and (is_sure is None or is_sure(row, best[0])))
        support.append(-np.inf if target == NO_ANSWER else row[target])
    given = np.array(answers)
    return Ballot(given, (given == targets) & (given != NO_ANSWER), np.array(sure), np.array(support))


def given_away(panel: Sequence[Ballot]) -> NDArray[np.bool_]:
    return np.logical_and.reduce([ballot.votes for ballot in panel])
