"""The two overviews as data: models by datasets, and datasets by bias."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from fibbench.kinds import KINDS
from fibbench.records.bias import Bias
from fibbench.report.board import Board, SampleSet, bias_caveats
from fibbench.report.rows import Row
from fibbench.scoring import METRICS
from fibbench.task import Kind

CONCEPTS = ("objects", "activities", "verbs")
Figure = dict[str, float] | None


@dataclass(frozen=True)
class ModelLine:
    name: str
    protocol: str
    rows: dict[SampleSet, Row]

    @property
    def frames(self) -> int | None:
        """Rows of one name have the same number."""
        return next(iter(self.rows.values())).frames


@dataclass(frozen=True)
class ModelOverview:
    """One kind of task. Its lines are in the order of protocol and name, which is no ranking."""

    kind: Kind
    columns: list[SampleSet]
    lines: list[ModelLine]


@dataclass(frozen=True)
class BiasLine:
    """Bias from the sequence of frames, as in the UTD paper's first table."""

    bias: Bias
    metric: str
    common_sense: dict[str, Figure]
    """By concept."""
    trained_on_objects: Figure

    @property
    def caveats(self) -> list[str]:
        return bias_caveats(self.bias)


def model_overviews(board: Board) -> list[ModelOverview]:
    overviews = []
    for kind in METRICS:
        rankings = [each for each in board.rankings if each.samples.task.kind == kind and each.rows]
        lines: dict[tuple[str, str], dict[SampleSet, Row]] = {}
        for ranking in rankings:
            for row in ranking.rows:
                lines.setdefault((ranking.protocol, row.name), {})[ranking.samples] = row
        if lines:
            columns = list(dict.fromkeys(ranking.samples for ranking in rankings))
            ordered = [ModelLine(name, protocol, lines[protocol, name]) for protocol, name in sorted(lines)]
            overviews.append(ModelOverview(kind, columns, ordered))
    return overviews


def headline(row: Row, samples: SampleSet) -> dict[str, Figure]:
    """A row's full score, debiased score and drop."""
    split = samples.main_split or ""
    return {
        "full": row.estimate("scores", "full", samples.metric),
        "debiased": row.estimate("scores", split, samples.metric),
        "drop": row.estimate("drop", split, samples.metric),
    }


def bias_lines(board: Board) -> list[BiasLine]:
    return [_bias_line(bias) for bias in board.biases]


def _bias_line(bias: Bias) -> BiasLine:
    metric = KINDS[bias.setup.task.kind].main_metric

    def figure(concept: str, measure: str) -> Any:
        return bias.document["grid"].get(concept, {}).get("sequence", {}).get(measure, {}).get(metric)

    common_sense = {concept: figure(concept, "common_sense") for concept in CONCEPTS}
    return BiasLine(bias, metric, common_sense, figure("objects", "dataset"))
