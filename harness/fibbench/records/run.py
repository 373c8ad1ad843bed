"""A stored run."""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from fibbench.errors import InputError
from fibbench.records.folders import (
    SAMPLES_FILE,
    content_digest,
    damaged,
    find_folders,
    read_document,
    read_samples,
    safe_name,
    to_json,
    write_folder,
)
from fibbench.records.samples import REQUIRED, to_parquet
from fibbench.records.schema import SCHEMA, RunRecord, heading
from fibbench.records.setup import Setup, id_of
from fibbench.terminal import first_few

RUN_FILE = "run.json"
WORDS_FILE = "words.csv"


class Run:
    """One model's record on one task. Scores are percentages, as `{"value", "low", "high"}`."""

    def __init__(self, run_dir: Path, record: RunRecord, document: Mapping[str, Any]) -> None:
        self.run_dir = run_dir
        self.id = record.id
        self.model = record.model
        self.task = record.task
        self.protocol = record.protocol
        self.setup = record.setup
        self._stored_setup = document["setup"]
        self._samples_digest = record.samples_digest
        self._summary = {k: v for k, v in document.items() if k not in ("setup", "samples_digest")}

    def __repr__(self) -> str:
        return f"Run(model={self.model!r}, task={self.task!r}, protocol={self.protocol!r}, id={self.id!r})"

    @property
    def summary(self) -> dict[str, Any]:
        """What `--json` prints."""
        splits = self.setup.task.splits
        whose = {"splits": {"source": splits.source, "origin": splits.origin}} if splits else {}
        return {**copy.deepcopy(self._summary), **whose, "run_dir": str(self.run_dir)}

    @property
    def scores(self) -> dict[str, dict[str, Any]]:
        """By split, then by metric; `n` is the split's number of scored samples."""
        return self._summary["scores"]

    @property
    def drop(self) -> dict[str, dict[str, Any]]:
        """Full less split, by split and then by metric."""
        return self._summary["drop"]

    @property
    def coverage(self) -> dict[str, int]:
        return self._summary["coverage"]

    @cached_property
    def samples(self) -> pa.Table:
        """One row a sample. `.to_pandas()` and `.to_pylist()` convert it."""
        return samples_of(self)


def samples_of(run: Run) -> pa.Table:
    """The run's samples, without keeping them in memory."""
    return read_samples(run.run_dir, run._samples_digest, REQUIRED)


def settings_edited(run: Run) -> bool:
    return run.id != id_of(run._stored_setup)


def load_run(path: str | os.PathLike[str]) -> Run:
    """Open a run's folder, or its `run.json`."""
    given = Path(path).expanduser().absolute()
    folder = given.parent if given.name in (RUN_FILE, SAMPLES_FILE) else given
    file = folder / RUN_FILE
    if not file.is_file():
        below = [str(found) for found in find_folders(folder, RUN_FILE)]
        hint = f"Name one of the runs under it: {first_few(below, 3)}." if below else "Name a run's folder."
        raise InputError(f"{given} is not a run: there is no {file}. {hint}")
    record, document = read_document(file, RunRecord, SCHEMA)
    if "full" not in record.scores or not all(isinstance(s.get("n"), int) for s in record.scores.values()):
        raise damaged(file, "its scores lack the split `full`, or a split's size `n`")
    return Run(folder, record, document)


def write_run(
    results: Path, setup: Setup, found: Mapping[str, Any], samples: pa.Table, extras: Mapping[str, bytes]
) -> Run:
    stored = setup.model_dump(mode="json")
    run_id, parquet = id_of(stored), to_parquet(samples)
    parts = [setup.model.label, setup.protocol.name, *filter(None, [setup.ablation]), run_id]
    folder = results.expanduser().absolute() / safe_name(setup.task.name) / "_".join(map(safe_name, parts))
    document = {
        **heading(setup),
        "id": run_id,
        **found,
        "samples_digest": content_digest(parquet),
        "setup": stored,
    }
    run = Run(folder, RunRecord.model_validate(document), document)
    run.samples = samples
    write_folder(folder, {RUN_FILE: to_json(document), SAMPLES_FILE: parquet, **extras})
    return run
