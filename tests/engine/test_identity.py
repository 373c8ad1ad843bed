"""A score, and a cached output, belong to the weights and the code that made them."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import fibbench
from support import toys
from support.toys import colour_task, encoded, start

CLIPS = 21


@pytest.fixture
def evaluate(tmp_path):
    colour_task(tmp_path / "data")
    settings = {"data": tmp_path / "data", "workers": 0, "protocol_options": {"c": 100}}
    return lambda model, **more: fibbench.evaluate(model, toys.Listed(), **settings, **more)


def is_perfect(run):
    return run.scores["full"]["top1"]["value"] == 100


class FromFile(toys.MeanColour):
    """Its fingerprint forgets its weights."""

    def __init__(self, weights: str):
        self.path = weights

    def fingerprint(self):
        return "1"

    def load(self, device, dtype):
        self.weights = np.load(self.path)

    def encode_videos(self, clips):
        return super().encode_videos(clips) @ self.weights


@pytest.mark.parametrize("as_object", [False, True])
def test_a_rewritten_file_is_another_model(evaluate, as_object):
    runs = []
    for weights in (np.eye(3), np.zeros((3, 3)), np.eye(3)):
        np.save("last.npy", weights)
        options = {} if as_object else {"model_options": {"weights": "last.npy"}}
        runs.append(evaluate(FromFile("last.npy") if as_object else FromFile, **options))
    assert list(map(is_perfect, runs)) == [True, False, True]
    assert runs[0].id == runs[2].id != runs[1].id and encoded() == 2 * CLIPS


class Wrapper:
    def __init__(self, module):
        self.parts = {"net": module}

    def encode_videos(self, clips):
        return self.parts["net"](torch.tensor(np.stack([clip.mean((0, 1, 2)) for clip in clips])).float())


class Fingerprinted(Wrapper):
    def fingerprint(self):
        return "1"


def closure_over(module):
    class Closure:
        def encode_videos(self, clips):
            return Wrapper(module).encode_videos(clips)

    return Closure()


@pytest.mark.parametrize("wrap", [Wrapper, Fingerprinted, closure_over])
def test_three_checkpoints_in_one_module_give_three_records(evaluate, wrap):
    adapter, runs = wrap(module := torch.nn.Linear(3, 3, bias=False)), []
    for gain in (1, 2, 0, 1):
        module.load_state_dict({"weight": gain * torch.eye(3)})
        runs.append(evaluate(adapter))
    assert list(map(is_perfect, runs)) == [True, True, False, True]
    assert runs[0].id == runs[3].id and len(list(Path("results").rglob("run.json"))) == 3


def test_objects_without_a_fingerprint_keep_their_own_records_and_rows(evaluate, cli, monkeypatch):
    class Scaled:
        def __init__(self, gain):
            self.gain = gain

        def encode_videos(self, clips):
            return np.stack([clip.mean((0, 1, 2)) for clip in clips]) * self.gain * int(os.environ["GAIN"])

    monkeypatch.setenv("GAIN", "1")
    runs = [evaluate(Scaled(gain)) for gain in (1, 2, 1)]
    monkeypatch.setenv("GAIN", "0")  # nothing in the object shows this
    runs.append(evaluate(Scaled(1)))
    assert runs[0].id == runs[2].id and len({run.id for run in runs}) == 3
    assert len(cli("leaderboard", "--format", "csv").out.splitlines()) == 1 + 3


class Honest(FromFile):
    def __init__(self):
        self.path = "weights.npy"

    def fingerprint(self):
        return Path(self.path).read_bytes().hex()

    def load(self, device, dtype):
        if os.environ.get("TOY_TRAINER"):
            np.save(self.path, np.zeros((3, 3)))
        super().load(device, dtype)


class Forgetful(Honest):
    def __init__(self, weights: str = "weights.npy"):
        self.path = weights

    def fingerprint(self):
        return "1"


@pytest.mark.parametrize("model", [Honest, Forgetful])
def test_weights_replaced_before_they_are_read_are_refused(evaluate, monkeypatch, model):
    np.save("weights.npy", np.eye(3))
    with monkeypatch.context() as patch, pytest.raises(fibbench.RunError, match="changed between the start"):
        patch.setenv("TOY_TRAINER", "1")
        evaluate(model)
    assert encoded() == 0
    np.save("weights.npy", np.eye(3))
    assert is_perfect(evaluate(model))


def test_a_fingerprint_that_load_itself_changes_is_no_reason_to_refuse(evaluate):
    class Casting(toys.MeanColour):
        dtype = "as saved"

        def fingerprint(self):
            return self.dtype

        def load(self, device, dtype):
            self.dtype = dtype

    assert is_perfect(evaluate(Casting))


ADAPTER = """
import numpy as np
from support.toys import note

class Mine:
    {declarations}

    def fingerprint(self):
        return "1"

    def encode_videos(self, clips):
        from helper import GAIN

        note(f"encode {{len(clips)}}")
        return GAIN * np.stack([clip.mean((0, 1, 2)) for clip in clips])
"""


@pytest.fixture
def run_mine(tmp_path):
    task = colour_task(tmp_path / "data")
    Path("helper.py").write_text("GAIN = 1")
    Path("mine.py").write_text(ADAPTER.format(declarations="pass"))

    def run():
        shutil.rmtree("__pycache__", ignore_errors=True)
        out, _ = start(
            "run", "--model", "mine:Mine", *task, "--workers", 0, "-P", "c=9", "--json"
        ).communicate()
        return json.loads(out)["scores"]["full"]["top1"]["value"] == 100, encoded() // CLIPS

    return run


def test_an_edit_to_the_source_is_computed_again_and_a_comment_is_not(run_mine):
    assert run_mine() == (True, 1)
    Path("helper.py").write_text("# The gain.\nGAIN   =   1\n")
    assert run_mine() == (True, 1)
    Path("helper.py").write_text("GAIN = 0")
    assert run_mine() == (False, 2)


def test_a_code_version_stands_in_for_the_source(run_mine):
    for addition in ("", "; unused = 1"):
        Path("mine.py").write_text(ADAPTER.format(declarations=f"code_version = '1'{addition}"))
        assert run_mine() == (True, 1)


@pytest.mark.parametrize(
    ("newer", "computed", "warns"), [(None, False, False), ("source", False, True), ("weights", True, False)]
)
def test_outputs_cached_under_the_fingerprint_alone_are_taken_over(
    evaluate, monkeypatch, capsys, newer, computed, warns
):
    np.save("last.npy", np.eye(3))
    os.utime("last.npy", (1e6, 1e6))
    with monkeypatch.context() as patch:
        patch.setattr("fibbench.engine.dependencies.is_built_in", lambda _: True)
        evaluate(FromFile, model_options={"weights": "last.npy"})
    if newer == "source":
        for path in Path("cache").rglob("*"):
            os.utime(path, (2e6, 2e6))
    if newer == "weights":
        os.utime("last.npy", (3e9, 3e9))
    for _ in range(2):
        capsys.readouterr()
        evaluate(FromFile, model_options={"weights": "last.npy"})
        assert ("cache prune --model FromFile" in capsys.readouterr().err) == warns
    assert encoded() == CLIPS * (1 + computed)
