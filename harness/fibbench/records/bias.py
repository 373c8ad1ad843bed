"""A stored `bias` measurement: `bias.json`, and each sample's rank in every cell of the grid."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import pyarrow as pa
from pydantic import Field, StrictInt

from fibbench.errors import InputError
from fibbench.files import digest
from fibbench.records.folders import (
    SAMPLES_FILE,
    content_digest,
    read_document,
    read_samples,
    safe_name,
    to_json,
    write_folder,
)
from fibbench.records.samples import REQUIRED, to_parquet
from fibbench.records.schema import Interval
from fibbench.records.setup import Coverage, Frozen, Options, TaskSetup, Text, without_unset

BIAS_FILE = "bias.json"
BIAS_SCHEMA = 1
RANK_PREFIX = "rank:"
COLUMNS = {name: kind for name, kind in REQUIRED.items() if name not in ("prediction", "rank")}

Concept = Literal["description", "objects", "activities", "verbs"]
Time = Literal["middle", "best", "mean", "sequence"]
Measure = Literal["common_sense", "dataset"]


class Cell(NamedTuple):
    concept: Concept
    time: Time
    measure: Measure

    @property
    def column(self) -> str:
        return RANK_PREFIX + ":".join(self)


class BiasSetup(Frozen):
    task: TaskSetup
    embedder: Text
    embedder_fingerprint: Text | None = None
    descriptions: Text
    """Where the descriptions come from: a file's name, or the models that wrote them."""
    descriptions_digest: str | None = None
    candidates: Annotated[int, Field(ge=1)]
    """The number of classes, or of videos in the gallery."""
    options: Options = Field(default_factory=dict)
    seed: int = 0
    limit: int | None = None
    resampled: Literal["groups", "clips"] = "groups"
    details: Options = Field(default_factory=dict)
    """What was found on the way, such as texts cut short and the most biased classes."""
    train_coverage: Coverage | None = None
    timings: dict[str, float] = Field(default_factory=dict)
    command: Text = ""
    versions: dict[str, str] = Field(default_factory=dict)

    @property
    def labels(self) -> list[str]:
        return [*self.task.labels, *(["partial"] if self.limit is not None else [])]


class BiasRecord(Frozen):
    version: Literal[1] = Field(alias="schema")
    id: str
    task: str
    embedder: str
    labels: list[str]
    coverage: Coverage
    chance: float
    grid: dict[Concept, dict[Time, dict[Measure | Literal["difference"], dict[str, StrictInt | Interval]]]]
    share_kept: float | None = None
    samples_digest: str
    setup: BiasSetup


@dataclass(frozen=True)
class Bias:
    run_dir: Path
    record: BiasRecord
    document: Mapping[str, Any]

    @property
    def setup(self) -> BiasSetup:
        return self.record.setup

    @property
    def summary(self) -> dict[str, Any]:
        """What `--json` prints."""
        kept = {key: value for key, value in self.document.items() if key not in ("setup", "samples_digest")}
        return {**kept, "run_dir": str(self.run_dir)}

    @property
    def samples(self) -> pa.Table:
        return read_samples(self.run_dir, self.record.samples_digest, COLUMNS)


def bias_heading(setup: BiasSetup) -> dict[str, Any]:
    return {
        "schema": BIAS_SCHEMA,
        "task": setup.task.name,
        "embedder": setup.embedder,
        "labels": setup.labels,
    }


def load_bias(path: str | os.PathLike[str]) -> Bias:
    given = Path(path).expanduser().absolute()
    folder = given.parent if given.name == BIAS_FILE else given
    if not (folder / BIAS_FILE).is_file():
        raise InputError(f"{given} is not a bias record: it has no {BIAS_FILE}.")
    return Bias(folder, *read_document(folder / BIAS_FILE, BiasRecord, BIAS_SCHEMA))


def bias_id(setup: Mapping[str, Any], samples: pa.Table) -> str:
    """Hash the setup as stored, without what the measurement found, and the table's columns."""
    findings = ("details", "train_coverage", "timings", "command", "versions")
    settings = {key: value for key, value in setup.items() if key not in findings}
    settings["task"] = {key: value for key, value in setup["task"].items() if key != "notes"}
    return digest(without_unset(settings), samples.column_names)[:12]


def write_bias(
    results: Path, setup: BiasSetup, found: Mapping[str, Any], samples: pa.Table, extras: Mapping[str, bytes]
) -> Bias:
    record_id, parquet = bias_id(setup.model_dump(mode="json"), samples), to_parquet(samples)
    name = f"bias_{safe_name(setup.embedder)}_{record_id}"
    folder = results.expanduser().absolute() / safe_name(setup.task.name) / name
    document = {
        **bias_heading(setup),
        "id": record_id,
        **found,
        "samples_digest": content_digest(parquet),
        "setup": setup.model_dump(mode="json"),
    }
    bias = Bias(folder, BiasRecord.model_validate(document), document)
    write_folder(folder, {BIAS_FILE: to_json(document), SAMPLES_FILE: parquet, **extras})
    return bias
