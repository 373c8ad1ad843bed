"""A frame model's forward passes in float32, a clip at a time, and nothing else: CHECKPOINT FRAMES CLIPS."""

from __future__ import annotations

import json
import sys
import time

import torch
from transformers import AutoModel

from fibbench.cli.process import reuse_freed_memory

_SIDE = 224


@torch.inference_mode()
def main(checkpoint: str, frames: str, clips: str) -> None:
    model = AutoModel.from_pretrained(checkpoint, dtype=torch.float32).eval()
    reuse_freed_memory()  # or what a run gains by it would hide that run's overhead
    pixels = torch.randn(int(frames), 3, _SIDE, _SIDE)
    model(pixel_values=pixels[:1])
    started = time.perf_counter()
    for _ in range(int(clips)):
        model(pixel_values=pixels)
    print(json.dumps({"clip_seconds": (time.perf_counter() - started) / int(clips)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
