"""Calling one ability on one batch, and refusing what does not look like its output."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from fibbench.engine.hardware import is_out_of_memory
from fibbench.engine.models import Model, blaming
from fibbench.engine.requests import QUESTION_ABILITIES, TEXT_ABILITIES, Request
from fibbench.errors import RunError
from fibbench.model import Failure, Preprocess, Query, Question, Reply


class BatchTooLargeError(RunError):
    """The device ran out of memory."""


@dataclass(frozen=True)
class Item:
    """One member of a batch: a clip, if any, with its request, or with all its questions."""

    clip: Any
    """uint8 frames (already resized if the view has a `Preprocess`), the inputs' outputs, or `None`."""
    requests: Sequence[Request]


def call(model: Model, items: Sequence[Item]) -> list[Any]:
    """One output for each request: an array, a bool, a `Reply` or a `Failure`."""
    model.load()
    requests = [request for item in items for request in item.requests]
    ability = requests[0].ability
    raw = invoke(model, ability, *_arguments(model, items))
    if ability in ("choose_answers", "generate"):
        return _replies(model, ability, raw, len(requests))
    if ability == "cuts_short":
        return [bool(flag) for flag in _array(model, ability, raw, (len(requests),))]
    if ability == "score_pairs":
        _check_count(model, ability, raw, len(requests))
        outputs = [_array(model, ability, row, (len(r.texts),)) for row, r in zip(raw, requests, strict=True)]
    elif ability == "encode_frames":
        counts = [len(item.clip) // _window(item) for item in items]
        outputs = np.split(_array(model, ability, raw, (sum(counts), "width")), np.cumsum(counts)[:-1])
    else:
        outputs = list(_array(model, ability, raw, (len(requests), *_row_shape(model, requests[0]))))
    for output, request in zip(outputs, requests, strict=True):
        _check_finite(model, request, output)
    return outputs


def invoke(model: Model, ability: str, batch: Any, *arguments: Any) -> Any:
    """What the ability returns, unchecked."""
    with blaming(model.name, ability):
        try:
            return _without_gradients(getattr(model.adapter, ability), batch, *arguments)
        except Exception as error:
            if not is_out_of_memory(error):
                raise
    # Raised out here, so that the first error's frames let go of their tensors.
    raise BatchTooLargeError(
        f"{model.name} ran out of memory on {model.device} with a batch of {len(batch)}. "
        "Try fewer --frames, --dtype bfloat16 or another device."
    )


def _without_gradients(ability: Any, *arguments: Any) -> Any:
    if (torch := sys.modules.get("torch")) is None:
        return ability(*arguments)
    with torch.no_grad():
        return ability(*arguments)


def to_device(clips: Sequence[NDArray[np.uint8]], device: str) -> Any:
    """Stack uint8 clips on the device, where they are four times cheaper to send than floats."""
    import torch

    pixels = torch.empty((len(clips), *clips[0].shape), dtype=torch.uint8, pin_memory="cuda" in device)
    np.stack(clips, out=pixels.numpy())
    return pixels.to(device, non_blocking="cuda" in device)


def normalise(pixels: Any, preprocess: Preprocess, dtype: str) -> Any:
    """From `(..., height, width, 3)` in 0 to 255, to what the model takes: `(..., 3, height, width)`."""
    import torch

    mean, std = (
        255 * torch.tensor(v, device=pixels.device)[:, None, None] for v in (preprocess.mean, preprocess.std)
    )
    planes = pixels.movedim(-1, -3).to(torch.float32, memory_format=torch.contiguous_format, copy=True)
    return planes.sub_(mean).div_(std).to(getattr(torch, dtype))


def _arguments(model: Model, items: Sequence[Item]) -> tuple[Any, ...]:
    first = items[0].requests[0]
    if first.ability in TEXT_ABILITIES:
        return ([item.requests[0].text for item in items],)
    preprocess = first.view.preprocess if first.view and not model.inputs else None

    def prepared(clips: list[Any]) -> Any:
        return normalise(to_device(clips, model.device), preprocess, model.dtype) if preprocess else clips

    if first.ability in QUESTION_ABILITIES:
        queries = [
            Query(
                None if item.clip is None else prepared([item.clip])[0],
                tuple(cast(Question, request.text) for request in item.requests),
            )
            for item in items
        ]
        return (queries,) if first.ability == "generate" else (queries, first.texts)
    clips = [item.clip for item in items]
    if first.ability == "encode_frames":
        window = _window(items[0])
        clips = [
            step for clip in clips for step in (np.split(clip, len(clip) // window) if window > 1 else clip)
        ]
    if first.ability == "score_pairs":
        return prepared(clips), [item.requests[0].texts for item in items]
    return (prepared(clips),)


def _window(item: Item) -> int:
    view = item.requests[0].view
    return view.sampling.window if view else 1


def _row_shape(model: Model, request: Request) -> tuple[int | str, ...]:
    if request.ability == "score_classes":
        return (len(model.adapter.class_names()),)
    if request.ability == "rank_answers":
        return (len(request.texts),)
    return ("tokens", "width") if request.ability == "encode_tokens" else ("width",)


def _array(model: Model, ability: str, raw: Any, shape: tuple[int | str, ...]) -> NDArray[Any]:
    """A copy in the type that is stored: float16 for tokens, which halves their disk, else float32."""
    expected = f"an array of shape ({', '.join(map(str, shape))})"
    stored = "float16" if ability == "encode_tokens" else "float32"
    try:
        if hasattr(raw, "detach"):
            import torch

            raw = raw.detach().to(getattr(torch, stored)).to("cpu", copy=True).numpy()
        else:
            with np.errstate(over="ignore"):
                raw = np.array(raw, stored)
    except (TypeError, ValueError) as error:
        raise RunError(
            f"{model.name}.{ability} returned {type(raw).__name__}, not {expected}: {error}"
        ) from error
    fits = (
        size == wanted or (isinstance(wanted, str) and size > 0)
        for size, wanted in zip(raw.shape, shape, strict=False)
    )
    if raw.ndim != len(shape) or not all(fits):
        raise RunError(f"{model.name}.{ability} returned shape {raw.shape}, not {expected}.")
    return raw


def _check_finite(model: Model, request: Request, output: NDArray[Any]) -> None:
    if np.isfinite(output).all():
        return
    rules_out = request.ability in ("rank_answers", "score_classes", "score_pairs")
    if rules_out and (np.isfinite(output) | np.isneginf(output)).all():
        return
    what = "NaN" if np.isnan(output).any() else "infinity"
    if what != "NaN" and output.dtype == np.float16:
        what += ", or a value beyond the float16 that tokens are stored in,"
    subject = request.view.clip.path.name if request.view else "a text"
    advice = "" if model.dtype == "float32" else " Try --dtype float32."
    raise RunError(
        f"{model.name}.{request.ability} returned {what} for {subject}. It was not cached.{advice}"
    )


def _check_count(model: Model, ability: str, raw: Any, count: int) -> None:
    if not hasattr(raw, "__len__") or isinstance(raw, str) or len(raw) != count:
        found = f"{len(raw)} results" if isinstance(raw, list | tuple) else type(raw).__name__
        raise RunError(f"{model.name}.{ability} returned {found}, not a list of {count}.")


def _replies(model: Model, ability: str, raw: Any, count: int) -> list[Reply | Failure]:
    _check_count(model, ability, raw, count)
    replies = [Reply(reply) if isinstance(reply, str) else reply for reply in raw]
    for reply in replies:
        if not (isinstance(reply, Failure) or (isinstance(reply, Reply) and isinstance(reply.text, str))):
            raise RunError(
                f"{model.name}.{ability} returned {type(reply).__name__}, not a Reply or a Failure."
            )
    return replies
