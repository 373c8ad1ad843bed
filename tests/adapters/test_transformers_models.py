"""The transformers presets, against the library's own processor and forward pass."""

import shutil

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

from fibbench import InputError
from support import checkpoints
from support.adapters import edit_json, edit_weights, error_share, made_up_frames, on_clip, on_texts, opened

CLASSES = ["left", "right", "up"]
FRAMES = made_up_frames(4)
# Tokens are stored in float16, and torchvision's resizing is a grey level away from PIL's here and there.
STORED, RESIZED = 1e-3, 1e-2


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    return checkpoints.videomae(tmp_path_factory.mktemp("pretrained"))


@pytest.fixture
def copy(pretrained, tmp_path):
    return shutil.copytree(pretrained, tmp_path / "copy")


def videomae_pixels(folder):
    processor = transformers.VideoMAEImageProcessorPil.from_pretrained(folder, crop_size=32)
    return processor(list(FRAMES), return_tensors="pt").pixel_values


def test_videomae_tokens_are_the_last_block_before_the_final_norm(pretrained):
    library = transformers.VideoMAEModel.from_pretrained(pretrained)
    before_norm = []
    library.layernorm.register_forward_pre_hook(lambda _, inputs: before_norm.append(inputs[0]))
    after_norm = library(videomae_pixels(pretrained)).last_hidden_state[0]
    model = opened("videomae", checkpoint=pretrained)

    assert error_share(on_clip(model, "encode_tokens", FRAMES), before_norm[0][0]) < STORED
    assert error_share(on_clip(model, "encode_tokens", FRAMES), after_norm) > 0.1
    assert error_share(on_clip(model, "encode_videos", FRAMES), after_norm.mean(0)) < 1e-5
    assert (model.sampling.count, model.sampling.fixed, model.adapter.attention_heads) == (4, True, 2)


@pytest.mark.parametrize("bias", ["q_bias", "v_bias"])
def test_videomae_attention_biases_arrive_from_the_hub_format(pretrained, copy, bias):
    key = f"videomae.encoder.layer.1.attention.attention.{bias}"
    model = opened("videomae", checkpoint=pretrained)
    with_bias = on_clip(model, "encode_tokens", FRAMES)
    attention = model.adapter._model.encoder.layer[1].attention.attention
    loaded = attention.query.bias if bias == "q_bias" else attention.value.bias
    assert torch.equal(loaded, load_file(pretrained / "model.safetensors")[key])

    edit_weights(copy / "model.safetensors", lambda weights: weights[key].zero_())
    assert (
        error_share(on_clip(opened("videomae", checkpoint=copy), "encode_tokens", FRAMES), with_bias) > STORED
    )

    edit_weights(copy / "model.safetensors", lambda weights: weights.pop(key))
    with pytest.raises(
        InputError, match=r"lacks weights.*encoder.layer.1.attention.attention.(query|value).bias"
    ):
        opened("videomae", checkpoint=copy).load()


def test_fine_tuned_videomae_scores_and_pools_as_its_classifier_does(tmp_path):
    folder = checkpoints.videomae(tmp_path / "tuned", CLASSES)
    library = transformers.VideoMAEForVideoClassification.from_pretrained(folder)
    logits = library(videomae_pixels(folder)).logits[0]
    model = opened("videomae", checkpoint=folder)

    assert model.adapter.class_names() == CLASSES
    assert error_share(on_clip(model, "score_classes", FRAMES), logits) < 1e-5
    features = torch.from_numpy(on_clip(model, "encode_videos", FRAMES))
    assert torch.allclose(library.classifier(features), logits, atol=1e-5)

    halved = torch.from_numpy(
        on_clip(opened("videomae", "bfloat16", checkpoint=folder), "score_classes", FRAMES)
    )
    assert error_share(halved.numpy(), logits) < 0.05
    assert not torch.equal(halved, halved.bfloat16().float()), "scores rounded to bfloat16 would often tie"


def test_classes_are_refused_without_a_classifier_or_without_names(pretrained, tmp_path):
    with pytest.raises(InputError, match="has no classifier"):
        opened("videomae", checkpoint=pretrained).adapter.class_names()
    unnamed = checkpoints.videomae(tmp_path / "unnamed", ["LABEL_0", "LABEL_1", "LABEL_2"])
    with pytest.raises(InputError, match="does not name its classes"):
        opened("videomae", checkpoint=unnamed).adapter.class_names()


def truncate(path):
    path.write_bytes(path.read_bytes()[:1000])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "preprocessor_config.json").unlink(), "no preprocessor_config.json"),
        (lambda folder: edit_json(folder / "preprocessor_config.json", image_mean=None), "image_mean"),
        (
            lambda folder: edit_json(folder / "preprocessor_config.json", size=64, crop_size=48),
            "takes .32, 32",
        ),
        (lambda folder: edit_json(folder / "preprocessor_config.json", size="32"), "'32' is not a number"),
        (
            lambda folder: edit_json(folder / "preprocessor_config.json", image_std=[1, np.nan, 1]),
            "each of red",
        ),
        (lambda folder: (folder / "config.json").unlink(), "has no config.json"),
        (lambda folder: (folder / "config.json").write_text("{"), "not valid JSON"),
        (lambda folder: edit_json(folder / "config.json", model_type="bert"), "is of type 'bert'"),
        (
            lambda folder: edit_json(folder / "config.json", intermediate_size=48),
            r"dense.* is \(64,\), not \(48,",
        ),
        (lambda folder: edit_json(folder / "config.json", num_hidden_layers=3), "lacks weights.*layer.2"),
        (lambda folder: (folder / "model.safetensors").unlink(), "cannot be loaded.*model.safetensors"),
        (lambda folder: truncate(folder / "model.safetensors"), "cannot be loaded"),
    ],
)
def test_a_damaged_checkpoint_is_refused_with_the_cause(copy, damage, message):
    damage(copy)
    with pytest.raises(InputError, match=message):
        on_clip(opened("videomae", checkpoint=copy), "encode_tokens", FRAMES)


def test_dinov2_gives_the_class_token(tmp_path):
    folder = checkpoints.dinov2(tmp_path / "dinov2")
    pixels = transformers.BitImageProcessorPil.from_pretrained(folder)(list(FRAMES), return_tensors="pt")
    expected = transformers.AutoModel.from_pretrained(folder)(**pixels).pooler_output
    assert error_share(on_clip(opened("dinov2", checkpoint=folder), "encode_frames", FRAMES), expected) < 1e-5


def test_timesformer_follows_its_own_normalisation_and_class_token(tmp_path):
    folder = checkpoints.timesformer(tmp_path / "timesformer", CLASSES)
    library = transformers.AutoModelForVideoClassification.from_pretrained(folder)
    pixels = videomae_pixels(folder)
    tokens = library.timesformer(pixels).last_hidden_state[0]
    model = opened("timesformer", checkpoint=folder)

    assert error_share(on_clip(model, "score_classes", FRAMES), library(pixels).logits[0]) < 1e-5
    assert error_share(on_clip(model, "encode_videos", FRAMES), tokens[0]) < 1e-5
    assert error_share(on_clip(model, "encode_tokens", FRAMES), tokens) < STORED


def video_pixels(folder):
    processor = transformers.AutoVideoProcessor.from_pretrained(folder)
    return processor(FRAMES, do_sample_frames=False, return_tensors="pt").pixel_values_videos


def test_vjepa2_runs_its_encoder_and_its_probe(tmp_path):
    folder = checkpoints.vjepa2(tmp_path / "encoder")
    tokens = transformers.AutoModel.from_pretrained(folder).get_vision_features(video_pixels(folder))[0]
    model = opened("vjepa2", checkpoint=folder)
    assert error_share(on_clip(model, "encode_tokens", FRAMES), tokens) < RESIZED
    assert error_share(on_clip(model, "encode_videos", FRAMES), tokens.mean(0)) < RESIZED
    with pytest.raises(InputError, match="would drop the last of 3"):
        on_clip(model, "encode_tokens", FRAMES[:3])

    folder = checkpoints.vjepa2(tmp_path / "probe", CLASSES)
    logits = transformers.AutoModelForVideoClassification.from_pretrained(folder)(video_pixels(folder)).logits
    assert (
        error_share(on_clip(opened("vjepa2", checkpoint=folder), "score_classes", FRAMES), logits[0])
        < RESIZED
    )


def test_videoprism_embeds_videos_and_canonical_texts(tmp_path):
    folder = checkpoints.videoprism(tmp_path / "lvt")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokens = tokenizer(["a dog runs.", "cat."], padding="max_length", max_length=64, return_tensors="pt")
    expected = transformers.AutoModel.from_pretrained(folder)(video_pixels(folder), **tokens)
    model = opened("videoprism", checkpoint=folder)

    assert error_share(on_clip(model, "encode_videos", FRAMES), expected.video_embeds[0]) < RESIZED
    assert error_share(on_texts(model, "encode_texts", ["A dog,  runs!", "cat"]), expected.text_embeds) < 1e-5
    assert on_clip(model, "encode_tokens", FRAMES).shape == (16, 32)
    # Each letter is a token, and so are the leading space and the full stop.
    assert on_texts(model, "cuts_short", ["a" * 62, "a" * 63]).tolist() == [False, True]


def test_videoprism_without_a_text_encoder_does_not_claim_one(tmp_path):
    folder = checkpoints.videoprism(tmp_path / "video", text=False)
    tokens = transformers.AutoModel.from_pretrained(folder)(video_pixels(folder)).last_hidden_state[0]
    model = opened("videoprism", checkpoint=folder)
    assert not model.can("encode_texts", "cuts_short")
    assert error_share(on_clip(model, "encode_tokens", FRAMES), tokens) < RESIZED


def test_xclip_scores_are_its_full_forward_pass_with_each_text_encoded_once(tmp_path):
    folder = checkpoints.xclip(tmp_path / "xclip")
    texts = ["a dog", "someone pours water", "a cat."]
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(texts, padding=True, return_tensors="pt")
    library = transformers.XCLIPModel.from_pretrained(folder)
    pixels = videomae_pixels(folder)
    logits = library(pixel_values=pixels, **tokens).logits_per_video[0]
    plain = library.logit_scale.exp() * torch.cosine_similarity(
        library.get_video_features(pixels).pooler_output, library.get_text_features(**tokens).pooler_output
    )
    model = opened("xclip", checkpoint=folder)
    model.load()
    encoded = []
    model.adapter._text_encoder.register_forward_hook(lambda _, inputs, __: encoded.append(len(inputs[0])))

    scores = on_clip(model, "score_pairs", FRAMES, texts)
    assert error_share(scores, logits) < 1e-4
    assert error_share(scores, plain) > 0.05
    assert np.allclose(on_clip(model, "score_pairs", FRAMES, texts[::-1]), scores[::-1], atol=1e-4)
    assert encoded == [3]
    assert not model.can("encode_texts")
    assert on_texts(model, "cuts_short", ["a " * 75, "a " * 76]).tolist() == [False, True]

    apart = opened("xclip", checkpoint=folder, scoring="embeddings")
    embedded = on_texts(apart, "encode_texts", texts)
    assert error_share(embedded, library.get_text_features(**tokens).pooler_output) < 1e-4
    video = library.get_video_features(pixels).pooler_output[0]
    assert error_share(on_clip(apart, "encode_videos", FRAMES), video) < 1e-4
    assert not apart.can("score_pairs")
    assert model.built.options.keys() == {"checkpoint", "revision"}, "cache keys and run ids hash these"

    (folder / "tokenizer.json").unlink()
    with pytest.raises(InputError, match=r"has no tokenizer\.json"):
        on_texts(opened("xclip", checkpoint=folder), "cuts_short", texts)


@pytest.mark.parametrize(
    "settings",
    [
        {"do_normalize": False},
        {"size": {"shortest_edge": 36}, "default_to_square": True},  # as V-JEPA 2 is published
        {"do_rescale": False, "image_mean": [104, 117, 123], "image_std": [1, 1, 1]},
        {"rescale_factor": 1 / 127.5, "image_mean": 1.0, "image_std": 0.5},
        {"size": {"height": 40, "width": 36}, "resample": 3},
        {"size": {"height": 32, "width": 32}, "do_center_crop": False, "resample": 0},
    ],
)
def test_processors_that_scale_or_resize_otherwise_are_followed(copy, settings):
    edit_json(copy / "preprocessor_config.json", **settings)
    expected = transformers.VideoMAEModel.from_pretrained(copy)(videomae_pixels(copy)).last_hidden_state[0]
    found = on_clip(opened("videomae", checkpoint=copy), "encode_videos", FRAMES)
    assert error_share(found, expected.mean(0)) < 1e-4
