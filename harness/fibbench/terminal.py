"""Warnings and progress bars. They go to stderr, which leaves stdout to the results."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, redirect_stdout
from itertools import islice
from typing import TypeVar

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    ProgressColumn,
    Task,
    TextColumn,
    TimeRemainingColumn,
)
from rich.text import Text

from fibbench.redaction import without_secrets

stderr = Console(stderr=True, highlight=False, markup=False, emoji=False)
stdout = Console(highlight=False, markup=False, emoji=False)

T = TypeVar("T")
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(text: str, style: str = "") -> Text:
    """Text to show, less any secrets. Neither markup nor escape sequences in it take effect."""
    return Text(_CONTROL_CHARACTERS.sub("\ufffd", without_secrets(text)), style=style)


def inform(message: str) -> None:
    stderr.print(plain(message), soft_wrap=True)


def warn(message: str) -> None:
    stderr.print(Text("Warning: ", style="yellow") + plain(message), soft_wrap=True)


def quietly(results: Iterator[T]) -> Iterator[T]:
    """Yield a job's results. What a model or a library prints while they are made goes to stderr."""
    with closing(results):  # type: ignore[type-var]
        while True:
            with redirect_stdout(sys.stderr):
                following = list(islice(results, 1))
            if not following:
                return
            yield following[0]


def first_few(names: Sequence[str], count: int = 5) -> str:
    more = f" and {len(names) - count:,} more" if len(names) > count else ""
    return ", ".join(names[:count]) + more


class _RateColumn(ProgressColumn):
    def render(self, task: Task) -> Text:
        speed = task.finished_speed or task.speed
        return Text(f"{speed:,.1f}/s" if speed else "")


@contextmanager
def progress_bar(note: str = "", *, transient: bool = False) -> Iterator[Callable[[str, int, int], None]]:
    """Yield a function of a description, the steps done and the steps in all."""
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        MofNCompleteColumn(),
        _RateColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        TextColumn(note, markup=False),
    )
    hidden = transient and not stderr.is_terminal
    with Progress(*columns, console=stderr, refresh_per_second=2, transient=transient, disable=hidden) as bar:

        def update(description: str, done: int, total: int) -> None:
            # The first call's steps were done earlier, so they stay out of the rate.
            task = bar.task_ids[0] if bar.task_ids else bar.add_task("", completed=done)
            bar.update(task, description=plain(description).plain, completed=done, total=total)

        yield update
