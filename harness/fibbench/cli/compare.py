"""`fibbench compare RUN RUN`."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from rich import box
from rich.table import Table
from typer import Argument, Option

from fibbench.cli import flags
from fibbench.report import wording
from fibbench.terminal import plain, stdout, warn


def compare(
    first: Annotated[Path, Argument(metavar="RUN", help="A run's folder.")],
    second: Annotated[Path, Argument(metavar="RUN", help="The run to subtract from it.")],
    shared: Annotated[bool, Option("--shared", help="Use the samples that both runs scored.")] = False,
    as_json: flags.Json = False,
) -> None:
    """Test whether two runs really differ, and show where."""
    from fibbench.report import comparison

    found = comparison.compare(first, second, shared=shared)
    for note in found["notes"]:
        warn(note)
    if as_json:
        print(json.dumps(found))
        return
    for letter, run in (("A", found["first"]), ("B", found["second"])):
        labels = [run["protocol"], *filter(None, [run["ablation"]]), *run["labels"]]
        title = wording.labelled(f"{letter}: {run['model']} on {run['task']}", labels)
        stdout.print(plain(wording.one_line(title)), soft_wrap=True)
    stdout.print()
    stdout.print(_differences(found))
    if found["classes"]:
        table = _table(["They differ most on", "n", "A", "B", "A - B"])
        for row in found["classes"]:
            figures = map(wording.number, (row["first"], row["second"], row["first"] - row["second"]))
            table.add_row(plain(wording.one_line(row["name"])), f"{row['n']:,}", *figures)
        stdout.print()
        stdout.print(table)
    stdout.print(f"\nPercentages, with paired 95 % intervals that resample {found['resampled']}.")
    stdout.print("Each p-value stands alone: it is not corrected for the others.")


def _table(titles: Sequence[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.add_column(titles[0], overflow="fold")
    for title in titles[1:]:
        table.add_column(title, justify="right", no_wrap=True)
    return table


def _differences(found: Mapping[str, Any]) -> Table:
    table = _table(["", "A", "B", "A - B", "p"])
    for split, size in found["n"].items():
        table.add_row(plain(f"{split}, n = {size:,}"), style="bold")
        for section, ending in (("difference", ""), ("drop_difference", " drop")):
            for metric, gap in found[section].get(split, {}).items():
                name = f"  {wording.METRIC_NAMES[metric]}{ending}"
                sides = map(wording.number, (gap["first"], gap["second"]))
                table.add_row(
                    *map(plain, (name, *sides, wording.with_interval(gap), wording.p_value(gap["p"])))
                )
    return table
