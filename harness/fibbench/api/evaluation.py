"""`fibbench.evaluate`."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fibbench.errors import InputError
from fibbench.records import Run
from fibbench.run.runner import run_all
from fibbench.settings import DEFAULT_RESULTS, AnyPath, EngineSettings, RunSettings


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
    boxes: AnyPath | None = None,
    ablation_inputs: Mapping[str, Any] | None = None,
    limit: int | None = None,
    against: Run | AnyPath | None = None,
    budget: int | None = None,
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
    results: AnyPath | None = DEFAULT_RESULTS,
    cache: AnyPath | None = None,
    keep_frames: bool = False,
) -> Run:
    """Run one model on one task, store the record and return it. Keywords are the flags of `fibbench run`.

    `model` and `task` are registered names, `module:Class`, classes or objects; `task` may be a TOML file.
    With `ablate`, the intact run is stored too, and the ablated one is returned. With `results=None` nothing
    is stored: there is no record on disk, and no cache unless `cache` names one.
    """
    keywords = dict(locals())
    if ablate == "all" or not isinstance(ablate, str | None):
        raise InputError("`evaluate` returns one run, so call it for each ablation.")
    if type(model).__module__ == "fibbench.api.torch_adapter":
        keywords["device"] = model.own_device(device)
    if results is not None:
        return _last_run(keywords)
    with TemporaryDirectory(prefix="fibbench-") as folder:
        run = _last_run(
            keywords | {"results": Path(folder, "results"), "cache": cache or Path(folder, "cache")}
        )
    run.forget_folder()
    return run


def _last_run(keywords: Mapping[str, Any]) -> Run:
    return list(run_all([RunSettings.from_keywords(**keywords)]))[-1]
