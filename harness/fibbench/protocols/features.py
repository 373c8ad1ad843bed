"""One vector for a clip or a text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fibbench.engine import Engine, Model, Outputs, Request
from fibbench.engine.requests import Ability
from fibbench.errors import RunError

CLIP_ABILITIES = ("encode_videos", "encode_frames")


def clip_ability(model: Model) -> Ability:
    return "encode_videos" if model.can("encode_videos") else "encode_frames"


def unit(vectors: NDArray[Any]) -> NDArray[np.float64]:
    """Each row at length one. A row of zeros has no direction, and stays as it is."""
    vectors = vectors.astype(np.float64)
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)


def pooled(outputs: Outputs, *, unit_frames: bool = False) -> NDArray[np.float32]:
    """A unit vector for each clip that has an output; `unit_frames` gives each frame the same say."""

    def pool(features: NDArray[Any]) -> NDArray[np.float64]:
        if features.ndim == 2:
            # Sorted, so that not even rounding depends on the order of the frames.
            features = np.sort(unit(features) if unit_frames else features, axis=0).mean(0, np.float64)
        return unit(features)

    return outputs.stack(pool)


def text_requests(model: Model, texts: Sequence[str]) -> list[list[Request]]:
    abilities: tuple[Ability, ...] = ("encode_texts", "cuts_short")
    return [[Request(ability, text=text) for text in texts] for ability in abilities if model.can(ability)]


def text_vectors(engine: Engine, model: Model, texts: Sequence[str], width: int) -> NDArray[np.float32]:
    vectors = engine.compute(model, [Request("encode_texts", text=text) for text in texts]).stack(unit)
    if vectors.shape[1] != width:
        raise RunError(
            f"{model.name} gives texts {vectors.shape[1]} numbers and clips {width}. They must be equal."
        )
    return vectors


def count_cut_short(engine: Engine, model: Model, texts: Sequence[str]) -> int | None:
    """`None` when the model cannot say."""
    if not model.can("cuts_short"):
        return None
    outputs = engine.compute(model, [Request("cuts_short", text=text) for text in texts])
    return sum(outputs[index] for index in outputs.done)
