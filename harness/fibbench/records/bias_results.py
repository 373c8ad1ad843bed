"""From the ranks that text alone reaches to a stored `bias` record."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fibbench.errors import InputError
from fibbench.records import SampleRow
from fibbench.records import samples as columns
from fibbench.records.bias import COLUMNS, RANK_PREFIX, Bias, BiasSetup, Cell, write_bias
from fibbench.records.results import coverage_of
from fibbench.scoring import Outcomes, differences, scores

_KEPT = columns.SPLIT_PREFIX + "debiased"


def record_bias(
    results: Path,
    setup: BiasSetup,
    rows: Sequence[SampleRow],
    ranks: Mapping[Cell, Sequence[float | None]],
    kept: Collection[str] | None = None,
    extras: Mapping[str, bytes] | None = None,
) -> Bias:
    """Score the grid and store it.

    Each cell has one rank for each of the rows. `kept` are the ids in the debiased split, if one is
    known, and `extras` further files for the record's folder.
    """
    cells = columns.cells_of(rows)
    if not any(row["status"] == "ok" for row in cells):
        raise InputError(f"None of the {len(cells):,} samples of {setup.task.name} has a description.")
    by_id, types = {row["id"]: row for row in cells}, dict(COLUMNS)
    for cell, cell_ranks in ranks.items():
        column = cell.column
        types[column] = pa.float64()
        for row, rank in zip(rows, cell_ranks, strict=True):
            by_id[row.id][column] = columns.checked_rank(row, rank) if row.status == "ok" else None
    if kept is not None:
        types[_KEPT], members = pa.bool_(), set(kept)
        for key, values in by_id.items():
            values[_KEPT] = key in members
    table = columns.table_of(cells, types)
    return write_bias(results, setup, score_grid(setup, table), table, extras or {})


def score_grid(setup: BiasSetup, table: pa.Table) -> dict[str, Any]:
    """All the results in `bias.json`."""
    scored = columns.scored(table)
    groups = columns.codes(scored["video" if setup.resampled == "clips" else "group"])[0]
    outcomes = Outcomes(setup.task.kind, np.ones(len(scored)), groups, columns.codes(scored["target"])[0])
    ranks: dict[tuple[str, str], dict[str, np.ndarray]] = {}
    for name in table.column_names:
        if name.startswith(RANK_PREFIX):
            _, concept, time, measure = name.split(":")
            ranks.setdefault((concept, time), {})[measure] = columns.numbers(scored[name])
    grid: dict[str, dict[str, Any]] = {}
    for (concept, time), measures in ranks.items():
        cell = {name: scores(replace(outcomes, ranks=values))["full"] for name, values in measures.items()}
        if {"dataset", "common_sense"} <= measures.keys():
            gains = differences(replace(outcomes, ranks=measures["dataset"]), measures["common_sense"])
            cell["difference"] = {metric: gain.as_dict() for metric, gain in gains["full"].items()}
        grid.setdefault(concept, {})[time] = cell
    found = {"coverage": coverage_of(table), "chance": 100 / setup.candidates, "grid": grid}
    if _KEPT in table.column_names:
        found["share_kept"] = 100 * float(columns.numbers(table[_KEPT], 0).mean())
    return found
