"""Other values to try for a model's options."""

from __future__ import annotations

import re
import types
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from fibbench.plugins import Built

# A guess at one of these could reach another server or device, or run code that the user did not allow.
_NOT_TO_GUESS = re.compile(r"(^|_)(port|trust|remote|unsafe|allow|overwrite|device|gpus?)(_|$)")


def other_values(built: Built, option: str) -> list[Any]:
    """Guess other values for an option from its type. Free text gets none, since no guess would be valid."""
    if _NOT_TO_GUESS.search(option):
        return []
    value = built.options[option]
    try:
        declared = get_type_hints(type(built.instance).__init__).get(option, type(value))
    except NameError:  # a name that is imported for type checkers only
        declared = type(value)
    kinds = get_args(declared) if get_origin(declared) in (Union, types.UnionType) else (declared,)
    return [other for kind in kinds for other in _values_of(kind, value) if other != value]


def _values_of(kind: Any, value: Any) -> tuple[Any, ...]:
    number = value if isinstance(value, int | float) else 0
    if get_origin(kind) is Literal:
        return get_args(kind)
    if kind is bool:
        return False, True
    if kind is int:
        return (2 * number or 1,)
    return (number / 2 or 0.5,) if kind is float else ()
