"""A fitted model on disk: `model.json` and `model.safetensors`."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from fibbench import InputError
from fibbench_adapters.bnlstm.network import Network, Shape
from fibbench_adapters.bnlstm.vocabulary import Vocabulary

VERSION = 1
DESCRIPTION = "model.json"
WEIGHTS = "model.safetensors"


def write_whole(path: Path, content: bytes) -> None:
    """Write a file atomically: a kill leaves the old file or the new one."""
    partial = path.with_name(f"{path.name}.partial")
    partial.write_bytes(content)
    partial.replace(path)


def write_model(
    folder: Path,
    shape: Shape,
    vocabulary: Vocabulary,
    weights: Mapping[str, Tensor],
    training: Mapping[str, Any],
) -> None:
    """Save a fitted network's weights, sizes, vocabulary and training history."""
    write_whole(folder / WEIGHTS, save(dict(weights)))
    description = {"version": VERSION, "shape": asdict(shape), "training": training, **asdict(vocabulary)}
    write_whole(folder / DESCRIPTION, json.dumps(description).encode())


def read_model(folder: Path) -> tuple[Network, Vocabulary]:
    """Load the network and vocabulary that `write_model` saved."""
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        if description["version"] > VERSION:
            raise InputError(
                f"{folder / DESCRIPTION} has version {description['version']}, and this fibbench reads up to "
                f"{VERSION}. Upgrade fibbench, or delete that folder to train the model again."
            )
        network = Network(Shape(**description["shape"]))
        network.load_state_dict(load_file(folder / WEIGHTS))
        return network.eval(), Vocabulary(description["words"], description["outputs"])
    except (FileNotFoundError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        raise InputError(
            f"The fitted model in {folder} is damaged ({type(error).__name__}: {error}). "
            "Delete that folder to train it again."
        ) from error
