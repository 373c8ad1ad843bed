"""Reading a user's text file, with errors that name it."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from fibbench.errors import InputError

MAX_BYTES = 2**30
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
# Only for messages: what a file is, once it has turned out not to be text.
_BINARY_FORMATS = {
    b"\x93NUMPY": "a NumPy array",
    b"PK\x03\x04": "a zip archive, as .npz, .pt and .xlsx files are",
    b"\x1f\x8b": "a gzip archive",
    b"\x89HDF": "an HDF5 file",
    b"PAR1": "a Parquet file without the extension .parquet",
    **{bytes([0x80, protocol]): "a Python pickle" for protocol in range(2, 6)},
}


def check_file(path: Path) -> None:
    """Refuse a path that is no file, is over 1 GB, or is a Git LFS pointer."""
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}. Check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over 1 GB, the limit for a list or a table. Check that it is one.")
    refuse_lfs_pointer(path)


def refuse_lfs_pointer(path: Path) -> None:
    """Refuse the few lines that a clone made without Git LFS has in place of a large file."""
    if _first_bytes(path).startswith(_LFS_POINTER):
        raise InputError(
            f"{path} is a Git LFS pointer, not the file itself. "
            "Install Git LFS and run `git lfs pull` in its repository, or download the file."
        )


def read_text(path: Path) -> str:
    """Read a file as UTF-8, with every line ending as a line feed."""
    check_file(path)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise _not_text(path, f"at byte {error.start}") from error
    if "\0" in text:
        raise _not_text(path, "it holds zero bytes")
    return text


def _not_text(path: Path, evidence: str) -> InputError:
    """The error for a file that is not UTF-8. It names the file's format where that is a well-known one."""
    start = _first_bytes(path)
    for signature, name in _BINARY_FORMATS.items():
        if start.startswith(signature):
            return InputError(
                f"{path} is not text: it is {name}. Write what it holds to a text file, such as CSV or JSON."
            )
    return InputError(f"{path} is not UTF-8 text ({evidence}). Save it as UTF-8.")


def _first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(len(_LFS_POINTER))


def read_lines(path: Path) -> list[tuple[int, str]]:
    """Read the lines that are not blank, trimmed, each with its number from 1."""
    lines = enumerate(read_text(path).split("\n"), 1)
    return [(number, trimmed) for number, line in lines if (trimmed := line.strip())]


def read_json(path: Path) -> Any:
    """Read a JSON file. A key that occurs twice in one object is an error."""
    return parse_json(read_text(path), str(path))


def parse_json(text: str, where: str) -> Any:
    """Parse JSON text, with errors that name `where`."""
    try:
        return json.loads(text, object_pairs_hook=_without_repeated_keys)
    except RecursionError as error:
        raise InputError(
            f"{where} is nested too deeply to be read. Check that it is the right file."
        ) from error
    except ValueError as error:
        raise InputError(f"{where} is not valid JSON: {error}. Correct it, or get a new copy.") from error


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise ValueError(f"the key {key!r} occurs twice in one object")
        result[key] = value
    return result
