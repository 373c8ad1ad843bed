"""Finding the sample that an id in a file of predictions or ratings means."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable

from fibbench.sources import video_stem
from fibbench.sources.ids import spelled_as


def meant_ids(given: Iterable[str], known: Collection[str], *, one_spelling: bool = False) -> dict[str, str]:
    """Map each given id to the known one that it means, with or without a video extension, in any case.

    With `one_spelling`, ids that differ from each other only in letter case are taken for different
    videos, so that only an exact match counts.
    """
    bare = {key: key if key in known else video_stem(key) for key in given}
    spellings = spelled_as(bare.values(), known)
    claims = Counter(spellings.values())
    return {
        key: spellings[name]
        for key, name in bare.items()
        if name in known or (name in spellings and not (one_spelling and claims[spellings[name]] > 1))
    }
