"""The options of multiple-choice questions, and the ways in which a list names the right one."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from string import ascii_uppercase as LETTERS
from typing import Literal

from fibbench import InputError
from fibbench.sources import Row

AnswerForm = Literal["text", "letter", "index"]

_LETTERED = re.compile(
    r"(?:\(([A-Za-z])\)[.:]?\s*|([A-Za-z])(?:[):]\s*|\.\s+)|([A-Z])\.(?!\w\.))(\S.*)", re.DOTALL
)
_LETTER = re.compile(r"\(?([A-Za-z])\)?[.:]?")
_INDEX = re.compile(r"([0-9]{1,2})(?:[.,]0+)?")


def read_options(row: Row, columns: str | Sequence[str], fewest: int = 2) -> tuple[str, ...]:
    """Read one column that holds a list, or one column an option. The last ones may be empty."""
    options = row.listed(columns) if isinstance(columns, str) else [row.get(column) for column in columns]
    while options and not options[-1]:
        options.pop()
    if "" in options:
        raise InputError(
            f"{row.where}: option {options.index('') + 1} is empty, and a later one is not. Fill it in, "
            "or move the others up and check the answer."
        )
    if not fewest <= len(options) <= len(LETTERS):
        advice = " A list needs commas between its items." if isinstance(columns, str) else ""
        raise InputError(
            f"{row.where}: a question has from {fewest} to {len(LETTERS)} options, and this has "
            f"{len(options)}.{advice}"
        )
    return tuple(options)


def without_letters(options: Sequence[str]) -> tuple[str, ...]:
    """Cut `A. `, `(B) ` and the like, if every option begins with its own letter."""
    split = [_split_letter(option) for option in options]
    lettered = "".join(letter for letter, _ in split) == LETTERS[: len(options)]
    return tuple(text for _, text in split) if lettered else tuple(options)


def _split_letter(text: str) -> tuple[str, str]:
    found = _LETTERED.fullmatch(text)
    return ((found[1] or found[2] or found[3]).upper(), found[4]) if found else ("", text)


def _by_text(answer: str, options: Sequence[str]) -> list[int]:
    def loose(text: str) -> str:
        return " ".join(text.casefold().split()).rstrip(".")

    exact = [index for index, option in enumerate(options) if option == answer]
    alike = [index for index, option in enumerate(options) if loose(option) == loose(answer)]
    letter, text = _split_letter(answer)
    lettered = [i for i, option in enumerate(options) if (LETTERS[i], loose(option)) == (letter, loose(text))]
    return exact or alike or lettered


def _by_letter(answer: str, options: Sequence[str]) -> list[int]:
    found = _LETTER.fullmatch(answer)
    return [index for index in range(len(options)) if found and LETTERS[index] == found[1].upper()]


def _by_index(answer: str, options: Sequence[str]) -> list[int]:
    found = _INDEX.fullmatch(answer)
    return [int(found[1])] if found and int(found[1]) < len(options) else []


ANSWER_FORMS: Mapping[AnswerForm, Callable[[str, Sequence[str]], list[int]]] = {
    "text": _by_text,
    "letter": _by_letter,
    "index": _by_index,
}
"""For each form, the function that lists the options which an answer in that form names."""


def answer_letter(answer: str, options: Sequence[str], forms: Sequence[AnswerForm], where: str) -> str:
    """Return the letter of the one option that an answer names, in any of these forms."""
    named = {form: found for form in forms if (found := ANSWER_FORMS[form](answer, options))}
    indices = {index for found in named.values() for index in found}
    if len(indices) == 1:
        return LETTERS[indices.pop()]
    if not named:
        wanted = {"text": "text", "letter": "letter", "index": "index from 0"}
        raise InputError(
            f"{where}: the answer {answer[:60]!r} is not the {' or '.join(wanted[form] for form in forms)} "
            f"of one of its {len(options)} options."
        )
    if len(named) == 1:
        raise InputError(f"{where}: two options read {answer[:60]!r}, which is the answer. Change one.")
    readings = " and ".join(f"{LETTERS[found[0]]} by its {form}" for form, found in named.items())
    keys = " or ".join(f'answer_form = "{form}"' for form in named)
    raise InputError(f"{where}: the answer {answer!r} names option {readings}. Add {keys} to the task file.")
