"""The runs that four targets share: DINOv2-small and a linear probe on the UCF101 sample."""

from __future__ import annotations

from collections import defaultdict
from functools import cache
from pathlib import Path

from benchmarks.bench import Bench, Timed

CHECKPOINT, FRAMES = "facebook/dinov2-small", 8
# The bare passes all do the same work, so a share of them stands for the whole.
_BARE_SHARE = 0.25


def has_bfloat16() -> bool:
    from fibbench.engine.hardware import resolve_dtype

    return resolve_dtype("auto", "cpu", ("float32", "bfloat16")) == "bfloat16"


@cache
def runs(bench: Bench) -> dict[str, list[Timed]]:
    """Each side that the chosen targets need, once a round. `default` is `float32` without bfloat16."""
    data = _few_clips(bench) if bench.quick else bench.dataset("ucf101-sample")
    job = "--model", "dinov2", "--task", "ucf101", "--data", data, "--frames", FRAMES
    clips, names = len(list(data.glob("UCF-101/*/*"))), set(bench.names)
    against_mteb = bool(names & {"first-run", "cached"})
    # Untimed: downloads the weights, and brings the libraries into the page cache.
    bench.job("bare_forward", CHECKPOINT, FRAMES, 1)
    if against_mteb:
        bench.rival("mteb_ucf", "--imports-only")

    sides: dict[str, list[Timed]] = defaultdict(list)
    for _ in range(bench.repeats):
        if against_mteb:
            sides["mteb"].append(bench.rival("mteb_ucf", CHECKPOINT, FRAMES, data))
        folder = bench.new_folder()
        sides["default"].append(bench.fibbench(folder, *job))
        if has_bfloat16() and names & {"first-run", "overhead"}:
            sides["float32"].append(bench.fibbench(bench.new_folder(), *job, "--dtype", "float32"))
        elif not has_bfloat16():
            sides["float32"].append(sides["default"][-1])
        if "overhead" in names:
            sides["bare"].append(bench.job("bare_forward", CHECKPOINT, FRAMES, round(_BARE_SHARE * clips)))
        if "cached" in names:
            sides["again"].append(bench.fibbench(folder, *job))
        if "ablations" in names:
            sides["ablations"].append(bench.fibbench(folder, *job, "--ablate", "all"))
    return sides


def seconds(side: list[Timed]) -> list[float]:
    return [run.seconds for run in side]


def right_clips(run: Timed) -> int:
    full = run["scores"]["full"]
    return round(full["top1"]["value"] * full["n"] / 100)


def _few_clips(bench: Bench) -> Path:
    """The sample's layout, with one training clip and one test clip of each of two classes."""
    whole, few = bench.dataset("ucf101-sample"), bench.new_folder()
    lists = Path("ucfTrainTestlist")
    (few / lists).mkdir()
    (few / lists / "classInd.txt").symlink_to(whole / lists / "classInd.txt")
    for name in ("trainlist01.txt", "testlist01.txt"):
        by_class = {line.split("/")[0]: line for line in (whole / lists / name).read_text().splitlines()}
        lines = [by_class[label] for label in sorted(by_class)[:2]]
        (few / lists / name).write_text("\n".join(lines))
        for line in lines:
            clip = Path("UCF-101", line.split()[0]).with_suffix(".mp4")
            (few / clip).parent.mkdir(parents=True, exist_ok=True)
            (few / clip).symlink_to(whole / clip)
    return few
