"""The BN-LSTM adapters through `fit`, `restore` and `rank_answers`."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

from fibbench import Example, InputError, Query, Question, RunError, Training
from fibbench_adapters.bnlstm import BnLstm2d, BnLstm2d3d, BnLstmText, training
from fibbench_adapters.bnlstm.network import video_steps
from support import REPOSITORY

FROZEN = REPOSITORY / "tests" / "frozen" / "bnlstm-v1"
ANSWERS = ["runs", "sits", "eats"]
FILLER = ["the", "a", "dog", "slowly", "there", "someone", ","]


def examples(count, seed):
    """The answer is told, with much noise, by the features alone."""
    random = np.random.default_rng(seed)
    made = []
    for answer in random.integers(3, size=count):
        before, after = (" ".join(random.choice(FILLER, random.integers(7))) for _ in range(2))
        inputs = {
            "googlenet": (random.normal(size=(4, 3)) + np.eye(3)[answer]).astype(np.float32),
            "c3d": random.normal(size=(4, 2)).astype(np.float32),
        }
        made.append(Example(f"{before} _____ {after}", ANSWERS[answer], inputs))
    return made


def constant_clips():
    """Features that stay the same through a clip and, like a ReLU network's, lie far from zero."""
    return [
        Example(e.question, e.answer, {name: rows[:1] + 10 for name, rows in e.inputs.items()})
        for e in examples(192, 1)
    ]


def fit(model, folder, seed=0, progress=lambda *_: None, start=None, train=None, device="cpu"):
    folder.mkdir(exist_ok=True)
    model.load(device, "float32")
    model.fit(Training(train or examples(192, 1), examples(40, 2), ANSWERS, seed, folder, progress, start))
    model.restore(folder)
    return model


def queries(made):
    return [Query(example.inputs, (Question(example.question, "blank"),)) for example in made]


def content(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def described(folder):
    return json.loads((folder / "model.json").read_text())


@pytest.mark.parametrize("adapter", [BnLstmText, BnLstm2d3d])
def test_predictions_are_the_same_for_batches_of_1_and_64(adapter, tmp_path):
    model, asked = fit(adapter(width=8, epochs=3), tmp_path), queries(examples(64, 3))
    together = model.rank_answers(asked, ANSWERS)
    alone = np.concatenate([model.rank_answers([query], ANSWERS) for query in asked])
    assert together.std(axis=0).min() > 1e-3
    np.testing.assert_allclose(alone, together, atol=1e-5)
    assert (alone.argsort() == together.argsort()).all()


def test_questions_of_one_clip_are_answered_as_if_alone_and_damaged_ones_too(tmp_path):
    model = fit(BnLstm2d3d(width=8, epochs=1), tmp_path)
    texts = ["no gap at all", "", "_____", "h_____s", "a _____ b _____", "the " * 300 + "_____"]
    questions = [Question(text, "blank") for text in texts]
    clips = [example.inputs for example in examples(2, 3)]
    together = model.rank_answers([Query(clips[0], questions[:4]), Query(clips[1], questions[4:])], ANSWERS)
    alone = [model.rank_answers([Query(clips[n // 4], (q,))], ANSWERS)[0] for n, q in enumerate(questions)]
    assert np.isfinite(together).all()
    np.testing.assert_allclose(alone, together, atol=1e-5)


@pytest.mark.parametrize(
    ("recipe", "seconds", "killed_at", "resumed_at"),
    [("default", 300, 7, 6), ("default", -1, 7, 7), ("paper", 300, 11, 8)],
)
def test_a_killed_fit_resumes_and_ends_with_the_same_bytes(
    recipe, seconds, killed_at, resumed_at, tmp_path, monkeypatch
):
    def build():
        return BnLstm2d3d(width=8, epochs=3, recipe=recipe)

    def kill(description, done, total):
        if done == killed_at:
            raise KeyboardInterrupt

    monkeypatch.setattr(training, "SECONDS_BETWEEN_CHECKPOINTS", seconds)
    fit(build(), tmp_path / "unbroken")
    with pytest.raises(KeyboardInterrupt):
        fit(build(), tmp_path / "killed", progress=kill)
    reports = []
    fit(build(), tmp_path / "killed", progress=lambda *report: reports.append(report))
    assert reports[0][1] == resumed_at
    assert reports[-1][1] == reports[-1][2]
    assert content(tmp_path / "killed") == content(tmp_path / "unbroken")
    assert set(content(tmp_path / "killed")) == {"model.json", "model.safetensors"}


@pytest.mark.cuda
def test_a_fit_on_a_gpu_resumes_and_answers_alike_on_a_cpu(tmp_path):
    def kill(description, done, total):
        if done == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(BnLstm2d3d(width=8, epochs=3), tmp_path / "killed", progress=kill, device="cuda")
    models = [fit(BnLstm2d3d(width=8, epochs=3), tmp_path / n, device="cuda") for n in ("killed", "unbroken")]
    on_cpu, asked = BnLstm2d3d(), queries(examples(8, 3))
    on_cpu.restore(tmp_path / "unbroken")
    for model in models:
        np.testing.assert_allclose(
            model.rank_answers(asked, ANSWERS), on_cpu.rank_answers(asked, ANSWERS), atol=1e-4
        )


def test_saved_statistics_are_those_of_the_saved_weights(tmp_path):
    fit(BnLstm2d3d(width=4, epochs=4, steps=1), tmp_path, train=(train := constant_clips()))
    saved = load_file(tmp_path / "model.safetensors")
    features = np.mean([video_steps(example.inputs, 1)[0] for example in train], axis=0)
    np.testing.assert_allclose(
        saved["video.input_norm.mean"][0], saved["video.input_weight"] @ features, atol=1e-4
    )


def test_another_seed_gives_another_model(tmp_path):
    for seed in (0, 1):
        fit(BnLstmText(width=4, epochs=1), tmp_path / str(seed), seed)
    assert content(tmp_path / "0")["model.safetensors"] != content(tmp_path / "1")["model.safetensors"]


def test_training_stops_early_and_keeps_the_best_epoch(tmp_path):
    model = fit(BnLstmText(width=8, epochs=200), tmp_path, train=examples(640, 1))
    history = described(tmp_path)["training"]["validation_accuracy"]
    assert len(history) == np.argmax(history) + 1 + 10  # 100 updates, at 10 an epoch
    assert history[-1] < max(history)
    validation = examples(40, 2)
    chosen = model.rank_answers(queries(validation), ANSWERS).argmax(axis=1)
    right = [ANSWERS[column] == example.answer for column, example in zip(chosen, validation, strict=True)]
    assert 100 * np.mean(right) == pytest.approx(max(history))


def test_init_text_starts_from_the_text_models_encoder(tmp_path):
    fit(BnLstmText(width=8, epochs=1), tmp_path / "text", seed=5)
    fit(BnLstm2d(width=8, epochs=1, init="text"), tmp_path / "video", start=tmp_path / "text")
    text, video = (load_file(tmp_path / name / "model.safetensors") for name in ("text", "video"))
    for name in ("embedding.weight", "before.input_weight", "after.recurrent_weight"):
        assert 0 < np.abs(text[name] - video[name]).max() < 0.01  # three small updates


def test_vocabularies_follow_the_papers_thresholds(tmp_path):
    counts = {"thrice": 3, "Four": 4, "fifty": 50, "often": 51}
    train = [Example(f"{word} _____", "runs") for word, count in counts.items() for _ in range(count)]
    for vocabulary in ("reduced", "full"):
        fit(BnLstmText(vocabulary, width=2, epochs=1), tmp_path / vocabulary, train=train)
    reduced, full = described(tmp_path / "reduced"), described(tmp_path / "full")
    assert set(reduced["words"]) == {"four", "fifty", "often", "runs"}
    assert set(reduced["outputs"]) == {"often", *ANSWERS}
    assert set(full["words"]) == {"thrice", "four", "fifty", "often", "runs"}
    assert set(full["outputs"]) == {"thrice", "four", "fifty", "often", *ANSWERS}


def test_steps_are_even_in_testing_and_random_but_ordered_in_training():
    inputs = {"b": np.arange(10.0)[:, None], "a": -np.arange(10.0)[:, None]}
    assert video_steps(inputs, 2).tolist() == [[-2, 2], [-7, 7]]
    assert video_steps(inputs, None)[:, 1].tolist() == list(range(10))
    random = np.random.default_rng(0)
    draws = np.array([video_steps(inputs, 3, random) for _ in range(50)])
    assert (draws[..., 0] == -draws[..., 1]).all()
    assert (np.diff(draws[..., 1]) >= 0).all()
    assert set(draws[..., 1].ravel()) == set(range(10))


def test_divergence_is_an_error_and_never_a_model(tmp_path):
    broken = [Example("a _____", "runs", {"googlenet": np.full((2, 2), np.inf, np.float32)})] * 20
    with pytest.raises(RunError, match="diverged at update 1"):
        fit(BnLstm2d(width=2), tmp_path, train=broken)
    assert not (tmp_path / "model.json").exists()


def test_the_frozen_model_still_gives_its_scores():
    model = BnLstm2d3d()
    model.restore(FROZEN)
    frozen = json.loads((FROZEN / "expected.json").read_text())
    clip = {name: np.array(rows, np.float32) for name, rows in frozen["clip"].items()}
    scores = model.rank_answers([Query(clip, (Question(frozen["question"], "blank"),))], ANSWERS)
    np.testing.assert_allclose(scores[0], frozen["scores"], atol=1e-5)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("model.json", b'{"version": 2}', "version 2.*Upgrade"),
        ("model.json", b"{", "damaged.*Delete"),
        ("model.safetensors", b"cut", "damaged.*Delete"),
    ],
)
def test_a_newer_or_damaged_model_is_refused(name, damage, message, tmp_path):
    folder = shutil.copytree(FROZEN, tmp_path / "model")
    (folder / name).write_bytes(damage)
    with pytest.raises(InputError, match=message):
        BnLstmText().restore(folder)
