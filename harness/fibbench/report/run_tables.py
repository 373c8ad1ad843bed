"""One run's scores as rows and tables, for the terminal and for its report."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from fibbench.kinds import KINDS
from fibbench.records import Run
from fibbench.report.board import main_split
from fibbench.report.table import Cell, Column, Figure, Table, numeric
from fibbench.report.wording import capitalised, chance_text, pair_notes, split_title
from fibbench.scoring.metrics import MEAN_CATEGORY, METRIC_NAMES, PAIRED_ACCURACY, Metric, metrics_of

VIDEO_TO_TEXT = " video to text"
"""The end of the title of a retrieval metric in the reverse direction."""
OF_ALL = ", all"
"""The end of the title of a full score that its drop does not start from."""
_BASELINE_MARK = "*"
_ROUNDING = 1e-6


def score_rows(run: Run, split: str | None, metrics: Sequence[Metric]) -> dict[str, list[Cell]]:
    """Make each metric's cells by its title: the full score and, for a split, its score and the drop.

    The three add up. Where a drop starts from another figure than the full score, that one is shown, marked.
    """
    rows: dict[str, list[Cell]] = {}
    directions = (("", "scores", "drop"), (VIDEO_TO_TEXT, "video_to_text", "video_to_text_drop"))
    for ending, *sections in directions:
        scores, drops = (run.document.get(section, {}) for section in sections)
        for metric in metrics:
            title = metric.title + ending
            full, part = (scores.get(name, {}).get(metric.name) for name in ("full", split))
            drop = drops.get(split, {}).get(metric.name)
            if drop and not part:  # a drop with no score of its own is one of the main metric
                part = scores[split][KINDS[run.setup.task.kind].main_metric]
            baseline = part["value"] + drop["value"] if drop else None
            if baseline is not None and not (full and abs(baseline - full["value"]) < _ROUNDING):
                rows[title] = [
                    replace(Cell.exact(baseline), marks=_BASELINE_MARK),
                    Cell.of(part),
                    Cell.of(drop),
                ]
                if full:
                    rows[title + OF_ALL] = [Cell.of(full), Cell(), Cell()]
            elif full:
                rows[title] = [Cell(figure=figure) for figure in ((full, part, drop) if split else (full,))]
    return rows


def drop_notes(run: Run, tables: Iterable[Table]) -> list[str]:
    """Say how the drops in these tables of `score_rows` are taken."""
    notes = (
        ["A drop is full minus split, so a loss is positive. Each figure is rounded on its own."]
        if run.drop
        else []
    )
    if any(cell.marks for table in tables for row in table.rows for cell in row.cells):
        nouns = KINDS[run.setup.task.kind].target_nouns
        averaged = [nouns[1]] if nouns else []
        averaged += ["categories"] if MEAN_CATEGORY.name in run.scores["full"] else []
        matched = ", and class-matched weights the others as the split does" if nouns else ""
        notes.append(
            f"{_BASELINE_MARK} The full score that this drop starts from. It leaves out any "
            f"{' or '.join(averaged)} that the split lacks{matched}."
        )
    return notes


def score_table(run: Run, split: str | None) -> Table:
    """Tabulate every metric on the full set and, if one is named, on a split."""
    names = ["full", split] if split else ["full"]
    titles = [*map(split_title, names), "Drop"] if split else ["Full"]
    table = Table([Column("Metric"), *numeric(*titles)])
    table.title = f"Full against {split_title(split).lower()}" if split else "Scores"
    for title, cells in score_rows(run, split, metrics_of(run.setup.task.kind, run.headline)).items():
        table.add(title, *cells)
    sizes = ", ".join(f"{run.scores[name]['n']:,} {name}" for name in names)
    chance = run.chances(run.headline)["full"]
    main = METRIC_NAMES[run.headline]
    guess = "" if chance is None else f" Chance is {chance_text(chance)} for {main}."
    table.notes = [f"Test items: {sizes}.{guess}", *pair_notes(run.document), *drop_notes(run, [table])]
    return table


def category_metric(run: Run) -> str:
    """Name the metric that is shown for each category: the headline, or what that is a mean of."""
    if run.headline != MEAN_CATEGORY.name:
        return run.headline
    return PAIRED_ACCURACY.name if run.record.pairs else KINDS[run.setup.task.kind].main_metric


def category_table(run: Run) -> Table:
    """Tabulate the score of each category of test item. It has no rows if there are none."""
    metric = category_metric(run)
    split = main_split(run.scores)
    names = ["full", split] if split else ["full"]
    columns = [Column("Category"), *numeric(*map(split_title, names), "Chance", "Test items")]
    table = Table(
        columns, title=f"{capitalised(METRIC_NAMES[metric])} by category", plotted=[*map(split_title, names)]
    )
    summary = run.summary
    levels = summary.get("metric_chance", {}).get(metric, summary)
    for category, scores in summary.get("categories", {}).items():
        figures: list[Figure | None] = [scores.get(name, {}).get(metric) for name in names]
        chance = chance_text(levels["category_chance"].get(category))
        table.add(category, *map(Cell.of, figures), chance, f"{scores['full']['n']:,}")
    return table
