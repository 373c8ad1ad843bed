"""Stand-ins for the function that a decoder process runs."""

import errno
import os
import signal
import time

from fibbench.video.frames import read_clip
from support.toys import note


def fail(clip):
    """Fails in the way that the clip's name says."""
    note(name := clip.path.name)
    if name.startswith("SIG"):
        os.kill(os.getpid(), getattr(signal, name))
    if name.startswith("E"):
        raise OSError(getattr(errno, name), os.strerror(getattr(errno, name)))
    raise {"memory": MemoryError, "bug": KeyError}[name]


def wait_for_file(clip):
    note(f"waiting {os.getpid()}")
    while not clip.path.exists():
        time.sleep(0.01)
    return "read"


def first_frame_repeated(clip, count):
    frames = read_clip(clip, lambda _: [0] * count)
    note(f"decoded {frames.nbytes}")
    return frames
