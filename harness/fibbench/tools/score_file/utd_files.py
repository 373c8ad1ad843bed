"""Reading the UTD authors' prediction files. Their hit columns decide each sample's result."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from fibbench.errors import InputError
from fibbench.scoring import hits
from fibbench.sources import Row
from fibbench.tools.score_file.predictions import Prediction, PredictionFile, texts_in

_TRUTHS = {"true": True, "false": False}
_SOMEWHERE_FROM_2_TO_5 = 3.5
_RECALLS = (1, 5, 10, 50)
_INDEX = re.compile(r"\b\d+\b")


def read_classification(path: Path, rows: Sequence[Row]) -> PredictionFile:
    """Read a file with the columns `acc_top1` and `acc_top5`."""
    has_top5 = any("acc_top5" in row for row in rows)
    entries = [
        Prediction(
            row["video_id"],
            row.where,
            answers=tuple(_indices(row, "pred_top1")[:1]),
            rank=_class_rank(row, has_top5),
            target_index="".join(_indices(row, "target")[:1]),
        )
        for row in rows
    ]
    return PredictionFile(path, "utd-classification", entries, depth=5 if has_top5 else 1)


def _class_rank(row: Row, has_top5: bool) -> float | None:
    first = _hit(row, "acc_top1")
    in_five = _hit(row, "acc_top5") if has_top5 else first
    if first and not in_five:
        raise InputError(f"{row.where}: acc_top1 is 1 and acc_top5 is 0, which cannot be. Get a new copy.")
    if first or not in_five:
        return 1.0 if first else None
    five, target = _indices(row, "pred_top5"), _indices(row, "target")
    best_first = five[:1] == _indices(row, "pred_top1")
    if best_first and target and target[0] in five[1:5]:
        return five.index(target[0], 1) + 1.0
    return _SOMEWHERE_FROM_2_TO_5


def _indices(row: Row, column: str) -> list[str]:
    """The whole numbers in a cell such as `3` or `[3 7 1 0 9]`."""
    return _INDEX.findall(re.sub(r"\.0*\b", " ", " ".join(texts_in(row, column))))


def read_retrieval(path: Path, rows: Sequence[Row]) -> PredictionFile:
    """Read a file with ranks from 0, and check them against its hit columns."""
    entries = [Prediction(row["video_id"], row.where, rank=_retrieval_rank(row)) for row in rows]
    return PredictionFile(path, "utd-retrieval", entries, depth=None)


def _retrieval_rank(row: Row) -> float:
    rank = row.number("rank") + 1
    if rank < 1:
        raise InputError(f"{row.where}: the rank is {row['rank']}, and the UTD authors' ranks count from 0.")
    for k in _RECALLS:
        if f"R{k}" in row and _hit(row, f"R{k}") != hits(np.array(rank), k):
            raise InputError(
                f"{row.where}: the rank {row['rank']}, counted from 0, contradicts R{k} = {row[f'R{k}']}. "
                "If your ranks count from 1, give a file with the columns id and rank alone."
            )
    return rank


def _hit(row: Row, column: str) -> bool:
    value = _TRUTHS[text] if (text := row[column].lower()) in _TRUTHS else row.number(column)
    if value not in (0, 1):
        raise InputError(f"{row.where}: {column} is {row[column][:40]!r}. It must be 0 or 1.")
    return bool(value)


def infer_class_names(pairs: Iterable[tuple[str, str]]) -> tuple[dict[str, str], int]:
    """Name the file's class indices, and count the rows that contradict the task's list.

    Each pair is a video's target index in the file and its class in the list. The authors' class order may
    not be ours, so an index gets a name only if the two always go together.
    """
    counts = Counter(pair for pair in pairs if all(pair))
    by_index, by_name = defaultdict(list), defaultdict(list)
    for (index, name), count in counts.items():
        by_index[index].append(count)
        by_name[name].append(count)
    proven = {index: name for index, name in counts if len(by_index[index]) == len(by_name[name]) == 1}
    agreeing = min(sum(map(max, side.values())) for side in (by_index, by_name))
    return proven, counts.total() - agreeing
