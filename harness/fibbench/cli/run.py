"""`fibbench run`."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fibbench.ablations.built_in import BUILT_IN, WITH_BOXES
from fibbench.cli import flags
from fibbench.errors import DataNotFoundError, InputError, RunError
from fibbench.plugins import load_tool
from fibbench.report.display import print_blocks
from fibbench.settings import DEFAULT_RESULTS, EngineSettings, RunSettings
from fibbench.terminal import inform, with_prints_on_stderr

if TYPE_CHECKING:
    from fibbench.datasets.dataset import Dataset
    from fibbench.records import Run
    from fibbench.run.dry_run import Forecast

_NOT_KEYWORDS = {"models", "tasks", "config", "dry_run", "shard", "verbose", "as_json"}


def run(
    context: typer.Context,
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            metavar="NAME",
            help="A model's name, a hub id, a checkpoint's folder, or module:Class. Can repeat.",
        ),
    ] = None,
    tasks: Annotated[
        list[str] | None,
        typer.Option("--task", metavar="NAME", help="A task's name, or a TOML file. Can repeat."),
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="An experiment file of many runs. --model and --task choose among them."
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check every run, and say what it would cost.")
    ] = False,
    model_options: flags.ModelOptions = None,
    task_options: flags.TaskOptions = None,
    protocol: flags.ProtocolName = None,
    protocol_options: flags.ProtocolOptions = None,
    data: flags.Data = None,
    splits: flags.SplitsFile = None,
    name: Annotated[str | None, typer.Option(metavar="LABEL", help="The model's name in the record.")] = None,
    frames: flags.Frames = None,
    sampling: flags.SamplingRule = None,
    resize: flags.Resize = None,
    views: flags.Views = None,
    ablate: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help=f"Also run with {', '.join(BUILT_IN)} or all, or a plugin's ablation. Can repeat.",
        ),
    ] = None,
    boxes: Annotated[
        Path | None, typer.Option(metavar="FILE", help=f"Boxes, for --ablate {', '.join(WITH_BOXES)}.")
    ] = None,
    ablation_inputs: Annotated[
        list[str] | None,
        typer.Option("-A", metavar="NAME=FILE", help="An input of the ablation. Can repeat."),
    ] = None,
    limit: flags.Limit = None,
    against: Annotated[
        Path | None,
        typer.Option(
            metavar="RUN", help="Stop once the model is known to be ahead of this run, or behind it."
        ),
    ] = None,
    budget: Annotated[
        int | None,
        typer.Option(metavar="N", help="Make at most N requests in all, and score what is answered by then."),
    ] = None,
    train_per_class: flags.TrainPerClass = None,
    train_share: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Train on a seeded share of the clips, such as 0.1.")
    ] = None,
    allow_missing: flags.AllowMissing = False,
    device: flags.Device = "auto",
    dtype: flags.Dtype = "auto",
    batch_size: flags.BatchSize = None,
    workers: flags.Workers = None,
    decode_timeout: flags.DecodeTimeout = EngineSettings.decode_timeout,
    engine: flags.EngineName = EngineSettings.engine,
    ray_address: flags.RayAddress = None,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Only fill the cache with this part of the work.")
    ] = None,
    seed: flags.Seed = 0,
    results: flags.Results = DEFAULT_RESULTS,
    cache: flags.Cache = None,
    keep_frames: Annotated[
        bool,
        typer.Option("--keep-frames", help="Store the decoded frames, so that later models decode nothing."),
    ] = False,
    verbose: flags.EveryScore = False,
    as_json: flags.Json = False,
) -> None:
    """Run models on tasks, and report each score with its drop after debiasing."""
    keywords = flags.typed_keywords(context, locals(), but=_NOT_KEYWORDS)
    models = list(dict.fromkeys(models or ()))
    tasks = list(dict.fromkeys(tasks or ()))
    if shard is not None and (config or dry_run):
        raise InputError("--shard goes with neither --config nor --dry-run.")
    if shard is not None and against:
        raise InputError("--against does not go with --shard, since a shard scores nothing.")
    if config:
        experiment = load_tool("experiments.running:run_experiment")
        runs = experiment(config, keywords, (models, tasks), dry_run=dry_run, fetch=offer_fetch)
        _print_runs(runs, verbose, as_json)
        return
    if not (models and tasks):
        raise InputError("Name a model and a task with --model and --task, or an experiment with --config.")
    _check_single("model", models, {"-M": model_options, "--name": name})
    _check_single("task", tasks, {"-T": task_options, "--data": data, "--splits": splits})
    requested = [
        RunSettings.from_keywords(model=model, task=task, **keywords) for model in models for task in tasks
    ]
    if shard is None:
        from fibbench.run.runner import forecast_all, run_all

        _print_runs(forecast_all(requested) if dry_run else run_all(requested, offer_fetch), verbose, as_json)
    else:
        _fill_and_print(requested, shard, as_json)


def _check_single(noun: str, names: Sequence[str], given: dict[str, object]) -> None:
    for flag, value in given.items():
        if value and len(names) > 1:
            raise InputError(
                f"{flag} needs a single {noun}, and there are {len(names)}. Run them one by one."
            )


def _print_runs(runs: Iterator[Run | Forecast], verbose: bool, as_json: bool) -> None:
    from fibbench.report.summary import print_runs
    from fibbench.run.dry_run import Forecast

    finished = []
    try:
        for done in with_prints_on_stderr(runs):
            if as_json:
                print(json.dumps(done.summary), flush=True)
            if not isinstance(done, Forecast):
                finished.append(done)
            elif not as_json:
                print_blocks([str(done)])
    finally:  # a later run's failure does not hide the earlier scores
        if finished and not as_json:
            print_runs(finished, verbose)
    for done in finished:
        if done.setup.stop and not done.setup.stop.requested:
            raise RunError(
                f"{done.model} on {done.task} is not finished. Run the command again to ask the rest."
            )


def _fill_and_print(requested: Sequence[RunSettings], shard: str, as_json: bool) -> None:
    for filled in with_prints_on_stderr(load_tool("scale.shards:fill_shard")(requested, shard)):
        if as_json:
            print(json.dumps({"schema": 1, "shard": shard, **vars(filled)}), flush=True)
        else:
            done = f"{filled.requests - filled.failed:,} of {filled.requests:,} requests are in the cache"
            print_blocks([f"{filled.model} on {filled.task}, shard {shard}: {done}."])
    inform("When all the shards are done, the same command without --shard scores them.")


def offer_fetch(dataset: Dataset, error: DataNotFoundError) -> bool:
    from fibbench.datasets import check

    if not (sys.stdin.isatty() and sys.stderr.isatty() and dataset.can_fetch):
        return False
    inform(f"{error}\n{dataset.facts.access}")
    if not typer.confirm(f"Download {dataset.name} into {dataset.data} now?", err=True):
        return False
    check.fetch(dataset)
    return True
