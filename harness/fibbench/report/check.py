"""Scoring stored records again, to find those that were edited or damaged."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from fibbench.errors import InputError
from fibbench.kinds import KINDS
from fibbench.records import Run
from fibbench.records.bias import BIAS_FILE, Bias, bias_heading, bias_id
from fibbench.records.bias_results import score_grid
from fibbench.records.results import score_table, words_csv
from fibbench.records.run import RUN_FILE, WORDS_FILE, samples_of, settings_edited
from fibbench.records.schema import heading
from fibbench.report.stored import load_record, record_folders
from fibbench.terminal import first_few

TOLERANCE = 1e-6
"""In points: far above what another CPU or NumPy changes, and far below what a page shows."""
_ABSENT = "nothing"


def check_records(results: Path) -> tuple[int, list[str]]:
    """The number of records, and what is wrong with them."""
    folders = record_folders(results)
    problems: list[str] = []
    for folder in folders:
        try:
            record = load_record(folder)
            problems += _run_problems(record) if isinstance(record, Run) else _bias_problems(record)
        except InputError as error:
            problems.append(str(error))
    return len(folders), problems


def _run_problems(run: Run) -> Iterator[str]:
    table, file = samples_of(run), run.run_dir / RUN_FILE
    if settings_edited(run):
        yield f"{file} was edited: its settings are not those that its id stands for."
        return
    stored = {key: value for key, value in run.summary.items() if key not in ("run_dir", "splits", "id")}
    yield from _edits(file, stored, heading(run.setup) | score_table(run.setup, table))
    words = run.run_dir / WORDS_FILE
    if KINDS[run.setup.task.kind].has_word_tables and not holds(words, words_csv(run.setup, table)):
        yield f"{words} is missing, or is not the table that the samples give."


def _bias_problems(bias: Bias) -> Iterator[str]:
    table, file = bias.samples, bias.run_dir / BIAS_FILE
    if bias.record.id != bias_id(bias.document["setup"], table):
        yield f"{file} was edited: its settings are not those that its id stands for."
        return
    stored = {key: value for key, value in bias.summary.items() if key not in ("run_dir", "id")}
    yield from _edits(file, stored, bias_heading(bias.setup) | score_grid(bias.setup, table))


def holds(file: Path, text: str) -> bool:
    """Whether the file has this text, with whichever line ends git gave it."""
    return file.is_file() and file.read_text(encoding="utf-8", errors="replace") == text


def _edits(file: Path, stored: Mapping[str, Any], expected: Mapping[str, Any]) -> Iterator[str]:
    if found := list(_differences(stored, expected, "")):
        yield f"{file} does not follow from its samples and settings: {first_few(found, 3)}."


def _differences(stored: Any, expected: Any, place: str) -> Iterator[str]:
    if isinstance(stored, dict) and isinstance(expected, dict):
        for key in {**expected, **stored}:
            inner = f"{place}.{key}".removeprefix(".")
            yield from _differences(stored.get(key, _ABSENT), expected.get(key, _ABSENT), inner)
    elif not _agree(stored, expected):
        shown = ["a table" if isinstance(value, dict) else value for value in (stored, expected)]
        yield f"{place} is {shown[0]} and should be {shown[1]}"


def _agree(stored: Any, expected: Any) -> bool:
    if isinstance(stored, int | float) and isinstance(expected, int | float):
        return math.isclose(stored, expected, rel_tol=0, abs_tol=TOLERANCE)
    return bool(stored == expected)
