"""`LEADERBOARD.md`. The same records always give the same bytes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from fibbench.kinds import KINDS
from fibbench.records.bias import BIAS_FILE
from fibbench.records.run import RUN_FILE
from fibbench.report import wording
from fibbench.report.board import Board, Ranking, SampleSet
from fibbench.report.overview import CONCEPTS, bias_lines, headline, model_overviews
from fibbench.report.published import Published
from fibbench.report.rows import Row
from fibbench.report.wording import METRIC_NAMES, NOTHING, labelled, number, split_title, with_interval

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
    return _SPECIAL.sub(lambda found: _ENTITIES.get(found[0], "\\" + found[0]), wording.one_line(text))


def render_markdown(board: Board, beside: Path) -> str:
    """The page, with links that work from the folder `beside`."""
    blocks = [_INTRODUCTION, *_legend(board), *_model_overviews(board), *_bias_overview(board, beside)]
    if not board.rankings:
        blocks.append("There are no runs yet.")
    for ranking in board.rankings:
        blocks += _ranking(ranking, beside)
    blocks += _published(board.published)
    return "\n\n".join(blocks) + "\n"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> str:
    rule = ["---" if column in left else "---:" for column in range(len(header))]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *rows))


def _link(text: str, file: Path, beside: Path) -> str:
    relative = Path(os.path.relpath(file.resolve(), beside.resolve())).as_posix()
    return f"[{escape(text)}]({quote(os.fsencode(relative))})"


def _legend(board: Board) -> Iterator[str]:
    # The overview marks an import with a sign, and its own table with the word.
    lines = [[label, meaning] for label, meaning in board.legend.items()]
    if "§" in board.legend:
        lines.append(["imported", wording.LABEL_MEANINGS["imported"]])
    if lines:
        yield _table(["Label", "Meaning"], lines, left=(0, 1))


def _model_overviews(board: Board) -> Iterator[str]:
    overviews = model_overviews(board)
    if overviews:
        yield "## Overview"
        yield "Each cell is full / debiased / drop. Rows are in order of protocol and name, not of merit."
    for overview in overviews:
        metric = METRIC_NAMES[overview.columns[0].metric]
        header = [escape(labelled(samples.name, samples.overview_caveats)) for samples in overview.columns]
        rows = [
            [escape(line.name), escape(line.protocol), wording.frames_text(line.frames)]
            + [_overview_cell(line.rows.get(samples), samples) for samples in overview.columns]
            for line in overview.lines
        ]
        title = f"{overview.kind.capitalize()}, {metric}"
        yield _table([title, "Protocol", "Frames", *header], rows, left=(0, 1))


def _overview_cell(row: Row | None, samples: SampleSet) -> str:
    if row is None:
        return ""
    figures = list(headline(row, samples).values())[: 3 if samples.main_split else 1]
    text = " / ".join(number(figure["value"]) if figure else NOTHING for figure in figures)
    return f"{text} {row.marks}".strip()


def _bias_overview(board: Board, beside: Path) -> Iterator[str]:
    rows = []
    for line in bias_lines(board):
        record = line.bias.record
        name = _link(record.task, line.bias.run_dir / BIAS_FILE, beside)
        rows.append(
            [
                labelled(name, line.caveats),
                escape(record.embedder),
                escape(record.setup.descriptions),
                wording.coverage_text(record.coverage.model_dump()),
                number(record.chance),
                *map(with_interval, [*line.common_sense.values(), line.trained_on_objects]),
                NOTHING if record.share_kept is None else number(record.share_kept),
            ]
        )
    if rows:
        yield "## Bias of the datasets"
        yield (
            "Top-1 or R@1 from descriptions of the sequence of frames alone, with no training unless the "
            "column says so. These are UTD-style measurements, not the authors' figures."
        )
        header = ["Dataset", "Embedder", "Descriptions", "Coverage", "Chance", *map(str.capitalize, CONCEPTS)]
        yield _table([*header, "Objects, trained", "Share kept"], rows, left=(0, 1, 2))


def _ranking(ranking: Ranking, beside: Path) -> Iterator[str]:
    samples = ranking.samples
    yield f"## {escape(labelled(f'{samples.name}: {ranking.protocol}', samples.labels))}"
    yield escape(wording.describe_ranking(ranking))
    if ranking.rows:
        cells = [_ranked_cells(row, samples, beside) for row in ranking.rows]
        yield _table(list(cells[0]), [list(row.values()) for row in cells], left=(1,))
    if ranking.ablations:
        yield "What each ablation costs, as a paired drop from the intact run:"
        rows = [
            [_row_name(row, beside), escape(row.setup.ablation or "")]
            + [_figure(row.estimate("ablation_drop", split, samples.metric)) for split in samples.sizes]
            for row in ranking.ablations
        ]
        titles = [escape(split_title(split)) for split in samples.sizes]
        yield _table(["Model", "Ablation", *titles], rows, left=(0, 1))


def _ranked_cells(row: Row, samples: SampleSet, beside: Path) -> dict[str, str]:
    cells = {"Rank": str(row.places["full"]), "Model": _row_name(row, beside)}
    cells["Frames"] = wording.frames_text(row.frames)
    main = samples.main_split
    for split in samples.sizes:
        title = (
            "Accuracy" if KINDS[samples.task.kind].has_word_tables and split == "full" else split_title(split)
        )
        title = escape(title if title != split else f"Split {split}")
        cells[title] = _figure(row.estimate("scores", split, samples.metric))
        if KINDS[samples.task.kind].has_word_tables and split in ("full", main):
            tpr = _figure(row.estimate("scores", split, "mean_tpr"))
            cells["Mean TPR" if split == "full" else f"{title} mean TPR"] = tpr
    if main:
        cells["Drop"] = _figure(row.estimate("drop", main, samples.metric))
        cells["Rank after"] = wording.new_place(row.places["full"], row.places.get(main))
    return cells | {"Coverage": row.coverage}


def _row_name(row: Row, beside: Path) -> str:
    parts = [_link(row.name, row.runs[0].run_dir / RUN_FILE, beside), row.marks.replace("§", "")]
    if row.setup.imported:
        parts.append("(imported)")
    if len(row.runs) > 1:
        seeds = ", ".join(_link(str(run.setup.seed), run.run_dir / RUN_FILE, beside) for run in row.runs)
        parts.append(f"(seeds {seeds})")
    return " ".join(filter(None, parts))


def _figure(estimate: Mapping[str, float] | None) -> str:
    text = with_interval(estimate)
    return text.replace(" ", f" ± {number(estimate['sd'])} ", 1) if estimate and "sd" in estimate else text


def _published(figures: Sequence[Published]) -> Iterator[str]:
    if figures:
        yield "## Published figures"
        yield (
            "Other people's results, as context. They use other protocols, frames and copies of the data, so "
            "they are not ranked with the runs above. A second-hand figure comes from a summary of a paper, "
            "and has not been checked against the paper."
        )
    for dataset in sorted({figure.dataset for figure in figures}):
        chosen = [figure for figure in figures if figure.dataset == dataset]
        metrics = list(dict.fromkeys(metric for figure in chosen for metric in figure.values))
        rows = [
            [
                *map(escape, (figure.model, figure.setting, figure.split)),
                *(str(figure.values.get(metric, NOTHING)) for metric in metrics),
                ("" if figure.first_hand else "**second-hand**: ") + escape(figure.source),
            ]
            for figure in chosen
        ]
        titles = [escape(METRIC_NAMES.get(metric, metric.replace("_", " "))) for metric in metrics]
        yield f"### Published: {escape(dataset)}"
        yield _table(["Model", "Setting", "Split", *titles, "Source"], rows, left=(0, 1, 2, 3 + len(metrics)))
