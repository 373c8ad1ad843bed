"""How each protocol averages `--views`, and the options of pooling and of the dual softmax."""

from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import rankdata

import fibbench
from fibbench import Input, load_run
from support import plain_frames, write_video
from support.toys import COLOURS, Frames, Listed, Tokens, colour_task, encoded, ranks, write_list

NAMES = [f"text{letter}" for letter in "abcdefghijkl"]
TEXTS = dict(zip(NAMES, np.random.default_rng(0).normal(size=(12, 3)), strict=True))
TABLE = np.array(list(TEXTS.values()))


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def colours(frames):
    return np.array([np.mean(frame, axis=(0, 1)) - 128 for frame in frames]) / 16


class Embedder:
    frames = 2

    def encode_frames(self, frames):
        return colours(frames)

    def encode_texts(self, texts):
        return [TEXTS[text] for text in texts]


class Scorer:
    frames = 2

    def score_pairs(self, clips, texts):
        return [
            [colours(clip).mean(0) @ TEXTS[t] for t in own] for clip, own in zip(clips, texts, strict=True)
        ]

    def rank_answers(self, queries, candidates):
        clips = [query.clip for query in queries for _ in query.questions]
        return self.score_pairs(clips, [candidates] * len(clips))

    def generate(self, queries):
        return ["texta" for query in queries for _ in query.questions]


class Reranker(Embedder, Scorer):
    pass


class Reader:
    frames = 2
    inputs = {"colour": Input(f"{__name__}:Embedder")}  # noqa: RUF012

    def rank_answers(self, queries, candidates):
        return [TABLE @ query.clip["colour"].mean(0) for query in queries for _ in query.questions]


@pytest.fixture
def videos(tmp_path):
    """One video of four random colours a text. Gives them as `(videos, the two clips, frames, 3)`."""
    generator = np.random.default_rng(1)
    for name in NAMES:
        frames = [plain_frames(colour, 1, 16)[0] for colour in generator.integers(30, 226, (4, 3))]
        write_video(tmp_path / f"{name}.mp4", frames, codec="ffv1")
    write_list(tmp_path, "test", [{"id": name, "target": name, "text": name} for name in NAMES])
    every = np.array([colours(fibbench.read_frames(tmp_path / f"{name}.mp4", 4)) for name in NAMES])
    return np.stack([every[:, 0::2], every[:, 1::2]], axis=1)


def found(model, protocol, views=None, **options):
    kind = "retrieval" if protocol == "retrieval" else "classification"
    options |= {"templates": "{}"} if protocol == "zero-shot" else {}
    run = fibbench.evaluate(
        model, Listed(kind), data=".", protocol=protocol, protocol_options=options, views=views, workers=0
    )
    return [ranks(run.summary)[name] for name in NAMES]


def own_ranks(scores):
    return np.diag(rankdata(-scores, axis=1)).tolist()


@pytest.mark.parametrize(("model", "protocol"), [(Scorer, "zero-shot"), (Scorer, "rank"), (Reader, "rank")])
def test_scores_are_averaged_as_probabilities_or_as_logits(videos, model, protocol):
    scores = videos.mean(2) @ TABLE.T
    probabilities, logits = own_ranks(softmax(scores, axis=2).mean(1)), own_ranks(scores.mean(1))
    assert found(model(), protocol, "2x1") == probabilities != logits
    assert found(model(), protocol, "2x1:logits") == logits


def test_retrieval_averages_pair_scores_as_they_are(videos):
    expected = own_ranks(TABLE @ videos.mean((1, 2)).T)
    assert found(Scorer(), "retrieval", "2x1") == expected != found(Scorer(), "retrieval")
    assert found(Reranker(), "retrieval", "2x1", rerank=12) == expected


@pytest.mark.parametrize("protocol", ["zero-shot", "retrieval"])
def test_embeddings_are_pooled_over_frames_and_then_over_views(videos, protocol):
    def expected(clips):
        cosines = unit(clips) @ unit(TABLE).T
        return own_ranks(cosines.T if protocol == "retrieval" else cosines)

    centres = videos[:, 1]
    plain, normalised = expected(centres.mean(1)), expected(unit(centres).mean(1))
    assert found(Embedder(), protocol) == normalised != plain
    assert found(Embedder(), protocol, normalise_frames=False) == plain
    assert found(Embedder(), protocol, "2x1") == expected(unit(unit(videos).mean(2)).mean(1)) != normalised


def test_the_dual_softmax_takes_a_scale(videos):
    cosines = unit(TABLE) @ unit(unit(videos[:, 1]).mean(1)).T
    at_1, at_5 = (own_ranks(cosines * softmax(scale * cosines, axis=0)) for scale in (1, 5))
    assert found(Embedder(), "retrieval", dual_softmax=True, dual_softmax_scale=1) == at_1 != at_5
    assert found(Embedder(), "retrieval", dual_softmax=True, dual_softmax_scale=5) == at_5
    for wrong in ({"dual_softmax_scale": 1}, {"dual_softmax": True, "dual_softmax_scale": 0}):
        with pytest.raises(fibbench.InputError, match="dual_softmax_scale"):
            found(Embedder(), "retrieval", **wrong)


def test_new_options_enter_a_record_only_when_they_are_changed(videos, cli):
    for options in ({"normalise_frames": True}, {"normalise_frames": False}):
        found(Embedder(), "retrieval", **options)
    runs = sorted(map(load_run, Path("results").rglob("run.json")), key=lambda run: len(run.setup.command))
    assert runs[0].setup.protocol.options == {"rerank": 0, "dual_softmax": False}
    assert "-P normalise_frames=false" in runs[1].setup.command
    assert "frames=False)" in cli("leaderboard", "--output", "-").out


def test_replies_cannot_be_averaged(videos):
    with pytest.raises(fibbench.InputError, match="generate has no way to average views"):
        found(Scorer(), "generate", "2x1")


@pytest.mark.parametrize("protocol", ["linear", "attentive", "videoglue"])
def test_a_probe_follows_most_of_the_crops_and_not_the_centre(tmp_path, protocol):
    colour_task(tmp_path, train=8, test=1)
    for (name, colour), other in zip(COLOURS.items(), ("green", "blue", "red"), strict=True):
        panels = [plain_frames(each) for each in (colour, COLOURS[other], colour)]
        write_video(tmp_path / f"test-{name}-0.mp4", np.concatenate(panels, axis=2))
    options = {} if protocol == "linear" else {"epochs": 20, "batch_size": 8, "learning_rate": 0.2}
    keywords = {"protocol": protocol, "protocol_options": options, "workers": 0, "dtype": "float32"}
    model, top1 = Tokens(), {}
    for views in (None, "1x3"):
        before = encoded()
        run = fibbench.evaluate(model, Listed(), data=tmp_path, views=views, **keywords)
        top1[views] = run.scores["full"]["top1"]["value"]
    assert top1 == {None: 0, "1x3": 100}
    assert encoded() - before == 9  # nothing is trained again


def test_views_go_through_decoders_shards_ablations_failures_and_sweeps(cli, tmp_path):
    command = ["--model", f"{Frames.__module__}:Frames", *colour_task(tmp_path / "data", train=2, test=2)]
    command += ["--views", "2 X 3", "--allow-missing", "--json", "--workers"]
    Path("data/test-red-0.mp4").write_text("no video")
    shards = [cli("run", *command, n, "--frames", 2, "--shard", f"{n}/2").json for n in (0, 1)]
    assert [sum(shard[key] for shard in shards) for key in ("requests", "failed")] == [6 + 6 * 6, 6]
    runs = cli("run", *command, 0, "--frames", 2, "--ablate", "all").lines
    assert encoded() == 2 * (6 + 5 * 6 + 1)  # the ablations add one grey clip
    assert (runs[0]["coverage"]["unreadable"], runs[0]["scores"]["full"]["top1"]["value"]) == (1, 100)
    assert load_run(runs[0]["run_dir"]).setup.frame_options == {"resize": "crop", "views": "2x3"}
    assert cli("sweep", *command, 0, "--frames", "1,2").lines[1]["id"] == runs[0]["id"]
