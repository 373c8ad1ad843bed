"""Printing finished runs. Commands import this when they run, since it brings in pyarrow."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.table import Table

from fibbench.recording import class_rows
from fibbench.records import Run
from fibbench.report.wording import (
    LABEL_MEANINGS,
    METRIC_NAMES,
    NOTHING,
    coverage_text,
    one_line,
    whose_splits,
    with_interval,
)
from fibbench.terminal import plain, stdout

_FEWEST_OCCURRENCES = 20
_WORDS_SHOWN = 5
_NAMES_WIDTH = 21
_RUN_WIDTH = 24
_SECTIONS = {
    "scores": "",
    "drop": "drop",
    "video_to_text": "video to text",
    "ablation_drop": "drop from intact",
}


def print_runs(runs: Sequence[Run], as_json: bool) -> None:
    """One line of JSON a run, or each task's runs side by side."""
    if as_json:
        for run in runs:
            print(json.dumps(run.summary), flush=True)
        return
    by_task: dict[str, list[Run]] = {}
    for run in runs:
        by_task.setdefault(run.setup.task.model_dump_json(exclude={"notes"}), []).append(run)
    abreast = max((stdout.width - _NAMES_WIDTH) // _RUN_WIDTH, 1)
    for together in by_task.values():
        stdout.print()
        stdout.print(plain(together[0].task, "bold"))
        for start in range(0, len(together), abreast):
            stdout.print(_table(together[start : start + abreast]))
        for run in together:
            if run.setup.task.kind == "fill-in" and not run.setup.ablation:
                _print_words(run)
        for line in _footnotes(together):
            stdout.print(plain(line), soft_wrap=True)


def _title(run: Run) -> str:
    return one_line(run.model) + (f" ({run.setup.ablation})" if run.setup.ablation else "")


def _table(runs: Sequence[Run]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.add_column(overflow="fold")
    for run in runs:
        table.add_column(plain(_title(run)), justify="right", overflow="fold")
    summaries = [run.summary for run in runs]

    def add(name: str, cells: Sequence[str], style: str = "") -> None:
        if any(cell != NOTHING for cell in cells):
            table.add_row(plain(name), *map(plain, cells), style=style)

    add("protocol", [run.protocol for run in runs])
    add("labels", [", ".join(run.setup.labels) or NOTHING for run in runs], "yellow")
    for name, key in (("scored", "coverage"), ("trained on", "train_coverage")):
        add(name, [coverage_text(s[key]) if key in s else NOTHING for s in summaries])
    for split in dict.fromkeys(name for run in runs for name in run.scores):
        add(split, [f"n = {run.scores.get(split, {}).get('n', 0):,}" for run in runs], "bold")
        for section, title in _SECTIONS.items():
            rows = _metric_rows([summary.get(section, {}).get(split, {}) for summary in summaries])
            if rows and section != "scores":
                table.add_row(plain(f"  {title}", "italic"))
            for name, cells in rows.items():
                add(("  " if section == "scores" else "    ") + name, cells)
    table.add_row()
    return table


def _metric_rows(blocks: Sequence[Mapping[str, Any]]) -> dict[str, list[str]]:
    return {
        name: [with_interval(block.get(key)) for block in blocks]
        for key, name in METRIC_NAMES.items()
        if any(key in block for block in blocks)
    }


def _print_words(run: Run) -> None:
    common = [row for row in class_rows(run.setup, run.samples) if row.count >= _FEWEST_OCCURRENCES]
    common.sort(key=lambda row: -row.tpr.value)
    shown = min(_WORDS_SHOWN, (len(common) + 1) // 2)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.add_column(plain(_title(run)), overflow="fold")
    table.add_column("n", justify="right")
    table.add_column("TPR or accuracy", justify="right", no_wrap=True)
    table.add_column("mistaken for", overflow="fold")
    for title, rows in (("best", common[:shown]), ("worst", common[shown:][::-1][:shown])):
        if rows:
            table.add_row(f"{title} words (n >= {_FEWEST_OCCURRENCES})", style="bold")
        for row in rows:
            wrong = one_line(", ".join(word for word, _ in row.wrong_answers))
            cells = (f"  {one_line(row.name)}", f"{row.count:,}", with_interval(row.tpr.as_dict()), wrong)
            table.add_row(*map(plain, cells))
    words = run.summary.get("words", {})
    for title, key in (("by training count", "by_frequency"), ("by part of speech", "by_part_of_speech")):
        if words.get(key):
            table.add_row(title, style="bold")
        for name, part in words.get(key, {}).items():
            table.add_row(*map(plain, (f"  {name}", f"{part['n']:,}", with_interval(part["accuracy"]))))
    if table.row_count:
        stdout.print(table)
    if found := words.get("frequency_correlation"):
        stdout.print(
            f"TPR against training count: Spearman {found['spearman']:.2f} over {found['words']:,} words."
        )
    stdout.print()


def _footnotes(runs: Sequence[Run]) -> list[str]:
    first = runs[0]
    resampled = " or ".join(dict.fromkeys(run.setup.resampled for run in runs))
    lines = [f"Percentages, with 95 % intervals that resample {resampled}."]
    if first.drop:
        lines.append("A drop is full minus split, so a loss is positive.")
    if first.setup.task.splits:
        lines.append(f"Scored on {whose_splits(first.setup.task.splits)}.")
    for run in runs:
        lines += [f"{label}: {LABEL_MEANINGS[label]}." for label in run.setup.labels]
        if size := run.setup.protocol.details.get("gallery_size"):
            lines.append(f"The gallery has {size} videos on every split.")
    return [*dict.fromkeys(lines), *(f"{_title(run)}: {_short(run.run_dir)}" for run in runs)]


def _short(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
