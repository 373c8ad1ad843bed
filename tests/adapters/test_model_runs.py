"""The built-in video and frame models, through the command line."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from fibbench import read_frames
from support import checkpoints, real_data
from support.adapters import error_share, made_up_frames, on_clip, opened

DIRECTIONS = ["up", "right", "left", "down"]
TINY = {
    "dinov2": checkpoints.dinov2,
    "siglip2": lambda folder: checkpoints.image_text_model(folder, "Siglip"),
    "resnet18": checkpoints.timm_model,
    "videomae": lambda folder: checkpoints.videomae(folder, DIRECTIONS),
    "timesformer": lambda folder: checkpoints.timesformer(folder, DIRECTIONS),
    "vjepa2": lambda folder: checkpoints.vjepa2(folder, DIRECTIONS),
    "videoprism": checkpoints.videoprism,
    "xclip": checkpoints.xclip,
    "open-clip": checkpoints.open_clip_model,
    "internvid": checkpoints.viclip,
    "videomae2": lambda folder: checkpoints.original_videomae(folder / "vit.pth"),
    "umt": lambda folder: checkpoints.original_videomae(folder / "vit.pth", tubelet=1),
}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return tmp_path_factory.mktemp("shared")


@pytest.fixture(scope="module")
def options(shared):
    """The -M flags of a model's tiny checkpoint."""
    made = {}

    def flags(name):
        if name not in made and name in TINY:
            made[name] = ["-M", f"checkpoint={TINY[name](shared / name)}"]
            made[name] += ["-M", "heads=2"] if name in ("videomae2", "umt") else []
        return made.get(name, [])

    return flags


@pytest.fixture
def run(cli, shared, options):
    def run(name, task, *arguments):
        common = ["--cache", shared / "cache", "--workers", 0, "--dtype", "float32", "--json"]
        return cli("run", "--model", name, *options(name), "--task", task, *common, *arguments)

    return run


def top1(summary, split="full"):
    return summary["scores"][split]["top1"]["value"]


def test_appearance_collapses_after_debiasing_and_motion_holds(run):
    appearance, motion = run("appearance", "demo").json, run("motion", "demo").json
    assert top1(appearance) > 65
    assert top1(appearance, "debiased") < 40, "chance is 25"
    assert min(top1(motion), top1(motion, "debiased")) > 95
    assert top1(run("motion", "demo", "--ablate", "reverse").lines[-1]) < 10
    assert top1(run("appearance", "demo", "--ablate", "reverse").lines[-1]) == top1(appearance)


def test_motion_has_a_feature_for_a_still_or_tiny_clip():
    still = np.repeat(made_up_frames(1, 5, 3), 8, axis=0)
    assert np.linalg.norm(on_clip(opened("motion"), "encode_videos", still)) > 0


@pytest.mark.parametrize("name", [*TINY, "appearance", "motion"])
def test_every_model_passes_check_adapter(cli, options, name):
    findings = cli("check-adapter", name, *options(name), "--json").lines
    assert {"batch", "reload", "stable"} <= {f["check"] for f in findings if f["status"] == "passed"}


@pytest.mark.parametrize("name", TINY)
def test_bfloat16_stays_near_float32(options, name):
    given = dict(flag.split("=") for flag in options(name)[1::2])
    whole, half = opened(name, **given), opened(name, "bfloat16", **given)
    ability = "encode_videos" if whole.can("encode_videos") else "encode_frames"
    frames = made_up_frames(whole.sampling.count)
    assert 0 < error_share(on_clip(half, ability, frames), on_clip(whole, ability, frames)) < 0.05


FEW = ("--limit", 8, "--train-per-class", 2)


@pytest.mark.parametrize(
    ("name", "task", "protocol", "arguments"),
    [
        ("videomae", "demo", "attentive", (*FEW, "-P", "epochs=2")),
        ("videomae", "demo", "videoglue", (*FEW, "-P", "epochs=2", "--protocol", "videoglue")),
        ("videomae", "demo", "linear", (*FEW, "--protocol", "linear")),
        ("videomae", "demo", "head", ("--limit", 8, "--protocol", "head")),
        *[(name, "demo", "linear", FEW) for name in ("dinov2", "resnet18")],
        *[
            (name, "demo", "attentive", (*FEW, "-P", "epochs=1"))
            for name in ("timesformer", "vjepa2", "videoprism", "videomae2", "umt")
        ],
        *[(name, "demo", "zero-shot", ("--limit", 8)) for name in ("xclip", "open-clip", "internvid")],
        *[
            (name, "demo-retrieval", "retrieval", ("--limit", 8))
            for name in ("xclip", "videoprism", "open-clip")
        ],
    ],
)
def test_a_tiny_checkpoint_runs(run, shared, name, task, protocol, arguments):
    summary = run(name, task, *arguments).json
    assert summary["protocol"].startswith(protocol)
    assert summary["coverage"]["scored"] == 8
    record = Path(summary["run_dir"], "run.json").read_text()
    assert "xxh3:" in record
    assert str(shared) not in record


def test_head_without_a_classifier_is_refused(cli, tmp_path):
    folder = checkpoints.videomae(tmp_path / "pretrained")
    result = cli(
        "run", "--model", "videomae", "-M", f"checkpoint={folder}", "--task", "demo", "--protocol", "head"
    )
    assert result.code == 2
    assert "has no classifier" in result.err


@pytest.mark.real
def test_dinov2_on_the_ucf101_sample(cli):
    import pyarrow.parquet

    data = real_data("ucf101-sample")
    command = ["run", "--model", "dinov2", "--task", "ucf101-utd", "--data", str(data), "--json"]
    command += ["--splits", str(data / "sample_splits.json")]
    summary = cli(*command).json
    rows = pyarrow.parquet.read_table(f"{summary['run_dir']}/samples.parquet").to_pylist()
    right = {row["id"]: row["rank"] == 1 for row in rows}
    debiased = json.loads((data / "sample_splits.json").read_text())["debiased"]
    drop = 100 * (np.mean(list(right.values())) - np.mean([right[key] for key in debiased]))
    assert len(right) == 34
    assert sum(right.values()) >= 25
    assert summary["drop"]["debiased"]["top1"]["value"] == pytest.approx(drop, abs=0.01)

    without_transformers = (
        "import sys; sys.modules['transformers'] = None; from fibbench.cli import main; main()"
    )
    again = subprocess.run(
        [sys.executable, "-c", without_transformers, *command], capture_output=True, text=True
    )
    assert again.returncode == 0, again.stderr
    assert json.loads(again.stdout)["scores"] == summary["scores"]


@pytest.fixture
def real_frames():
    return read_frames(min(real_data("ucf101-sample").rglob("*.mp4")), 4)


@pytest.mark.real
def test_real_dinov2_equals_the_library(real_frames):
    import transformers

    processor = transformers.AutoImageProcessor.from_pretrained("facebook/dinov2-small", backend="pil")
    library = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    expected = library(**processor(list(real_frames), return_tensors="pt")).pooler_output
    assert error_share(on_clip(opened("dinov2"), "encode_frames", real_frames), expected) < 1e-4


@pytest.mark.real
def test_real_resnet18_equals_the_library(real_frames):
    import timm
    import torch
    from PIL import Image

    library = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(library))
    images = [Image.fromarray(frame) for frame in real_frames]
    found = on_clip(opened("resnet18"), "encode_frames", real_frames)
    assert error_share(found, library(torch.stack([transform(image) for image in images]))) < 1e-4


@pytest.mark.real
def test_real_vjepa2_equals_the_library(real_frames):
    import transformers

    name = "facebook/vjepa2-vitl-fpc64-256"
    pixels = transformers.AutoVideoProcessor.from_pretrained(name)(real_frames, return_tensors="pt")
    library = transformers.AutoModel.from_pretrained(name).requires_grad_(False)
    expected = library.get_vision_features(pixels.pixel_values_videos)[0].mean(0)
    # The library resizes with torchvision, which is a grey level away from PIL here and there.
    assert error_share(on_clip(opened("vjepa2", frames=4), "encode_videos", real_frames), expected) < 0.02
