"""Decoder processes that work ahead of the model, and are killed when one file takes too long.

They are plain subprocesses because `multiprocessing` would import the caller's script again in each, and
cannot end one call without ending the pool.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import LifoQueue
from typing import Any, Self

from fibbench.errors import RunError, VideoError
from fibbench.task import Clip
from fibbench.video.worker import attempt

_MOST_DEFAULT_WORKERS = 16
_PIPE_BYTES = 1 << 20


def default_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _MOST_DEFAULT_WORKERS)


class _Worker:
    """One process, started when it is first needed and again after it has died."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._retired = False

    def call(self, timeout: float, function: Callable[..., Any], clip: Clip, *arguments: Any) -> Any:
        # A process can die for reasons of its own, so a file is blamed only for the second death.
        for _ in range(2):
            process = self._process = self._process or self._start()
            assert process.stdin and process.stdout
            deadline = threading.Timer(timeout, process.kill)
            deadline.start()
            try:
                process.stdin.write(pickle.dumps((function, clip, *arguments)))
                process.stdin.flush()
                return pickle.load(process.stdout)
            except (EOFError, OSError, pickle.UnpicklingError):
                late = process.wait() is not None and deadline.finished.wait(0.2)
                self.stop()
                if late:
                    return VideoError(clip.path, f"it was not read within {timeout:g} s (--decode-timeout)")
            finally:
                deadline.cancel()
        return VideoError(clip.path, f"it crashed the decoder (exit status {process.returncode})")

    def retire(self) -> None:
        self._retired = True
        if process := self._process:
            process.kill()

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()

    def _start(self) -> subprocess.Popen[bytes]:
        if self._retired:
            raise RunError("The decoders have been shut down.")
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "fibbench.video.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            pipesize=_PIPE_BYTES,
            start_new_session=True,  # Ctrl-C is for the driver, which then ends its decoders
        )


class DecoderPool:
    def __init__(self, workers: int | None, timeout: float) -> None:
        self._timeout = timeout
        self._workers = [_Worker() for _ in range(default_workers() if workers is None else workers)]
        self._idle: LifoQueue[_Worker] = LifoQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(max(1, len(self._workers)), "decoder")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.retire()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.stop()

    def map(
        self, function: Callable[..., Any], calls: Iterable[tuple[Any, ...]], ahead: int = 0
    ) -> Iterator[Any]:
        """Yield `function(clip, ...)` for each call in order, or a `VideoError` in its place.

        `function` is a module-level function. Work starts at once, and stays `ahead` calls in front.
        """
        if not self._workers:
            return (attempt(function, *call) for call in calls)
        futures = (self._threads.submit(self._call, function, *call) for call in calls)
        window = range(ahead + 2 * len(self._workers))
        return self._in_order(deque(future for _, future in zip(window, futures, strict=False)), futures)

    @staticmethod
    def _in_order(started: deque[Future[Any]], later: Iterator[Future[Any]]) -> Iterator[Any]:
        while started:
            if (future := next(later, None)) is not None:
                started.append(future)
            yield started.popleft().result()

    def _call(self, *call: Any) -> Any:
        worker = self._idle.get()
        try:
            return worker.call(self._timeout, *call)
        finally:
            self._idle.put(worker)
