"""ViCLIP, VideoMAEv2 and UMT, against forward passes that are written out here from the files' own keys."""

import math
from argparse import Namespace
from fractions import Fraction

import numpy as np
import open_clip
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from torch.nn import functional
from torchvision import transforms

from fibbench import InputError
from support import checkpoints
from support.adapters import edit_weights, error_share, made_up_frames, on_clip, on_texts, opened

IMAGENET = tuple(checkpoints.IMAGENET.values())
CLIP = open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD
BILINEAR, BICUBIC = transforms.InterpolationMode.BILINEAR, transforms.InterpolationMode.BICUBIC


def pixels(frames, size, interpolation, statistics):
    steps = [transforms.Resize(size, interpolation), transforms.CenterCrop(224), transforms.ToTensor()]
    transform = transforms.Compose([*steps, transforms.Normalize(*statistics)])
    return torch.stack([transform(Image.fromarray(frame)) for frame in frames])


def linear(x, weights, name):
    return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]


def norm(x, weights, name, epsilon):
    return functional.layer_norm(x, x.shape[-1:], weights[f"{name}.weight"], weights[f"{name}.bias"], epsilon)


def attend(joined, heads, causal=False):
    query, key, value = joined.view(len(joined), 3, heads, -1).permute(1, 2, 0, 3)
    scores = query @ key.mT / math.sqrt(query.shape[-1])
    if causal:
        scores = scores + torch.full_like(scores, -math.inf).triu(1)
    return (scores.softmax(-1) @ value).transpose(0, 1).flatten(1)


def videomae_tokens(weights, frames):
    kernel = weights["patch_embed.proj.weight"]
    video = pixels(frames, 224, BILINEAR, IMAGENET).transpose(0, 1)
    x = functional.conv3d(video, kernel, weights["patch_embed.proj.bias"], kernel.shape[2:]).flatten(1).T
    angles = torch.arange(len(x))[:, None] / 10000 ** (torch.arange(0, x.shape[1], 2) / x.shape[1])
    x = x + weights.get("pos_embed", torch.stack([angles.sin(), angles.cos()], -1).flatten(1)[None])[0]
    for block in ("blocks.0", "blocks.1"):
        q_bias, v_bias = weights[f"{block}.attn.q_bias"], weights[f"{block}.attn.v_bias"]
        joined = norm(x, weights, f"{block}.norm1", 1e-6) @ weights[f"{block}.attn.qkv.weight"].T
        joined = joined + torch.cat([q_bias, 0 * q_bias, v_bias])
        x = x + linear(attend(joined, heads=2), weights, f"{block}.attn.proj")
        hidden = linear(norm(x, weights, f"{block}.norm2", 1e-6), weights, f"{block}.mlp.fc1")
        x = x + linear(functional.gelu(hidden), weights, f"{block}.mlp.fc2")
    return x


def prefixed(prefix, weights):
    return {prefix + key: value for key, value in weights.items()}


def test_umt_reads_a_pre_training_file(tmp_path):
    weights, frames = checkpoints.original_videomae_weights(tubelet=1), made_up_frames(8)
    model = opened("umt", checkpoint=checkpoints.original_videomae(tmp_path / "b16.pth", tubelet=1), heads=2)
    tokens = videomae_tokens(weights, frames)
    assert model.sampling.count == 8
    assert error_share(on_clip(model, "encode_tokens", frames), tokens) < 1e-3
    assert (
        error_share(on_clip(model, "encode_videos", frames), norm(tokens, weights, "norm", 1e-6).mean(0))
        < 1e-5
    )


@pytest.mark.parametrize("form", ["module", "hub", "member"])
def test_videomae2_reads_a_fine_tuned_file(tmp_path, form):
    weights, frames = checkpoints.original_videomae_weights(last_norm="fc_norm"), made_up_frames(16)
    # With a stored position table and all else this small, the norms' epsilon decides the output.
    weights["pos_embed"] = 1e-4 * torch.randn(1, 32, 32, generator=torch.Generator().manual_seed(1))
    for key in ("patch_embed.proj.weight", "patch_embed.proj.bias"):
        weights[key] *= 1e-3
    whole = weights | {"head.weight": torch.ones(710, 32), "head.bias": torch.ones(710)}
    (tmp_path / "distill").mkdir()
    torch.save({"module": whole, "args": Namespace(lr=0.1)}, tmp_path / "distill/vit.pth")
    save_file(prefixed("model.", whole), tmp_path / "model.safetensors")
    options = {
        "module": {"checkpoint": tmp_path / "distill/vit.pth"},
        "hub": {"checkpoint": tmp_path},
        "member": {"checkpoint": tmp_path, "file": "distill/vit.pth"},
    }[form]
    expected = norm(videomae_tokens(weights, frames).mean(0), weights, "fc_norm", 1e-6)
    assert (
        error_share(on_clip(opened("videomae2", heads=2, **options), "encode_videos", frames), expected)
        < 1e-4
    )


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"blocks.1.attn.q_bias": None}, {"heads": 2}, r"lacks weights.*blocks\.1\.attn\.q_bias"),
        ({"blocks.0.gamma_1": torch.ones(32)}, {"heads": 2}, r"no place for: blocks\.0\.gamma_1"),
        (
            {"patch_embed.proj.weight": torch.ones(32, 3, 1, 112, 112)},
            {"heads": 2},
            "wrong shape: patch_embed",
        ),
        ({"patch_embed.proj.weight": None}, {"heads": 2}, r"lacks weights.*patch_embed\.proj\.weight"),
        ({"notes": Fraction(1, 2)}, {"heads": 2}, "would run code"),
        ({}, {}, "-M heads=N"),
    ],
)
def test_an_unfit_original_file_is_refused(tmp_path, changes, options, message):
    weights = checkpoints.original_videomae_weights() | changes
    torch.save({key: value for key, value in weights.items() if value is not None}, tmp_path / "vit.pth")
    with pytest.raises(InputError, match=message):
        opened("videomae2", checkpoint=tmp_path / "vit.pth", **options).load()


def test_a_published_width_settles_the_heads_and_the_depth(tmp_path):
    torch.save(checkpoints.original_videomae_weights(width=384, patch=56, depth=1), tmp_path / "small.pth")
    model = opened("videomae2", checkpoint=tmp_path / "small.pth")
    assert model.adapter.attention_heads == 6
    with pytest.raises(InputError, match=r"lacks weights.*blocks\.1\."):
        model.load()


def clip_block(x, weights, encoder, heads, causal=False):
    block = f"{encoder}.transformer.resblocks.0"
    joined = norm(x, weights, f"{block}.ln_1", 1e-5) @ weights[f"{block}.attn.in_proj_weight"].T
    attended = attend(joined + weights[f"{block}.attn.in_proj_bias"], heads, causal)
    x = x + linear(attended, weights, f"{block}.attn.out_proj")
    hidden = linear(norm(x, weights, f"{block}.ln_2", 1e-5), weights, f"{block}.mlp.c_fc")
    return x + linear(hidden * torch.sigmoid(1.702 * hidden), weights, f"{block}.mlp.c_proj")


def viclip_tokens(weights, video):
    """In the authors' order: all the frames of the first patch, then those of the second."""
    kernel, places = (
        weights["vision_encoder.conv1.weight"][:, :, 0],
        weights["vision_encoder.positional_embedding"],
    )
    patches = functional.conv2d(video, kernel, stride=kernel.shape[-1]).flatten(2)
    times = weights["vision_encoder.temporal_positional_embedding"][0]
    rows = [patches[t, :, n] + places[n + 1] + times[t] for n in range(patches.shape[2]) for t in range(8)]
    x = torch.stack([weights["vision_encoder.class_embedding"] + places[0], *rows])
    x = clip_block(norm(x, weights, "vision_encoder.ln_pre", 1e-5), weights, "vision_encoder", heads=2)
    return norm(x, weights, "vision_encoder.ln_post", 1e-5)


@pytest.fixture(scope="module")
def viclip(tmp_path_factory):
    return checkpoints.viclip(tmp_path_factory.mktemp("viclip")), checkpoints.viclip_weights()


@pytest.mark.parametrize(
    ("preprocessing", "recipe"),
    [
        ("own", ((224, 224), BICUBIC, IMAGENET)),
        ("utd", (224, BICUBIC, CLIP)),
        ("utd-probe", (224, BILINEAR, IMAGENET)),
    ],
)
def test_viclip_video_features_under_each_preprocessing(viclip, preprocessing, recipe):
    (folder, weights), frames = viclip, made_up_frames(8)
    tokens = viclip_tokens(weights, pixels(frames, *recipe))
    model = opened("internvid", checkpoint=folder, preprocessing=preprocessing)
    assert (
        error_share(on_clip(model, "encode_videos", frames), tokens[0] @ weights["vision_encoder.proj"])
        < 1e-5
    )
    frame_first = torch.cat([tokens[:1], tokens[1:].view(-1, 8, 128).transpose(0, 1).flatten(0, 1)])
    assert error_share(on_clip(model, "encode_tokens", frames), frame_first) < 1e-3
    assert model.adapter.attention_heads == 2


def test_viclip_texts_from_a_pth_file(viclip, tmp_path):
    weights, texts = viclip[1], ["a dog", "dog " * 30, "dog " * 31]
    torch.save({"model": weights}, tmp_path / "ViCLIP-B.pth")
    expected = []
    for ids in open_clip.tokenize(texts, context_length=32):
        x = weights["text_encoder.token_embedding.weight"][ids] + weights["text_encoder.positional_embedding"]
        x = norm(
            clip_block(x, weights, "text_encoder", 1, causal=True), weights, "text_encoder.ln_final", 1e-5
        )
        expected.append(x[ids.tolist().index(49407)] @ weights["text_encoder.text_projection"])
    model = opened("internvid", checkpoint=tmp_path / "ViCLIP-B.pth")
    assert error_share(on_texts(model, "encode_texts", texts), np.stack(expected)) < 1e-5
    assert on_texts(model, "cuts_short", texts).tolist() == [False, False, True]


def test_viclip_without_its_temporal_positions_is_refused(tmp_path):
    key = "vision_encoder.temporal_positional_embedding"
    edit_weights(
        checkpoints.viclip(tmp_path / "viclip") / "model.safetensors", lambda weights: weights.pop(key)
    )
    with pytest.raises(InputError, match=f"lacks weights.*{key}"):
        opened("internvid", checkpoint=tmp_path / "viclip").load()
