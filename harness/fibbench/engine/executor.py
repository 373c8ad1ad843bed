"""Decoding, batching and calling: the part of the loop that needs the model."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from fibbench.engine.calling import BatchTooLargeError, Item, call
from fibbench.engine.models import Model
from fibbench.engine.requests import QUESTION_ABILITIES, Request, View
from fibbench.errors import VideoError
from fibbench.model import Failure, Preprocess, Sampling
from fibbench.task import Clip
from fibbench.terminal import warn
from fibbench.video.frames import Pixels, read_clip
from fibbench.video.pool import DecoderPool
from fibbench.video.positions import sampled_positions
from fibbench.video.resize import resize_and_crop

# Results are stored after each batch, so a batch's time is the most that a kill can lose.
_BATCH_SECONDS, _PROMISED_SECONDS = 2.0, 10.0
_BATCH_BYTES = 1 << 30
_MOST_CLIPS, _MOST_TEXTS = 32, 128
_BLANK_SIZE, _BLANK_GREY = (224, 224), 128

Work = tuple[str, Request]
Finished = list[tuple[str, Any]]


def decode(clip: Clip, sampling: Sampling, preprocess: Preprocess | None) -> tuple[Pixels, float]:
    """The frames, and the seconds that they took."""
    started = time.perf_counter()
    transform = partial(resize_and_crop, preprocess) if preprocess else None
    return read_clip(clip, partial(sampled_positions, sampling), transform), time.perf_counter() - started


def shown_order(request: Request, model: Model) -> tuple[int, ...] | None:
    """The view's order, except that a model which takes any number of images gets a lone frame once."""
    view = request.view
    assert view is not None
    order = view.order
    takes_any_number = request.ability in QUESTION_ABILITIES and not view.sampling.fixed and not model.inputs
    return order[:1] if order and takes_any_number and len(set(order)) == 1 else order


@dataclass
class _BatchSize:
    """Grows from the least to as many as take `_BATCH_SECONDS`, unless the user has fixed it."""

    least: int
    most: int
    fixed: bool
    current: int = field(init=False)
    _warned: bool = False

    def __post_init__(self) -> None:
        self.current = self.most if self.fixed else min(self.least, self.most)

    def observe(self, size: int, seconds: float) -> None:
        if not self.fixed:
            timely = int(size * _BATCH_SECONDS / max(seconds, 1e-6))
            self.current = min(self.most, max(self.least, min(4 * size, timely)))
        elif seconds > _PROMISED_SECONDS and size > 1 and not self._warned:
            self._warned = True
            warn(
                f"A batch takes {seconds:.0f} s, which a kill would lose. Without --batch-size it takes less."
            )

    def halve(self, size: int) -> None:
        self.current = self.most = size // 2


@dataclass
class Executor:
    pool: DecoderPool
    batch_size: int | None
    seconds: defaultdict[str, float]

    def run(
        self, model: Model, work: Sequence[Work], read_inputs: Callable[[View], Mapping[str, Any]]
    ) -> Iterator[Finished]:
        """Yield each batch's keys with their outputs. All the requests are for one ability."""
        sees_video = any(request.view for _, request in work)
        most = getattr(model.adapter, "max_batch_size", _MOST_CLIPS if sees_video else _MOST_TEXTS)
        least = getattr(model.adapter, "min_batch_size", 1)
        size = _BatchSize(least, self.batch_size or most, fixed=self.batch_size is not None)
        batch: list[tuple[list[str], Item]] = []
        started, held = time.perf_counter(), 0
        for keys, item in self._items(model, work, read_inputs, ahead=min(size.most, _MOST_CLIPS)):
            if isinstance(item, VideoError):
                yield [(key, Failure(item.reason)) for key in keys]
                continue
            self._load(model)
            batch.append((keys, item))
            held += getattr(item.clip, "nbytes", 0)
            overdue = time.perf_counter() - started > 2 * _BATCH_SECONDS or held > _BATCH_BYTES
            if len(batch) >= size.current or (overdue and not size.fixed and len(batch) >= least):
                yield from self._finish(model, batch, size)
                batch, started, held = [], time.perf_counter(), 0
        if batch:
            yield from self._finish(model, batch, size)

    def _load(self, model: Model) -> None:
        started = time.perf_counter()
        model.load()
        self.seconds["load"] += time.perf_counter() - started

    def _finish(
        self, model: Model, batch: list[tuple[list[str], Item]], size: _BatchSize
    ) -> Iterator[Finished]:
        while batch:
            part, started = batch[: size.current], time.perf_counter()
            try:
                outputs = call(model, [item for _, item in part])
            except BatchTooLargeError:
                if len(part) == 1:
                    raise
                size.halve(len(part))
                warn(f"{model.name} ran out of memory; going on with batches of {size.current}.")
                continue
            seconds = time.perf_counter() - started
            self.seconds["model"] += seconds
            size.observe(len(part), seconds)
            batch = batch[len(part) :]
            yield list(zip((key for keys, _ in part for key in keys), outputs, strict=True))

    def _items(
        self, model: Model, work: Sequence[Work], read_inputs: Callable[[View], Mapping[str, Any]], ahead: int
    ) -> Iterator[tuple[list[str], Item | VideoError]]:
        by_source: dict[View, list[Work]] = defaultdict(list)
        undecoded = []
        for key, request in work:
            if request.view is None or request.view.is_blind or model.inputs:
                undecoded.append((key, request))
            else:
                by_source[request.view.source].append((key, request))
        decoded = self.pool.map(decode, ((v.clip, v.sampling, v.preprocess) for v in by_source), ahead)
        for keys, requests in _together(undecoded):
            view = requests[0].view
            clip = None if view is None else read_inputs(view) if model.inputs else _blank(requests[0])
            yield keys, Item(clip, requests)
        for members in by_source.values():
            started = time.perf_counter()
            result = next(decoded)
            self.seconds["wait"] += time.perf_counter() - started
            if isinstance(result, VideoError):
                yield [key for key, _ in members], result
                continue
            frames, seconds = result
            self.seconds["decode"] += seconds
            for keys, requests in _together(members):
                yield keys, Item(frames[list(shown_order(requests[0], model) or ())], requests)


def _together(work: Sequence[Work]) -> Iterator[tuple[list[str], list[Request]]]:
    """The questions about one view go together; every other request goes alone."""
    groups: dict[object, list[Work]] = defaultdict(list)
    for key, request in work:
        shares = request.ability in QUESTION_ABILITIES and request.view and not request.view.is_blind
        groups[request.view if shares else key].append((key, request))
    for members in groups.values():
        yield [key for key, _ in members], [request for _, request in members]


def _blank(request: Request) -> Pixels | None:
    view = request.view
    if view is None or request.ability in QUESTION_ABILITIES:
        return None
    size = view.preprocess.size if view.preprocess else _BLANK_SIZE
    return np.full((view.sampling.count * view.sampling.window, *size, 3), _BLANK_GREY, np.uint8)
