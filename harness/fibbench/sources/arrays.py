"""Loading `.npy`, `.npz` and pickle files as plain arrays, without running anything that they name.

A pickle is a program that calls whatever it names. Here each name that NumPy and torch write for an array
leads to a function of this module, and any other name stops the reading.
"""

from __future__ import annotations

import io
import math
import pickle
import re
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from fibbench.errors import InputError
from fibbench.sources.text import check_file

SUFFIXES = (".npy", ".npz", ".pkl", ".pickle", ".p")
MOST_VALUES = 2**28
_MOST_BYTES = 2**31
_PLAIN_DTYPE = re.compile(r"[biufUSO]\d*")
_TORCH_DTYPES = {
    "DoubleStorage": "<f8",
    "FloatStorage": "<f4",
    "HalfStorage": "<f2",
    "BFloat16Storage": "<u2",
    "LongStorage": "<i8",
    "IntStorage": "<i4",
}


def load_arrays(path: Path, advice: str = "Get a new copy.") -> Any:
    """Load an array, or plain lists and dicts of arrays, numbers and texts. An `.npz` gives a dict.

    `advice` ends the error for a file that holds anything else.
    """
    check_file(path)
    try:
        with path.open("rb") as file:
            if path.suffix.lower() == ".npz":
                return _read_npz(file)
            return _read_npy(file) if path.suffix.lower() == ".npy" else _ArrayUnpickler(file).load()
    except _RefusedError as error:
        raise InputError(f"{path} {error}. Nothing in it was run. {advice}") from None
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise InputError(
            f"{path} cannot be read as a {path.suffix} file ({type(error).__name__}: {str(error)[:100]}). "
            "Get a new copy. If torch.save wrote it, save its tensors with numpy.savez instead."
        ) from error


class _RefusedError(Exception):
    """The file holds something that is not read. The text goes on from the file's name."""


def _check_size(values: int, itemsize: int) -> None:
    if values > MOST_VALUES or values * itemsize > _MOST_BYTES:
        raise _RefusedError(f"holds an array of over {MOST_VALUES:,} values or 2 GB, the limit")


def _read_npz(file: IO[bytes]) -> dict[str, Any]:
    with zipfile.ZipFile(file) as archive:
        _check_size(1, sum(member.file_size for member in archive.infolist()))
        return {name.removesuffix(".npy"): _read_npy(archive.open(name)) for name in archive.namelist()}


def _read_npy(file: IO[bytes]) -> Any:
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    _check_size(math.prod(shape), dtype.itemsize)
    if dtype.hasobject:  # as ids from pandas are, and a dict given to numpy.save
        array = _ArrayUnpickler(file).load()
        return array.tolist()
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


class _Dtype:
    """Stands in for `numpy.dtype`, whose pickled state could otherwise pass bytes off as objects."""

    def __init__(self, code: str, *_: Any) -> None:
        if not _PLAIN_DTYPE.fullmatch(code):
            raise _RefusedError(f"holds an array of the type {code[:20]!r}, which is no number or text")
        self.dtype = np.dtype("O" if code.startswith("O") else code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array(np.ndarray[Any, Any]):
    """An array that takes its pickled state only with a `_Dtype`, and with as many items as it claims."""

    def __setstate__(self, state: Any) -> None:
        *_, shape, stand_in, is_fortran, content = state
        dtype = np.dtype(stand_in.dtype.str)
        _check_size(math.prod(shape), dtype.itemsize)
        if dtype.hasobject and not (isinstance(content, list) and len(content) == math.prod(shape)):
            raise ValueError("an array has another number of items than its shape")
        super().__setstate__((1, shape, dtype, is_fortran, content))


def _from_buffer(content: Any, stand_in: _Dtype, shape: Any, order: Any) -> _Array:
    return np.frombuffer(content, stand_in.dtype.str).reshape(shape, order=order).copy().view(_Array)


def _scalar(stand_in: _Dtype, content: bytes | str) -> Any:
    raw = content.encode("latin-1") if isinstance(content, str) else content
    return np.frombuffer(raw, stand_in.dtype.str)[0].item() if raw else ""


def _torch_storage(content: bytes) -> _Array:
    """Read a tensor's values as torch pickles them: five pickles, a count of 8 bytes, then the values."""
    file = io.BytesIO(content)
    _, _, system, dtype, _ = (_StorageUnpickler(file).load() for _ in range(5))
    if not system["little_endian"] or dtype not in _TORCH_DTYPES.values():
        raise ValueError("a tensor is not stored as usual")
    values = np.frombuffer(content, dtype, offset=file.tell() + 8)
    # bfloat16 is the upper half of float32.
    return ((values.astype("<u4") << 16).view("<f4") if dtype == "<u2" else values.copy()).view(_Array)


def _torch_tensor(storage: NDArray[Any], offset: int, shape: Any, strides: Any, *_: Any) -> _Array:
    _check_size(math.prod(shape), storage.itemsize)
    if storage.dtype.kind not in "if":
        raise ValueError("a tensor does not hold numbers")
    positions = np.array(offset)
    for length, stride in zip(shape, strides, strict=True):
        positions = positions[..., None] + stride * np.arange(length)
    return np.array(storage[positions]).view(_Array)


_STAND_INS: dict[str, Any] = {
    "numpy.ndarray": None,  # It is only ever an argument of `_reconstruct`.
    "numpy.dtype": _Dtype,
    "numpy.core.multiarray._reconstruct": lambda *_: _Array((0,)),
    "numpy.core.multiarray.scalar": _scalar,
    "numpy.core.numeric._frombuffer": _from_buffer,
    "torch.storage._load_from_bytes": _torch_storage,
    "torch._utils._rebuild_tensor_v2": _torch_tensor,
    **{f"torch.{name}": dtype for name, dtype in _TORCH_DTYPES.items()},
    "collections.OrderedDict": OrderedDict,
    # Protocol 2 has no other way to write bytes.
    "_codecs.encode": lambda text, _: str.encode(text, "latin-1"),
    "__builtin__.bytes": lambda: b"",
}


class _ArrayUnpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="latin-1")  # Python 2 wrote an array's bytes as text.

    def find_class(self, module: str, name: str) -> Any:
        if (key := f"{module.replace('numpy._core', 'numpy.core')}.{name}") not in _STAND_INS:
            raise _RefusedError(f"is a pickle that names {f'{module}.{name}'[:100]}, which is no plain array")
        return _STAND_INS[key]


class _StorageUnpickler(_ArrayUnpickler):
    def persistent_load(self, pid: Any) -> Any:
        """Of all that torch says of a storage, keep the type of its values."""
        return pid[1]
