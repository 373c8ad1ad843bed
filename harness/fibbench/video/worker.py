"""A decoder process: it runs the pickled calls that arrive on stdin, and answers on stdout."""

from __future__ import annotations

import os
import pickle
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from fibbench.errors import VideoError
from fibbench.task import Clip


def attempt(function: Callable[..., Any], clip: Clip, *arguments: Any) -> Any:
    """The function's result, or the error that stands for this one file."""
    try:
        return function(clip, *arguments)
    except VideoError as error:
        return error
    except OSError as error:
        return VideoError(clip.path, str(error.strerror or error).lower())
    except Exception as error:
        return VideoError(clip.path, f"{type(error).__name__}: {error}")


def _exit_when_orphaned(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def main() -> None:
    threading.Thread(target=_exit_when_orphaned, args=[os.getppid()], daemon=True).start()
    # What a library prints must not end up among the answers.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    try:
        while True:
            pickle.dump(attempt(*pickle.load(sys.stdin.buffer)), answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()
    except (EOFError, BrokenPipeError):
        os._exit(0)


if __name__ == "__main__":
    main()
