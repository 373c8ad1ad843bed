"""What a file of predictions says, in one shape whatever its form."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from fibbench.errors import InputError
from fibbench.sources import Row

Form = Literal["utd-classification", "utd-retrieval", "ranks", "answers", "people", "scores", "lmms-eval"]


@dataclass(frozen=True, slots=True)
class Prediction:
    """A file's prediction for one sample. Two are equal when they say the same."""

    id: str
    where: str = field(compare=False)
    answers: tuple[str, ...] = ()
    """The best first. In the UTD authors' files, a class index."""
    rank: float | None = None
    """From 1."""
    person: str = ""
    target_index: str = ""
    video_to_text_rank: float | None = None
    prompt: str = field(default="", compare=False)


@dataclass(frozen=True)
class PredictionFile:
    """A file's predictions, before their ids are matched to a task's samples."""

    path: Path
    form: Form
    entries: Sequence[Prediction]
    depth: int | None
    """How many places the file knows about, where it does not know every rank."""
    notes: Sequence[str] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    """How the file was read, for the record."""
    files: Sequence[Path] = ()
    """All the files that were read, where they are more than `path`."""
    classes: Sequence[str] = ()
    """The classes that its indices stood for, which the task may lack."""
    in_list_order: bool = False
    """The file has no ids, and its rows were taken to follow the task's list."""


def texts_in(row: Row, column: str) -> list[str]:
    """Read a cell as a list of texts, which is empty for an empty cell."""
    with suppress(InputError):  # `get` refuses a list
        if not row.get(column):
            return []
    return row.texts(column)
