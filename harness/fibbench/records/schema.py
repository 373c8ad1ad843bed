"""The shape of `run.json`."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import Field, StrictInt

from fibbench.records.setup import Coverage, Frozen, Setup

SCHEMA = 1


class Interval(Frozen):
    value: float
    low: float
    high: float


BySplit = dict[str, dict[str, StrictInt | Interval]]


class Correlation(Frozen):
    words: int
    spearman: float
    pearson_log: float


class Words(Frozen):
    by_frequency: BySplit = Field(default_factory=dict)
    by_part_of_speech: BySplit = Field(default_factory=dict)
    frequency_correlation: Correlation | None = None


class Results(Frozen):
    """Every field is a function of `samples.parquet`."""

    coverage: Coverage
    split_coverage: dict[str, Coverage] = Field(default_factory=dict)
    scores: BySplit
    drop: BySplit
    video_to_text: BySplit | None = None
    video_to_text_drop: BySplit | None = None
    words: Words | None = None
    ablation_drop: BySplit | None = None


class RunRecord(Results):
    version: Literal[1] = Field(alias="schema")
    id: str
    model: str
    task: str
    protocol: str
    labels: list[str]
    ablation: str | None = None
    train_coverage: Coverage | None = None
    samples_digest: str
    setup: Setup


def heading(setup: Setup) -> dict[str, Any]:
    """The top of `run.json`, which repeats the parts of the setup that every reader wants."""
    fields = {
        "schema": SCHEMA,
        "model": setup.model.label,
        "task": setup.task.name,
        "protocol": setup.protocol.name,
        "labels": setup.labels,
        "ablation": setup.ablation,
        "train_coverage": setup.train_coverage.model_dump() if setup.train_coverage else None,
    }
    return {key: value for key, value in fields.items() if value is not None}
