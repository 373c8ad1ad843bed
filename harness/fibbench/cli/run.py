"""`fibbench run`."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from fibbench.ablations import ablation_choices
from fibbench.cli import flags
from fibbench.errors import DataNotFoundError, InputError
from fibbench.plugins import load_tool, parse_pairs
from fibbench.settings import DEFAULT_RESULTS, EngineSettings, RunSettings, TaskSettings, default_cache
from fibbench.terminal import inform, plain, quietly, stdout

if TYPE_CHECKING:
    from fibbench.datasets.dataset import Dataset


def run(
    models: Annotated[
        list[str],
        typer.Option(
            "--model", metavar="NAME", help="A model's name, a hub id, a folder or module:Class. Can repeat."
        ),
    ],
    tasks: Annotated[
        list[str], typer.Option("--task", metavar="NAME", help="A task's name, or a TOML file. Can repeat.")
    ],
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
        str | None,
        typer.Option(metavar="NAME", help=f"Also run with {ablation_choices()}."),
    ] = None,
    limit: flags.Limit = None,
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
    as_json: flags.Json = False,
) -> None:
    """Run models on tasks, and report each score with its drop after debiasing."""
    _check_single("model", models, {"-M": model_options, "--name": name})
    _check_single("task", tasks, {"-T": task_options, "--data": data, "--splits": splits})
    computing = EngineSettings(
        cache or default_cache(), device, dtype, batch_size, workers, decode_timeout, engine, ray_address
    )
    task_settings = [
        TaskSettings(task, parse_pairs("-T", task_options), data, splits) for task in dict.fromkeys(tasks)
    ]
    requested = [
        RunSettings(
            model=model,
            task=task,
            model_options=parse_pairs("-M", model_options),
            protocol=protocol,
            protocol_options=parse_pairs("-P", protocol_options),
            name=name,
            frames=frames,
            sampling=sampling,
            resize=resize,
            views=views,
            ablation=ablate,
            limit=limit,
            train_per_class=train_per_class,
            train_share=train_share,
            allow_missing=allow_missing,
            seed=seed,
            results=results,
            engine=computing,
        )
        for model in dict.fromkeys(models)
        for task in task_settings
    ]
    if shard is None:
        _run_and_print(requested, as_json)
    else:
        _fill_and_print(requested, shard, as_json)


def _check_single(noun: str, names: Sequence[str], given: dict[str, object]) -> None:
    for flag, value in given.items():
        if value and len(set(names)) > 1:
            raise InputError(
                f"{flag} needs a single {noun}, and there are {len(names)}. Run them one by one."
            )


def _run_and_print(requested: Sequence[RunSettings], as_json: bool) -> None:
    from fibbench.report.summary import print_runs
    from fibbench.run.runner import run_all

    finished = []
    try:
        for done in quietly(run_all(requested, offer_fetch)):
            if as_json:
                print_runs([done], as_json)
            else:
                finished.append(done)
    finally:  # a later run's failure does not hide the earlier scores
        if finished:
            print_runs(finished, as_json)


def _fill_and_print(requested: Sequence[RunSettings], shard: str, as_json: bool) -> None:
    for filled in quietly(load_tool("scale.shards:fill_shard")(requested, shard)):
        if as_json:
            print(json.dumps({"schema": 1, "shard": shard, **vars(filled)}), flush=True)
        else:
            done = f"{filled.requests - filled.failed:,} of {filled.requests:,} requests are in the cache"
            stdout.print(plain(f"{filled.model} on {filled.task}, shard {shard}: {done}."), soft_wrap=True)
    inform("When all the shards are done, the same command without --shard scores them.")


def offer_fetch(dataset: Dataset, error: DataNotFoundError) -> bool:
    from fibbench.datasets import check

    if not (sys.stdin.isatty() and sys.stderr.isatty() and check.can_fetch(dataset)):
        return False
    inform(f"{error}\n{dataset.facts.access}")
    if not typer.confirm(f"Download {dataset.name} into {dataset.data} now?", err=True):
        return False
    check.fetch(dataset)
    return True
