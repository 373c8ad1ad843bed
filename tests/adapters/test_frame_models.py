"""timm and open_clip models, against each library's own transform and forward pass."""

import json

import open_clip
import pytest
import timm
import torch
from PIL import Image

from fibbench import InputError
from fibbench_adapters.timm_models import TimmModel
from support import checkpoints
from support.adapters import edit_json, edit_weights, error_share, made_up_frames, on_clip, on_texts, opened

FRAMES = made_up_frames(2)
TEXTS = ["a dog", "dog " * 14, "dog " * 15]


def transformed(transform):
    return torch.stack([transform(Image.fromarray(frame)) for frame in FRAMES])


@pytest.mark.parametrize("crop_mode", ["center", "squash"])
def test_timm_features_are_those_before_the_classifier(tmp_path, crop_mode):
    folder = checkpoints.timm_model(tmp_path / "timm")
    settings = json.loads((folder / "config.json").read_text())["pretrained_cfg"]
    edit_json(folder / "config.json", pretrained_cfg=settings | {"crop_mode": crop_mode})
    library = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0).eval()
    expected = library(
        transformed(timm.data.create_transform(**timm.data.resolve_model_data_config(library)))
    )
    assert (
        error_share(on_clip(opened("resnet18", checkpoint=folder), "encode_frames", FRAMES), expected) < 1e-5
    )


def test_timm_refuses_a_missing_weight_and_a_foreign_checkpoint(tmp_path):
    folder = checkpoints.timm_model(tmp_path / "timm")
    edit_weights(folder / "model.safetensors", lambda weights: weights.pop("bn1.running_var"))
    with pytest.raises(InputError, match=r"bn1\.running_var"):
        opened("resnet18", checkpoint=folder).load()
    with pytest.raises(InputError, match="is not timm's"):
        on_clip(
            opened("resnet18", checkpoint=checkpoints.dinov2(tmp_path / "dinov2")), "encode_frames", FRAMES
        )
    with pytest.raises(InputError, match="neither a folder nor a timm model"):
        opened("resnet18", checkpoint="resnet17").load()


@pytest.mark.parametrize("name", ["resnet50", "resnet50.a1_in1k", "hf-hub:timm/resnet50.a1_in1k"])
def test_timm_names_lead_to_the_hub(name):
    assert TimmModel(name).checkpoint.source == "timm/resnet50.a1_in1k"


PE_CORE = {"mean": [0.5] * 3, "std": [0.5] * 3, "interpolation": "bilinear", "resize_mode": "squash"}


@pytest.mark.parametrize(("quick_gelu", "preprocess"), [(True, None), (False, PE_CORE)])
def test_open_clip_follows_its_config(tmp_path, quick_gelu, preprocess):
    folder = checkpoints.open_clip_model(tmp_path / "clip", quick_gelu=quick_gelu, preprocess=preprocess)
    library, transform = open_clip.create_model_from_pretrained(f"local-dir:{folder}")
    frames = library.eval().encode_image(transformed(transform))
    texts = library.encode_text(open_clip.tokenize(TEXTS, context_length=16))
    model = opened("open-clip", checkpoint=folder)

    assert error_share(on_clip(model, "encode_frames", FRAMES), frames) < 1e-5
    assert error_share(on_texts(model, "encode_texts", TEXTS), texts) < 1e-5
    assert on_texts(model, "cuts_short", TEXTS).tolist() == [False, False, True]
    other = opened("open-clip", checkpoint=folder, quick_gelu=not quick_gelu)
    assert error_share(on_clip(other, "encode_frames", FRAMES), frames) > 1e-4

    edit_weights(folder / "open_clip_model.safetensors", lambda weights: weights.pop("visual.proj"))
    with pytest.raises(InputError, match=r"lacks weights.*visual\.proj"):
        opened("open-clip", checkpoint=folder).load()


@pytest.fixture
def tiny_architecture(tmp_path, monkeypatch):
    """Weights trained with QuickGELU, for an architecture that open_clip lists with GELU, like OpenAI's."""
    folder = checkpoints.open_clip_model(tmp_path / "clip")
    network = json.loads((folder / "open_clip_config.json").read_text())["model_cfg"]
    monkeypatch.setitem(open_clip.factory._MODEL_CONFIGS, "Tiny", network | {"quick_gelu": False})
    monkeypatch.setitem(open_clip.factory._MODEL_CONFIGS, "Tiny-quickgelu", network)
    tag = open_clip.get_pretrained_cfg("ViT-B-16", "openai") | {"hf_hub": f"{folder}/"}
    monkeypatch.setitem(open_clip.pretrained._PRETRAINED, "Tiny", {"openai": tag})
    return folder


def test_open_clip_takes_quick_gelu_from_the_weights_tag(tiny_architecture):
    folder = tiny_architecture
    expected = on_clip(opened("open-clip", checkpoint=folder), "encode_frames", FRAMES)
    file = folder / "open_clip_model.safetensors"
    network = open_clip.get_model_config("Tiny")
    edit_json(folder / "open_clip_config.json", model_cfg=network)
    for options in (
        {"checkpoint": folder},
        {"architecture": "Tiny", "pretrained": "openai"},
        {"architecture": "Tiny-quickgelu", "checkpoint": file},
    ):
        assert error_share(on_clip(opened("open-clip", **options), "encode_frames", FRAMES), expected) < 1e-6
    with pytest.raises(InputError, match="quick_gelu=true"):
        opened("open-clip", architecture="Tiny", checkpoint=file).load()
    with pytest.raises(InputError, match="It has: openai"):
        opened("open-clip", architecture="Tiny", pretrained="opena1").load()
