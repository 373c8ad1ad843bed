"""Keeping secrets and local folders out of records, pages and logs."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

from fibbench.files import digest

HIDDEN = "<hidden>"
_SHORTEST_REMEMBERED = 6
_SECRET_NAME = re.compile(
    r"(api|access|private|licen[cs]e|subscription)[-_]?key$|secret|passw(or)?d|passphrase|credential|cookie"
    r"|authorization|bearer|(^|[-_])(hf|hub|api|access|auth|session|refresh)[-_]?token$",
    re.IGNORECASE,
)
# These names are also those of `cls_token` and `state_key`, so the value must look random too.
_PERHAPS_SECRET_NAME = re.compile(r"(token|key|auth|pwd|(^|_)sig|signature)$", re.IGNORECASE)
_RANDOM_VALUE = re.compile(r"(?=.*(\d|[a-z].*[A-Z]|[A-Z]{4}))[\w+/=.:~-]{10,}")
_KNOWN_KEY = re.compile(r"(?<![\w-])(sk-[\w/+=-]{16,}|hf_[A-Za-z0-9]{30,}|AIza[\w-]{30,})")
_URL_LOGIN = re.compile(r"(?<=://)[^\s/?#]+(?=@)")
_ASSIGNMENT = re.compile(r"""(?<![\w-])([\w-]{1,64})=([^\s&'"]+)""")
_FOLDERS = re.compile(r"""(?<![^\s='"(])~?/(?:[^\s/'"]+/)+""")

_remembered: set[str] = set()


def is_secret(name: str, value: Any) -> bool:
    """Whether an option looks like a key, a token or a password."""
    if not isinstance(value, str) or not value:
        return False
    return is_surely_secret(name) or bool(
        _PERHAPS_SECRET_NAME.search(name) and _RANDOM_VALUE.fullmatch(value)
    )


def is_surely_secret(name: str) -> bool:
    """Whether an option of this name is a secret, whatever its value."""
    return bool(_SECRET_NAME.search(name)) and not name.endswith(("_file", "_path", "_env"))


def remember_secrets(options: Mapping[Any, Any]) -> None:
    """Note these options' secrets, so that `without_secrets` finds them in whatever text quotes them."""
    for name, value in options.items():
        if isinstance(value, Mapping):
            remember_secrets(value)
        elif is_secret(str(name), value) and len(value) >= _SHORTEST_REMEMBERED:
            _remembered.add(value)


def without_secrets(text: str) -> str:
    """Replace the secrets among this process's options, well-known forms of key, and logins in URLs."""
    for secret in sorted(_remembered, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    text = _URL_LOGIN.sub(HIDDEN, _KNOWN_KEY.sub(HIDDEN, text))
    return _ASSIGNMENT.sub(lambda m: f"{m[1]}={HIDDEN}" if is_secret(m[1], m[2]) else m[0], text)


def publishable_text(text: str) -> str:
    """The text without secrets, and with a placeholder for the folder of each absolute path."""
    return _FOLDERS.sub("<local>/", without_secrets(text))


def publishable(value: Any) -> Any:
    """The value as JSON, without secrets, and with a placeholder for the folder of any absolute path."""
    if getattr(value, "ndim", None) == 0:  # a NumPy or torch scalar
        value = value.item()
    if isinstance(value, Mapping):
        return {str(k): HIDDEN if is_secret(str(k), v) else publishable(v) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [publishable(item) for item in value]
    if isinstance(value, str | PurePath):
        is_local = str(value).startswith("~/") or Path(value).is_absolute()
        return f"<local>/{Path(value).name}" if is_local else without_secrets(str(value))
    if hasattr(value, "ndim"):
        return f"<array {digest(value)[:12]}>"
    return value if isinstance(value, bool | int | float | None) else without_secrets(repr(value))
