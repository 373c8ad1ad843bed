"""Reading a folder of records, and choosing among them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from fibbench.errors import InputError
from fibbench.records import Run, load_run
from fibbench.records.bias import BIAS_FILE, Bias
from fibbench.records.folders import SAMPLES_FILE, find_folders
from fibbench.records.run import RUN_FILE
from fibbench.settings import DEFAULT_RESULTS
from fibbench.terminal import did_you_mean, first_few

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Stored:
    """The records in a results folder."""

    runs: list[Run]
    biases: list[Bias]


def record_folders(results: Path) -> list[Path]:
    """Find the folder of every record."""
    if not results.is_dir():
        raise InputError(f"{results} is not a folder. Give the folder of run records with --results.")
    # Samples without their JSON file are a damaged record, which must not vanish from the page unnoticed.
    return find_folders(results, RUN_FILE, BIAS_FILE, SAMPLES_FILE)


def load_record(folder: Path) -> Run | Bias:
    return Bias.load(folder) if (folder / BIAS_FILE).is_file() else load_run(folder)


def read_stored(results: Path, models: Sequence[str] = (), tasks: Sequence[str] = ()) -> Stored:
    """Load the records of these models and tasks; by default, all. A task's dataset selects it too."""
    records = [load_record(folder) for folder in record_folders(results)]
    _check_known("task", tasks, {name for record in records for name in _task_names(record)}, results)
    records = [record for record in records if not tasks or _task_names(record) & set(tasks)]
    runs = [record for record in records if isinstance(record, Run)]
    _check_known("model", models, {name for run in runs for name in _model_names(run)}, results)
    return Stored(
        runs=[run for run in runs if not models or _model_names(run) & set(models)],
        biases=[record for record in records if isinstance(record, Bias)],
    )


def load_results(folder: str | os.PathLike[str] = DEFAULT_RESULTS) -> DataFrame:
    """Read the runs under a folder into a pandas DataFrame, with one row for each run, split and metric."""
    from fibbench.records.data_frames import score_frame

    path = Path(folder).expanduser()
    if not path.is_dir():
        raise InputError(f"{path} is not a folder. Name the folder that holds the run records.")
    runs = {run.id: run for run in read_stored(path).runs}  # a copied folder is the same run
    return score_frame((run.setup, run.summary, run.caveats + run.exclusion_labels) for run in runs.values())


def _task_names(record: Run | Bias) -> set[str]:
    return {record.setup.task.name, record.setup.task.dataset}


def _model_names(run: Run) -> set[str]:
    return {run.setup.model.shown_name, run.setup.model.label, run.setup.model.name}


def _check_known(noun: str, wanted: Sequence[str], known: set[str], results: Path) -> None:
    for name in wanted:
        if name not in known:
            listing = f" It has {first_few(sorted(known), 10)}." if known else ""
            raise InputError(
                f"{results} has no record of the {noun} {name!r}.{did_you_mean(name, known)}{listing}"
            )
