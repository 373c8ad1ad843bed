"""The survey on the board: the stored figures of audits, and their table.

The figures are aggregates. They hold no question, option, answer or id, so anyone may publish them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import Field, ValidationError

from fibbench.errors import InputError, check_version
from fibbench.records.schema import Interval
from fibbench.records.setup import Frozen
from fibbench.report import glossary
from fibbench.report.rows import dataset_names, grouped
from fibbench.report.table import Cell, Column, Table, numeric
from fibbench.report.wording import NOTHING, chance_text, counted, number
from fibbench.scoring.metrics import METRIC_NAMES
from fibbench.sources import read_json
from fibbench.task import Kind

SCHEMA = 1
SURVEY_FOLDER = "survey"
CHART_FILE = "chart.svg"
WHAT_A_PROBE_SHOWS = (
    "A probe learns from the test set's other items, so it shows what a model could exploit, and not what "
    "any model does."
)


class Score(Interval):
    """What a method gets on some items, in percent."""

    n: int
    chance: float

    @property
    def figure(self) -> dict[str, float]:
        return {"value": self.value, "low": self.low, "high": self.high}

    @property
    def reach(self) -> float:
        """How far the score is from chance, as a share of the way from chance to 100."""
        return abs(self.value - self.chance) / max(100 - self.chance, 1e-9)

    @property
    def sure_reach(self) -> float:
        """The same for the nearer end of the interval. It is negative if the interval holds chance."""
        return max(self.low - self.chance, self.chance - self.high) / max(100 - self.chance, 1e-9)


class CategoryScore(Score):
    """What a method gets in one category."""

    category: str


class LevelFigures(Frozen):
    """The strongest method with one level of input."""

    name: str
    method: str
    score: Score


class FindingFigures(Frozen):
    """A finding, without its examples."""

    name: str
    title: str
    sentence: str
    advice: str
    score: Score | None = None
    worst_category: CategoryScore | None = None


class AuditFigures(Frozen):
    """All of an audit that may be published."""

    version: Literal[1] = Field(alias="schema")
    task: str
    summary: str
    """What the task says of itself, such as which part of a benchmark it is."""
    kind: Kind
    labels: list[str]
    n: int
    items_digest: str
    metric: str
    chance: float
    seed: int
    embedder: str | None
    """The model whose sentence embeddings the probes read, if any."""
    levels: list[LevelFigures]
    """Those that were measured, from the least input to the most."""
    findings: list[FindingFigures]
    """The worst first."""

    def score(self, level: str) -> Score | None:
        return next((each.score for each in self.levels if each.name == level), None)

    @property
    def worst_category(self) -> CategoryScore | None:
        """Of the categories in which a shortcut was found, the one that is furthest above chance."""
        named = (finding.worst_category for finding in self.findings)
        above = [each for each in named if each and each.low > each.chance]
        return max(above, key=lambda each: each.sure_reach, default=None)


class Surveyed(NamedTuple):
    """One test set's figures, and the file that they are stored in."""

    figures: AuditFigures
    file: Path

    @property
    def card(self) -> Path:
        return self.file.with_suffix(".md")


def read_figures(file: Path) -> AuditFigures:
    """Read the figures of one test set."""
    content = read_json(file)
    check_version(file, content.get("schema") if isinstance(content, dict) else None, SCHEMA, key="schema")
    try:
        return AuditFigures.model_validate(content)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise InputError(
            f"{file} is not a file of `fibbench survey` ({place}: {problem['msg']}). Move it elsewhere."
        ) from error


def read_survey(results: Path) -> list[Surveyed]:
    """Read the survey in a results folder, if there is one."""
    return [Surveyed(read_figures(file), file) for file in sorted(results.glob(f"{SURVEY_FOLDER}/*.json"))]


def survey_table(survey: Sequence[Surveyed]) -> Table:
    """Tabulate what a model gets on each test set without watching, the furthest above chance first."""
    ordered = sorted(survey, key=lambda each: (-_lead(each.figures), each.figures.task))
    columns = [
        Column("Benchmark"),
        Column("Text", numeric=True, essential=True),
        Column("Chance", numeric=True, essential=True),
        *numeric("Lead", "Options", "Questions"),
        Column("Worst category"),
    ]
    table = Table(columns, title="Scores without watching", plotted=["Text"], baseline="Chance")
    table.unit = "Accuracy in percent with no video, as each benchmark scores it"
    table.caption = "Percent right from the question and its options (Text), or from the options alone."
    for surveyed in ordered:
        figures = surveyed.figures
        text = figures.score("text")
        options = figures.score("options")
        card = surveyed.card if surveyed.card.is_file() else None
        table.add(
            Cell(figures.task, link=card, labels=figures.labels),
            Cell.of(text.figure if text else None),
            Cell.exact(figures.chance),
            Cell.of({end: value - text.chance for end, value in text.figure.items()} if text else None),
            Cell.of(options.figure if options else None),
            f"{figures.n:,}",
            _category_text(figures.worst_category),
            keywords=dataset_names(figures.task),
        )
    table.lead = f"{survey_sentence([each.figures for each in ordered])} {WHAT_A_PROBE_SHOWS}"
    table.notes = [
        "Text is what the strongest rule or probe gets from the question and its options, in percent, and "
        "Options the same without the question. A rule is, for example, to pick the longest option. A probe "
        "is a linear model of the words, tested on videos that it did not learn from. The 95 % intervals "
        "allow for having picked the strongest. Lead is Text less chance, in points.",
        "Questions counts the list that was audited, which for some benchmarks is the subset or the "
        "validation part whose answers are public.",
        "The worst category is the one in which a rule or probe is most surely above chance, if any.",
        *_metric_notes([each.figures for each in ordered]),
        *glossary.explain(label for each in survey for label in each.figures.labels),
    ]
    charts = (each.file.with_name(CHART_FILE) for each in survey)
    table.picture = next((chart for chart in charts if chart.is_file()), None)
    return table


def survey_sentence(audits: Sequence[AuditFigures]) -> str:
    """Say on how many test sets the text beats chance, and where by most."""
    scores = {figures.task: figures.score("text") for figures in audits}
    above = {task: score for task, score in scores.items() if score and score.low > score.chance}
    sets = counted(len(audits), "test set")
    if not above:
        return f"With no video, no rule or probe beats chance on the {sets}."
    task = max(above, key=lambda task: above[task].value - above[task].chance)
    return (
        f"With no video, a rule or a probe beats chance on {len(above):,} of {sets}. The lead is largest "
        f"on {task}: {number(above[task].value)} %, where chance is {chance_text(above[task].chance)} %."
    )


def _metric_notes(audits: Sequence[AuditFigures]) -> Iterator[str]:
    """Name the test sets whose headline is not plain accuracy, and those whose probes had embeddings."""
    by_metric = grouped((each for each in audits if each.metric != "accuracy"), lambda each: each.metric)
    for alike in by_metric:
        metric = METRIC_NAMES.get(alike[0].metric, alike[0].metric)
        yield f"Scored by {metric}, as their authors do: {', '.join(each.task for each in alike)}."
    for alike in grouped((each for each in audits if each.embedder), lambda each: each.embedder):
        yield f"With embeddings by {alike[0].embedder}: {', '.join(each.task for each in alike)}."


def _lead(figures: AuditFigures) -> float:
    text = figures.score("text")
    return text.value - text.chance if text else 0.0


def _category_text(score: CategoryScore | None) -> str:
    if score is None:
        return NOTHING
    return f"{score.category}: {number(score.value)} (chance {chance_text(score.chance)})"
