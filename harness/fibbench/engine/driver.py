"""The driver: it finds the requests that are not in the cache, and alone stores results."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from fibbench.engine.adapter_call import BatchItem
from fibbench.engine.cache import Cache, Namespace
from fibbench.engine.executor import Executor, Finished, Work, shown_order, timing
from fibbench.engine.file_hashes import FileHashes
from fibbench.engine.inheritance import namespace_for
from fibbench.engine.journal import ReplyJournal
from fibbench.engine.models import Model
from fibbench.engine.requests import QUESTION_ABILITIES, Request, View
from fibbench.errors import RunError, VideoError
from fibbench.files import digest
from fibbench.model import Failure, Reply
from fibbench.plugins import load_tool
from fibbench.settings import EngineSettings
from fibbench.task import Clip
from fibbench.terminal import progress_bar
from fibbench.video.decoding import check_readable
from fibbench.video.pool import DecoderPool

_WRITERS, _LARGE_BYTES = 4, 1 << 18
_LABELS = {"encode_texts": "texts", "cuts_short": "text lengths", "score_pairs": "pairs"}


@dataclass(frozen=True)
class Outputs:
    """The outputs of some requests, in their order, read from the cache at each access."""

    model: Model
    namespace: Namespace
    requests: Sequence[Request]
    keys: Sequence[str]
    failures: dict[int, str]
    """Why a request has no output, by its index."""

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: int) -> Any:
        value, request = self.namespace.get(self.keys[index]), self.requests[index]
        if value is None:
            raise RunError(
                f"An entry of {self.namespace.folder} vanished during the run. Run the command again."
            )
        if isinstance(value, dict):
            return Reply(**value)
        return value[list(request.view.order or ())] if request.view and _is_reindexed(request) else value

    @cached_property
    def done(self) -> list[int]:
        """The indices of the requests that have an output."""
        return [index for index in range(len(self)) if index not in self.failures]

    @property
    def digest(self) -> str:
        """Hash of the keys of the successful outputs."""
        views = (self.requests[index].view for index in self.done)
        orders = [view.order for view in views if view and view.ablation]
        return digest(self.model.identity, [self.keys[index] for index in self.done], orders)

    def stack(self, reduce: Callable[[Any], Any] = np.asarray) -> Any:
        """Make an array with one row for each successful output, after `reduce`."""
        rows = np.empty((0, 0), np.float32)
        for row, index in enumerate(self.done):
            value = reduce(self[index])
            if row == 0:
                rows = np.empty((len(self.done), *value.shape), np.float32)
            check_same_shape(self.model, self.requests[index].ability, rows.shape[1:], value.shape)
            rows[row] = value
        return rows


def check_same_shape(model: Model, ability: str, first: tuple[int, ...], other: tuple[int, ...]) -> None:
    """Refuse two outputs of one ability that differ in shape."""
    if first != other:
        raise RunError(
            f"{model.name}.{ability} returned shape {first} for one input and {other} for another. "
            "Its outputs need one shape, and its fingerprint must change when they do."
        )


@dataclass
class _OneShape:
    """Stops at the first output of another shape, and takes back the earlier ones, which may be wrong."""

    model: Model
    ability: str
    namespace: Namespace
    shape: tuple[int, ...] = ()
    keys: list[str] = field(default_factory=list)

    def check(self, key: str, value: Any) -> None:
        if not (self.ability.startswith("encode") and isinstance(value, np.ndarray)):
            return
        self.shape = self.shape or value.shape
        if value.shape != self.shape:
            for earlier in self.keys:
                self.namespace.discard(earlier)
        check_same_shape(self.model, self.ability, self.shape, value.shape)
        self.keys.append(key)


class InputOutputs(Mapping[str, Any]):
    """What a model's inputs give for one clip, read at each access."""

    def __init__(self, engine: Engine, model: Model, view: View) -> None:
        self._engine, self._model, self._view = engine, model, view

    def __iter__(self) -> Iterator[str]:
        return iter(self._model.inputs)

    def __len__(self) -> int:
        return len(self._model.inputs)

    def __getitem__(self, name: str) -> Any:
        source = self._model.inputs[name]
        outputs = self._engine.locate(source, _input_requests(source, self._view))
        return [outputs[index].text for index in outputs.done] if source.question else outputs[0]


class Engine:
    """Computes models' outputs and keeps them in the cache. It owns the decoders and any cluster."""

    def __init__(self, settings: EngineSettings) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)
        """Where the time went, by stage."""
        self.failed_clips: set[Clip] = set()
        """The clips of the requests that have failed since `start_run`."""
        self._cleanup = ExitStack()
        self.cache = self._cleanup.enter_context(Cache(settings.cache))
        self._pool = self._cleanup.enter_context(DecoderPool(settings.workers, settings.decode_timeout))
        self.file_hashes = FileHashes(self.cache, self._pool)
        self._executor = Executor(self._pool, settings.batch_size, self.seconds)
        self._writers = self._cleanup.enter_context(ThreadPoolExecutor(_WRITERS, "writer"))
        self._namespaces: dict[str, Namespace] = {}
        self._journal: ReplyJournal | None = None
        self._owes_replies = False
        self._cluster = None
        if settings.engine == "ray":
            cluster = load_tool("scale.ray_cluster:Cluster")(settings, self.file_hashes, self.seconds)
            self._cluster = self._cleanup.enter_context(cluster)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if self._journal and not (error or self._owes_replies):
            self._journal.clear()
        self._cleanup.close()

    def start_run(self) -> None:
        """Forget the last run's timings and failures."""
        self.seconds.clear()
        self.failed_clips.clear()

    def timing(self, stage: str) -> AbstractContextManager[None]:
        """Count the block's time towards this stage."""
        return timing(self.seconds, stage)

    def device_of(self, model: Model) -> str:
        """The kind of device that the model runs on: the actors', once there are any."""
        devices = (self._cluster and self._cluster.devices) or [model.device]
        return "+".join(sorted({device.partition(":")[0] for device in devices}))

    def namespace(self, model: Model) -> Namespace:
        """The model's folder in the cache."""
        if model.namespace_name not in self._namespaces:
            name = namespace_for(self.cache, model) if model.is_cacheable else model.namespace_name
            self._namespaces[model.namespace_name] = self.cache.namespace(
                name, model.name, lasting=model.is_cacheable
            )
        return self._namespaces[model.namespace_name]

    def compute(self, model: Model, requests: Sequence[Request], label: str = "") -> Outputs:
        """Make sure that the cache holds each request's output. All the requests are for one ability."""
        outputs = self._compute(model, requests, label)
        self.failed_clips.update(view.clip for index in outputs.failures if (view := requests[index].view))
        return outputs

    def _compute(self, model: Model, requests: Sequence[Request], label: str) -> Outputs:
        outputs = self.locate(model, requests)
        if model.inputs:
            views = [request.view for request in requests]
            outputs.failures.update(self.compute_inputs(model, views, label).failures)
        indices: dict[str, list[int]] = defaultdict(list)
        for index, key in enumerate(outputs.keys):
            if index not in outputs.failures:
                indices[key].append(index)
        work = [
            (key, _as_computed(requests[at[0]]))
            for key, at in indices.items()
            if not outputs.namespace.holds(key)
        ]
        hits = done = len(indices) - len(work)
        if not indices:
            return outputs
        description = f"{model.name}: {label or _LABELS.get(requests[0].ability, 'clips')}"
        shapes = _OneShape(model, requests[0].ability, outputs.namespace)
        with progress_bar(f"{hits:,} cached") as progress:
            progress(description, done, len(indices))
            for finished in self._execute_with_second_try(model, work) if work else ():
                for key, value in finished:
                    shapes.check(key, value)
                entries = [(key, requests[indices[key][0]], value) for key, value in finished]
                for (key, _), reason in zip(
                    finished, self._store_all(outputs.namespace, entries), strict=True
                ):
                    outputs.failures.update(dict.fromkeys(indices[key] if reason else (), reason or ""))
                done += len(finished)
                progress(description, done, len(indices))
        return outputs

    def compute_inputs(self, model: Model, views: Sequence[View | None], label: str = "") -> ComputedInputs:
        """Run the models that this one names."""
        failures: dict[int, str] = {}
        digests = []
        for source in model.inputs.values():
            owned = [(i, r) for i, view in enumerate(views) if view for r in _input_requests(source, view)]
            outputs = self.compute(source, [request for _, request in owned], label)
            failures |= {owned[index][0]: reason for index, reason in outputs.failures.items()}
            digests.append(outputs.digest)
        return ComputedInputs(failures, digest(digests))

    def compute_unstored(self, model: Model, requests: Sequence[Request], clips: Any) -> list[Any]:
        """Run the model on pixels that never come again, such as augmented ones, and store nothing.

        `clips` is a tensor on the model's device, with one clip a request. The outputs stay there too.
        """
        items = [BatchItem(clip, [request]) for clip, request in zip(clips, requests, strict=True)]
        return self._executor.run_on_device(model, items)

    def decode(
        self, function: Callable[..., Any], calls: Iterable[tuple[Any, ...]], ahead: int
    ) -> Iterator[Any]:
        """Yield each `function(clip, ...)` from the decoder processes, or a `VideoError` in its place."""
        return self._executor.decode(function, calls, ahead)

    def find_unreadable(self, model: Model, clips: Sequence[Clip], description: str) -> dict[int, str]:
        """Open each clip once, and say by index why some cannot be read. Readable ones are remembered."""
        namespace, reasons = self.namespace(model), {}
        self.file_hashes.compute(clip.path for clip in clips)
        keys = [digest("readable", self.file_hashes[clip.path], clip.span) for clip in clips]
        unknown = [index for index, key in enumerate(keys) if not namespace.holds(key)]
        results = self._pool.map(check_readable, ((clips[index],) for index in unknown))
        with progress_bar(transient=True) as progress:
            for done, (index, result) in enumerate(zip(unknown, results, strict=True), 1):
                if isinstance(result, VideoError):
                    reasons[index] = result.reason
                else:
                    namespace.put(keys[index], True)
                progress(description, done, len(unknown))
        return reasons

    def memo(self, model: Model, key: str, function: Callable[[], Any]) -> Any:
        """Return the value under `key` in the model's cache, after computing it if there is none."""
        return self.namespace(model).memo(key, function)

    def locate(self, model: Model, requests: Sequence[Request]) -> Outputs:
        """Compute the requests' cache keys, and no output. Only files that cannot be hashed have failed."""
        self.file_hashes.compute(request.view.clip.path for request in requests if request.view)
        # Requests share long tuples of texts, which are too slow to hash each time.
        digests = {at: digest(texts) for at, texts in {id(r.texts): r.texts for r in requests}.items()}
        keys, failures = [], {}
        for index, request in enumerate(requests):
            if request.view and isinstance(error := self.file_hashes[request.view.clip.path], VideoError):
                failures[index] = error.reason
            keys.append(self._key(model, _as_computed(request), digests[id(request.texts)]))
        return Outputs(model, self.namespace(model), requests, keys, failures)

    def _key(self, model: Model, request: Request, texts: str = "") -> str:
        view = request.view
        seen: list[Any] | None = None
        if view and model.inputs:
            seen = [
                (self._key(source, _as_computed(r)), r.view and r.view.order)
                for source in model.inputs.values()
                for r in _input_requests(source, view)
            ]
        elif view and view.is_blind:
            seen = (
                None
                if request.ability in QUESTION_ABILITIES
                else [_settings_digest(view.sampling, view.preprocess)]
            )
        elif view:
            seen = [self.file_hashes[view.clip.path], view.clip.span, shown_order(request, model)]
            seen.append(_settings_digest(view.sampling, view.preprocess))
            if view.ablation and view.ablation.change_pixels:
                seen.append({"pixels": (view.ablation.name, view.ablation.seed)})
            if view.square:
                seen.append({"square": view.square})
            if multi := view.multi:  # without its way of averaging, which changes no output
                seen.append({"view": (view.index, multi.clips, multi.crops, multi.mmaction2)})
        return digest(request.ability, seen, request.text, texts, model.fitted and model.fitted.name)

    def _execute_with_second_try(self, model: Model, work: Sequence[Work]) -> Iterator[Finished]:
        """Hold back the failures that may pass, and make those requests again after all the others."""
        if model.can("use_journal"):
            self._journal = self._journal or ReplyJournal(self.cache)
            model.adapter.use_journal(self._journal)
        failed: set[str] = set()
        for finished in self._execute(model, work):
            failed.update(key for key, value in finished if _is_transient(value))
            yield [(key, value) for key, value in finished if key not in failed]
        for finished in self._execute(model, [each for each in work if each[0] in failed]) if failed else ():
            self._owes_replies |= any(_is_transient(value) for _, value in finished)
            yield finished

    def _execute(self, model: Model, work: Sequence[Work]) -> Iterator[Finished]:
        # A fitted model, or one that reads other models' outputs, needs the cache, which only the driver has.
        if self._cluster and not (model.inputs or model.fitted):
            return self._cluster.run(model, work)
        return self._executor.run(model, work, lambda view: InputOutputs(self, model, view))

    def _store_all(
        self, namespace: Namespace, entries: Sequence[tuple[str, Request, Any]]
    ) -> list[str | None]:
        is_large = any(getattr(value, "nbytes", 0) > _LARGE_BYTES for _, _, value in entries)
        with self.timing("store"):
            return list(
                (self._writers.map if is_large else map)(
                    lambda entry: self._store(namespace, *entry), entries
                )
            )

    def _store(self, namespace: Namespace, key: str, request: Request, value: Any) -> str | None:
        """Returns the reason, if there is nothing to store."""
        if isinstance(value, Failure):
            return value.reason or "the request failed"
        if request.view and self.file_hashes.has_changed(request.view.clip.path):
            return "it changed during the run"
        namespace.put(key, vars(value) if isinstance(value, Reply) else value)
        return None


@dataclass(frozen=True)
class ComputedInputs:
    """What came of running the models that feed another."""

    failures: dict[int, str]
    """By the index of the view."""
    digest: str


_settings_digest = lru_cache(maxsize=64)(digest)


def _is_transient(output: Any) -> bool:
    return isinstance(output, Failure) and output.transient


def _is_reindexed(request: Request) -> bool:
    """A frame's features do not depend on its neighbours, so an ablation only picks among cached rows."""
    view = request.view
    return bool(
        request.ability == "encode_frames"
        and view
        and view.ablation
        and not (view.is_blind or view.ablation.change_pixels)
        and view.sampling.window == 1
    )


def _as_computed(request: Request) -> Request:
    return replace(request, view=request.view.intact) if request.view and _is_reindexed(request) else request


def _input_requests(source: Model, view: View) -> list[Request]:
    own = source.view(view.clip, view.ablation)
    assert own is not None
    own = replace(own, multi=view.multi, index=view.index)
    if source.question is None:
        return [Request("encode_frames", own)]
    return [Request("generate", replace(own, only=i), source.question) for i in range(own.sampling.count)]
