"""Candidate answers as paths of tokens, arranged so that what they share is computed once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

TokenPath = tuple[int, ...]


class Answers:
    """Each candidate's spellings as token paths, and the tokens that may end an answer."""

    def __init__(self, spellings: Sequence[Sequence[TokenPath]], ends: Sequence[int]) -> None:
        self.spellings = [list(dict.fromkeys(paths)) for paths in spellings]
        self.ends = list(ends)
        # A path that spells two candidates goes to the one that is listed in that spelling.
        self.owners = {path: index for index, paths in enumerate(self.spellings) for path in paths}
        self.owners |= {paths[0]: index for index, paths in enumerate(self.spellings)}

    @cached_property
    def next_tokens(self) -> dict[TokenPath, list[int]]:
        """For each beginning of an answer, the empty one included, the tokens that may follow it."""
        following: dict[TokenPath, set[int]] = {}
        for path in self.owners:
            for depth, token in enumerate(path):
                following.setdefault(path[:depth], set()).add(token)
            following.setdefault(path, set()).update(self.ends)
        return {node: sorted(tokens) for node, tokens in sorted(following.items())}

    def likelihoods(self, log_probabilities: Mapping[TokenPath, Mapping[int, float]]) -> np.ndarray:
        """Each candidate's log-likelihood, from the log-probabilities of `next_tokens`."""

        def of_path(path: TokenPath) -> float:
            steps = sum(log_probabilities[path[:depth]][token] for depth, token in enumerate(path))
            # "St" then "." ends one answer, unless it is how "St. Paul" goes on.
            ends = [token for token in self.ends if (*path, token) not in self.next_tokens]
            return steps + np.logaddexp.reduce([log_probabilities[path][token] for token in ends])

        return np.array([np.logaddexp.reduce([of_path(path) for path in paths]) for paths in self.spellings])

    def subtrees(self, size: int) -> Iterator[list[TokenPath]]:
        """All nodes but the root, in groups of about `size`, each with every ancestor of its nodes."""
        group: list[TokenPath] = []
        for node in filter(None, self.next_tokens):
            if len(group) >= size:
                yield group
                group = list(_ancestors(node))
            group.append(node)
        if group:
            yield group


def ancestry(nodes: Sequence[TokenPath]) -> np.ndarray:
    """Return `(nodes, nodes)`: whether the column's node is the row's, or one of its ancestors."""
    position = {node: index for index, node in enumerate(nodes)}
    sees = np.eye(len(nodes), dtype=bool)
    for row, node in enumerate(nodes):
        sees[row, [position[ancestor] for ancestor in _ancestors(node)]] = True
    return sees


def _ancestors(node: TokenPath) -> Iterable[TokenPath]:
    return (node[:depth] for depth in range(1, len(node)))
