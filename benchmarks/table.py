"""Ratios, the results file and the Markdown table."""

from __future__ import annotations

import json
import os
import platform
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import median


@dataclass(frozen=True)
class Ratio:
    """The seconds of neighbouring runs, each of the first list over its partner in the second."""

    above: Sequence[float]
    below: Sequence[float]

    @property
    def each(self) -> list[float]:
        return [above / below for above, below in zip(self.above, self.below, strict=True)]

    @property
    def value(self) -> float:
        return median(self.each)

    def __str__(self) -> str:
        digits = 2 if self.value < 10 else 1
        spread = f"{min(self.each):.{digits}f} to {max(self.each):.{digits}f}"
        return f"{self.value:.{digits}f}x ({spread if len(self.each) > 1 else 'one pair'})"

    def times(self, above: str, below: str) -> str:
        return f"{above} {_duration(median(self.above))}, {below} {_duration(median(self.below))}"


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 1 else f"{1000 * seconds:.1f} ms"


@dataclass(frozen=True)
class Row:
    work: str
    target: str
    measured: str
    met: bool | None
    """Of the figure and its checks together; `None` if it could not be measured."""
    details: str = ""


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "transformers", "av"))
    threads = f", OMP_NUM_THREADS={count}" if (count := os.environ.get("OMP_NUM_THREADS")) else ""
    return (
        f"{model[1] if model else platform.machine()}, {cores} cores{threads}, {memory:.0f} GiB, "
        f"Python {platform.python_version()}, {libraries}"
    )


def append(path: Path, setting: str, name: str, rows: Iterable[Row]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        print(
            json.dumps({"setting": setting, "name": name, "rows": [asdict(row) for row in rows]}), file=file
        )


def markdown(path: Path, setting: str, names: Iterable[str]) -> str:
    """The latest rows of each name, among those measured in this setting."""
    entries = map(json.loads, path.read_text().splitlines() if path.exists() else ())
    latest = {entry["name"]: entry["rows"] for entry in entries if entry["setting"] == setting}
    verdicts = {True: "yes", False: "**no**", None: ""}
    lines = [
        f"| {row.work} | {row.target} | {row.measured} | {verdicts[row.met]} | {row.details} |"
        for row in (Row(**fields) for name in names for fields in latest.get(name, ()))
    ]
    return "\n".join(
        [f"{setting}.\n", "| Work | Target | Measured | Met | Details |", "| --- " * 5 + "|", *lines]
    )
