"""Building a model, task or protocol from its `key=value` options."""

from __future__ import annotations

import difflib
import inspect
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from fibbench.errors import InputError
from fibbench.files import digest
from fibbench.redaction import remember_secrets, without_secrets

_BY_KEYWORD = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name.lower(), list(known), n=3)
    return f" Did you mean {' or '.join(close)}?" if close else ""


def parse_pairs(flag: str, pairs: Sequence[str] | None) -> dict[str, str]:
    options: dict[str, str] = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        key = key.strip().replace("-", "_")
        if not (key and equals):
            raise InputError(f"{flag} takes key=value, not {without_secrets(pair)!r}.")
        remember_secrets({key: value})
        if options.setdefault(key, value) != value:
            raise InputError(
                without_secrets(f"{flag} {key} is given twice, as {options[key]!r} and as {value!r}.")
            )
    return options


def accepted_options(factory: Any) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(factory).parameters
    return {name: parameter for name, parameter in parameters.items() if parameter.kind in _BY_KEYWORD}


def resolve_options(factory: Any, given: Mapping[str, Any], *, flag: str, owner: str) -> dict[str, Any]:
    """Check and convert `given`, and fill in the defaults, so that equal settings look equal."""
    accepted = accepted_options(factory)
    remember_secrets(given)
    for key in given.keys() - accepted.keys():
        listing = f"It accepts: {', '.join(accepted)}." if accepted else "It takes no options."
        raise InputError(f"{owner} has no option {key!r}.{did_you_mean(key, accepted)} {listing}")
    resolved = {}
    for key, parameter in accepted.items():
        if key in given:
            try:
                resolved[key] = _convert(given[key], _type_of(parameter, factory))
            except ValueError as error:
                problem = f"{flag} {key}={given[key]} does not suit {owner}: {error}."
                raise InputError(without_secrets(problem)) from None
        elif parameter.default is parameter.empty:
            raise InputError(f"{owner} needs {flag} {key}=VALUE.")
        else:
            resolved[key] = parameter.default
    return resolved


def changed_options(factory: Any, resolved: Mapping[str, Any]) -> dict[str, Any]:
    accepted = accepted_options(factory)
    return {key: value for key, value in resolved.items() if not _equal(value, accepted[key].default)}


def _equal(first: Any, second: Any) -> bool:
    try:
        return bool(first == second)
    except (ValueError, RuntimeError):  # arrays and tensors compare element by element
        return digest(first) == digest(second)


def _type_of(parameter: inspect.Parameter, factory: Any) -> Any:
    annotation = parameter.annotation
    if isinstance(annotation, str):
        module = getattr(factory.__init__, "__module__", factory.__module__)
        try:
            return eval(annotation, vars(sys.modules[module]))
        except NameError:  # a name that is imported for type checkers only
            annotation = parameter.empty
    if annotation is not parameter.empty:
        return annotation
    return type(parameter.default) if isinstance(parameter.default, bool | int | float | str) else Any


def _convert(value: Any, expected: Any) -> Any:
    from pydantic import ConfigDict, TypeAdapter, ValidationError

    readings = [value]
    if isinstance(value, PurePath):
        readings.append(str(value))
    elif isinstance(value, str):
        try:
            # A list is taken as a list wherever one is allowed, but `name=1` stays text where text is.
            readings.insert(0 if expected is Any or value.startswith("[") else 1, json.loads(value))
        except ValueError:
            readings.append(value.lower())
    config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)
    adapter: TypeAdapter[Any] = TypeAdapter(expected, config=config)
    problems = []
    for reading in readings:
        try:
            return adapter.validate_python(reading)
        except ValidationError as error:
            problems.append(error.errors()[0]["msg"])
    raise ValueError(problems[0][0].lower() + problems[0][1:])
