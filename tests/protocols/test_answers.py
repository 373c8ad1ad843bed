import numpy as np
import pytest

import fibbench
from fibbench import Failure, Reply
from fibbench.video import decoding
from support import plain_frames, write_video
from support.toys import COLOURS, Listed, colour_task, write_list

QUESTION = "She opens the _____ slowly."


class Looker:
    """Names the clip's colour, and remembers what it was asked."""

    def __init__(self):
        self.queries = []

    def fingerprint(self):
        return "1"

    def colours(self, queries):
        self.queries += queries
        seen = (
            None if q.clip is None else q.clip.mean((0, 1, 2)).argmax() for q in queries for _ in q.questions
        )
        return ["dark" if index is None else list(COLOURS)[index] for index in seen]

    def rank_answers(self, queries, candidates):
        return np.array([[colour == word for word in candidates] for colour in self.colours(queries)])

    def choose_answers(self, queries, candidates):
        return [Reply(colour) for colour in self.colours(queries)]

    def generate(self, queries):
        return [
            Reply(f"{c.title()}." if c != "blue" else "hard to say", c == "blue")
            for c in self.colours(queries)
        ]


@pytest.fixture
def ask(tmp_path):
    for name, colour in COLOURS.items():
        write_video(tmp_path / f"{name}.mp4", plain_frames(colour))
    rows = [
        {"id": f"{name}#{n}", "video": name, "target": name, "text": text}
        for name in COLOURS
        for n, text in enumerate(["a _____ wall", "it is _____"])
    ]
    write_list(tmp_path, "test", rows)
    write_list(
        tmp_path,
        "train",
        [{"id": str(n), "target": w, "text": "_____"} for n, w in enumerate(["red", "blue", "red"])],
    )
    return lambda model, **keywords: fibbench.evaluate(
        model, Listed("fill-in"), data=tmp_path, workers=0, **keywords
    )


def outcomes(run):
    return {row["video"]: (row["prediction"], row["rank"]) for row in run.samples.to_pylist()}


def test_rank_decodes_a_clip_once_for_all_its_questions(ask, monkeypatch):
    decoded, read = [], decoding.read_clip
    monkeypatch.setattr(decoding, "read_clip", lambda clip, *rest: decoded.append(clip) or read(clip, *rest))
    run = ask(model := Looker())
    assert len(decoded) == 3 and [len(query.questions) for query in model.queries] == [2, 2, 2]
    found = outcomes(run)
    assert (found["red"], found["blue"], found["green"][1]) == (("red", 1), ("blue", 1), None)
    assert run.setup.protocol.details == {"candidates": 2, "targets_off_list": 2}
    assert run.setup.resampled == "clips"


def test_choose_counts_a_reply_off_the_list_as_wrong(ask):
    run = ask(Looker(), protocol="choose")
    assert outcomes(run) == {"red": ("red", 1), "blue": ("blue", 1), "green": (None, None)}
    assert run.setup.protocol.details["off_list_percent"] == 33.33
    assert "top5" not in run.scores["full"]


def test_generate_counts_what_cannot_be_read(ask):
    run = ask(Looker(), protocol="generate")
    assert outcomes(run) == {"red": ("red", 1), "blue": (None, None), "green": ("green", 1)}
    details = run.setup.protocol.details
    assert (details["unreadable_percent"], details["cut_off_percent"], run.coverage["scored"]) == (
        33.33,
        33.33,
        6,
    )


def test_a_failed_request_is_neither_an_answer_nor_cached(ask):
    model = Looker()
    model.generate = lambda queries: [
        Failure("busy") if c == "red" else Reply(c) for c in model.colours(queries)
    ]
    with pytest.raises(fibbench.InputError, match=r"red#0: busy[\s\S]*--allow-missing"):
        ask(model, protocol="generate")
    assert ask(model, protocol="generate", allow_missing=True).coverage["unreadable"] == 2
    assert outcomes(ask(mended := Looker(), protocol="generate"))["red"] == ("red", 1)
    assert len(mended.queries) == 1


def test_a_blind_model_is_sent_no_images_and_a_single_frame_once(ask):
    ask(Looker())
    ask(blind := Looker(), ablate="blind")
    assert blind.queries and all(query.clip is None for query in blind.queries)
    ask(glancing := Looker(), ablate="single-frame")
    assert {len(query.clip) for query in glancing.queries} == {1}


@pytest.mark.parametrize(("protocol", "top1"), [("rank", 100), ("choose", 100), ("generate", 200 / 3)])
def test_a_question_model_classifies_with_the_class_names(tmp_path, protocol, top1):
    colour_task(tmp_path)
    run = fibbench.evaluate(Looker(), Listed(), data=tmp_path, protocol=protocol, workers=0)
    assert run.scores["full"]["top1"]["value"] == pytest.approx(top1, abs=0.01)


@pytest.mark.parametrize("answer", ["ice cream", "u.s.", "3.5", "+"])
def test_an_exact_reply_is_right_though_training_never_had_it(tmp_path, answer):
    class Exact:
        frames = 0

        def generate(self, queries):
            return [Reply(f"{answer.upper()}\n") for query in queries for _ in query.questions]

    write_list(tmp_path, "train", [{"id": "0", "target": "door", "text": "_____"}])
    write_list(tmp_path, "test", [{"id": "1", "target": answer, "text": QUESTION}])
    run = fibbench.evaluate(Exact(), Listed("fill-in"), data=tmp_path, workers=0)
    assert run.scores["full"]["accuracy"]["value"] == 100
