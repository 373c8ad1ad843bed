"""A task as large as Kinetics-400: the wait for the first batch, and the same command again."""

from __future__ import annotations

import io
import subprocess
import tarfile
import time
from pathlib import Path
from statistics import median

from benchmarks.bench import ROOT, Bench, BenchmarkError, Timed, run_command
from benchmarks.rows.scale import JOB
from benchmarks.table import Ratio, Row

_RELEASE = "c1aa66a"
_SOURCE_ROOTS = ("harness", "adapters", "tasks")
_LEAST_GAIN, _MOST_SECONDS = 5, 10


def measure(bench: Bench) -> list[Row]:
    count = 600 if bench.quick else 260_000
    return [_start(bench, count), _again(bench, count)]


def _start(bench: Bench, count: int) -> Row:
    data = bench.tiny_clips(count)
    waits = [_seconds_to_first_output(bench.new_folder(), data) for _ in range(bench.repeats)]
    return Row(
        f"From the start to the first batch, on {count:,} new videos",
        f"at most {_MOST_SECONDS} s",
        f"{median(waits):.1f} s ({min(waits):.1f} to {max(waits):.1f})",
        median(waits) <= _MOST_SECONDS,
        "until the first output is in the cache",
    )


def _seconds_to_first_output(folder: Path, data: Path) -> float:
    started = time.perf_counter()
    with subprocess.Popen(run_command(folder, *JOB, "--data", data), stderr=subprocess.DEVNULL) as process:
        try:
            # A model's folder has a hash for its name, and the others have words.
            while not any(folder.glob(f"cache/*/{'[0-9a-f]' * 32}/???/[!.]*")):
                if process.poll() is not None:
                    raise BenchmarkError(f"The run ended with the status {process.returncode} and no output.")
                time.sleep(0.1)
            return time.perf_counter() - started
        finally:
            process.kill()


def _again(bench: Bench, count: int) -> Row:
    data, folder, release = bench.tiny_clips(count), bench.new_folder(), _release_path(bench)
    bench.job("fill_cache", count, data, folder / "cache")
    rankings = set()

    def run(**environment: str) -> Timed:
        done = bench.fibbench(folder, *JOB, "--data", data, **environment)
        rankings.add(_ranks(done))
        return done

    run()  # it fits the probe
    pairs = [(run(PYTHONPATH=release), run()) for _ in range(bench.repeats)]
    ratio = Ratio(*([done.seconds for done in side] for side in zip(*pairs, strict=True)))
    same = len(rankings) == 1
    cached = not any("model" in done.setup["timings"] for pair in pairs for done in pair)
    details = (
        f"{ratio.times(_RELEASE, 'now')}; {'the same' if same else 'other'} ranks, "
        f"{'all' if cached else 'not all'} from one cache"
    )
    return Row(
        f"The same command again, on {count:,} videos",
        f"at least {_LEAST_GAIN}x as fast as {_RELEASE}",
        str(ratio),
        ratio.value >= _LEAST_GAIN and same and cached,
        details,
    )


def _ranks(run: Timed) -> tuple[float, ...]:
    """Read the ranks themselves, since the other columns of their file differ between releases."""
    import pyarrow.parquet as pq

    return tuple(pq.read_table(Path(run["run_dir"], "samples.parquet"))["rank"].to_pylist())


def _release_path(bench: Bench) -> str:
    """Unpack the earlier release's source from git, and return the PYTHONPATH that runs it."""
    archive = subprocess.run(["git", "archive", _RELEASE, *_SOURCE_ROOTS], cwd=ROOT, capture_output=True)
    if archive.returncode:
        raise BenchmarkError(f"It needs a clone with the commit {_RELEASE}.")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder := bench.new_folder(), filter="data")
    return ":".join(str(folder / root) for root in _SOURCE_ROOTS)
