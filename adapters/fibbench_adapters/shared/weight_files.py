"""Reading weights from files as trainers save them. No code from a file is ever run."""

from __future__ import annotations

import pickle
import re
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from fibbench import InputError
from fibbench.sources import refuse_lfs_pointer
from fibbench_adapters.shared.unused_weights import account_for_unused, refuse_lora

Weights = dict[str, torch.Tensor]

UNREADABLE = (SafetensorError, pickle.UnpicklingError, EOFError)
# The keys under which a trainer keeps the weights, beside its optimiser and its arguments.
_ENTRIES = ("model", "module", "state_dict", "model_state_dict", "model_state")
# What DistributedDataParallel and torch.compile put into names.
_WRAPPERS = re.compile(r"^(module\.|_orig_mod\.)+|(?<=\.)_orig_mod\.")
# The attributes under which a training module usually holds the network.
_ATTRIBUTES = ("model.", "net.")


class _Skipped:
    """Takes the place of a NumPy value or a path in a trainer's file. No model needs them."""

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, _: Any) -> None:
        pass


_SKIPPED_NAMES = (
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")),
    *("numpy.dtype", "numpy.ndarray"),
    *(f"{module}.{kind}Path" for module in ("pathlib", "pathlib._local") for kind in ("Posix", "Windows")),
)


def read_weights(path: Path) -> Weights:
    """Read a network's weights from a safetensors or PyTorch file, and name what else it holds."""
    weights, others = split_off_attribute(read_model_tensors(path))
    account_for_unused(others, (), path)
    return weights


def read_model_tensors(path: Path) -> Weights:
    """Read a file's tensors without the prefixes of wrappers, and refuse LoRA weights among them."""
    weights = {_WRAPPERS.sub("", key): value for key, value in read_tensors(path).items()}
    refuse_lora(weights, path)
    return weights


def read_tensors(path: Path) -> Weights:
    """Read a file's tensors or, of a trainer's file, those of its model."""
    content = _read_file(path)
    for entry in _ENTRIES:
        if isinstance(content, Mapping) and isinstance(content.get(entry), Mapping):
            others = [str(key) for key, value in content.items() if key != entry and _tensors_of(value)]
            account_for_unused(others, (), path)
            content = content[entry]
    if not (tensors := _tensors_of(content)):
        raise InputError(f"{path} holds no weights. Give the file that the model's authors publish.")
    return tensors


def split_off_attribute(weights: Weights) -> tuple[Weights, Weights]:
    """Remove a prefix such as `model.` if most names have it. Return those weights, then the others."""
    for prefix in _ATTRIBUTES:
        inside = {key.removeprefix(prefix): value for key, value in weights.items() if key.startswith(prefix)}
        if 2 * len(inside) > len(weights):
            others = {key: value for key, value in weights.items() if not key.startswith(prefix)}
            return {_WRAPPERS.sub("", key): value for key, value in inside.items()}, others
    return weights, {}


def _read_file(path: Path) -> Any:
    refuse_lfs_pointer(path)
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        with torch.serialization.safe_globals([Namespace, *((_Skipped, name) for name in _SKIPPED_NAMES)]):
            return torch.load(path, map_location="cpu", weights_only=True)
    except (*UNREADABLE, RuntimeError, ValueError, KeyError, IndexError, TypeError) as error:
        raise InputError(
            f"{path} is damaged, or holds Python objects that would run code when read. Download it again "
            "or, if you trust it, save its weights alone with safetensors in the project that made it."
        ) from error


def _tensors_of(content: Any) -> Weights:
    items = content.items() if isinstance(content, Mapping) else ()
    return {str(key): value for key, value in items if torch.is_tensor(value)}
