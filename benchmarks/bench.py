"""Running and timing processes.

The driver imports nothing heavy, since a child's peak of memory starts at its parent's.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
_NO_TELEMETRY = {"HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1", "OTEL_SDK_DISABLED": "true"}
# What the `fibbench` command sets for itself, so that a rival has the same advantage.
_REUSING_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(256 << 20), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}
_MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024


class BenchmarkError(Exception):
    """A row cannot be measured."""


@dataclass(frozen=True)
class Timed:
    seconds: float
    peak_bytes: int
    lines: list[Any]
    """The JSON objects that the process printed."""
    records: Sequence[Any] = ()
    """Of a `fibbench run`: its records, as they were when the process ended."""

    def __getitem__(self, key: str) -> Any:
        return self.lines[0][key]

    @property
    def setup(self) -> Any:
        """Of a `fibbench run`: the `setup` of its first record."""
        return self.records[0]["setup"]

    @property
    def clips(self) -> int:
        """Of a `fibbench run`: those that it trained on or scored."""
        return self["train_coverage"]["scored"] + self["coverage"]["scored"]

    @property
    def working_seconds(self) -> float:
        """Of a `fibbench run`: its time without imports, planning and loading the model."""
        timings = self.setup["timings"]
        return timings["total"] - timings.get("load", 0)


@dataclass(frozen=True)
class Bench:
    names: tuple[str, ...]
    data: Path
    scratch: Path
    repeats: int
    quick: bool
    rivals: Path | None
    ffmpeg: Path | None

    def dataset(self, name: str) -> Path:
        if not (self.data / name).is_dir():
            raise BenchmarkError(f"{self.data} has no folder {name}. Check --data.")
        return self.data / name

    @cache  # noqa: B019
    def tiny_clips(self, count: int) -> Path:
        """A folder of so many tiny videos, laid out as Kinetics-400."""
        self.job("tiny_clips", count, folder := self.new_folder())
        return folder

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def fibbench(self, folder: Path, *flags: object, **environment: str) -> Timed:
        """`fibbench run` on the CPU, with its cache and results in `folder`."""
        run = _timed(run_command(folder, *flags), **environment)
        records = [json.loads(Path(line["run_dir"], "run.json").read_bytes()) for line in run.lines]
        return replace(run, records=records)

    def job(self, module: str, *arguments: object) -> Timed:
        return _timed([sys.executable, "-m", f"benchmarks.jobs.{module}", *arguments])

    def rival(self, module: str, *arguments: object) -> Timed:
        if self.rivals is None:
            raise BenchmarkError("It needs --rivals: an environment with benchmarks/requirements.txt.")
        libraries = {"LD_LIBRARY_PATH": str(self.ffmpeg / "lib")} if self.ffmpeg else {}
        libraries |= _REUSING_ALLOCATOR
        libraries["PYTHONPATH"] = str(ROOT / "harness")
        python = self.rivals / "bin" / "python"
        return _timed([python, "-m", f"benchmarks.jobs.{module}", *arguments], **libraries)

    def around(self, short: Callable[[], Timed], long: Callable[[], Timed]) -> list[tuple[Timed, Timed]]:
        """`repeats` pairs of neighbours from short, long, short, ..., so that a long run serves twice."""
        runs = [(long if turn % 2 else short)() for turn in range(self.repeats + 1)]
        return [(runs[turn + turn % 2], runs[turn + 1 - turn % 2]) for turn in range(self.repeats)]


def run_command(folder: Path, *flags: object) -> list[str]:
    """The words of a `fibbench run` on the CPU, with its cache and results in `folder`."""
    places = "--cache", folder / "cache", "--results", folder / "results"
    return list(
        map(str, [sys.executable, "-m", "fibbench", "run", *flags, *places, "--device", "cpu", "--json"])
    )


def _timed(command: Sequence[object], **environment: str) -> Timed:
    words = [str(word) for word in command]
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        with subprocess.Popen(
            words, cwd=ROOT, stdout=output, stderr=errors, env=os.environ | _NO_TELEMETRY | environment
        ) as process:
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        output.seek(0)
        errors.seek(0)
        if status:
            raise BenchmarkError(
                f"{' '.join(words)} failed:\n{errors.read().decode(errors='replace')[-2000:]}"
            )
        lines = [json.loads(line) for line in output if line.startswith(b"{")]
    name = " ".join(words[2:6]).removeprefix("benchmarks.jobs.")
    print(f"{seconds:7.1f} s  {name}", file=sys.stderr)
    return Timed(seconds, usage.ru_maxrss * _MAXRSS_BYTES, lines)
