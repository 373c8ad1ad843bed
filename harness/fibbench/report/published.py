"""Published figures: those that runs try to reproduce, and others as context. None is ranked with a run."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fibbench.errors import InputError
from fibbench.kinds import KINDS
from fibbench.records import Run
from fibbench.report import glossary
from fibbench.report.rows import dataset_names
from fibbench.report.table import Cell, Column, Table, numeric
from fibbench.report.wording import NOTHING, labelled
from fibbench.scoring.metrics import METRIC_NAMES
from fibbench.sources import read_table

PUBLISHED_FILE = "published.csv"
_COLUMNS = ("dataset", "model", "setting", "split", "metric", "value", "source", "first_hand")
_ANSWERS = {"yes": True, "true": True, "no": False, "false": False}
_ADDRESSES = {
    r"(https?://[\w./%?=&#~+:-]*[\w/])": "{}",
    r"arXiv[: ]*(\d{4}\.\d{4,5})": "https://arxiv.org/abs/{}",
    r"(github\.com/[\w-]+/[\w.-]*\w)": "https://{}",
}
"""The ways in which a source can name a web page, each with that page's address."""
_METHOD = (
    "A difference is ours minus theirs, in points. Both are scored on the same items, so our interval is "
    "no test of it. The tolerance was stated before the run."
)


@dataclass(frozen=True)
class Published:
    """One model's published figures on one split of a dataset."""

    dataset: str
    model: str
    setting: str
    split: str
    source: str
    first_hand: bool
    values: dict[str, float]
    """By metric."""


def read_published(results: Path) -> list[Published]:
    """Read `published.csv` in the results folder, if there is one."""
    file = results / PUBLISHED_FILE
    if not file.is_file():
        return []
    found: dict[tuple[str, str, str, str, str, bool], dict[str, float]] = {}
    for row in read_table(file, _COLUMNS):
        first_hand = _ANSWERS.get(row["first_hand"].lower())
        if first_hand is None:
            raise InputError(f"{row.where}: first_hand is yes or no, not {row['first_hand']!r}.")
        names = (row["dataset"].lower(), row.get("model"), row.get("setting"), row["split"], row["source"])
        metric = row["metric"].lower()
        value = row.number("value")
        if not 0 <= value <= 100:
            raise InputError(f"{row.where}: the value is a percentage, from 0 to 100, not {value:g}.")
        if found.setdefault((*names, first_hand), {}).setdefault(metric, value) != value:
            raise InputError(f"{row.where} gives an earlier row's figure another value. Keep one of them.")
    return [Published(*key, values) for key, values in found.items()]


def published_tables(figures: Sequence[Published]) -> list[Table]:
    """Tabulate other people's results, one table for each dataset."""
    tables = []
    for dataset in sorted({figure.dataset for figure in figures}):
        chosen = [figure for figure in figures if figure.dataset == dataset]
        metrics = list(dict.fromkeys(metric for figure in chosen for metric in figure.values))
        titles = [METRIC_NAMES.get(metric, metric.replace("_", " ")) for metric in metrics]
        columns = [Column("Model"), Column("Setting"), Column("Split"), *numeric(*titles), Column("Source")]
        table = Table(columns, title=f"Published: {dataset}", keywords=dataset_names(dataset))
        tables.append(table)
        for figure in chosen:
            values = (str(figure.values.get(metric, NOTHING)) for metric in metrics)
            model = Cell(figure.model, labels=[] if figure.first_hand else ["second-hand"])
            # A second-hand figure is not from the paper that its source names.
            source = Cell(figure.source, url=_address(figure.source) if figure.first_hand else "")
            table.add(model, figure.setting, figure.split, *values, source)
    return tables


def _address(source: str) -> str:
    """Return the address of the first web page that a source names, if any."""
    found = ((re.search(pattern, source, re.IGNORECASE), form) for pattern, form in _ADDRESSES.items())
    addresses = [(match.start(), form.format(match[1])) for match, form in found if match]
    return min(addresses)[1] if addresses else ""


def _short_source(source: str) -> Cell:
    """Make a link of a source's first words. The notes have it whole."""
    return Cell(re.split(r", | \(", source)[0], url=_address(source))


def reproduced_table(runs: Sequence[Run], names: Mapping[Run, str] | None = None) -> Table:
    """Make one row for each published figure. The notes give the sources and the known differences."""
    columns = [
        *(Column("Model"), Column("Task"), Column("Protocol"), Column("Metric", essential=True)),
        *(Column(title, numeric=True, essential=True) for title in ("Ours", "Published")),
        *(*numeric("Difference", "Tolerance"), Column("Result"), Column("Source")),
    ]
    table = Table(columns, title="Our figures beside published ones")
    table.caption = (
        "In percent, on the same items. Each tolerance was stated before the run, and the notes list known "
        "differences, such as a re-encoded copy of the videos."
    )
    notes = [_METHOD]
    for run in runs:
        name = (names or {}).get(run, run.model)
        for found in run.published:
            gap = found["difference"]
            table.add(
                Cell(name, link=run.file),
                Cell(run.task, labels=run.caveats + run.exclusion_labels),
                run.protocol,
                _metric_name(run, found),
                Cell.exact(found["ours"]),
                f"{found['value']:g}",
                NOTHING if gap is None else f"{round(gap, 1) + 0.0:+.1f}",
                f"{found['tolerance']:g}",
                "within" if found["within_tolerance"] else "missed",
                _short_source(found["source"]),
                keywords=[run.model, *dataset_names(run.setup.task.dataset)],
            )
            known = (
                " ".join(dict.fromkeys([*found["differences"], *run.setup.task.notes])) or "None is known."
            )
            notes.append(f"{name} on {run.task}. Source: {found['source'].rstrip('.')}. Differences: {known}")
    results = [found["within_tolerance"] for run in runs for found in run.published]
    table.lead = f"Within their tolerance: {sum(results)} of {len(results)} published figures."
    labels = glossary.explain([label for run in runs if run.published for label in run.caveats])
    table.notes = list(dict.fromkeys([*notes, *labels]))
    return table


def _metric_name(run: Run, found: Mapping[str, Any]) -> str:
    metric = found["metric"].removeprefix("video_to_text_")
    name = METRIC_NAMES.get(metric, metric)
    direction = KINDS[run.setup.task.kind].directions.get(found["metric"].removesuffix(metric))
    if direction:
        name += f" {direction}"
    return labelled(name, [] if found["split"] == "full" else [found["split"]])
