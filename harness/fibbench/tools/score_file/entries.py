"""A file of predictions as it was read, before it meets a task's list."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from fibbench.errors import InputError
from fibbench.sources import Row

Form = Literal["utd-classification", "utd-retrieval", "ranks", "answers", "people"]


@dataclass(frozen=True, slots=True)
class Entry:
    """One row. Two rows are equal when they say the same."""

    id: str
    where: str = field(compare=False)
    answers: tuple[str, ...] = ()
    """The best first. In the UTD authors' files, a class index."""
    rank: float | None = None
    """From 1."""
    person: str = ""
    target_index: str = ""


@dataclass(frozen=True)
class Predictions:
    path: Path
    form: Form
    entries: Sequence[Entry]
    depth: int | None
    """How many places the file knows about, where it does not know every rank."""
    notes: Sequence[str] = ()


def texts_in(row: Row, column: str) -> list[str]:
    """The items of a list, a text alone, or nothing for an empty cell."""
    with suppress(InputError):  # `get` refuses a list
        if not row.get(column):
            return []
    return row.texts(column)
