"""An audit in a terminal: the answer on one screen, or all of it."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from fibbench.notes import as_note
from fibbench.report.display import Block, Bold
from fibbench.report.wording import counted, labelled, one_line, with_interval
from fibbench.tools.shortcuts.audit.examples import Example
from fibbench.tools.shortcuts.audit.findings import Finding
from fibbench.tools.shortcuts.audit.report import AuditReport
from fibbench.tools.shortcuts.audit.tables import (
    LEVEL_NAMES,
    NO_FINDING,
    finding_tables,
    ladder_sentence,
    level_remark,
    scored_items,
    split_tables,
)

_LINES = 24
_COLUMNS = 80
_WITHIN_FIGURE = re.compile(r" (?=%|\[[-\d]|[-\d.]+\])")
_LADDER_INDENT = 23
_NO_BREAK = "\N{NO-BREAK SPACE}"


class Outcome(NamedTuple):
    """What became of the split."""

    heading: str
    summary: str
    reasons: Sequence[str]

    @property
    def line(self) -> str:
        """The summary, after the heading unless it says the same."""
        says_it = self.summary.startswith("There is no split")
        return self.summary if says_it else f"{self.heading}. {self.summary}"


def first_screen(
    report: AuditReport, findings: Sequence[Finding], outcome: Outcome, notes: Sequence[str], page: Path
) -> list[str]:
    """List the ladder, the worst finding, as many others as there is room for, and the split."""
    top = [*_ladder(report, brief=True), ""]
    if findings:
        worst = findings[0]
        top += map(Bold, _wrapped(f"1. {worst.title}", most=1))
        top += _wrapped(
            " ".join(filter(None, [worst.statement, worst.place, worst.quotes])),
            "   ",
            most=4 if report.intact_run else 5,
        )
        top += _wrapped(f"What to do: {worst.advice}", "   ", most=2)
    else:
        top.append(NO_FINDING)
    shown = page.relative_to(Path.cwd()) if page.is_relative_to(Path.cwd()) else page
    holds = "examples, and the items to mend first" if findings else "every check"
    closing = [f"--verbose shows the rest. The page has {holds}:", str(shown)]
    # One line is blank, and one is kept for counting the findings that do not fit.
    room = _LINES - 2 - sum(1 + max(len(line) - 1, 0) // _COLUMNS for line in (*top, *closing))
    middle = _wrapped(outcome.line, most=min(max(room, 1), 3))
    # How fibbench's own runs differ from the official ones is no matter for an audit.
    warnings = [f"Note: {note}" for note in notes if as_note(note).code != "protocol-differs"]
    if warnings and room > len(middle):
        middle += _wrapped(" ".join(warnings), most=min(room - len(middle), 3))
    return [*top, *_other_findings(findings[1:], room + 1 - len(middle)), "", *middle, *closing]


def _other_findings(findings: Sequence[Finding], room: int) -> list[str]:
    """Name the findings after the first in this many lines, and count those that do not fit."""
    lines: list[str] = []
    for done, finding in enumerate(findings):
        own = _wrapped(
            labelled(f"{done + 2}. {finding.title}", [finding.category] if finding.category else [])
        )
        left = len(findings) - done
        if len(lines) + len(own) + (left > 1) > room:
            return [*lines, f"And {counted(left, 'more finding')}."]
        lines += own
    return lines


def everything(
    report: AuditReport,
    findings: Sequence[Finding],
    examples: Sequence[Sequence[Example]],
    outcome: Outcome,
    notes: Sequence[str],
) -> Iterator[Block]:
    """List the ladder, every finding with its examples, the split, and every table."""
    yield from (*_ladder(report, brief=False), "")
    for place, (finding, own) in enumerate(zip(findings, examples, strict=True), 1):
        yield Bold(one_line(f"{place}. {finding.title}"))
        lines = [finding.sentence, finding.place, f"What to do: {finding.advice}", *map(_example_line, own)]
        yield from (*(f"   {one_line(line)}" for line in lines if line), "")
    if not findings:
        yield from (NO_FINDING, "")
    for table in finding_tables(report, categories=False):
        yield from (table, "")
    for title, sentences in (("Notes", notes), ("Not checked", report.not_checked)):
        if sentences:
            yield from (Bold(title), *_bullets(sentences), "")
    for table in split_tables(report):
        yield from (table, "")
    yield Bold(one_line(outcome.line))
    yield from (*_bullets(outcome.reasons), "")


def _ladder(report: AuditReport, brief: bool) -> Iterator[str]:
    title = f"Audit of {labelled(report.task, report.labels)}: {scored_items(report)}"
    yield from _wrapped(title, most=1 if brief else None)
    yield from map(Bold, _wrapped(ladder_sentence(report), most=4 if brief else None))
    rows = []
    for level in report.levels:
        if level.score:
            score = with_interval(level.score)
            short = brief and _LADDER_INDENT + len(f"{score}  {level_remark(level)}") > _COLUMNS
            rows.append((LEVEL_NAMES[level.name], f"{score}  {level_remark(level, short=short)}"))
        else:
            how = "give --model or --from-run" if brief else level.how_to_measure
            rows.append((LEVEL_NAMES[level.name], f"not measured: {how}"))
    if report.intact_run:
        rows.append(("Whole videos", f"{with_interval(report.intact_run.score)}  {report.intact_run.name}"))
    for name, text in rows:
        line = one_line(f"  {name}".ljust(_LADDER_INDENT) + text)
        yield _clipped(line) if brief else line


def _example_line(example: Example) -> str:
    answers = (labelled(answer.text, answer.marks) for answer in example.answers)
    return f"Example {example.id}: {example.text} {' | '.join(answers)}"


def _wrapped(text: str, indent: str = "", most: int | None = None) -> list[str]:
    """Break a text into lines, but not within a figure and its interval."""
    joined = _WITHIN_FIGURE.sub(_NO_BREAK, one_line(text))
    lines = textwrap.wrap(
        joined,
        _COLUMNS,
        initial_indent=indent,
        subsequent_indent=indent,
        max_lines=most,
        placeholder=" ...",
        break_on_hyphens=False,
    )
    return [line.replace(_NO_BREAK, " ") for line in lines]


def _clipped(line: str) -> str:
    return line if len(line) <= _COLUMNS else f"{line[: _COLUMNS - 3]}..."


def _bullets(lines: Sequence[str]) -> list[str]:
    return [f"- {one_line(line)}" for line in lines]
