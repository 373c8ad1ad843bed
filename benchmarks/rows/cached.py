"""The UCF101 job again, with everything in the cache."""

from __future__ import annotations

from benchmarks import ucf_job
from benchmarks.bench import Bench
from benchmarks.table import Ratio, Row

_LEAST = 30


def measure(bench: Bench) -> list[Row]:
    runs = ucf_job.runs(bench)
    ratio = Ratio(ucf_job.seconds(runs["mteb"]), ucf_job.seconds(runs["again"]))
    same = all(a["scores"] == b["scores"] for a, b in zip(runs["default"], runs["again"], strict=True))
    details = f"{ratio.times('mteb', 'fibbench')}; {'the same' if same else 'other'} scores"
    target = f"at least {_LEAST}x as fast as mteb's first run"
    return [Row("The same command again", target, str(ratio), ratio.value >= _LEAST and same, details)]
