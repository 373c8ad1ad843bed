"""Sparing Python's garbage collector the objects that stand for a large dataset."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def building_lasting_objects() -> Iterator[None]:
    """Pause the collector for a block that builds many objects which all stay in use.

    It would search them again and again as they grow, which takes a fifth of a run that is all cached.
    """
    if not gc.isenabled() or gc.get_freeze_count():  # the caller manages the collector
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        # These two move everything to the oldest generation, which is seldom searched.
        gc.freeze()
        gc.unfreeze()
        gc.enable()
