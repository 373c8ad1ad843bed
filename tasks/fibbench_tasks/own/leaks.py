"""What a test part shares with the part that a model is trained on."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from fibbench import Sample
from fibbench.sources import first_few

_FIRST_BYTES = 2**16


def find_leaks(test: Sequence[Sample], other: Sequence[Sample], other_name: str) -> list[str]:
    """Return a warning for groups, and one for identical files, that both parts hold."""
    notes = []
    if groups := sorted({sample.group for sample in test} & {sample.group for sample in other}):
        notes.append(
            f"Groups in both {other_name} and test, which can inflate scores: "
            f"{len(groups):,} ({first_few(groups)})."
        )
    if pairs := _identical_files(test, other):
        notes.append(
            f"Test videos with an identical file in {other_name}, which can inflate scores: "
            f"{len(pairs):,} ({first_few(pairs)})."
        )
    return notes


def _identical_files(test: Sequence[Sample], other: Sequence[Sample]) -> list[str]:
    """Files are read only as far as it takes to tell them apart."""
    ours, theirs = _files(test), _files(other)
    keys: list[Callable[[Path], object]] = [
        lambda path: path.stat().st_size,
        partial(_digest, whole=False),
        _digest,
    ]
    for key in keys:
        values = {path: key(path) for path in ours.keys() | theirs.keys()}
        shared = {values[path] for path in ours} & {values[path] for path in theirs}
        ours, theirs = (
            {p: name for p, name in side.items() if values[p] in shared} for side in (ours, theirs)
        )
    twins = {values[path]: name for path, name in theirs.items()}
    return [f"{name} = {twins[values[path]]}" for path, name in ours.items()]


def _files(samples: Sequence[Sample]) -> dict[Path, str]:
    names = {sample.clip.path: sample.video_id for sample in samples if sample.clip}
    return {path: name for path, name in names.items() if path.is_file() and path.stat().st_size}


def _digest(path: Path, whole: bool = True) -> object:
    try:
        with path.open("rb") as file:
            return (
                hashlib.file_digest(file, "sha256") if whole else hashlib.sha256(file.read(_FIRST_BYTES))
            ).digest()
    except OSError:
        return path  # It is reported as unreadable when it is decoded.
