"""Running decoder calls ahead of their reader, within a budget of bytes.

A clip's size is known only once its first frame is decoded. So each call starts with an allowance, and one
that needs more gives up at that frame, reports its size and is started again when that fits. The budget thus
covers the frames in the decoder processes too, and no decoder ever waits for room.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

from fibbench.video.resources import OverAllowanceError

_BUDGET_BYTES = 1 << 30
_RECENT_RESULTS = 16


@dataclass
class _Call:
    arguments: tuple[Any, ...]
    nbytes: int = 0
    """Its allowance while it runs, its result's size afterwards, or the size that it has asked for."""
    is_started: bool = False
    result: Future[Any] = field(default_factory=Future)


class ReadAhead(Iterator[Any]):
    """The results of `start(allowance, *arguments)`, in order, from at most `window` calls at a time.

    The call that the reader needs next is started even where it passes the budget.
    """

    def __init__(
        self, start: Callable[..., Future[Any]], calls: Iterable[tuple[Any, ...]], window: int, workers: int
    ) -> None:
        self._start, self._workers = start, workers
        self._later = (_Call(arguments) for arguments in calls)
        self._calls = deque(islice(self._later, window))
        self._recent_sizes: deque[int] = deque(maxlen=_RECENT_RESULTS)
        self._held = self._running = 0
        self._lock = threading.RLock()
        self._start_what_fits()

    def __next__(self) -> Any:
        if not self._calls:
            raise StopIteration
        result = self._calls[0].result.result()
        following = list(islice(self._later, 1))
        with self._lock:
            self._held -= self._calls.popleft().nbytes
            self._calls.extend(following)
        self._start_what_fits()
        return result

    def _start_what_fits(self) -> None:
        with self._lock:
            while self._running < self._workers:
                call = next((call for call in self._calls if not call.is_started), None)
                if call is None:
                    return
                allowance = call.nbytes or max([_BUDGET_BYTES // (2 * self._workers), *self._recent_sizes])
                if self._held + allowance > _BUDGET_BYTES and call is not self._calls[0]:
                    return
                call.is_started, call.nbytes = True, allowance
                try:
                    running = self._start(allowance, *call.arguments)
                except RuntimeError as error:  # the pool is shut down, or no thread can be started
                    call.result.set_exception(error)
                    continue
                self._held += allowance
                self._running += 1
                running.add_done_callback(partial(self._finish, call))

    def _finish(self, call: _Call, running: Future[Any]) -> None:
        with self._lock:
            self._held -= call.nbytes
            self._running -= 1
            try:
                result = running.result()
            except OverAllowanceError as error:
                call.is_started, call.nbytes = False, error.nbytes
            except Exception as error:
                call.result.set_exception(error)
                return
            else:
                call.nbytes = _size(result)
                self._held += call.nbytes
                call.result.set_result(result)
            self._recent_sizes.append(call.nbytes)
        self._start_what_fits()


def _size(result: Any) -> int:
    return sum(map(_size, result)) if isinstance(result, tuple) else getattr(result, "nbytes", 0)
