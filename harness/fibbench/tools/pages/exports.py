"""The overviews as LaTeX and CSV, for a paper."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fibbench.records.csv_text import to_csv
from fibbench.report import wording
from fibbench.report.board import Board, SampleSet
from fibbench.report.overview import CONCEPTS, Figure, ModelOverview, bias_lines, headline, model_overviews
from fibbench.report.rows import Row

_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    # After a line break, a bracket or a star would be read as its option.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "†": r"\dag{}",
        "‡": r"\ddag{}",
        "§": r"\S{}",
        "¶": r"\P{}",
    }
)
_PARTS = ("value", "low", "high")


def escape_latex(text: str) -> str:
    return wording.one_line(text).translate(_LATEX)


def models_latex(board: Board) -> str:
    return "\n".join(_models_table(overview) for overview in model_overviews(board))


def _models_table(overview: ModelOverview) -> str:
    count = len(overview.columns)
    names = [escape_latex(wording.labelled(each.name, each.overview_caveats)) for each in overview.columns]
    head = [
        _line(["", "", "", *(rf"\multicolumn{{3}}{{c}}{{{name}}}" for name in names)]),
        " ".join(rf"\cmidrule(lr){{{3 * i + 4}-{3 * i + 6}}}" for i in range(count)),
        _line(["Model", "Protocol", "Frames", *["Full", "Debiased", "Drop"] * count]),
    ]
    body = [
        [escape_latex(line.name), escape_latex(line.protocol), str(line.frames or "--")]
        + [cell for samples in overview.columns for cell in _latex_cells(line.rows.get(samples), samples)]
        for line in overview.lines
    ]
    signs = {sign for line in overview.lines for row in line.rows.values() for sign in row.marks}
    notes = [f"{sign} {meaning}." for sign, meaning in wording.MARK_MEANINGS.items() if sign in signs]
    metric = wording.METRIC_NAMES[overview.columns[0].metric]
    caption = f"{overview.kind.capitalize()}: {metric} (%) before and after debiasing."
    return _table("llr" + "rrr" * count, head, body, " ".join([caption, *notes]))


def _latex_cells(row: Row | None, samples: SampleSet) -> list[str]:
    if row is None:
        return ["", "", ""]
    full, *others = map(_latex_figure, headline(row, samples).values())
    return [full + (rf"\textsuperscript{{{escape_latex(row.marks)}}}" if row.marks else ""), *others]


def bias_latex(board: Board) -> str:
    body = []
    for line in bias_lines(board):
        record = line.bias.record
        kept = None if record.share_kept is None else {"value": record.share_kept}
        figures = [{"value": record.chance}, *line.common_sense.values(), line.trained_on_objects, kept]
        names = (wording.labelled(record.task, line.caveats), record.embedder)
        body.append([*map(escape_latex, names), *map(_latex_figure, figures)])
    titles = ["Dataset", "Embedder", "Chance", *map(str.capitalize, CONCEPTS), "Objects, trained", "Kept"]
    caption = "UTD-style bias: top-1 or R@1 (%) from descriptions of the sequence of frames alone."
    return _table("ll" + "r" * 6, [_line(titles)], body, caption) if body else ""


def _latex_figure(figure: Figure) -> str:
    if not figure:
        return "--"
    spread = rf" $\pm$ {wording.number(figure['sd'])}" if "sd" in figure else ""
    return wording.number(figure["value"]).replace("-", "$-$") + spread


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _table(alignment: str, head: Sequence[str], body: Sequence[Sequence[str]], caption: str) -> str:
    lines = [
        r"% Needs \usepackage{booktabs}",
        r"\begin{table*}",
        r"\centering",
        rf"\caption{{{escape_latex(caption)}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        *head,
        r"\midrule",
        *map(_line, body),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def models_csv(board: Board) -> str:
    """One line for each model and dataset."""
    header = ["model", "protocol", "frames", "task", "metric", "n", "split", "splits", "labels", "seeds"]
    header += ["trained_on_overlap"]
    lines: list[list[Any]] = [header + _figure_titles(["full", "debiased", "drop"], (*_PARTS, "sd"))]
    for ranking in board.rankings:
        samples = ranking.samples
        origin = samples.task.splits.origin if samples.task.splits else None
        for row in ranking.rows:
            flags = {"imported": row.setup.imported, "incomplete-training": row.short_training}
            labels = " ".join(samples.labels + [flag for flag, applies in flags.items() if applies])
            overlap = " ".join(row.overlaps) or ("undeclared" if row.undeclared else "")
            names = [
                row.name,
                ranking.protocol,
                row.frames,
                samples.name,
                samples.metric,
                samples.sizes["full"],
            ]
            figures = _figure_cells(list(headline(row, samples).values()), (*_PARTS, "sd"))
            lines.append([*names, samples.main_split, origin, labels, len(row.runs), overlap, *figures])
    return to_csv(lines)


def bias_csv(board: Board) -> str:
    header = ["task", "embedder", "descriptions", "metric", "n", "splits", "labels", "chance", "share_kept"]
    lines: list[list[Any]] = [header + _figure_titles([*CONCEPTS, "objects_trained"], _PARTS)]
    for line in bias_lines(board):
        record = line.bias.record
        names = [record.task, record.embedder, record.setup.descriptions, line.metric, record.coverage.scored]
        figures = _figure_cells([*line.common_sense.values(), line.trained_on_objects], _PARTS)
        splits = record.setup.task.splits
        labels = " ".join(label for label in line.caveats if label not in wording.split_labels(splits))
        lines.append(
            [*names, splits.origin if splits else None, labels, record.chance, record.share_kept, *figures]
        )
    return to_csv(lines)


def _figure_titles(names: Sequence[str], parts: Sequence[str]) -> list[str]:
    return [name if part == "value" else f"{name}_{part}" for name in names for part in parts]


def _figure_cells(figures: Sequence[Figure], parts: Sequence[str]) -> list[float | None]:
    return [(figure or {}).get(part) for figure in figures for part in parts]
