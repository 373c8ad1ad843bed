"""Tiny random checkpoints, in the formats that the real ones are published in.

Every weight is random, biases and norms too, so that a dropped one changes the output.
"""

import json
import string

import torch
from safetensors.torch import save_file

IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
SIZES = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 64}


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def randomised(model, seed=0):
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn(parameter.shape, generator=generator)
    return model.eval()


def _build(model_class, config, classes=None, seed=0):
    if classes:
        config.id2label = dict(enumerate(classes))
        config.label2id = {name: index for index, name in enumerate(classes)}
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        return randomised(model_class(config), seed)


def _save(model, folder):
    from fibbench_adapters.shared.loading import quiet_transformers

    with quiet_transformers():
        model.save_pretrained(folder)
    return folder


def _first_processor_config(folder, size):
    """As the 2022 checkpoints have it: a bare size, and no crop size."""
    flags = dict.fromkeys(("do_center_crop", "do_normalize", "do_resize"), True)
    content = {"feature_extractor_type": "VideoMAEFeatureExtractor", "resample": 2, "size": size}
    write_json(folder / "preprocessor_config.json", content | flags | IMAGENET)


def videomae(folder, classes=None, *, frames=4, size=32, patch=16, seed=0):
    """Like MCG-NJU/videomae-base or, with `classes`, like a fine-tuned one. Returns the folder."""
    from transformers import VideoMAEConfig, VideoMAEForPreTraining, VideoMAEForVideoClassification

    config = VideoMAEConfig(
        image_size=size,
        patch_size=patch,
        num_frames=frames,
        num_hidden_layers=2,
        use_mean_pooling=bool(classes),
        **SIZES,
        **{f"decoder_{key}": value for key, value in SIZES.items()},
        decoder_num_hidden_layers=1,
    )
    model = _build(
        VideoMAEForVideoClassification if classes else VideoMAEForPreTraining, config, classes, seed
    )
    written = config.to_dict() | {"architectures": [type(model).__name__]}
    written["qkv_bias"] = written.pop("qv_bias")
    write_json(folder / "config.json", written)
    weights = {
        key.replace("query.bias", "q_bias").replace("value.bias", "v_bias"): value
        for key, value in model.state_dict().items()
    }
    # Otherwise the pixels' sum drowns the positions and the blocks.
    weights["videomae.embeddings.patch_embeddings.projection.weight"] *= 4 / patch
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})
    _first_processor_config(folder, size)
    return folder


def dinov2(folder):
    from transformers import BitImageProcessor, Dinov2Config, Dinov2Model

    config = Dinov2Config(hidden_size=32, num_attention_heads=2, num_hidden_layers=1, image_size=56)
    processor = BitImageProcessor(
        size={"shortest_edge": 32}, crop_size={"height": 28, "width": 28}, **IMAGENET
    )
    processor.save_pretrained(folder)
    return _save(_build(Dinov2Model, config), folder)


def timm_model(folder):
    import timm

    torch.manual_seed(0)
    model = randomised(timm.create_model("test_resnet"))
    model.pretrained_cfg |= {"input_size": (3, 32, 32), "crop_pct": 0.8}
    timm.models.save_for_hf(model, folder, safe_serialization=True)
    return folder


def timesformer(folder, classes):
    from transformers import TimesformerConfig, TimesformerForVideoClassification, VideoMAEImageProcessor

    config = TimesformerConfig(image_size=32, num_frames=4, num_hidden_layers=1, **SIZES)
    VideoMAEImageProcessor(
        size={"shortest_edge": 32},
        crop_size={"height": 32, "width": 32},
        image_mean=[0.45] * 3,
        image_std=[0.225] * 3,
    ).save_pretrained(folder)
    return _save(_build(TimesformerForVideoClassification, config, classes), folder)


def vjepa2(folder, classes=None):
    from transformers import VJEPA2Config, VJEPA2ForVideoClassification, VJEPA2Model, VJEPA2VideoProcessor

    sizes = {"hidden_size": 24, "num_attention_heads": 2, "num_hidden_layers": 1}
    predictor = {f"pred_{key}": value for key, value in sizes.items()}
    config = VJEPA2Config(crop_size=32, frames_per_clip=4, num_pooler_layers=1, **sizes, **predictor)
    VJEPA2VideoProcessor(crop_size=32).save_pretrained(folder)
    return _save(_build(VJEPA2ForVideoClassification if classes else VJEPA2Model, config, classes), folder)


def videoprism(folder, *, text=True):
    import transformers

    depths = {"num_spatial_layers": 1, "num_temporal_layers": 1, "num_auxiliary_layers": 1}
    vision = transformers.VideoPrismVisionConfig(image_size=36, num_frames=4, **depths, **SIZES)
    frames = transformers.LlavaOnevisionVideoProcessor(size={"height": 36, "width": 36}, do_normalize=False)
    if not text:
        frames.save_pretrained(folder)
        return _save(_build(transformers.VideoPrismVisionModel, vision), folder)
    pieces = ["<pad>", "</s>", "<unk>", "▁", ".", *string.ascii_lowercase]
    tokenizer = transformers.VideoPrismTokenizer(vocab=[(piece, -1.0) for piece in pieces], extra_ids=0)
    transformers.VideoPrismProcessor(frames, tokenizer).save_pretrained(folder)
    words = transformers.VideoPrismTextConfig(vocab_size=len(pieces), num_hidden_layers=1, **SIZES)
    config = transformers.VideoPrismConfig(text_config=words, vision_config=vision)
    return _save(_build(transformers.VideoPrismClipModel, config), folder)


def xclip(folder):
    from transformers import CLIPTokenizer, XCLIPConfig, XCLIPModel

    letters = [letter + end for end in ("", "</w>") for letter in string.ascii_lowercase + "."]
    vocabulary = {token: n for n, token in enumerate([*letters, "<|startoftext|>", "<|endoftext|>"])}
    CLIPTokenizer(vocab=vocabulary, merges=[]).save_pretrained(folder)
    sizes = SIZES | {"num_hidden_layers": 1}
    ids = {"vocab_size": len(vocabulary), "bos_token_id": len(letters), "eos_token_id": len(letters) + 1}
    across_frames = {f"mit_{key}": value for key, value in sizes.items()}
    config = XCLIPConfig(
        text_config=sizes | ids,
        vision_config=sizes | across_frames | {"image_size": 32, "patch_size": 16, "num_frames": 4},
        projection_dim=32,
        prompt_layers=1,
        prompt_num_attention_heads=2,
        prompt_alpha=1.0,
    )
    _first_processor_config(folder, 32)
    return _save(_build(XCLIPModel, config), folder)


def open_clip_model(folder, *, quick_gelu=True, preprocess=None):
    import open_clip

    network = {
        "embed_dim": 16,
        "quick_gelu": quick_gelu,
        "vision_cfg": {"image_size": 32, "patch_size": 16, "width": 32, "head_width": 16, "layers": 1},
        "text_cfg": {"context_length": 16, "width": 16, "heads": 2, "layers": 1},
    }
    write_json(folder / "open_clip_config.json", {"model_cfg": network, "preprocess_cfg": preprocess or {}})
    torch.manual_seed(0)
    save_file(randomised(open_clip.CLIP(**network)).state_dict(), folder / "open_clip_model.safetensors")
    return folder


def _random_weights(shapes, scale=0.1):
    generator = torch.Generator().manual_seed(0)
    weights = {key: scale * torch.randn(shape, generator=generator) for key, shape in shapes.items()}
    is_gain = {key for key, shape in shapes.items() if key.endswith(".weight") and len(shape) == 1}
    return {key: value + (key in is_gain) for key, value in weights.items()}


def _layers(prefix, shapes):
    """A weight and a bias for each layer."""
    return {
        f"{prefix}{name}.{kind}": shape if kind == "weight" else shape[:1]
        for name, shape in shapes.items()
        for kind in ("weight", "bias")
    }


def original_videomae_weights(*, tubelet=2, last_norm="norm", width=32, patch=112, depth=2):
    """An encoder under the names that the VideoMAE, VideoMAEv2 and UMT authors use."""
    shapes = _layers("", {"patch_embed.proj": (width, 3, tubelet, patch, patch), last_norm: (width,)})
    for block in (f"blocks.{n}." for n in range(depth)):
        shapes |= _layers(block, {"norm1": (width,), "norm2": (width,), "attn.proj": (width, width)})
        shapes |= _layers(block, {"mlp.fc1": (3 * width, width), "mlp.fc2": (width, 3 * width)})
        shapes |= {f"{block}attn.{name}_bias": (width,) for name in "qv"}
        shapes[f"{block}attn.qkv.weight"] = (3 * width, width)
    weights = _random_weights(shapes)
    weights["patch_embed.proj.weight"] /= patch
    return weights


def viclip_weights(*, width=128, text_width=32, patch=56, output=16):
    shapes = {
        "temp": (),
        "vision_encoder.conv1.weight": (width, 3, 1, patch, patch),
        "vision_encoder.class_embedding": (width,),
        "vision_encoder.positional_embedding": ((224 // patch) ** 2 + 1, width),
        "vision_encoder.temporal_positional_embedding": (1, 8, width),
        "vision_encoder.proj": (width, output),
        "text_encoder.token_embedding.weight": (49408, text_width),
        "text_encoder.positional_embedding": (32, text_width),
        "text_encoder.text_projection": (text_width, output),
    }
    shapes |= _layers("vision_encoder.", {"ln_pre": (width,), "ln_post": (width,)})
    shapes |= _layers("text_encoder.", {"ln_final": (text_width,)})
    for encoder, size in (("vision", width), ("text", text_width)):
        block = f"{encoder}_encoder.transformer.resblocks.0."
        shapes |= _layers(block, {"ln_1": (size,), "ln_2": (size,), "attn.out_proj": (size, size)})
        shapes |= _layers(block, {"mlp.c_fc": (4 * size, size), "mlp.c_proj": (size, 4 * size)})
        shapes |= {f"{block}attn.in_proj_weight": (3 * size, size), f"{block}attn.in_proj_bias": (3 * size,)}
    weights = _random_weights(shapes)
    weights["vision_encoder.conv1.weight"] /= patch
    return weights


def viclip(folder):
    folder.mkdir(parents=True, exist_ok=True)
    save_file(viclip_weights(), folder / "model.safetensors")
    return folder


def original_videomae(path, *, tubelet=2):
    """A pre-training file: the encoder under `model` and `encoder.`, beside a decoder. It has 2 heads."""
    weights = {f"encoder.{key}": value for key, value in original_videomae_weights(tubelet=tubelet).items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save({"model": weights | {"clip_decoder.0.head.weight": torch.ones(2, 2)}, "epoch": 3}, path)
    return path


def image_text_model(folder, family):
    """A CLIP, or a SigLIP 2 whose tokenizer, like the real one, leaves lower-casing to its caller."""
    import transformers
    from tokenizers import Tokenizer, models, processors

    vocabulary = {token: n for n, token in enumerate(["<pad>", *string.ascii_letters, " ", "<eos>"])}
    ids = {"vocab_size": len(vocabulary), "pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 54}
    core = Tokenizer(models.BPE(vocabulary, []))
    core.post_processor = processors.TemplateProcessing("$A <eos>", special_tokens=[("<eos>", 54)])
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token="<pad>", eos_token="<eos>", do_lower_case=family == "Siglip"
    ).save_pretrained(folder)
    sizes = SIZES | {"num_hidden_layers": 1}
    config = getattr(transformers, f"{family}Config")(
        text_config=sizes | ids, vision_config=sizes | {"image_size": 32, "patch_size": 16}
    )
    frame = {"height": 32, "width": 32}
    geometry = {"size": frame} if family == "Siglip" else {"size": {"shortest_edge": 32}, "crop_size": frame}
    getattr(transformers, f"{family}ImageProcessor")(**geometry).save_pretrained(folder)
    return _save(_build(getattr(transformers, f"{family}Model"), config), folder)


def image_model(folder, model_class="ViTForImageClassification", processor="ViT", settings=None, **sizes):
    """An image encoder with a processor config as terse as those of 2021."""
    import transformers

    model_class = getattr(transformers, model_class)
    sizes = sizes or SIZES | {"num_hidden_layers": 1, "image_size": 32, "patch_size": 16}
    content = {"image_processor_type": f"{processor}ImageProcessor", "size": 32, **IMAGENET}
    write_json(folder / "preprocessor_config.json", content | (settings or {}))
    return _save(_build(model_class, model_class.config_class(**sizes)), folder)
