"""`--ablate all` with a frame model.

The plain run and then `--ablate all` on its cache do all the work of the one command, and start twice. So
their sum is an upper bound, for which the model need not see every clip again.
"""

from __future__ import annotations

from benchmarks import ucf_job
from benchmarks.bench import Bench
from benchmarks.table import Ratio, Row

_MOST, _RECORDS = 1.3, 5


def measure(bench: Bench) -> list[Row]:
    runs = ucf_job.runs(bench)
    both = [a.seconds + b.seconds for a, b in zip(runs["default"], runs["ablations"], strict=True)]
    ratio = Ratio(both, ucf_job.seconds(runs["default"]))
    records = min(len(run.lines) for run in runs["ablations"])
    details = f"{ratio.times('a plain run and then its ablations', 'the plain run')}; {records} records"
    met = ratio.value <= _MOST and records == _RECORDS
    return [Row("`--ablate all`, frame model", f"at most {_MOST}x one plain run", str(ratio), met, details)]
