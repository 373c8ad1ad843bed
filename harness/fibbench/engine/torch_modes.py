"""The torch settings that an adapter runs under. Each is put back afterwards for the caller."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any


@contextmanager
def evaluating(modules: Sequence[Any]) -> Iterator[None]:
    """Run without gradients, with these torch modules in eval mode."""
    torch = sys.modules.get("torch")
    with ExitStack() as restore:
        if torch:
            restore.enter_context(torch.no_grad())
        for root in modules:
            modes = [(module, module.training) for module in root.modules()]
            if any(training for _, training in modes):
                restore.callback(_restore_modes, root, modes)
                root.eval()
        yield


def _restore_modes(root: Any, modes: Sequence[tuple[Any, bool]]) -> None:
    # Some modules do more in `train` than set the flag, and a frozen part must stay frozen.
    root.train(True)
    for module, training in modes:
        if module.training != training:
            module.train(training)


@contextmanager
def without_tf32(device: str, dtype: str) -> Iterator[None]:
    """Keep float32 whole on CUDA, since its outputs share a cache key with the CPU's."""
    if not (device.startswith("cuda") and dtype == "float32"):
        yield
        return
    import torch

    cudnn: Any = torch.backends.cudnn
    matmul = torch.backends.cuda.matmul
    with ExitStack() as restore:
        for operation in (cudnn.conv, cudnn.rnn, matmul):
            restore.callback(setattr, operation, "fp32_precision", operation.fp32_precision)
        # torch keeps an older switch beside each, which cannot be read once the two disagree.
        with suppress(RuntimeError):
            restore.callback(setattr, cudnn, "allow_tf32", cudnn.allow_tf32)
        with suppress(RuntimeError):
            restore.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        cudnn.allow_tf32 = matmul.allow_tf32 = False
        for operation in (cudnn.conv, cudnn.rnn, matmul):
            operation.fp32_precision = "ieee"
        yield
