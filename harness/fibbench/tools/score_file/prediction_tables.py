"""Reading a table of predictions, whose columns tell its form."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from pathlib import Path

from fibbench.errors import InputError
from fibbench.sources import Row, read_table
from fibbench.tools.score_file import utd_files
from fibbench.tools.score_file.predictions import Prediction, PredictionFile, texts_in

VERSION = 1
ID_COLUMNS = ("id", "video_id")
_OUTCOME_COLUMNS = ("prediction", "prediction_1", "rank", "acc_top1")
# Room for many people's answers, and for a whole benchmark's file when the task is a sample of it.
_ROWS_A_SAMPLE, _ROWS_FOR_ANY_TASK = 100, 500_000


def read_prediction_table(path: Path, sample_count: int) -> PredictionFile:
    """Read a table in fibbench's format or the UTD authors'."""
    rows = read_rows(path, [ID_COLUMNS, _OUTCOME_COLUMNS], sample_count)

    def has(column: str) -> bool:
        return any(column in row for row in rows)

    if has("acc_top1"):
        return utd_files.read_classification(path, rows)
    if has("rank") and has("R1") and has("video_id"):
        return utd_files.read_retrieval(path, rows)
    if has("rank") and not has("id"):
        raise InputError(
            f"{path} has video_id and rank but no R1, so its ranks may count from 0 or from 1. "
            "Keep the UTD authors' R1 column for ranks from 0, or rename video_id to id for ranks from 1."
        )
    if has("prediction") and has("prediction_1"):
        raise InputError(f"{path} has both prediction and prediction_1. Keep one of them.")
    if has("prediction_0"):
        raise InputError(f"{path} has prediction_0. Number the columns from prediction_1, the best.")
    entries = [
        Prediction(row_id(row), row.where, _answers(row), _rank(row), row.get("person")) for row in rows
    ]
    if not any(entry.rank or any(entry.answers[:1]) for entry in entries):
        raise InputError(
            f"No row of {path} has a rank or a first prediction. Check that it is the right file."
        )
    if has("person"):
        _check_people(entries, has("rank"))
        return PredictionFile(path, "people", entries, depth=1)
    return _ranks(path, entries) if has("rank") else _lists(path, entries)


def most_rows(sample_count: int) -> int:
    """The limit on the rows of a table about a task that has `sample_count` samples."""
    return max(_ROWS_FOR_ANY_TASK, _ROWS_A_SAMPLE * sample_count)


def read_rows(path: Path, columns: Sequence[str | tuple[str, ...]], sample_count: int) -> list[Row]:
    """Read a table about a task that has `sample_count` samples."""
    rows = read_table(path, columns, most_rows=most_rows(sample_count))
    if not rows:
        raise InputError(f"{path} has no rows. Check that it is the right file.")
    for row in rows:
        if row.get("format_version") and row.number("format_version") > VERSION:
            raise InputError(
                f"{path} has format_version {row['format_version']}; this fibbench reads {VERSION}. "
                "Upgrade fibbench."
            )
    return rows


def row_id(row: Row) -> str:
    """Return a row's `id`, or its `video_id` where it has no `id`."""
    return row["id" if "id" in row or "video_id" not in row else "video_id"]


def _answers(row: Row) -> tuple[str, ...]:
    if "prediction_1" not in row:
        return tuple(texts_in(row, "prediction"))
    columns = itertools.takewhile(row.__contains__, (f"prediction_{n}" for n in itertools.count(1)))
    answers = [row.get(column) for column in columns]
    while answers and not answers[-1]:
        answers.pop()
    return tuple(answers)


def _rank(row: Row) -> float | None:
    if not row.get("rank"):
        return None
    rank = row.number("rank")
    if rank < 1 or not (2 * rank).is_integer():
        raise InputError(
            f"{row.where}: the rank is {row['rank']}. Ranks count from 1, in whole numbers or, for ties, "
            "halves. Add 1 to ranks that count from 0."
        )
    return rank


def _check_people(entries: Sequence[Prediction], has_ranks: bool) -> None:
    for entry in entries:
        if has_ranks or len(entry.answers) > 1 or not entry.person:
            raise InputError(
                f"{entry.where}: with a person column, each row names a person and gives one prediction, "
                "with no rank."
            )


def _ranks(path: Path, entries: Sequence[Prediction]) -> PredictionFile:
    ranks = [entry.rank for entry in entries if entry.rank]
    if not ranks:
        raise InputError(f"The rank column of {path} is empty. Fill it in, or delete the column.")
    if len(ranks) == len(entries):
        return PredictionFile(path, "ranks", entries, depth=None)
    # An empty rank lies beyond wherever the file's author stopped looking, which is at least this far.
    depth = math.floor(max(ranks))
    note = (
        f"Rows with no rank count as wrong: {len(entries) - len(ranks):,}. "
        f"No metric beyond the top {depth:,} is given."
    )
    return PredictionFile(path, "ranks", entries, depth, [note])


def _lists(path: Path, entries: Sequence[Prediction]) -> PredictionFile:
    depth = max(len(entry.answers) for entry in entries)
    short = sum(0 < len(entry.answers) < depth for entry in entries)
    notes = [f"Rows that give fewer than {depth:,} predictions: {short:,}."] if short else []
    return PredictionFile(path, "answers", entries, depth, notes)
