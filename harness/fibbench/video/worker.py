"""A decoder process: it runs the pickled calls that arrive on stdin, and answers on stdout."""

from __future__ import annotations

import errno
import os
import pickle
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from fibbench.errors import RunError, VideoError
from fibbench.task import Clip
from fibbench.video.resources import MACHINE_LIMITS, OverAllowanceError, allowance

STARTED = "started"
"""Sent before each answer, once the call's modules are imported and only the file is left to read."""


def attempt(function: Callable[..., Any], clip: Clip, *arguments: Any) -> Any:
    """Return the function's result, or the `VideoError` of a bad file. Any other failure is a `RunError`."""
    try:
        return function(clip, *arguments)
    except VideoError as error:
        return error
    except OverAllowanceError:
        raise
    except MemoryError as error:
        raise out_of_memory(clip) from error
    except OSError as error:
        if error.errno == errno.ENOMEM:
            raise out_of_memory(clip) from error
        if error.errno in MACHINE_LIMITS:
            raise RunError(f"{clip.path} was not read: {error.strerror}. Try fewer --workers.") from error
        return VideoError(clip.path, str(error.strerror or error).lower())
    except Exception as error:
        raise RunError(
            f"The decoder failed on {clip.path} with {type(error).__name__}: {error}\n"
            "This is a fault of fibbench or its installation, not of the video. "
            "--workers 0 --debug shows the traceback."
        ) from error


def out_of_memory(clip: Clip, what: str = "ran out of memory") -> RunError:
    return RunError(
        f"The decoder {what} while it read {clip.path}. Give the job more memory, or use fewer --workers. "
        "The same command resumes."
    )


def _exit_when_orphaned(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def main() -> None:
    threading.Thread(target=_exit_when_orphaned, args=[os.getppid()], daemon=True).start()
    # What a library prints must not end up among the answers.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def send(message: Any) -> None:
        pickle.dump(message, answers, pickle.HIGHEST_PROTOCOL)
        answers.flush()

    try:
        while True:
            nbytes, *call = pickle.load(sys.stdin.buffer)
            allowance.set(nbytes)
            send(STARTED)
            try:
                send(attempt(*call))
            except (RunError, OverAllowanceError) as error:
                send(error)
    except (EOFError, BrokenPipeError):
        os._exit(0)


if __name__ == "__main__":
    main()
