"""Letting one forward pass on the CPU reuse the memory of the pass before."""

from __future__ import annotations

import ctypes
import os
import platform
import sys

# The parameters' numbers in glibc's malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
_MOST_SPARE_BYTES = 1 << 30
# Older versions of glibc refuse more than the second.
_LARGEST_REUSED_BYTES = 256 << 20, 32 << 20
_USERS_SETTINGS = "MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"


def reuse_freed_memory() -> None:
    """glibc hands each large tensor back to the kernel, which then has to map and zero its pages anew."""
    set_by_user = "glibc.malloc." in os.environ.get("GLIBC_TUNABLES", "") or any(
        name in os.environ for name in _USERS_SETTINGS
    )
    if set_by_user or sys.platform != "linux" or platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    if any(mallopt(_MMAP_THRESHOLD, size) for size in _LARGEST_REUSED_BYTES):
        mallopt(_TRIM_THRESHOLD, _MOST_SPARE_BYTES)
