"""`fibbench check-adapter`, on adapters that each have one fault."""

import itertools
import json
import sys
from typing import Literal

import numpy as np
import pytest

from fibbench import Failure, Input, Question, Reply

_tickets = itertools.count()


class Sound:
    frames = 2

    def fingerprint(self):
        return "1"

    def encode_videos(self, clips):
        return np.stack([clip.mean(axis=(0, 1, 2)) for clip in clips])


class Flat(Sound):
    def encode_videos(self, clips):
        return super().encode_videos(clips).ravel()


class NotANumber(Sound):
    def encode_videos(self, clips):
        return super().encode_videos(clips) * np.nan


class StacksClips(Sound):
    def encode_videos(self, clips):
        return np.stack(clips).mean(axis=(1, 2, 3))


class Noisy(Sound):
    def encode_videos(self, clips):
        return super().encode_videos(clips) + next(_tickets)


class CentresTheBatch(Sound):
    def encode_frames(self, frames):
        features = np.stack([frame.mean(axis=(0, 1)) for frame in frames])
        return features - features.mean(axis=0)


class UnmaskedPadding(Sound):
    def encode_texts(self, texts):
        longest = max(map(len, texts))
        return [[len(text) / longest, 1, 1] for text in texts]


class NarrowTexts(Sound):
    def encode_texts(self, texts):
        return [[len(text), 1] for text in texts]


class SoftmaxOverTexts(Sound):
    def score_pairs(self, clips, texts):
        return [np.array([len(text) for text in own]) / sum(map(len, own)) for own in texts]


class LateClasses(Sound):
    def load(self, device, dtype):
        self.names = ["a", "b", "c"]

    def class_names(self):
        return self.names

    score_classes = Sound.encode_videos


class RandomWeights(Sound):
    def load(self, device, dtype):
        self.offset = next(_tickets)

    def encode_videos(self, clips):
        return super().encode_videos(clips) + self.offset


class ClockFingerprint(Sound):
    def fingerprint(self):
        return str(next(_tickets))


class BrokenLoad(Sound):
    def load(self, device, dtype):
        raise KeyError("weights")


class Chatty(Sound):
    def generate(self, queries):
        return [Reply(f"answer {n}") for query in queries for n, _ in enumerate(query.questions)]


class NeedsAClip(Sound):
    def rank_answers(self, queries, candidates):
        return [[query.clip.mean()] * len(candidates) for query in queries for _ in query.questions]


class Inventive(Sound):
    def choose_answers(self, queries, candidates):
        return [Reply("purple") for query in queries for _ in query.questions]


class Unreachable(Sound):
    def generate(self, queries):
        return [Failure("no server") for query in queries for _ in query.questions]


class Describer(Sound):
    def generate(self, queries):
        return [Reply(str(np.sum(query.clip))) for query in queries for _ in query.questions]


class Learner:
    frames = 2

    def __init__(self):
        self.inputs = {
            "colour": Input("appearance"),
            "words": Input("faulty:Describer", question=Question("What is there?")),
        }
        self.counts = np.zeros(5)

    def fingerprint(self):
        return "1"

    def fit(self, training):
        assert all(example.inputs["colour"].shape == (2, 64) for example in training.examples)
        answers = [example.answer for example in training.examples]
        self.counts = np.array([answers.count(candidate) for candidate in training.candidates])
        np.save(training.folder / "counts.npy", self.counts)

    def restore(self, folder):
        self.counts = np.load(folder / "counts.npy")

    def rank_answers(self, queries, candidates):
        return [self.counts * len(set(query.clip["words"])) for query in queries for _ in query.questions]


class Forgetful(Learner):
    def restore(self, folder):
        pass


class IgnoresOptions(Sound):
    def __init__(
        self, scale=1.0, flip: bool = False, pool: Literal["a", "b"] = "a", text="", threads=1, port=80
    ):
        assert port == 80
        self.gain = scale + flip + (pool == "b") + len(text)

    def encode_videos(self, clips):
        return super().encode_videos(clips) * self.gain


class HeedsOptions(IgnoresOptions):
    def fingerprint(self):
        return str(self.gain)


@pytest.fixture
def check(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "faulty", sys.modules[__name__])

    def findings(name, *arguments):
        result = cli("check-adapter", f"faulty:{name}", "--json", *arguments)
        found = [json.loads(line) for line in result.out.splitlines()]
        failed = {f"{f['subject']} {f['check']}": f["detail"] for f in found if f["status"] == "failed"}
        assert result.code == (1 if failed else 0), result.err
        return failed, found

    return findings


@pytest.mark.parametrize("name", ["Sound", "Describer", "Learner", "HeedsOptions"])
def test_a_sound_adapter_passes(check, name):
    failed, found = check(name)
    assert not failed
    assert {"output", "determinism", "batch", "stable", "reload"} <= {finding["check"] for finding in found}


@pytest.mark.parametrize(
    ("name", "where", "words"),
    [
        ("Flat", "encode_videos output", "shape (9,)"),
        ("NotANumber", "encode_videos output", "NaN"),
        ("StacksClips", "encode_videos output", "same shape"),
        ("Noisy", "encode_videos determinism", "eval()"),
        ("CentresTheBatch", "encode_frames batch", "across the batch"),
        ("UnmaskedPadding", "encode_texts batch", "padding"),
        ("NarrowTexts", "encode_texts width", "2 wide but encode_videos gives 3"),
        ("SoftmaxOverTexts", "score_pairs siblings", "beside others"),
        ("LateClasses", "score_classes output", "before load"),
        ("RandomWeights", "model reload", "random"),
        ("ClockFingerprint", "fingerprint stable", "between instances"),
        ("BrokenLoad", "model setup", "`load`: KeyError"),
        ("Chatty", "generate siblings", "'answer 1' and 'answer 0'"),
        ("NeedsAClip", "rank_answers output", "NoneType"),
        ("Inventive", "choose_answers output", "'purple', which is not a candidate"),
        ("Unreachable", "generate output", "no server"),
        ("Forgetful", "model reload", "`restore`"),
    ],
)
def test_each_fault_is_found_and_nothing_else(check, name, where, words):
    failed, _ = check(name)
    assert list(failed) == [where]
    assert words in failed[where]


def test_a_fingerprint_must_follow_the_options_that_change_outputs(check):
    failed, found = check("IgnoresOptions")
    assert list(failed) == [f"fingerprint -M {change}" for change in ("scale=0.5", "flip=True", "pool=b")]
    assert [f["check"] for f in found if f["status"] == "skipped"] == ["-M text", "-M port"]
    assert "fingerprint -M text=abc" in check("IgnoresOptions", "--vary", "text=abc")[0]


def test_the_plain_report_and_wrong_input(cli, check):
    result = cli("check-adapter", "faulty:Noisy")
    assert result.code == 1
    assert "failed   encode_videos, determinism: The same batch, twice" in result.out
    assert result.out.startswith("faulty:Noisy: 2 passed, 1 failed, 0 skipped\n")
    for arguments, words in [
        (["moton"], "Did you mean motion"),
        (["motion", "--vary", "x=1"], "no option 'x'"),
    ]:
        result = cli("check-adapter", *arguments)
        assert (result.code, result.out) == (2, "")
        assert words in result.err


class Printing(Sound):
    def load(self, device, dtype):
        print("loading weights")

    def encode_videos(self, clips):
        print("encoding")
        return super().encode_videos(clips)


def test_what_an_adapter_prints_stays_out_of_the_json(check):
    failed, *_ = check("Printing")
    assert not failed
