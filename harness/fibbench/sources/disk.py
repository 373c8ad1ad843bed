"""What downloading and unpacking share: the check of free space, and progress in bytes."""

from __future__ import annotations

import math
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.filesize import decimal

from fibbench.errors import RunError
from fibbench.terminal import progress_bar

_MEGABYTE = 10**6


def check_space(folder: Path, needed: int, purpose: str) -> None:
    """Raise `RunError` unless the folder's disk has this many bytes free."""
    usage = shutil.disk_usage(folder)
    if usage.total and usage.free < needed:  # Some network file systems report no size at all.
        raise RunError(
            f"{purpose} needs {decimal(needed)}, and the disk of {folder} has {decimal(usage.free)} free.\n"
            "Free some space and run the command again, or choose another folder with --data."
        )


@contextmanager
def byte_progress(description: str) -> Iterator[Callable[[int, int | None], None]]:
    """Yield a function of the bytes done and the bytes in all, which may be unknown."""
    with progress_bar(transient=True) as update:

        def report(done: int, total: int | None) -> None:
            in_all = total or done + _MEGABYTE
            update(f"{description} (MB)", math.ceil(done / _MEGABYTE), math.ceil(in_all / _MEGABYTE))

        yield report
