"""The general `transformers` adapter, against the library's own processor and forward pass."""

import numpy as np
import pytest
import torch
import transformers

from fibbench import InputError, read_frames
from support import checkpoints, real_data
from support.adapters import edit_json, error_share, made_up_frames, on_clip, on_texts, opened

FRAMES = made_up_frames(2, 48, 71)
CONVOLUTIONS = {"hidden_sizes": [8, 16], "depths": [1, 1], "num_stages": 2}
WINDOWS = {"image_size": 32, "embed_dim": 8, "depths": [1], "num_heads": [2], "window_size": 4}


def pixels(source, frames=FRAMES):
    processor = transformers.AutoImageProcessor.from_pretrained(source, backend="pil")
    return processor(list(frames), return_tensors="pt").pixel_values


def classifier_input(source, frames=FRAMES):
    library, seen = transformers.AutoModelForImageClassification.from_pretrained(source), []
    library.classifier.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    library(pixels(source, frames))
    return seen[0].flatten(1)


@pytest.mark.parametrize(
    ("family", "processor", "settings", "sizes"),
    [
        ("ViT", "ViT", {}, {}),
        ("DeiT", "DeiT", {"size": 40, "crop_size": 32}, {}),
        ("Beit", "Beit", {"crop_size": 24}, {}),
        ("Swin", "ViT", {"resample": 3}, WINDOWS),
        ("Swinv2", "ViT", {"size": {"height": 32, "width": 32}}, WINDOWS),
        ("ResNet", "ConvNext", {}, CONVOLUTIONS),
        ("RegNet", "ConvNext", {"size": {"shortest_edge": 32}, "crop_pct": 0.7}, CONVOLUTIONS),
        ("ConvNext", "ConvNext", {"size": 384}, CONVOLUTIONS),
        ("ConvNextV2", "ConvNext", {}, CONVOLUTIONS),
        (
            "Bit",
            "Bit",
            {"size": 36, "crop_size": 32},
            CONVOLUTIONS | {"num_groups": 2, "hidden_sizes": [32, 32]},
        ),
    ],
)
def test_an_image_encoder_gives_what_its_classifier_sees(tmp_path, family, processor, settings, sizes):
    name = f"{family}ForImageClassification"
    folder = checkpoints.image_model(tmp_path / "model", name, processor, settings, **sizes)
    model = opened("transformers", checkpoint=folder)
    assert error_share(on_clip(model, "encode_frames", FRAMES), classifier_input(folder)) < 1e-4
    assert model.adapter.protocol == "linear" and not model.can("encode_texts", "cuts_short")


@pytest.mark.parametrize(
    ("name", "processor", "settings", "tolerance"),
    [
        ("Dinov2Model", "Bit", {"crop_size": 32}, 1e-4),
        ("Dinov2WithRegistersModel", "Bit", {"crop_size": 32}, 1e-4),
        ("CLIPVisionModel", "CLIP", {"crop_size": 32}, 1e-4),
        ("SiglipVisionModel", "Siglip", {"size": {"height": 32, "width": 32}}, 1e-4),
        ("DINOv3ViTModel", "DINOv3ViT", {}, 2e-2),  # its processor resizes with torchvision alone
    ],
)
def test_an_encoder_without_a_classifier_gives_its_pooled_output(
    tmp_path, name, processor, settings, tolerance
):
    folder = checkpoints.image_model(tmp_path / "model", name, processor, settings)
    expected = transformers.AutoModel.from_pretrained(folder)(pixels(folder)).pooler_output
    found = on_clip(opened("transformers", checkpoint=folder), "encode_frames", FRAMES)
    assert error_share(found, expected) < tolerance


@pytest.mark.parametrize(
    ("family", "as_trained", "padding", "length"),
    [
        ("CLIP", ["A Dog", "two cats"], {"padding": True}, 77),
        ("Siglip", ["a dog", "two cats"], {"padding": "max_length", "max_length": 64}, 64),
    ],
)
def test_texts_get_the_case_and_padding_of_training(tmp_path, family, as_trained, padding, length):
    folder = checkpoints.image_text_model(tmp_path / "model", family)
    library = transformers.AutoModel.from_pretrained(folder)
    ids = transformers.AutoTokenizer.from_pretrained(folder)(
        as_trained, return_tensors="pt", **padding
    ).input_ids
    model = opened("transformers", checkpoint=folder)

    texts = on_texts(model, "encode_texts", ["A Dog", "two cats"])
    assert error_share(texts, library.get_text_features(ids).pooler_output) < 1e-4
    frames = on_clip(model, "encode_frames", FRAMES)
    assert error_share(frames, library.get_image_features(pixels(folder)).pooler_output) < 1e-4
    assert on_texts(model, "cuts_short", ["a" * (length - 1), "a" * length]).tolist() == [False, True]
    assert model.adapter.protocol == "zero-shot"


def test_an_unnamed_processor_is_the_models_usual_one_and_an_unknown_one_is_refused(tmp_path):
    folder = checkpoints.image_model(tmp_path / "model")
    edit_json(folder / "preprocessor_config.json", image_processor_type=None)
    found = on_clip(opened("transformers", checkpoint=folder), "encode_frames", FRAMES)
    assert error_share(found, classifier_input(folder)) < 1e-4
    edit_json(folder / "preprocessor_config.json", image_processor_type="LevitImageProcessor")
    with pytest.raises(InputError, match="is LevitImageProcessor, and fibbench follows only"):
        on_clip(opened("transformers", checkpoint=folder), "encode_frames", FRAMES)


@pytest.fixture
def real_frames():
    return read_frames(min(real_data("ucf101-sample").rglob("*.mp4")), 4)


@pytest.mark.real
@pytest.mark.parametrize("name", ["google/vit-base-patch16-224", "microsoft/resnet-50"])
def test_real_image_encoders_equal_the_library(real_frames, name):
    found = on_clip(opened("transformers", checkpoint=name), "encode_frames", real_frames)
    assert error_share(found, classifier_input(name, real_frames)) < 1e-4


@pytest.mark.real
@torch.no_grad()
def test_real_siglip2_equals_the_library(real_frames):
    name, texts = "google/siglip2-base-patch16-224", ["A woman applies Eye Makeup.", "a dog"]
    library = transformers.AutoModel.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokens = tokenizer(
        [text.lower() for text in texts], padding="max_length", max_length=64, return_tensors="pt"
    )
    model = opened("siglip2")

    frames = on_clip(model, "encode_frames", real_frames)
    assert error_share(frames, library.get_image_features(pixels(name, real_frames)).pooler_output) < 1e-4
    assert not np.allclose(np.linalg.norm(frames, axis=1), 1, atol=0.1)
    expected = library.get_text_features(**tokens).pooler_output
    assert error_share(on_texts(model, "encode_texts", texts), expected) < 1e-4
