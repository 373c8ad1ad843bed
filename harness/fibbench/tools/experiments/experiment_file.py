"""Reading an experiment file into the settings of its runs."""

from __future__ import annotations

import os
import re
import shlex
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice, product
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from fibbench.api.evaluation import evaluate
from fibbench.errors import InputError, check_version
from fibbench.records.setup import PublishedFigure
from fibbench.redaction import remember_secrets
from fibbench.settings import DEFAULT_RESULTS, RunSettings
from fibbench.sources import read_text
from fibbench.terminal import did_you_mean

VERSION = 1
_MOST_RUNS = 10_000
_TOP_KEYS = ("version", "summary", "defaults", "run", "before", "after")
_CROSSED = ("model", "task")
_PATHS = ("against", "data", "splits", "boxes", "results", "cache")
_OPTIONS = ("model_options", "task_options", "protocol_options", "ablation_inputs")
_VARIABLE = re.compile(r"\$\{(\w+)\}")


@dataclass(frozen=True)
class ListedRun:
    """One run of an experiment."""

    settings: RunSettings
    number: int
    """Of its `[[run]]`, from 1."""
    is_crossed: bool
    """It is one pair of several models and tasks, and so may be skipped if the two do not fit."""

    def __str__(self) -> str:
        return f"run {self.number} ({self.settings.name or self.settings.model} on {self.settings.task.task})"


@dataclass(frozen=True)
class Experiment:
    """The runs of an experiment file, and the other `fibbench` commands that go before and after them."""

    summary: str
    runs: list[ListedRun]
    before: list[list[str]]
    after: list[list[str]]


def read_experiment(file: Path, overrides: Mapping[str, Any]) -> Experiment:
    """Read and check the file. `overrides` are the command's own flags, which replace the file's values."""
    try:
        content = tomllib.loads(read_text(file))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{file} is not TOML: {error}.") from None
    version = content.get("version", VERSION)
    check_version(file, version, VERSION)
    if not isinstance(version, int):
        raise InputError(f"{file} has version {version!r}. Write a whole number without quotes: version = 1.")
    content = _known_keys(content, _TOP_KEYS, str(file))
    folder = file.absolute().parent
    defaults = _checked_keys(content.get("defaults", {}), folder, f"{file}, [defaults]")
    tables = content.get("run")
    if not tables or not isinstance(tables, list):
        raise InputError(f"{file} has no run. Begin each with a line [[run]], then its model and task.")
    runs: list[ListedRun] = []
    for number, table in enumerate(tables, 1):
        where = f"{file}, run {number}"
        keys = _merged(defaults, _checked_keys(table, folder, where), overrides)
        runs += islice(_crossed(keys, number, where), _MOST_RUNS + 1)
        if len(runs) > _MOST_RUNS:
            raise InputError(f"{file} has more than {_MOST_RUNS:,} runs. Divide it into several files.")
    before = _commands(content.get("before", []), f"{file}, before")
    after = _commands(content.get("after", []), f"{file}, after")
    return Experiment(str(content.get("summary", "")), runs, before, after)


@cache
def _types() -> dict[str, Any]:
    """A run's keys are the keywords of `fibbench.evaluate`, with lists of names and published figures."""
    types = {name: hint for name, hint in get_type_hints(evaluate).items() if name != "return"}
    own = {"published": list[PublishedFigure], **dict.fromkeys((*_CROSSED, "ablate"), str | list[str])}
    return types | own | dict.fromkeys(_PATHS, str)


def _known_keys(table: Any, known: Any, where: str) -> dict[str, Any]:
    """Spell the keys as `known` does, since people copy them from flags such as `--allow-missing`."""
    if not isinstance(table, dict):
        raise InputError(f"{where} must be a table of keys and values, not {type(table).__name__}.")
    found: dict[str, Any] = {}
    for typed, value in table.items():
        key = typed.lower().replace("-", "_")
        key = key[:-1] if key in ("models", "tasks", "runs") else key
        if key not in known:
            raise InputError(
                f"{where} has no key {typed!r}.{did_you_mean(key, known)} It takes: {', '.join(known)}."
            )
        if key in found:
            raise InputError(f"{where} gives {key} twice. Delete one.")
        found[key] = value
    return found


def _checked_keys(table: Any, folder: Path, where: str) -> dict[str, Any]:
    keys = {}
    for key, value in _known_keys(table, _types(), where).items():
        adapter = TypeAdapter(_types()[key], config=ConfigDict(allow_inf_nan=False))
        try:
            keys[key] = adapter.validate_python(_expanded(value, where))
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join([key, *map(str, first["loc"] if key == "published" else ())])
            raise InputError(f"{where}: {place} is wrong. {first['msg']}.") from None
    for key, value in keys.items():
        if key in _PATHS:
            keys[key] = _beside(folder, value)
        elif key in _CROSSED:
            names = [value] if isinstance(value, str) else value
            keys[key] = [_file_or_name(folder, name) for name in dict.fromkeys(names)]
        elif key in _OPTIONS:
            keys[key] = {k.replace("-", "_"): _file_or_name(folder, v) for k, v in value.items()}
            remember_secrets(keys[key])
    return keys


def _expanded(value: Any, where: str) -> Any:
    """Put each environment variable's value in the place of `${NAME}`."""

    def variable(match: re.Match[str]) -> str:
        if not os.environ.get(match[1]):
            raise InputError(f"{where} needs the environment variable {match[1]}. Set it, or edit the file.")
        return os.environ[match[1]]

    if isinstance(value, dict):
        return {key: _expanded(each, where) for key, each in value.items()}
    if isinstance(value, list):
        return [_expanded(each, where) for each in value]
    return _VARIABLE.sub(variable, value) if isinstance(value, str) else value


def _beside(folder: Path, path: str) -> Path:
    return Path(os.path.normpath(folder / Path(path.replace("\\", "/")).expanduser()))


def _file_or_name(folder: Path, value: Any) -> Any:
    """A task file, or anything that begins with ./ or ../, lies relative to the experiment file."""
    is_path = isinstance(value, str) and (value.startswith(("./", "../")) or value.lower().endswith(".toml"))
    return str(_beside(folder, value)) if is_path else value


def _merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """A later layer's value wins. Options are merged one by one."""
    keys: dict[str, Any] = {"results": DEFAULT_RESULTS}
    for layer in layers:
        keys |= {key: keys.get(key, {}) | value if key in _OPTIONS else value for key, value in layer.items()}
    return keys


def _crossed(keys: dict[str, Any], number: int, where: str) -> Iterator[ListedRun]:
    models = keys.pop("model", None)
    tasks = keys.pop("task", None)
    if not (models and tasks):
        raise InputError(f"{where} needs a model and a task, of its own or under [defaults].")
    published = tuple(keys.pop("published", ()))
    is_crossed = len(models) * len(tasks) > 1
    if published and is_crossed:
        raise InputError(
            f"{where}: a published figure belongs to one model on one task. Give each its own run."
        )
    if keys.get("name") and len(models) > 1:
        raise InputError(f"{where}: one name cannot serve {len(models)} models. Give each its own run.")
    for model, task in product(models, tasks):
        try:
            settings = RunSettings.from_keywords(model=model, task=task, **keys)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        yield ListedRun(replace(settings, published=published), number, is_crossed)


def _commands(lines: Any, where: str) -> list[list[str]]:
    if not isinstance(lines, list) or not all(isinstance(line, str) and line.strip() for line in lines):
        raise InputError(f'{where} must be a list of commands, such as ["debias --task my.toml"].')
    try:
        # Variables are put in after the splitting, so that a value stays one word.
        commands = [_expanded(shlex.split(line), where) for line in lines]
    except ValueError as error:
        raise InputError(f"{where}: a command cannot be split into words: {error}.") from None
    return [words[1:] if words[0] == "fibbench" else words for words in commands]
