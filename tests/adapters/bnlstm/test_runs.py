"""The fill-in-the-blank models through `fibbench run`."""

import json
import time
from pathlib import Path

import pytest

from support import real_data

SMALL = ["-M", "width=8", "-M", "epochs=1"]


@pytest.fixture
def run_demo(cli, demo_data):
    return lambda *a: cli("run", "--task", "demo-fib", "--data", demo_data, "--workers", 0, "--json", *a)


def accuracy(result):
    return result.json["scores"]["full"]["accuracy"]["value"]


def record(result):
    return json.loads((Path(result.json["run_dir"]) / "run.json").read_text())


def test_watching_beats_reading_by_20_points_and_blindness_takes_that_away(run_demo):
    video = ["--model", "bnlstm-2d", "-M", "features=appearance", "-M", "width=64", "--frames", 2]
    text, watching = run_demo("--model", "bnlstm-text", "-M", "width=64", "-M", "epochs=10"), run_demo(*video)
    assert 15 < accuracy(text) < 27  # chance among the words that fit the gap is 23.6
    assert accuracy(watching) >= 27 + 20
    assert "on appearance, in place of googlenet" in json.dumps(record(watching))
    blind = run_demo(*video, "--ablate", "blind")
    assert "Training" not in blind.err
    assert blind.lines[-1]["scores"]["full"]["accuracy"]["value"] < 27


def test_init_text_reuses_the_fitted_text_model(run_demo):
    assert "fitted bnlstm-text" in run_demo("--model", "bnlstm-text", *SMALL).err
    features = "features=appearance, fibbench_adapters.weightless:Appearance"
    result = run_demo("--model", "bnlstm-2d3d", *SMALL, "-M", "init=text", "-M", features, "--frames", 1)
    assert result.json["coverage"]["scored"] == 288
    assert "fitted bnlstm-2d3d" in result.err
    assert "fitted bnlstm-text" not in result.err


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("features=motion", "encode_frames"),
        ("features=appearance,", "-M features takes"),
        ("features=apearance", "Did you mean appearance"),
        ('feature_options={"c3d": {}}', "names c3d"),
        ('feature_options={"googlenet": {"checkpoint": "absent.pth"}}', "absent.pth is not a file"),
        ("width=0", "-M width must be"),
        ("recipe=mine", "'default' or 'paper'"),
    ],
)
def test_wrong_options_are_explained(option, message, run_demo):
    result = run_demo("--model", "bnlstm-2d", "-M", option)
    assert result.code == 2
    assert message in result.err


def test_text_models_need_no_videos(cli, tmp_path):
    for name, answers in (("training", "sits runs Runs runs sits eats"), ("test", "RUNS sits flies eats")):
        rows = [f"film{n},someone _____,{answer}" for n, answer in enumerate(answers.split())]
        (tmp_path / f"{name}.csv").write_text("\n".join(["video_id,question,answer", *rows]))
    task = ["--task", "moviefib", "--data", tmp_path, "--json"]
    scores = cli("run", "--model", "majority", *task).json["scores"]["full"]
    assert (scores["accuracy"]["value"], scores["top5"]["value"]) == (25, 75)
    assert cli("run", "--model", "bnlstm-text", *SMALL, *task).json["coverage"]["scored"] == 4


def test_majority_does_not_pass_the_first_class_off_as_the_commonest(cli, tmp_path):
    rows = ["a,train,apple", "b,train,pear", "c,train,pear", "d,test,pear"]
    (tmp_path / "fruit.csv").write_text("\n".join(["video,part,label", *rows]))
    columns = "".join(f'{name} = "{name}"\n' for name in ("video", "part", "label"))
    (tmp_path / "fruit.toml").write_text(f'version = 1\ntable = "fruit.csv"\n[columns]\n{columns}')
    result = cli("run", "--model", "majority", "--task", "fruit.toml")
    assert (result.code, "fill-in task" in result.err) == (2, True)


def test_a_sweep_counts_the_training_clips_and_not_the_validation_ones(cli, demo_data):
    task = ["--task", "demo-fib", "--data", demo_data]
    shown = cli("sweep", "--model", "bnlstm-text", *SMALL, *task, "--train-share", "0.25,1")
    rows = [line.split()[:2] for line in shown.out.splitlines() if "[" in line]
    assert rows == [["0.25", "24"], ["1", "96"]]


@pytest.mark.parametrize(
    "model", [["majority"], ["bnlstm-text", *SMALL], ["bnlstm-3d", *SMALL, "-M", "features=appearance"]]
)
def test_the_adapters_conform(model, cli):
    result = cli("check-adapter", *model)
    assert result.code == 0, result.out


def run_sample(cli, model):
    return cli(
        "run", "--model", model, "--task", "moviefib", "--data", real_data("moviefib-sample"), "--json"
    )


def test_majority_gives_the_samples_reference_figure(cli):
    assert accuracy(run_sample(cli, "majority")) == pytest.approx(2.3, abs=0.05)


@pytest.mark.real
def test_bnlstm_text_beats_a_plain_lstm_on_the_sample_within_ten_minutes(cli):
    started = time.monotonic()
    assert accuracy(run_sample(cli, "bnlstm-text")) > 17.2
    assert time.monotonic() - started < 600


@pytest.mark.real
def test_masked_lm_beats_word_counts_on_the_sample(cli):
    assert accuracy(run_sample(cli, "masked-lm")) > 11.7


@pytest.mark.real
def test_the_default_video_model_beats_the_text_model_on_the_demo(run_demo):
    watching = run_demo("--model", "bnlstm-2d", "-M", "features=appearance")
    assert accuracy(watching) >= accuracy(run_demo("--model", "bnlstm-text")) + 20
