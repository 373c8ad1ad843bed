"""VideoMAE-base on a GPU: the engine's throughput beside the bare forward pass and the decoders' limit.

    python -m benchmarks.gpu FOLDER_OF_VIDEOS [--clips N] [--repeats N]

The weights are random, which does not change the time. Loading the model and hashing the files are not timed.
"""

from __future__ import annotations

import argparse
import json
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import av
import numpy as np
import torch
from transformers import VideoMAEConfig, VideoMAEModel

from fibbench import Clip
from fibbench.engine import Engine, Model, Request, open_model
from fibbench.engine.requests import Ability
from fibbench.errors import VideoError
from fibbench.settings import EngineSettings
from fibbench.video.decoding import decode
from fibbench.video.pool import DecoderPool, default_workers

_BATCH = 32
_WARM_UP_CLIPS = 256


def write_checkpoint(folder: Path) -> Path:
    VideoMAEModel(VideoMAEConfig()).save_pretrained(folder)
    processor = {
        "size": 224,
        "resample": 2,
        **dict.fromkeys(("do_resize", "do_center_crop", "do_normalize"), True),
        "image_mean": [0.485, 0.456, 0.406],
        "image_std": [0.229, 0.224, 0.225],
    }
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return folder


def write_cheap_video(path: Path) -> Path:
    """Sixteen plain frames, so that the model is the limit and not the decoders."""
    with av.open(path, "w") as output:
        stream = output.add_stream("mpeg4", rate=25, width=320, height=240)
        for shade in range(16):
            frame = av.VideoFrame.from_ndarray(np.full((240, 320, 3), 16 * shade, np.uint8), format="rgb24")
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return path


def distinct_copies(sources: Sequence[Path], count: int, folder: Path) -> list[Clip]:
    """Trailing bytes give each copy its own entry in the cache."""
    folder.mkdir()
    clips = [
        Clip(folder / f"{number}{source.suffix}")
        for number, source in enumerate(islice(cycle(sources), count))
    ]
    for number, (clip, source) in enumerate(zip(clips, cycle(sources))):
        clip.path.write_bytes(source.read_bytes() + number.to_bytes(4))
    return clips


def seconds_of(work: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    started = time.perf_counter()
    work()
    torch.cuda.synchronize()
    return time.perf_counter() - started


@torch.no_grad()
def bare_rate(model: Model, count: int) -> float:
    batch = torch.randn(_BATCH, 16, 3, 224, 224, device="cuda", dtype=getattr(torch, model.dtype))
    model.adapter.encode_videos(batch)
    calls = count // _BATCH
    return calls * _BATCH / seconds_of(lambda: [model.adapter.encode_videos(batch) for _ in range(calls)])


def decoding_rate(model: Model, clips: Sequence[Clip]) -> float:
    calls = [(clip, model.sampling, model.preprocess) for clip in clips]
    with DecoderPool(None, 300) as pool:
        _decode_all(pool, calls[:_WARM_UP_CLIPS])
        return len(clips) / seconds_of(lambda: _decode_all(pool, calls))


def _decode_all(pool: DecoderPool, calls: Sequence[tuple[Any, ...]]) -> None:
    for result in pool.map(decode, calls, ahead=2 * _BATCH):
        if isinstance(result, VideoError):
            raise SystemExit(str(result))


def engine_rate(model: Model, ability: Ability, clips: Sequence[Clip], cache: Path) -> float:
    requests = [Request(ability, model.view(clip)) for clip in clips]
    with Engine(EngineSettings(cache)) as engine:
        engine.locate(model, requests)
        engine.compute(model, requests[:_WARM_UP_CLIPS])
        engine.seconds.clear()
        seconds = seconds_of(
            lambda: engine.compute(model, requests[_WARM_UP_CLIPS:]).done[len(clips) - _WARM_UP_CLIPS - 1]
        )
        print(
            ability, f"{seconds:.1f} s", {stage: round(spent, 1) for stage, spent in engine.seconds.items()}
        )
    shutil.rmtree(cache)
    return (len(clips) - _WARM_UP_CLIPS) / seconds


def _spread(values: Sequence[float]) -> str:
    return f"{statistics.median(values):,.0f} ({min(values):,.0f} to {max(values):,.0f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path)
    parser.add_argument("--clips", type=int, default=4_352)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if options.clips < 2 * _WARM_UP_CLIPS:
        parser.error(
            f"--clips must be at least {2 * _WARM_UP_CLIPS}: the first {_WARM_UP_CLIPS} only warm up."
        )
    lines = [
        "| Videos | Output | Bare forward | Decoding alone | fibbench | % of the lower limit |",
        "| --- " * 6 + "|",
    ]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        model = open_model("videomae", {"checkpoint": write_checkpoint(scratch / "model")}, EngineSettings())
        model.load()
        kinds = {
            "real": sorted(path for path in options.videos.rglob("*") if path.is_file()),
            "cheap": [write_cheap_video(scratch / "cheap.avi")],
        }
        for kind, sources in kinds.items():
            clips = distinct_copies(sources, options.clips, scratch / kind)
            abilities: tuple[Ability, ...] = ("encode_videos", "encode_tokens")
            rounds = [
                (
                    bare_rate(model, len(clips) // 2),
                    decoding_rate(model, clips),
                    *(engine_rate(model, ability, clips, scratch / "cache") for ability in abilities),
                )
                for _ in range(options.repeats)
            ]
            bare, decoding, *ours = zip(*rounds, strict=True)
            for output, rates in zip(("pooled", "tokens"), ours, strict=True):
                shares = [
                    100 * rate / min(limits) for rate, *limits in zip(rates, bare, decoding, strict=True)
                ]
                lines.append(
                    " | ".join(["|", kind, output, *map(_spread, (bare, decoding, rates, shares))])[2:] + " |"
                )
    setting = f"{default_workers()} decoders, {model.dtype}, torch {torch.__version__}"
    print(f"Clips a second on {torch.cuda.get_device_name()}, {setting}")
    print("\n".join(lines))


if __name__ == "__main__":
    main()
