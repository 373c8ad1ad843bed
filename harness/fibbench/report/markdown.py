"""`LEADERBOARD.md`. The same records always give the same bytes."""

from __future__ import annotations

import os
import re
from pathlib import Path
from urllib.parse import quote

from fibbench.report import board_tables, wording
from fibbench.report.board import Board
from fibbench.report.table import Cell, Column, Table

_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "|": "&#124;"}
_SPECIAL = re.compile(r"[&<>|\\`*_\[\]~#$]|:(?=//)|(?<=www)\.")
_INTRODUCTION = """\
# Leaderboard

Written by `fibbench leaderboard` from the stored records; do not edit it. Each model's name leads to its
record, which holds the command that repeats the run.

- Scores are percentages, with 95 % intervals. A drop is full minus debiased, so a loss is positive.
- A rank is one more than the number of models that are significantly better: a paired, grouped test at 5 %,
  with Holm's correction over the table's pairs. So models share a rank unless the test separates them,
  from each other or from a third.
- Only runs with the same protocol, samples, splits and gallery are ranked together.
- Runs that differ only in seed make one row, with their mean ± standard deviation. A row with one seed
  leaves out training noise."""


def escape(text: str) -> str:
    """Make text safe for one line of Markdown."""
    return _SPECIAL.sub(lambda found: _ENTITIES.get(found[0], "\\" + found[0]), wording.one_line(text))


def render_markdown(board: Board, beside: Path) -> str:
    """Write the leaderboard, with links that work from the folder `beside`."""
    blocks = [_INTRODUCTION, markdown_table(_legend(board), beside)]
    if overviews := board_tables.overview_tables(board):
        blocks.append("## Overview")
        blocks.append(
            "Each cell is full / debiased / drop. Rows are in order of protocol and name, not of merit."
        )
        blocks += [markdown_table(_groups_joined(table), beside) for table in overviews]
    if board.biases:
        blocks.append(markdown_table(board_tables.bias_table(board), beside))
    if not board.rankings:
        blocks.append("There are no runs yet.")
    for ranking in board.rankings:
        blocks.append(markdown_table(board_tables.ranking_table(ranking), beside))
        if ranking.ablations:
            blocks.append(markdown_table(board_tables.ablation_table(ranking), beside))
    if published := board_tables.published_tables(board.published):
        blocks += ["## Published figures", board_tables.PUBLISHED_LEAD]
        blocks += [markdown_table(table, beside, level=3) for table in published]
    return "\n\n".join(filter(None, blocks)) + "\n"


def markdown_table(table: Table, beside: Path, level: int = 2) -> str:
    """Render a table under a heading of this level, with links that work from the folder `beside`."""
    lines = [
        [escape(column.title) for column in table.columns],
        ["---:" if column.numeric else "---" for column in table.columns],
        *([_cell(cell, beside) for cell in row.cells] for row in table.rows),
    ]
    grid = "\n".join(f"| {' | '.join(cells)} |" for cells in lines) if table.rows else ""
    heading = f"{'#' * level} {escape(table.title)}" if table.title else ""
    return "\n\n".join(filter(None, [heading, escape(table.lead), grid, *map(escape, table.notes)]))


def _cell(cell: Cell, beside: Path) -> str:
    text = escape(cell.value)
    if cell.link:
        relative = Path(os.path.relpath(cell.link.resolve(), beside.resolve())).as_posix()
        text = f"[{text}]({quote(os.fsencode(relative))})"
    text = " ".join(filter(None, [f"**{text}**" if cell.bold else text, cell.interval, cell.marks]))
    text = wording.labelled(text, [escape(label) for label in cell.labels])
    return f"{text} (seeds {', '.join(_cell(seed, beside) for seed in cell.seeds)})" if cell.seeds else text


def _groups_joined(table: Table) -> Table:
    """Make one column of each group, since Markdown has no heading above a heading."""
    groups = [group for group, _ in table.groups if group]
    apart = [column for column in table.columns if not column.group]
    joined = Table([Column(table.title), *apart[1:], *(Column(group, numeric=True) for group in groups)])
    for row in table.rows:
        cells = row.cells[: len(apart)]
        for group in groups:
            parts = [
                cell for cell, column in zip(row.cells, table.columns, strict=True) if column.group == group
            ]
            values = [cell.value.partition(" ±")[0] for cell in parts if cell.value]
            cells.append(Cell(" / ".join(values), marks=parts[0].marks))
        joined.add(*cells)
    return joined


def _legend(board: Board) -> Table:
    table = Table([Column("Label"), Column("Meaning")])
    for label, meaning in board.legend.items():
        table.add(label, meaning)
    if "§" in board.legend:  # the overview marks an import with a sign, and its own table with the word
        table.add("imported", wording.LABEL_MEANINGS["imported"])
    return table
