"""The driver: it finds the requests that are not in the cache, and alone stores results."""

from __future__ import annotations

import os
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing
from functools import partial
from itertools import chain
from typing import Any, Self

from fibbench.engine.budget import BudgetSpentError, RequestBudget, is_counted_here
from fibbench.engine.cache import Cache, Namespace, ReplyJournal
from fibbench.engine.executor import Backend, Executor, Finished, Work, timing
from fibbench.engine.file_hashes import FileHashes
from fibbench.engine.frame_store import FrameStore
from fibbench.engine.identity import RequestKeys, model_identity
from fibbench.engine.models import Model, input_requests
from fibbench.engine.outputs import Outputs, check_same_shape
from fibbench.engine.requests import Request, View, as_computed
from fibbench.errors import StopRun, VideoError
from fibbench.files import digest
from fibbench.model import Failure, Reply
from fibbench.plugins import BACKENDS
from fibbench.settings import EngineSettings
from fibbench.task import Clip
from fibbench.terminal import progress_bar
from fibbench.video.decoding import check_readable
from fibbench.video.pool import DecoderPool

_WRITERS = 4
_LARGE_BYTES = 1 << 18
_LABELS = {"encode_texts": "texts", "cuts_short": "text lengths", "score_pairs": "pairs"}


Turns = Callable[[], Sequence[int]]
"""Gives each request's turn: lower ones are computed first. It is called only if there is work to do."""


class UnansweredError(StopRun):
    """A model has stopped, and the requests at these `indices` have no output. All the others are stored."""

    def __init__(self, reason: str, indices: Collection[int]) -> None:
        super().__init__(reason)
        self.indices = indices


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
        outputs = self._engine.locate(source, input_requests(source, self._view))
        return [outputs[index].text for index in outputs.done] if source.question else outputs[0]


class Engine:
    """Computes models' outputs and keeps them in the cache. It owns the decoders and any cluster."""

    def __init__(self, settings: EngineSettings, budget: RequestBudget | None = None) -> None:
        self.budget = budget or RequestBudget(settings.budget)
        self._spent_before = 0
        self.seconds: defaultdict[str, float] = defaultdict(float)
        """Where the time went, by stage."""
        self.failed_clips: set[Clip] = set()
        """The clips of the requests that have failed since `start_run`."""
        self._failures: defaultdict[str, dict[str, str]] = defaultdict(dict)
        """Why requests have failed since `start_run`, by model and key. They are not made again."""
        self._stops: dict[str, str] = {}
        """Why models have stopped since `start_run`. They are asked nothing more."""
        self._process = os.getpid()
        self._cleanup = ExitStack()
        self.cache = self._cleanup.enter_context(Cache(settings.cache))
        self._pool = self._cleanup.enter_context(DecoderPool(settings.workers, settings.decode_timeout))
        self.file_hashes = FileHashes(self.cache, self._pool)
        self.frames = FrameStore(self.cache, self.file_hashes, self._pool, keep=settings.keep_frames)
        self.executor = Executor(
            self._pool, settings.batch_size, self.seconds, partial(InputOutputs, self), self.frames.access
        )
        """The backend that works in this process."""
        self._writers = self._cleanup.enter_context(ThreadPoolExecutor(_WRITERS, "writer"))
        self._journals: dict[str, ReplyJournal] = {}
        self._backend: Backend = self.executor
        if settings.engine != "local":
            cluster = BACKENDS.find(settings.engine)(settings, self.file_hashes, self.seconds)
            self._backend = self._cleanup.enter_context(cluster)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def start_run(self) -> None:
        """Forget the last run's timings, failures and stops."""
        self.seconds.clear()
        self.failed_clips.clear()
        self._failures.clear()
        self._stops.clear()
        self._spent_before = self.budget.spent

    @property
    def requests(self) -> int:
        """How many requests have been made since `start_run`."""
        return self.budget.spent - self._spent_before

    def timing(self, stage: str) -> AbstractContextManager[None]:
        """Count the block's time towards this stage."""
        return timing(self.seconds, stage)

    def device_of(self, model: Model) -> str:
        """Name the kinds of device that the model runs on."""
        return "+".join(sorted({device.partition(":")[0] for device in self._backend.devices(model)}))

    def namespace(self, model: Model) -> Namespace:
        """The model's folder in the cache."""
        is_paid = model.can("use_journal")
        identity = model_identity(model)
        return self.cache.namespace(identity, model.name, lasting=model.is_cacheable, paid=is_paid)

    def compute(
        self, model: Model, requests: Sequence[Request], label: str = "", turns: Turns | None = None
    ) -> Outputs:
        """Make sure that the cache holds each request's output. All the requests are for one ability."""
        outputs = self._unkeyed(model, requests)
        if model.inputs:
            views = [request.view for request in requests]
            failures, _ = self.compute_inputs(model, views, label, turns)
            outputs.failures.update(failures)
        with closing(self._keyed_parts(outputs, turns)) as parts:
            self._fill(outputs, parts, label, turns)
        self.failed_clips.update(view.clip for index in outputs.failures if (view := requests[index].view))
        return outputs

    def _unkeyed(self, model: Model, requests: Sequence[Request]) -> Outputs:
        def fill(outputs: Outputs) -> None:
            if os.getpid() == self._process:  # a forked reader has no decoders, and would wait for ever
                self._fill(outputs, iter([range(len(outputs))]), "damaged or lost entries")

        return Outputs(model, self.namespace(model), requests, [""] * len(requests), {}, fill)

    def _keyed_parts(
        self, outputs: Outputs, turns: Turns | None = None
    ) -> Generator[Sequence[int], None, None]:
        """Give the requests their keys as their files are hashed, and yield the indices of each part."""
        requests, hashes = outputs.requests, self.file_hashes
        key_of = RequestKeys(outputs.model, hashes)

        def keyed(indices: Sequence[int]) -> Sequence[int]:
            for index in indices:
                view = requests[index].view
                if view and isinstance(error := hashes[view.clip.path], VideoError):
                    outputs.failures[index] = error.reason
                outputs.keys[index] = key_of(requests[index])
            return indices

        unhashed = hashes.likely_new([request.view.clip.path for request in requests if request.view])
        if not unhashed:
            yield keyed(range(len(requests)))
            return
        queue = deque(_in_turn(range(len(requests)), turns))
        wanted = {index: view.clip.path for index in queue if (view := requests[index].view)}
        awaited = set(unhashed)
        in_turn = [path for path in dict.fromkeys(wanted.values()) if path in awaited]
        with closing(hashes.in_background(in_turn)) as parts:
            for paths in parts:
                awaited.difference_update(paths)
                ready = []
                while queue and wanted.get(queue[0]) not in awaited:
                    ready.append(queue.popleft())
                yield keyed(ready)

    def _fill(
        self, outputs: Outputs, parts: Iterator[Sequence[int]], label: str, turns: Turns | None = None
    ) -> None:
        """Compute and store the outputs that the cache lacks, unless the model stops first."""
        identity = model_identity(outputs.model)
        backlog = _Backlog(outputs, self._failures[identity], turns)
        reason = self._stops.get(identity)
        if reason is None:
            try:
                self._work_off(outputs, backlog, parts, label)
            except StopRun as stop:
                reason = stop.reason
                if not isinstance(stop, BudgetSpentError):  # what costs nothing may go on
                    self._stops[identity] = reason
        for part in parts:  # after a stop, the cache may still hold some of the later outputs
            backlog.add(part)
        if backlog.waiting:
            self._store_kept_replies(outputs, backlog)
        if backlog.waiting:
            raise UnansweredError(str(reason), list(chain(*backlog.waiting.values())))

    def _store_kept_replies(self, outputs: Outputs, backlog: _Backlog) -> None:
        """Look for earlier commands' replies to the questions that a stopped run has not reached."""
        model = outputs.model
        journal = self._journals.get(model.name)
        if journal and not journal.was_empty and model.can("use_budget"):
            work = [(key, outputs.requests[indices[0]]) for key, indices in backlog.waiting.items()]
            with self.budget.dry_run():
                self._store_batch(outputs, backlog, self.find_kept_replies(model, work))

    def find_kept_replies(self, model: Model, work: Sequence[Work]) -> Finished:
        """In a dry run, show a server's adapter the requests, and return the replies that it has kept."""
        kept = []
        done = 0
        with progress_bar(transient=True) as progress:
            for finished in self._execute(model, work):
                kept += [(key, value) for key, value in finished if isinstance(value, Reply)]
                done += len(finished)
                progress(f"{model.name}: looking for kept replies", done, len(work))
        return kept

    def _work_off(
        self, outputs: Outputs, backlog: _Backlog, parts: Iterator[Sequence[int]], label: str
    ) -> None:
        """Compute and store the outputs of one part of the requests after another."""
        model = outputs.model
        work = filter(None, map(backlog.add, parts))
        first = next(work, None)
        if first is None:  # all was cached, so there is no progress to show
            return
        ability = outputs.requests[0].ability
        description = f"{model.name}: {label or _LABELS.get(ability, 'clips')}"
        with progress_bar() as progress:

            def show() -> None:
                progress(description, backlog.done, backlog.total, f"{backlog.hits:,} cached")

            show()
            for finished in self._execute_with_second_try(model, chain([first], work)):
                backlog.check_shapes(finished)
                self._store_batch(outputs, backlog, finished)
                show()
            show()

    def compute_inputs(
        self, model: Model, views: Sequence[View | None], label: str = "", turns: Turns | None = None
    ) -> tuple[dict[int, str], str]:
        """Run the models that feed this one. Returns the failures by view, and a hash of the outputs."""
        failures: dict[int, str] = {}
        digests = []
        for source in model.inputs.values():
            owned = [(i, r) for i, view in enumerate(views) if view for r in input_requests(source, view)]
            owners = [index for index, _ in owned]
            own_turns = partial(_turns_of, owners, turns) if turns else None
            try:
                outputs = self.compute(source, [request for _, request in owned], label, own_turns)
            except UnansweredError as stop:
                raise UnansweredError(stop.reason, {owners[index] for index in stop.indices}) from None
            outputs.mend()  # now, since they are read while the model that they feed is at work
            failures |= {owned[index][0]: reason for index, reason in outputs.failures.items()}
            digests.append(outputs.digest)
        return failures, digest(digests)

    def find_unreadable(self, model: Model, clips: Sequence[Clip], description: str) -> dict[int, str]:
        """Open each clip once, and say by index why some cannot be read. Readable ones are remembered."""
        namespace = self.namespace(model)
        reasons = {}
        self.file_hashes.compute(clip.path for clip in clips)
        keys = [digest("readable", self.file_hashes[clip.path], clip.span) for clip in clips]
        absent = namespace.absent(keys)
        unknown = [index for index, key in enumerate(keys) if key in absent]
        results = self._pool.map(check_readable, ((clips[index],) for index in unknown))
        with progress_bar(transient=True) as progress:
            for done, (index, result) in enumerate(zip(unknown, results, strict=True), 1):
                if isinstance(result, VideoError):
                    reasons[index] = result.reason
                else:
                    namespace.put(keys[index], True)
                progress(description, done, len(unknown))
        return reasons

    def locate(self, model: Model, requests: Sequence[Request]) -> Outputs:
        """Compute the requests' cache keys, and no output. Only files that cannot be hashed have failed."""
        self.file_hashes.compute(request.view.clip.path for request in requests if request.view)
        outputs = self._unkeyed(model, requests)
        list(self._keyed_parts(outputs))
        return outputs

    def _execute_with_second_try(self, model: Model, parts: Iterable[Sequence[Work]]) -> Iterator[Finished]:
        """Hold back the failures that may pass, and make those requests again after all the others."""
        again: list[Work] = []
        for work in parts:
            failed: set[str] = set()
            for finished in self._execute(model, work):
                failed.update(key for key, value in finished if _is_transient(value))
                yield [(key, value) for key, value in finished if key not in failed]
            again += [each for each in work if each[0] in failed]
        yield from self._execute(model, again)

    def _execute(self, model: Model, work: Sequence[Work]) -> Iterator[Finished]:
        """Do as much of the work as the budget allows."""
        if not work:
            return
        if model.can("use_journal"):
            if model.name not in self._journals:
                self._journals[model.name] = ReplyJournal(self.cache, model.name)
            model.adapter.use_journal(self._journals[model.name])
        if model.can("use_budget"):
            model.adapter.use_budget(self.budget)
            for portion in self.budget.portions(work, model.spec.min_batch_size):
                yield from self.executor.run(model, portion)
            return
        allowed = self.budget.take(len(work)) if is_counted_here(model, work[0][1]) else len(work)
        # Only the driver has the cache, the journal and the budget.
        is_here = model.inputs or model.fitted or model.can("use_journal")
        if allowed:
            yield from (self.executor if is_here else self._backend).run(model, work[:allowed])
        if allowed < len(work):
            raise BudgetSpentError(self.budget.limit)

    def _store_batch(self, outputs: Outputs, backlog: _Backlog, finished: Finished) -> None:
        def store(key: str, value: Any) -> None:
            indices = backlog.waiting.pop(key)
            view = outputs.requests[indices[0]].view
            if isinstance(value, Failure):
                backlog.failures[key] = value.reason or "the request failed"
                outputs.failures.update(dict.fromkeys(indices, backlog.failures[key]))
            elif view and self.file_hashes.has_changed(view.clip.path):
                outputs.failures.update(dict.fromkeys(indices, "it changed during the run"))
            else:
                outputs.namespace.put(key, vars(value) if isinstance(value, Reply) else value)
                outputs.sound.add(key)

        values = dict(finished)
        is_large = any(getattr(value, "nbytes", 0) > _LARGE_BYTES for value in values.values())
        with self.timing("store"):
            list((self._writers.map if is_large else map)(store, values, values.values()))
        backlog.done += len(values)


class _Backlog:
    """Keeps track of the outputs that are still to be computed. Requests with one key count once."""

    def __init__(self, outputs: Outputs, failures: dict[str, str], turns: Turns | None) -> None:
        self.failures = failures
        """Why some keys have failed, in this or an earlier call."""
        self._turns = turns
        self.waiting: dict[str, list[int]] = {}
        """The indices of the requests that wait for each key."""
        self.hits = self.done = 0
        self.total = len(outputs)
        self._outputs = outputs
        self._seen: set[str] = set()
        self._shapes: dict[str, tuple[int, ...]] = {}

    def add(self, indices: Sequence[int]) -> list[Work]:
        """Take requests that have their keys, and return the work that they add."""
        outputs = self._outputs
        work = []
        keys = {outputs.keys[index] for index in indices if index not in outputs.failures}
        absent = outputs.namespace.absent(keys)
        new = keys - self._seen
        self._seen |= new
        for index in _in_turn(indices, self._turns) if absent else ():
            key = outputs.keys[index]
            if key in absent and key in self.failures:
                outputs.failures.setdefault(index, self.failures[key])
            if key in absent and index not in outputs.failures:
                if key not in self.waiting:
                    work.append((key, as_computed(outputs.requests[index])))
                self.waiting.setdefault(key, []).append(index)
        hits = len(new - absent)
        self.hits += hits
        self.done += hits
        self.total -= len(indices) - hits - len(work)
        return work

    def check_shapes(self, finished: Finished) -> None:
        """Stop at the first features of another shape, and take back the earlier ones, which may be wrong."""
        ability = self._outputs.requests[0].ability
        for key, value in finished:
            if ability.startswith("encode") and not isinstance(value, Failure):
                first = next(iter(self._shapes.values()), value.shape)
                if value.shape != first:
                    for earlier in self._shapes:
                        self._outputs.namespace.discard(earlier)
                check_same_shape(self._outputs.model, ability, first, value.shape)
                self._shapes[key] = first


def _in_turn(indices: Sequence[int], turns: Turns | None) -> Sequence[int]:
    return sorted(indices, key=turns().__getitem__) if turns else indices


def _turns_of(indices: Sequence[int], turns: Turns) -> list[int]:
    return list(map(turns().__getitem__, indices))


def _is_transient(output: Any) -> bool:
    return isinstance(output, Failure) and output.transient
