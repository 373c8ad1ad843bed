"""Atomic writing and content digests."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import xxhash

PARTIAL_SUFFIX = ".partial"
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


def digest(*values: Any) -> str:
    """32 hex digits that stand for JSON-like values and dataclasses."""
    return xxhash.xxh3_128_hexdigest(json.dumps(values, sort_keys=True, default=_as_json).encode())


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def file_state(path: Path) -> str:
    """Hash what the file system says of a file, which changes whenever the file is written or replaced."""
    try:
        status = path.stat()
    except OSError:
        return digest()
    return digest(str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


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
