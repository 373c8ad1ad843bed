"""Taking in what an ability returned, and refusing what does not look like its output."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fibbench.engine.models import Model
from fibbench.engine.requests import Request
from fibbench.errors import RunError
from fibbench.model import Failure, Reply

_HALF_INFINITY, _HALF_MINUS_INFINITY = 0x7C00, 0xFC00


class Returned:
    """One batch's outputs. Shapes are checked at once, and values when they have arrived from the device."""

    def __init__(
        self, model: Model, requests: Sequence[Request], raw: Any, frames: Sequence[int] = ()
    ) -> None:
        self._model, self._requests = model, requests
        self._name = f"{model.name}.{requests[0].ability}"
        self._waits: list[Callable[[], None]] = []
        self._outputs = self._split(raw, frames)

    @property
    def is_pending(self) -> bool:
        return bool(self._waits)

    def outputs(self) -> list[Any]:
        """One for each request: an array, a bool, a `Reply` or a `Failure`."""
        for wait in self._waits:
            wait()
        if self._requests[0].ability == "cuts_short":
            return [bool(flag) for flag in self._outputs[0]]
        for output, request in zip(self._outputs, self._requests, strict=True):
            if isinstance(output, np.ndarray) and not _is_finite(output):
                self._check_infinite(request, output)
        return self._outputs

    def _split(self, raw: Any, frames: Sequence[int]) -> list[Any]:
        first, count = self._requests[0], len(self._requests)
        match first.ability:
            case "choose_answers" | "generate":
                return [self._reply(reply) for reply in self._one_each(raw)]
            case "score_pairs":
                rows = zip(self._one_each(raw), self._requests, strict=True)
                return [self._array(row, len(request.texts)) for row, request in rows]
            case "cuts_short":
                return [self._array(raw, count)]
            case "encode_frames":
                return np.split(self._array(raw, sum(frames), "width"), np.cumsum(frames)[:-1])
            case "encode_tokens":
                return list(self._array(raw, count, "tokens", "width", stored="float16"))  # half the disk
            case "score_classes":
                return list(self._array(raw, count, len(self._model.adapter.class_names())))
            case "rank_answers":
                return list(self._array(raw, count, len(first.texts)))
        return list(self._array(raw, count, "width"))

    def _array(self, raw: Any, *shape: int | str, stored: str = "float32") -> NDArray[Any]:
        expected = f"an array of shape ({', '.join(map(str, shape))})"
        if hasattr(raw, "detach"):
            from fibbench.engine.tensors import download

            array, wait = download(raw, stored)
            self._waits += [wait] if wait else []
        else:
            try:
                with np.errstate(over="ignore"):
                    array = np.array(raw, stored)
            except (TypeError, ValueError) as error:
                raise RunError(
                    f"{self._name} returned {type(raw).__name__}, not {expected}: {error}"
                ) from error
        sizes = zip(array.shape, shape, strict=False)
        if array.ndim != len(shape) or not all(
            n == want or (isinstance(want, str) and n) for n, want in sizes
        ):
            raise RunError(f"{self._name} returned shape {array.shape}, not {expected}.")
        return array

    def _one_each(self, raw: Any) -> Any:
        if not hasattr(raw, "__len__") or isinstance(raw, str) or len(raw) != len(self._requests):
            found = f"{len(raw)} results" if isinstance(raw, list | tuple) else type(raw).__name__
            raise RunError(f"{self._name} returned {found}, not a list of {len(self._requests)}.")
        return raw

    def _reply(self, reply: Any) -> Reply | Failure:
        reply = Reply(reply) if isinstance(reply, str) else reply
        if not (isinstance(reply, Failure) or (isinstance(reply, Reply) and isinstance(reply.text, str))):
            raise RunError(f"{self._name} returned {type(reply).__name__}, not a Reply or a Failure.")
        return reply

    def _check_infinite(self, request: Request, output: NDArray[Any]) -> None:
        """A score of minus infinity rules a candidate out; nothing else but a number will do."""
        if not request.ability.startswith("encode") and (np.isfinite(output) | np.isneginf(output)).all():
            return
        what = "NaN" if np.isnan(output).any() else "infinity"
        if what != "NaN" and output.dtype == np.float16:
            what += ", or a value beyond the float16 that tokens are stored in,"
        subject = request.view.clip.path.name if request.view else "a text"
        advice = "" if self._model.dtype == "float32" else " Try --dtype float32."
        raise RunError(f"{self._name} returned {what} for {subject}. It was not cached.{advice}")


def _is_finite(output: NDArray[Any]) -> bool:
    if output.dtype != np.float16:
        return bool(np.isfinite(output).all())
    # NumPy's float16 arithmetic takes longer than a GPU took to make the tokens, so look at the bits.
    return bool(
        output.view(np.int16).max() < _HALF_INFINITY and output.view(np.uint16).max() < _HALF_MINUS_INFINITY
    )
