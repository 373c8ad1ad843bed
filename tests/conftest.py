import json
import os
from dataclasses import dataclass

import pytest
from hypothesis import settings

from fibbench.cli import main

pytest_plugins = ["support.fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


def why_no_cuda():
    import torch

    return None if torch.cuda.is_available() else f"torch {torch.__version__} sees no CUDA device"


def pytest_configure(config):
    """Whoever asks for the CUDA tests alone must not see them pass by being skipped."""
    if config.option.markexpr == "cuda" and (reason := why_no_cuda()):
        raise pytest.UsageError(f"The CUDA tests need an NVIDIA GPU, and {reason}.")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and (reason := why_no_cuda()):
        pytest.skip(reason)


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def lines(self):
        assert self.code == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def json(self):
        (only,) = self.lines
        return only


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    """Keeps every test away from the user's cache, data and results."""
    monkeypatch.setenv("FIBBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("FIBBENCH_DATA", str(tmp_path / "datasets"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, which spares it the import of torch."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([os.fspath(a) if isinstance(a, os.PathLike) else str(a) for a in arguments])
        captured = capsys.readouterr()
        assert "Traceback" not in captured.err
        assert "Add --debug to see" not in captured.err, captured.err
        return Result(ended.value.code or 0, captured.out, captured.err)

    return run
