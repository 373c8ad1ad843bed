"""The overviews as LaTeX and CSV, for a paper."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from fibbench.kinds import KINDS
from fibbench.records.csv_text import to_csv
from fibbench.report import wording
from fibbench.report.board import Board, bias_caveats
from fibbench.report.board_tables import bias_figures, bias_table, headline, overview_tables
from fibbench.report.table import Cell, Column, Figure, Table
from fibbench.tools.pages.latex import latex_table

_PARTS = ("value", "low", "high")


def csv_table(table: Table) -> str:
    """Render a table to CSV. A figure gives its value, unrounded."""
    rows = ([cell.figure["value"] if cell.figure else cell.text for cell in row.cells] for row in table.rows)
    return to_csv([[column.title for column in table.columns], *rows])


def models_latex(board: Board) -> str:
    """Write the overview of each kind of task."""
    tables = []
    for table in overview_tables(board):
        signs = {sign for row in table.rows for cell in row.cells for sign in cell.marks}
        notes = [f"{sign} {meaning}." for sign, meaning in wording.MARK_MEANINGS.items() if sign in signs]
        labels = {label.split()[0] for row in table.rows for cell in row.cells for label in cell.labels}
        notes += [
            f"{name.capitalize()}: {text}."
            for name, text in wording.EXCLUSION_MEANINGS.items()
            if name in labels
        ]
        title = f"{table.title.replace(', ', ': ')} (%) before and after debiasing."
        tables.append(latex_table(replace(table, title=title, notes=notes)))
    return "\n".join(tables)


def bias_latex(board: Board) -> str:
    """Write the bias of each dataset."""
    table = bias_table(board).without("Descriptions", "Coverage")
    table.title = "UTD-style bias: top-1 or R@1 (%) from descriptions of the sequence of frames alone."
    return latex_table(table)


def models_csv(board: Board) -> str:
    """Write one line for each model and dataset."""
    lines = []
    for ranking in board.rankings:
        samples = ranking.samples
        for row in ranking.rows:
            flags = {"imported": row.setup.imported, "incomplete-training": row.short_training}
            labels = samples.labels + [flag for flag, applies in flags.items() if applies]
            labels += [label.replace(" ", "-") for label in row.exclusion_labels]
            line = {
                "model": row.name,
                "protocol": ranking.protocol,
                "frames": row.frames,
                "task": samples.name,
                "metric": samples.metric,
                "n": samples.sizes["full"],
                "split": samples.main_split,
                "splits": samples.task.splits and samples.task.splits.origin,
                "labels": " ".join(labels),
                "seeds": len(row.runs),
                "trained_on_overlap": " ".join(row.overlaps) or ("undeclared" if row.undeclared else ""),
            }
            lines.append(line | _parts(headline(row, samples), (*_PARTS, "sd")))
    return csv_table(_table_of(lines))


def bias_csv(board: Board) -> str:
    """Write one line for each bias record."""
    lines = []
    for bias in board.biases:
        record, splits = bias.record, bias.setup.task.splits
        labels = [label for label in bias_caveats(bias) if label not in wording.split_labels(splits)]
        line = {
            "task": record.task,
            "embedder": record.embedder,
            "descriptions": record.setup.descriptions,
            "metric": KINDS[bias.setup.task.kind].main_metric,
            "n": record.coverage.scored,
            "splits": splits and splits.origin,
            "labels": " ".join(labels),
            "chance": record.chance,
            "share_kept": record.share_kept,
        }
        lines.append(line | _parts(bias_figures(bias), _PARTS))
    return csv_table(_table_of(lines))


def _parts(figures: Mapping[str, Figure | None], parts: Sequence[str]) -> dict[str, float | None]:
    return {
        name if part == "value" else f"{name}_{part}": (figure or {}).get(part)
        for name, figure in figures.items()
        for part in parts
    }


def _table_of(lines: Sequence[Mapping[str, object]]) -> Table:
    table = Table([Column(title) for title in lines[0]])
    for line in lines:
        table.add(
            *(Cell.exact(v) if isinstance(v, float) else "" if v is None else str(v) for v in line.values())
        )
    return table
