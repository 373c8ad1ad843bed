"""The comparison of two runs, as `fibbench compare` prints it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from fibbench.report import wording
from fibbench.report.table import Cell, Column, Table, numeric
from fibbench.report.terminal_table import print_lines, print_table


def print_comparison(found: Mapping[str, Any]) -> None:
    """Print what `comparison.compare` returned."""
    print_lines([_title("A", found["first"]), _title("B", found["second"]), ""])
    print_table(_differences(found))
    if found["classes"]:
        print_lines([""])
        print_table(_classes(found))
    print_lines(
        [
            "",
            f"Percentages, with paired 95 % intervals that resample {found['resampled']}.",
            "Each p-value stands alone: it is not corrected for the others.",
        ]
    )


def _title(letter: str, run: Mapping[str, Any]) -> str:
    labels = [run["protocol"], *filter(None, [run["ablation"]]), *run["labels"]]
    return wording.one_line(wording.labelled(f"{letter}: {run['model']} on {run['task']}", labels))


def _differences(found: Mapping[str, Any]) -> Table:
    table = Table([Column(), *numeric("A", "B", "A - B", "p")])
    for split, size in found["n"].items():
        table.add(f"{split}, n = {size:,}", emphasis="bold")
        for section, ending in (("difference", ""), ("drop_difference", " drop")):
            for metric, gap in found[section].get(split, {}).items():
                name = f"  {wording.METRIC_NAMES[metric]}{ending}"
                sides = map(wording.number, (gap["first"], gap["second"]))
                table.add(name, *sides, Cell.of(gap), wording.p_value(gap["p"]))
    return table


def _classes(found: Mapping[str, Any]) -> Table:
    table = Table([Column("They differ most on"), *numeric("n", "A", "B", "A - B")])
    for row in found["classes"]:
        figures = map(wording.number, (row["first"], row["second"], row["first"] - row["second"]))
        table.add(row["name"], f"{row['n']:,}", *figures)
    return table
