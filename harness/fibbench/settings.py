"""The settings of a command, as frozen objects."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import platformdirs

from fibbench.errors import InputError
from fibbench.model import MAX_FRAMES, SAMPLING_RULES, Sampling

AnyPath = str | os.PathLike[str]
DTYPES = ("auto", "float32", "bfloat16", "float16")
DEFAULT_RESULTS = Path("results")


def default_cache() -> Path:
    return Path(os.environ.get("FIBBENCH_CACHE") or platformdirs.user_cache_path("fibbench")).expanduser()


def data_root() -> Path:
    return Path(os.environ.get("FIBBENCH_DATA") or platformdirs.user_data_path("fibbench")).expanduser()


def sampling_rule(typed: str | None) -> str | None:
    """Read the value of `--sampling`, and refuse one that is no rule."""
    rule = None if typed is None else "".join(typed.lower().split())
    try:
        Sampling(rule="centres" if rule is None else rule)
    except ValueError:
        raise InputError(f"--sampling takes {SAMPLING_RULES} (N from 1 to 999,999), not {rule!r}.") from None
    return rule


def _check_range(flag: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        raise InputError(f"{flag} must be from {low:,} to {high:,}, not {value}.")


@dataclass(frozen=True)
class EngineSettings:
    """Where and how model outputs are computed."""

    cache: Path = field(default_factory=default_cache)
    device: str = "auto"
    dtype: str = "auto"
    batch_size: int | None = None
    workers: int | None = None
    decode_timeout: float = 300.0
    engine: str = "local"
    ray_address: str | None = None
    keep_frames: bool = False
    budget: int | None = None
    """The most requests that the command may make."""

    def __post_init__(self) -> None:
        if self.dtype not in DTYPES:
            raise InputError(f"--dtype must be one of {', '.join(DTYPES)}, not {self.dtype!r}.")
        if self.engine not in ("local", "ray"):
            raise InputError(f"--engine must be local or ray, not {self.engine!r}.")
        if self.ray_address and self.engine != "ray":
            raise InputError("--ray-address needs --engine ray.")
        if self.keep_frames and self.engine == "ray":
            raise InputError(
                "--keep-frames does not go with --engine ray, whose nodes have no cache. Use --shard."
            )
        _check_range("--batch-size", self.batch_size, 1, 65_536)
        _check_range("--budget", self.budget, 0, 10**12)
        _check_range("--workers", self.workers, 0, 512)
        _check_range("--decode-timeout", self.decode_timeout, 0.001, 86_400)


@dataclass(frozen=True)
class TaskSettings:
    """Which data a command works on."""

    task: Any
    """A registered name, `module:Class`, a TOML file or a task object."""
    options: Mapping[str, Any] = field(default_factory=dict)
    data: Path | None = None
    splits: Path | None = None


@dataclass(frozen=True)
class RunSettings:
    """One model on one task."""

    model: Any
    """A registered name, a hub id, a folder, `module:Class` or an adapter object."""
    task: TaskSettings
    model_options: Mapping[str, Any] = field(default_factory=dict)
    protocol: str | None = None
    protocol_options: Mapping[str, Any] = field(default_factory=dict)
    name: str | None = None
    frames: int | None = None
    ablations: Sequence[str] = ()
    ablation_inputs: Mapping[str, Any] = field(default_factory=dict)
    limit: int | None = None
    train_per_class: int | None = None
    train_share: float | None = None
    allow_missing: bool = False
    seed: int = 0
    results: Path = DEFAULT_RESULTS
    engine: EngineSettings = field(default_factory=EngineSettings)
    sampling: str | None = None
    resize: str | None = None
    views: str | None = None
    against: Any = None
    """A stored run, or its folder. This run stops once it is known to be ahead of it or behind it."""
    published: Sequence[Any] = ()
    """The published figures that an experiment file sets beside this run's."""

    @classmethod
    def from_keywords(cls, **keywords: Any) -> RunSettings:
        """Sort the keywords of `fibbench.evaluate`, which are the flags of `fibbench run`, into settings.

        A keyword that is `None` takes its default.
        """
        given = {key: value for key, value in keywords.items() if value is not None}
        for key in given.keys() & {"data", "splits", "results", "cache"}:
            given[key] = Path(given[key]).expanduser()
        engine = {each.name: given.pop(each.name) for each in fields(EngineSettings) if each.name in given}
        places = given.pop("data", None), given.pop("splits", None)
        task = TaskSettings(given.pop("task", None), given.pop("task_options", {}), *places)
        model = given.pop("model", None)
        ablate = given.pop("ablate", ())
        ablations = (ablate,) if isinstance(ablate, str) else tuple(dict.fromkeys(ablate))
        if "boxes" in given:
            if "boxes" in given.get("ablation_inputs", {}):
                raise InputError("--boxes FILE is short for -A boxes=FILE. Give one of them.")
            given["ablation_inputs"] = {**given.get("ablation_inputs", {}), "boxes": given.pop("boxes")}
        return cls(model, task, ablations=ablations, engine=EngineSettings(**engine), **given)

    def __post_init__(self) -> None:
        for name in ("sampling", "resize", "views"):
            typed = getattr(self, name)
            if typed is not None:
                object.__setattr__(self, name, "".join(str(typed).lower().split()))
        sampling_rule(self.sampling)
        if self.resize not in (None, "crop", "squash"):
            raise InputError(f"--resize takes crop or squash, not {self.resize!r}.")
        _check_range("--frames", self.frames, 1, MAX_FRAMES)
        _check_range("--limit", self.limit, 1, 10**9)
        _check_range("--train-per-class", self.train_per_class, 1, 10**9)
        _check_range("--train-share", self.train_share, 0.0001, 1)
        _check_range("--seed", self.seed, 0, 2**32 - 1)
