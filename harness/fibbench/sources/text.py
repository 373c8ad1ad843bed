"""Reading a user's text file, with errors that name it."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from fibbench.errors import InputError

MAX_BYTES = 2**30


def check_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}. Check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over 1 GB, the limit for a list or a table. Check that it is one.")


def read_text(path: Path) -> str:
    """The file as UTF-8, with every line ending as a line feed."""
    check_file(path)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text (at byte {error.start}). Save it as UTF-8.") from error
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text: it holds zero bytes. Save it as UTF-8.")
    return text


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, trimmed, each with its number from 1."""
    lines = enumerate(read_text(path).split("\n"), 1)
    return [(number, trimmed) for number, line in lines if (trimmed := line.strip())]


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), str(path))


def parse_json(text: str, where: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_repeated_keys)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where} is not valid JSON: {error}. Correct it, or get a new copy.") from error


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise ValueError(f"the key {key!r} occurs twice in one object")
        result[key] = value
    return result
