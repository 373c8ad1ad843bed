"""Atomic writing and content digests."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import xxhash

PARTIAL_SUFFIX = ".partial"
_CHECKSUM_BYTES = 8
_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp")


def is_image_name(name: str) -> bool:
    """Whether a file of this name can be one frame of a clip."""
    return name.lower().endswith(_IMAGE_SUFFIXES) and not name.startswith(".")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It takes `path`'s place only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        if error.filename in (None, str(partial)):
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):  # on a read-only disk this fails too, and would hide the first error
            partial.unlink()


def write_entry(path: Path, key: str, *parts: bytes | memoryview) -> None:
    """Write a cache entry at once or not at all, behind a checksum of its key and content."""
    with replacing(path) as partial, partial.open("wb") as file:
        file.writelines((_checksum(key, *parts), *parts))


def read_entry(path: Path, key: str) -> memoryview | None:
    """Return the content that `write_entry` stored under this key; `None` if it is absent or damaged."""
    try:
        content = memoryview(path.read_bytes())
    except FileNotFoundError:
        return None
    payload = content[_CHECKSUM_BYTES:]
    return payload if content[:_CHECKSUM_BYTES] == _checksum(key, payload) else None


def _checksum(key: str, *parts: bytes | memoryview) -> bytes:
    checksum = xxhash.xxh3_64(seed=int(key[:16], 16))
    for part in parts:
        checksum.update(part)
    return checksum.digest()


def digest(*values: Any) -> str:
    """Hash JSON-like values and dataclasses to 32 hex digits."""
    return digest_text(digested_text(*values))


def digested_text(*values: Any) -> str:
    """Write values as the JSON text that `digest` hashes."""
    return _ENCODER.encode(values)


def digest_text(text: str) -> str:
    """Hash a text to 32 hex digits."""
    return xxhash.xxh3_128_hexdigest(text.encode())


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def file_state(path: Path) -> str:
    """Hash what the file system says of a file, which changes whenever the file is written or replaced."""
    try:
        return digest_status(path, path.stat())
    except OSError:
        return digest()


def digest_status(path: Path, status: os.stat_result) -> str:
    """Give the `file_state` of a file whose status is known."""
    # The text that `digest` would make of these five values, at a third of its cost.
    numbers = f"{status.st_size}, {status.st_mtime_ns}, {status.st_ctime_ns}, {status.st_ino}"
    return digest_text(f"[{_ENCODER.encode(str(path))}, {numbers}]")


def digest_array(array: Any) -> str:
    """Hash the type, shape and values of a NumPy array or a torch tensor."""
    import numpy as np

    if hasattr(array, "detach"):
        import torch

        tensor = array.detach().cpu()
        tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
        # NumPy has no bfloat16.
        content = tensor.contiguous().view(-1).view(torch.uint8).numpy()
    else:
        content = np.ascontiguousarray(array)
    if content.dtype.hasobject:
        return digest(content.tolist())
    return digest(str(array.dtype), tuple(array.shape), xxhash.xxh3_128_hexdigest(content.tobytes()))


def _as_json(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return vars(value)
    return digest_array(value) if getattr(value, "ndim", 0) else repr(value)


_ENCODER = json.JSONEncoder(sort_keys=True, default=_as_json)
