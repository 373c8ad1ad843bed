"""The two halves of `make test-gpu`, as far as a CPU can run them."""

import importlib
import subprocess
import sys

import pytest
import torch

from support import REPOSITORY


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY)
    return importlib.import_module("benchmarks.gpu")


def test_the_benchmark_prints_its_rows_and_computes_every_timed_clip(gpu, capsys, monkeypatch):
    runs, evaluate = [], gpu.Runs.evaluate
    monkeypatch.setattr(gpu.Runs, "evaluate", lambda *a, **k: runs.append(evaluate(*a, **k)) or runs[-1])
    assert gpu.main(["--device", "cpu", "--quick"]) == 0
    out = capsys.readouterr().out
    assert "these figures mean nothing" in out and "| 20 of 20 the same | yes |" in out
    assert "with kept frames, against the bare forward pass | at least 0.9x |" in out
    assert all(run.setup.timings["model"] > 0 for run in runs)
    decoding, kept = runs[3:5], runs[-2:]
    assert all("stored_frames" not in run.setup.timings for run in decoding)
    assert all("decode" not in run.setup.timings for run in kept)


def test_the_benchmark_fails_when_a_rank_differs(gpu, capsys, monkeypatch):
    passes, score = [], gpu.VideoMae.score_classes

    def upside_down_after_the_first_run(model, clips):
        passes.append(model)
        return score(model, clips) * (1 if model is passes[0] else -1)

    monkeypatch.setattr(gpu.VideoMae, "score_classes", upside_down_after_the_first_run)
    monkeypatch.setattr(gpu, "compare_throughput", lambda *_: [])
    assert gpu.main(["--device", "cpu", "--quick"]) == 1
    assert "| 0 of 20 the same | **no** |" in capsys.readouterr().out


@pytest.mark.skipif(torch.cuda.is_available(), reason="torch can use this machine's GPU")
def test_without_a_gpu_both_halves_fail(gpu, capsys):
    with pytest.raises(SystemExit, match="2"):
        gpu.main([])
    assert "sees no CUDA device" in capsys.readouterr().err
    command = [sys.executable, "-m", "pytest", "-m", "cuda"]
    tests = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert tests.returncode != 0 and "sees no CUDA device" in tests.stderr
