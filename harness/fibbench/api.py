"""`fibbench.evaluate`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fibbench.errors import InputError
from fibbench.records import Run
from fibbench.run.runner import run_all
from fibbench.settings import DEFAULT_RESULTS, EngineSettings, RunSettings, TaskSettings, default_cache

AnyPath = str | os.PathLike[str]


def evaluate(
    model: Any,
    task: Any,
    *,
    model_options: Mapping[str, Any] | None = None,
    task_options: Mapping[str, Any] | None = None,
    protocol: str | None = None,
    protocol_options: Mapping[str, Any] | None = None,
    data: AnyPath | None = None,
    splits: AnyPath | None = None,
    name: str | None = None,
    frames: int | None = None,
    sampling: str | None = None,
    resize: str | None = None,
    views: str | None = None,
    ablate: str | None = None,
    limit: int | None = None,
    train_per_class: int | None = None,
    train_share: float | None = None,
    allow_missing: bool = False,
    device: str = "auto",
    dtype: str = "auto",
    batch_size: int | None = None,
    workers: int | None = None,
    decode_timeout: float = EngineSettings.decode_timeout,
    engine: str = EngineSettings.engine,
    ray_address: str | None = None,
    seed: int = 0,
    results: AnyPath = DEFAULT_RESULTS,
    cache: AnyPath | None = None,
) -> Run:
    """Run one model on one task, store the record and return it. Keywords are the flags of `fibbench run`.

    `model` and `task` are registered names, `module:Class`, classes or objects; `task` may be a TOML file.
    With `ablate`, the intact run is stored too, and the ablated one is returned.
    """
    if ablate == "all":
        raise InputError("`evaluate` returns one run, so call it for each ablation.")
    settings = RunSettings(
        model=model,
        task=TaskSettings(task, task_options or {}, _path(data), _path(splits)),
        model_options=model_options or {},
        protocol=protocol,
        protocol_options=protocol_options or {},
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
        results=Path(results),
        engine=EngineSettings(
            _path(cache) or default_cache(),
            device,
            dtype,
            batch_size,
            workers,
            decode_timeout,
            engine,
            ray_address,
        ),
    )
    return list(run_all([settings]))[-1]


def _path(path: AnyPath | None) -> Path | None:
    return None if path is None else Path(path).expanduser()
