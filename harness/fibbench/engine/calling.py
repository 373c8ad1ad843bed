"""Calling one ability on one batch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import numpy as np

from fibbench.engine.hardware import is_out_of_memory
from fibbench.engine.models import Model, blaming
from fibbench.engine.requests import QUESTION_ABILITIES, TEXT_ABILITIES, Request
from fibbench.engine.returned import Returned
from fibbench.engine.torch_modes import evaluating, without_tf32
from fibbench.errors import RunError
from fibbench.model import Query, Question

T = TypeVar("T")


class BatchTooLargeError(RunError):
    """The device ran out of memory."""


@dataclass(frozen=True)
class Item:
    """One member of a batch: a clip, if any, with its request, or with all its questions."""

    clip: Any
    """uint8 frames, the inputs' outputs, or `None`. Frames of a `Preprocess`'s size count as resized."""
    requests: Sequence[Request]


def call(model: Model, items: Sequence[Item]) -> list[Any]:
    return begin(model, items).outputs()


def begin(model: Model, items: Sequence[Item]) -> Returned:
    """On CUDA, this returns while the device is still at work."""
    model.load()
    requests = [request for item in items for request in item.requests]
    ability = requests[0].ability
    frames = [len(item.clip) // _window(item) for item in items] if ability == "encode_frames" else ()

    def attempt() -> Returned:
        return Returned(model, requests, getattr(model.adapter, ability)(*_arguments(model, items)), frames)

    return guarded(model, ability, len(items), attempt)


def guarded(model: Model, ability: str, batch_size: int, attempt: Callable[[], T]) -> T:
    """Run an adapter's code in eval mode and without gradients, and name it in any error."""
    with (
        blaming(model.name, ability),
        evaluating(model.session.modules),
        without_tf32(model.device, model.dtype),
    ):
        try:
            return attempt()
        except Exception as error:
            if not is_out_of_memory(error):
                raise
    # Raised out here, so that the first error's frames let go of their tensors.
    raise BatchTooLargeError(
        f"{model.name} ran out of memory on {model.device} with a batch of {batch_size}. "
        "Try fewer --frames, --dtype bfloat16 or another device."
    )


def _arguments(model: Model, items: Sequence[Item]) -> tuple[Any, ...]:
    first = items[0].requests[0]
    if first.ability in TEXT_ABILITIES:
        return ([item.requests[0].text for item in items],)
    if first.ability in QUESTION_ABILITIES:
        queries = [
            Query(
                None if item.clip is None else _batch(model, [item])[0],
                tuple(cast(Question, request.text) for request in item.requests),
            )
            for item in items
        ]
        return (queries,) if first.ability == "generate" else (queries, first.texts)
    if first.ability == "score_pairs":
        return _batch(model, items), [item.requests[0].texts for item in items]
    return (_batch(model, items),)


def _batch(model: Model, items: Sequence[Item]) -> Any:
    """The clips in the form that the adapter takes: whole or, for `encode_frames`, position by position."""
    clips, first, window = [item.clip for item in items], items[0].requests[0], _window(items[0])
    by_position = first.ability == "encode_frames"
    if first.view and first.view.preprocess and not model.inputs:
        from fibbench.engine.tensors import normalise, upload

        pixels = normalise(
            upload(clips, first.view.preprocess, model.device), first.view.preprocess, model.dtype
        )
        if not by_position:
            return pixels.unflatten(0, (len(clips), -1))
        return pixels.unflatten(0, (-1, window)) if window > 1 else pixels
    if not by_position:
        return clips
    return [step for clip in clips for step in (np.split(clip, len(clip) // window) if window > 1 else clip)]


def _window(item: Item) -> int:
    view = item.requests[0].view
    return view.sampling.window if view else 1
