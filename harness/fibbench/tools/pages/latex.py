"""Render a table to LaTeX."""

from __future__ import annotations

from collections.abc import Iterable

from fibbench.report import wording
from fibbench.report.table import Cell, Table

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


def latex_table(table: Table) -> str:
    """Render a `table*` that needs booktabs. The title and the notes make its caption."""
    alignment = "".join("r" if column.numeric else "l" for column in table.columns)
    lines = [
        r"% Needs \usepackage{booktabs}",
        r"\begin{table*}",
        r"\centering",
        rf"\caption{{{_escape(' '.join([table.title, *table.notes]))}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        *_group_headings(table),
        _line(_escape(column.title) for column in table.columns),
        r"\midrule",
        *(_line(map(_cell, row.cells)) for row in table.rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def _escape(text: str) -> str:
    return wording.one_line(text).translate(_LATEX)


def _line(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _group_headings(table: Table) -> list[str]:
    headings, rules, start = [], [], 1
    for group, width in table.groups:
        if group:
            headings.append(rf"\multicolumn{{{width}}}{{c}}{{{_escape(group)}}}")
            rules.append(rf"\cmidrule(lr){{{start}-{start + width - 1}}}")
        else:
            headings += [""] * width
        start += width
    return [_line(headings), " ".join(rules)] if headings else []


def _cell(cell: Cell) -> str:
    if cell.figure:
        text = cell.value.replace("-", "$-$").replace("±", r"$\pm$")
        text = wording.labelled(text, [_escape(label) for label in cell.labels])
    else:
        text = "--" if cell.text == wording.NOTHING else _escape(wording.labelled(cell.text, cell.labels))
    return text + (rf"\textsuperscript{{{_escape(cell.marks)}}}" if cell.marks else "")
