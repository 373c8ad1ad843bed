"""What downloading and unpacking share: progress in bytes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fibbench.terminal import progress_bar

_MEGABYTE = 10**6


@contextmanager
def byte_progress(description: str) -> Iterator[Callable[[int, int | None], None]]:
    """Yield a function of the bytes done and the bytes in all, which may be unknown."""
    with progress_bar(transient=True) as update:

        def report(done: int, total: int | None) -> None:
            in_all = total or done + _MEGABYTE
            update(f"{description} (MB)", math.ceil(done / _MEGABYTE), math.ceil(in_all / _MEGABYTE))

        yield report
