"""Choosing the device and the number type, without importing torch where that can be helped."""

from __future__ import annotations

import platform
import re
import shutil
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from fibbench.errors import InputError


@cache
def resolve_device(wanted: str) -> str:
    wanted = wanted.lower()
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", wanted):
        raise InputError(f"--device must be auto, cpu, cuda, cuda:N or mps, not {wanted!r}.")
    if wanted == "cpu" or (wanted == "auto" and not _may_have_gpu()):
        return "cpu"
    import torch

    gpus, has_mps = torch.cuda.device_count(), torch.backends.mps.is_available()
    if wanted == "auto":
        return "cuda" if gpus and torch.cuda.is_available() else "mps" if has_mps else "cpu"
    if not (has_mps if wanted == "mps" else int(wanted.partition(":")[2] or 0) < gpus):
        raise InputError(f"--device {wanted} is not there: torch sees {gpus} CUDA devices. Try --device cpu.")
    return wanted


def resolve_dtype(wanted: str, device: str, supported: Sequence[str]) -> str:
    """The wanted type if the model takes it, else the first that it does take."""
    if wanted == "auto" and len(supported) > 1:
        wanted = _fastest_dtype(device)
    return wanted if wanted in supported else supported[0]


def keep_float32_whole(device: str, dtype: str) -> None:
    """cuDNN rounds to TF32 by default, and the outputs would share a cache key with the CPU's."""
    if device.startswith("cuda") and dtype == "float32":
        import torch

        torch.backends.cudnn.allow_tf32 = False


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"


def _may_have_gpu() -> bool:
    drivers = Path("/dev/nvidiactl").exists() or Path("/dev/kfd").exists() or shutil.which("nvidia-smi")
    return bool(drivers) or platform.system() == "Darwin"


def _fastest_dtype(device: str) -> str:
    if device.startswith("cuda"):
        import torch

        return "bfloat16" if torch.cuda.get_device_capability(device)[0] >= 8 else "float16"
    # Without these instructions bfloat16 is emulated, and slower than float32.
    cpu = Path("/proc/cpuinfo")
    native = device == "cpu" and cpu.exists() and re.search(r"\b(avx512|amx)_bf16\b", cpu.read_text())
    return "bfloat16" if native else "float32"
