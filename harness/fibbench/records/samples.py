"""`samples.parquet`: one row a sample.

pyarrow imports pandas, half a second, to convert from Python lists or to NumPy. So tables are built
from JSON, and columns leave through DLPack.
"""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq

from fibbench.errors import RunError
from fibbench.terminal import first_few

Status = Literal["ok", "missing", "unreadable"]
STATUSES = ("ok", "missing", "unreadable")
SPLIT_PREFIX = "in_"
REQUIRED = {
    "id": pa.string(),
    "group": pa.string(),
    "video": pa.string(),
    "target": pa.string(),
    "prediction": pa.string(),
    "rank": pa.float64(),
    "status": pa.string(),
}
OPTIONAL = {
    "video_to_text_rank": pa.float64(),
    "train_count": pa.int64(),
    "part_of_speech": pa.string(),
    "intact_rank": pa.float64(),
    "intact_status": pa.string(),
}


@dataclass(frozen=True, slots=True)
class SampleRow:
    id: str
    group: str
    target: str | None
    """Unknown for an id that the user's list lacks."""
    prediction: str | None = None
    rank: float | None = None
    """From 1. With the status `ok`, `None` is a wrong answer that has no rank."""
    status: Status = "ok"
    video: str = ""
    """The video's id, where it differs from the sample's."""
    video_to_text_rank: float | None = None
    """The rank of the video's best caption, the same on all of that video's rows."""
    train_count: int | None = None
    """How often the target is the answer in training."""
    part_of_speech: str | None = None


def cells_of(rows: Sequence[SampleRow]) -> list[dict[str, Any]]:
    """The rows in the order of their ids, so that two runs on the same samples line up."""
    if repeated := [key for key, count in Counter(row.id for row in rows).items() if count > 1]:
        raise RunError(f"A record cannot hold an id twice: {first_few(repeated)}.")
    return [_cells(row) for row in sorted(rows, key=lambda row: row.id)]


def _cells(row: SampleRow) -> dict[str, Any]:
    scored = row.status == "ok"
    if row.status not in STATUSES or (scored and not row.target):
        raise RunError(f"The sample {row.id} has the status {row.status!r} and the target {row.target!r}.")
    rank = checked_rank(row, row.rank) if scored else None
    # A tie for first place is wrong, so the target must not pass for the model's answer.
    answered = scored and (rank == 1 or row.prediction != row.target)
    return {
        "id": row.id,
        "group": row.group,
        "video": row.video or row.id,
        "target": row.target or None,
        "prediction": row.prediction if answered else None,
        "rank": rank,
        "status": row.status,
        "video_to_text_rank": checked_rank(row, row.video_to_text_rank) if scored else None,
        "train_count": None if row.train_count is None else int(row.train_count),
        "part_of_speech": row.part_of_speech,
    }


def checked_rank(row: SampleRow, rank: float | None) -> float | None:
    if rank is not None and not 1 <= rank < math.inf:
        raise RunError(f"The sample {row.id} has the rank {rank}, but ranks count from 1.")
    return None if rank is None else float(rank)


def table_of(cells: Sequence[Mapping[str, Any]], types: Mapping[str, pa.DataType]) -> pa.Table:
    lines = "\n".join(map(json.JSONEncoder(ensure_ascii=False).encode, cells)).encode(errors="replace")
    return pyarrow.json.read_json(
        pa.BufferReader(lines),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines) + 1),
        pyarrow.json.ParseOptions(pa.schema(types), unexpected_field_behavior="ignore"),
    )


def to_parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd")
    return sink.getvalue().to_pybytes()


def from_parquet(content: bytes) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)


def split_masks(table: pa.Table) -> dict[str, np.ndarray]:
    names = [name for name in table.column_names if name.startswith(SPLIT_PREFIX)]
    return {name.removeprefix(SPLIT_PREFIX): numbers(table[name], 0) > 0 for name in names}


def numbers(column: pa.ChunkedArray, null: float = math.inf) -> np.ndarray:
    """A column of numbers or booleans as floats."""
    array = column.combine_chunks().cast(pa.float64())
    values = np.full(len(array), null, float)
    if array.null_count < len(array):
        values[np.from_dlpack(array.is_valid().cast(pa.uint8())) > 0] = np.from_dlpack(array.drop_null())
    return values


def codes(column: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """A column of text as codes in order of first use, with -1 for null, and the text of each code."""
    encoded = column.combine_chunks().dictionary_encode()
    return numbers(pa.chunked_array([encoded.indices]), -1).astype(np.int64), encoded.dictionary


def equals(column: pa.ChunkedArray, text: str) -> np.ndarray:
    coded, names = codes(column)
    known = names.to_pylist()
    return coded == known.index(text) if text in known else np.zeros(len(coded), bool)


def take(table: pa.Table, rows: np.ndarray) -> pa.Table:
    """The rows at these positions."""
    positions = pa.py_buffer(np.ascontiguousarray(rows, np.int64))
    return table.take(pa.Array.from_buffers(pa.int64(), len(rows), [None, positions]))


def scored(table: pa.Table, status: str = "status") -> pa.Table:
    ok = equals(table[status], "ok")
    return table if ok.all() else take(table, np.flatnonzero(ok))
