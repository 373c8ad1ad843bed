"""The command that repeats a record, without secrets or this machine's folders."""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fibbench.redaction import publishable
from fibbench.settings import TaskSettings


def command_line(command: str, flags: Mapping[str, Any], *arguments: Any) -> str:
    """Write a `fibbench` command with its arguments and flags.

    A flag that is `None` or `False` is left out, and one that is `True` stands alone. A list repeats its
    flag, and so does a mapping, with `key=value`.
    """
    words = ["fibbench", command, *map(_as_text, map(_public, arguments))]
    for flag, value in flags.items():
        if isinstance(value, bool) or value is None:
            words += [flag] if value else []
        else:
            words += [word for text in _texts(value) for word in (flag, text)]
    return shlex.join(words)


def task_flags(settings: TaskSettings, name: str) -> dict[str, Any]:
    """The flags that choose a task. `name` stands for one that was given as a class or an object."""
    task = settings.task
    if isinstance(task, str | Path) and Path(task).suffix.lower() == ".toml":
        return {"--task": Path(task), "-T": settings.options}
    return {"--task": name, "-T": settings.options}


def _texts(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        return [f"{key}={_as_text(each)}" for key, each in _public(value).items()]
    return [_as_text(_public(each)) for each in (value if isinstance(value, list | tuple) else [value])]


def _public(value: Any) -> Any:
    # Options are made publishable together, since a secret is told by its key.
    if isinstance(value, Mapping):
        return publishable({key: _absolute(each) for key, each in value.items()})
    return publishable(_absolute(value))


def _absolute(value: Any) -> Any:
    return value.absolute() if isinstance(value, Path) else value


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
