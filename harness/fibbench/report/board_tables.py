"""The leaderboard's tables, built once for Markdown, HTML and LaTeX."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from fibbench.kinds import KINDS
from fibbench.records.bias import BIAS_FILE, Bias
from fibbench.records.run import RUN_FILE
from fibbench.report import wording
from fibbench.report.board import Board, Ranking, SampleSet, bias_caveats
from fibbench.report.published import Published
from fibbench.report.rows import BoardRow
from fibbench.report.table import Cell, Column, Figure, Table, numeric
from fibbench.report.wording import METRIC_NAMES, NOTHING, labelled, split_title

BIAS_FIGURES = {
    "objects": ("objects", "common_sense"),
    "activities": ("activities", "common_sense"),
    "verbs": ("verbs", "common_sense"),
    "objects_trained": ("objects", "dataset"),
}
"""The concept and the measure of each figure that the board shows of a bias record."""


def overview_tables(board: Board) -> list[Table]:
    """Tabulate models by datasets, one table for each kind of task."""
    tables = []
    for kind in KINDS.values():
        rankings = [each for each in board.rankings if each.samples.task.kind == kind.name and each.rows]
        if rankings:
            tables.append(_overview(rankings, f"{kind.name.capitalize()}, {METRIC_NAMES[kind.main_metric]}"))
    return tables


def _overview(rankings: Sequence[Ranking], title: str) -> Table:
    lines: dict[tuple[str, str], dict[SampleSet, BoardRow]] = {}
    for ranking in rankings:
        for row in ranking.rows:
            lines.setdefault((ranking.protocol, row.name), {})[ranking.samples] = row
    sets = list(dict.fromkeys(ranking.samples for ranking in rankings))
    table = Table([Column("Model"), Column("Protocol"), *numeric("Frames")], title=title)
    for samples in sets:
        titles = ["Full", "Debiased", "Drop"] if samples.main_split else ["Full"]
        table.columns += numeric(*titles, group=labelled(samples.name, samples.overview_caveats))
    for (protocol, name), rows in sorted(lines.items(), key=lambda line: line[0]):
        cells = [cell for samples in sets for cell in _overview_cells(rows.get(samples), samples)]
        table.add(name, protocol, wording.frames_text(next(iter(rows.values())).frames), *cells)
    return table


def _overview_cells(row: BoardRow | None, samples: SampleSet) -> list[Cell]:
    count = 3 if samples.main_split else 1
    if row is None:
        return [Cell()] * count
    full, *others = (Cell.of(_without_interval(figure)) for figure in headline(row, samples).values())
    link = row.runs[0].run_dir / RUN_FILE
    return [replace(full, marks=row.marks, labels=row.exclusion_labels, link=link), *others][:count]


def _without_interval(figure: Figure | None) -> Figure | None:
    return figure and {key: value for key, value in figure.items() if key in ("value", "sd")}


def headline(row: BoardRow, samples: SampleSet) -> dict[str, Figure | None]:
    """Return a row's full score, debiased score and drop."""
    split = samples.main_split or ""
    return {
        "full": row.estimate("scores", "full", samples.metric),
        "debiased": row.estimate("scores", split, samples.metric),
        "drop": row.estimate("drop", split, samples.metric),
    }


def ranking_table(ranking: Ranking) -> Table:
    """Tabulate the runs that are ranked together."""
    samples = ranking.samples
    rows = [_ranked_cells(row, samples) for row in ranking.rows]
    table = Table(
        [Column(title, numeric=title != "Model") for title in next(iter(rows), {})],
        title=labelled(f"{samples.name}: {ranking.protocol}", samples.labels),
        lead=_describe_ranking(ranking),
    )
    for cells in rows:
        table.add(*cells.values())
    for row in ranking.rows:
        reasons = {name: found["reason"] for run in row.runs for name, found in run.exclusions.items()}
        table.notes += [f"{row.name} is {name}: {reason}." for name, reason in reasons.items()]
    return table


def _ranked_cells(row: BoardRow, samples: SampleSet) -> dict[str, str | Cell]:
    main, has_words = samples.main_split, KINDS[samples.task.kind].has_word_tables
    cells: dict[str, str | Cell] = {
        "Rank": wording.rank_text(row.ranks.get("full")),
        "Model": _model_cell(row),
    }
    cells["Frames"] = wording.frames_text(row.frames)
    for split in samples.sizes:
        title = "Accuracy" if has_words and split == "full" else split_title(split)
        title = title if title != split else f"Split {split}"
        cells[title] = Cell.of(row.estimate("scores", split, samples.metric))
        if has_words and split in ("full", main):
            tpr = Cell.of(row.estimate("scores", split, "mean_tpr"))
            cells["Mean TPR" if split == "full" else f"{title} mean TPR"] = tpr
    if main:
        cells["Drop"] = Cell.of(row.estimate("drop", main, samples.metric))
        cells["Rank after"] = wording.rank_after(row.ranks.get("full"), row.ranks.get(main))
    return cells | {"Coverage": row.coverage}


def _model_cell(row: BoardRow) -> Cell:
    seeds = [Cell(str(run.setup.seed), link=run.run_dir / RUN_FILE) for run in row.runs]
    return Cell(
        row.name,
        link=seeds[0].link,
        marks=row.marks.replace("§", ""),
        labels=(["imported"] if row.setup.imported else []) + row.exclusion_labels,
        seeds=seeds if len(seeds) > 1 else (),
    )


def _describe_ranking(ranking: Ranking) -> str:
    samples = ranking.samples
    sizes = ", ".join(f"{size:,} {split}" for split, size in samples.sizes.items())
    metric = METRIC_NAMES[samples.metric]
    direction = ", text to video" if KINDS[samples.task.kind].has_gallery else ""
    sentences = [
        f"{metric[0].upper()}{metric[1:]}{direction}.",
        f"Samples: {sizes}.",
        f"Intervals resample {wording.counted(samples.groups, samples.resampled.removesuffix('s'))}.",
    ]
    if samples.gallery_size:
        sentences.append(f"The gallery has {samples.gallery_size} videos on every split.")
    if samples.task.splits:
        sentences.append(f"Scored on {wording.whose_splits(samples.task.splits)}.")
    if samples.main_split not in (None, "debiased"):
        sentences.append(f"The drop and the rank after it are those of {samples.main_split}.")
    if ranking.copies_differ:
        sentences.append("The runs read different copies of the videos.")
    if options := ranking.differing_options:
        sentences.append(f"The runs differ in the task's options: {', '.join(options)}.")
    return " ".join(sentences)


def ablation_table(ranking: Ranking) -> Table:
    """Tabulate what each ablation costs on each split."""
    samples = ranking.samples
    table = Table(
        [Column("Model"), Column("Ablation"), *numeric(*map(split_title, samples.sizes))],
        lead="What each ablation costs, as a paired drop from the intact run:",
    )
    for row in ranking.ablations:
        costs = (Cell.of(row.estimate("ablation_drop", split, samples.metric)) for split in samples.sizes)
        table.add(_model_cell(row), row.setup.ablation or "", *costs)
    return table


def bias_figures(bias: Bias) -> dict[str, Figure | None]:
    """Return the main metric from the sequence of frames, as in the UTD paper's first table."""
    grid, metric = bias.document["grid"], KINDS[bias.setup.task.kind].main_metric
    return {
        name: grid.get(concept, {}).get("sequence", {}).get(measure, {}).get(metric)
        for name, (concept, measure) in BIAS_FIGURES.items()
    }


def bias_table(board: Board) -> Table:
    """Tabulate how much of each dataset can be solved from descriptions of its frames."""
    titles = [name.replace("_", ", ").capitalize() for name in BIAS_FIGURES]
    names = [Column("Dataset"), Column("Embedder"), Column("Descriptions")]
    table = Table(
        [*names, *numeric("Coverage", "Chance", *titles, "Share kept")],
        title="Bias of the datasets",
        lead="Top-1 or R@1 from descriptions of the sequence of frames alone, with no training unless the "
        "column says so. These are UTD-style measurements, not the authors' figures.",
    )
    for bias in board.biases:
        record = bias.record
        table.add(
            Cell(record.task, link=bias.run_dir / BIAS_FILE, labels=bias_caveats(bias)),
            record.embedder,
            record.setup.descriptions,
            wording.coverage_text(record.coverage.model_dump()),
            Cell.exact(record.chance),
            *map(Cell.of, bias_figures(bias).values()),
            Cell.exact(record.share_kept),
        )
    return table


PUBLISHED_LEAD = (
    "Other people's results, as context. They use other protocols, frames and copies of the data, so they "
    "are not ranked with the runs above. A second-hand figure comes from a summary of a paper, and has not "
    "been checked against the paper."
)


def published_tables(figures: Sequence[Published]) -> list[Table]:
    """Tabulate other people's results, one table for each dataset."""
    tables = []
    for dataset in sorted({figure.dataset for figure in figures}):
        chosen = [figure for figure in figures if figure.dataset == dataset]
        metrics = list(dict.fromkeys(metric for figure in chosen for metric in figure.values))
        titles = [METRIC_NAMES.get(metric, metric.replace("_", " ")) for metric in metrics]
        columns = [Column("Model"), Column("Setting"), Column("Split"), *numeric(*titles), Column("Source")]
        tables.append(table := Table(columns, title=f"Published: {dataset}"))
        for figure in chosen:
            values = (str(figure.values.get(metric, NOTHING)) for metric in metrics)
            source = Cell(figure.source, labels=[] if figure.first_hand else ["second-hand"])
            table.add(figure.model, figure.setting, figure.split, *values, source)
    return tables
