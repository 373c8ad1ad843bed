"""Matches ids and file names that differ only in letter case."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable


def spelled_as(ids: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """Maps each id to the known id that it means, and leaves out the others.

    An id means itself if it is known, or else the only known id that differs from it just in letter case.
    """
    spellings: defaultdict[str, set[str]] = defaultdict(set)
    for spelling in known:
        spellings[spelling.casefold()].add(spelling)
    meant = {}
    for given in ids:
        candidates = spellings.get(given.casefold(), set())
        if given in candidates:
            meant[given] = given
        elif len(candidates) == 1:
            (meant[given],) = candidates
    return meant
