"""A transformers checkpoint's preprocessing, read from its config as data."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

from fibbench import InputError, Preprocess
from fibbench_adapters.shared.checkpoints import Checkpoint

_PIL_FILTERS: Mapping[int, Any] = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}
_SQUASHING = {"default_to_square": True, "do_center_crop": False}
_IMAGE_PROCESSORS: Mapping[str, Mapping[str, Any]] = {
    "Beit": {"resample": 3, **_SQUASHING},
    "Bit": {"resample": 3, "do_center_crop": True, "crop_size": 224},
    "CLIP": {"resample": 3, "do_center_crop": True, "crop_size": 224},
    "ConvNext": {"resample": 3, "crop_pct": 0.875, "squash_from": 384},
    "DeiT": {"resample": 3, "default_to_square": True, "do_center_crop": True, "crop_size": 224},
    "DINOv3ViT": {"resample": 2, **_SQUASHING},
    "Siglip": {"resample": 3, **_SQUASHING},
    "ViT": {"resample": 2, **_SQUASHING},
}
# By model type, for the first configs, which name no processor.
_USUAL_PROCESSORS = {"vit": "ViT", "deit": "DeiT", "beit": "Beit", "swin": "ViT", "clip": "CLIP"}


def read_preprocess(
    checkpoint: Checkpoint, size: Any = None, defaults: Mapping[str, Any] | None = None
) -> Preprocess:
    """Translate a checkpoint's processor config into a `Preprocess`.

    `size` is the only input size that the model takes, if any. `defaults` are its processor class's.
    """
    settings = {**(defaults or {}), **_settings(checkpoint)}
    try:
        resize, crop = _geometry(settings, size)
        mean, std = _normalisation(settings)
        found = Preprocess(resize, crop, _PIL_FILTERS[settings.get("resample", 2)], mean, std)
        if size and found.size != pair(size):
            raise ValueError(f"it makes frames of {found.size}, but the model takes {pair(size)}")
    except (KeyError, TypeError, ValueError, ZeroDivisionError) as error:
        cause = f"{error} is missing or unsupported" if isinstance(error, KeyError) else error
        raise InputError(
            f"The preprocessing of the checkpoint {checkpoint} cannot be followed: {cause}. "
            "Correct its processor config, in a local copy if need be."
        ) from error
    return found


def image_processor_defaults(checkpoint: Checkpoint) -> Mapping[str, Any]:
    """Return what the checkpoint's class of image processor does where its config is silent."""
    settings = _settings(checkpoint)
    name = settings.get("image_processor_type") or settings.get("feature_extractor_type")
    name = name or _USUAL_PROCESSORS.get(checkpoint.config["model_type"])
    family = re.sub(r"(ImageProcessor|FeatureExtractor)(Fast|Pil)?$", "", str(name))
    if family not in _IMAGE_PROCESSORS:
        raise InputError(
            f"The image_processor_type of the checkpoint {checkpoint} is {name}, and fibbench follows only "
            f"those of {', '.join(_IMAGE_PROCESSORS)}. Correct its processor config, or write an adapter."
        )
    return _IMAGE_PROCESSORS[family]


def pair(size: Any) -> tuple[int, int]:
    """Return a size, in any of the forms that configs use, as (height, width)."""
    if isinstance(size, Mapping):
        size = size["height"], size["width"]
    height, width = size if isinstance(size, list | tuple) else (size, size)
    return _side(height), _side(width)


def _side(value: Any) -> int:
    if not (isinstance(value, int | float) and value >= 1 and value % 1 == 0):
        raise ValueError(f"{value!r} is not a number of pixels")
    return int(value)


def _settings(checkpoint: Checkpoint) -> Mapping[str, Any]:
    if checkpoint.base and not any(name.endswith("processor_config.json") for name in checkpoint.own_files):
        return _settings(checkpoint.base)
    if "processor_config.json" in checkpoint.own_files:
        whole = checkpoint.read_json("processor_config.json")
        if nested := whole.get("video_processor") or whole.get("image_processor"):
            return nested
    names = ("video_preprocessor_config.json", "preprocessor_config.json")
    if not set(names) & set(checkpoint.files):
        raise InputError(
            f"The checkpoint {checkpoint} has no preprocessor_config.json, so its frame size and "
            "normalisation are unknown. Copy that file from the checkpoint that it was trained from."
        )
    return checkpoint.read_json(*names)


def _geometry(settings: Mapping[str, Any], model_size: Any) -> tuple[Any, Any]:
    if not settings.get("do_resize", True):
        raise ValueError("do_resize is off, so clips would have no common size")
    size = settings["size"]
    if "squash_from" in settings:  # ConvNeXt's processor, which ResNet uses too: its size is the crop's
        side = _side(size["shortest_edge"] if isinstance(size, Mapping) else size)
        if side >= settings["squash_from"]:
            return (side, side), None
        return int(side / (settings["crop_pct"] or 0.875)), (side, side)
    if isinstance(size, Mapping):
        size = {key: value for key, value in size.items() if value is not None}
        resize: Any = _side(size["shortest_edge"]) if size.keys() == {"shortest_edge"} else pair(size)
    else:
        resize = pair(size) if isinstance(size, list) or settings.get("default_to_square") else _side(size)
    if not settings.get("do_center_crop", isinstance(resize, int) or settings.get("crop_size")):
        return resize, None
    # The first VideoMAE and X-CLIP configs crop, but leave the size to the model.
    crop = pair(settings.get("crop_size") or model_size or settings["crop_size"])
    if any(kept > side for kept, side in zip(crop, pair(resize), strict=True)):
        raise ValueError("the crop is larger than the resized frame")
    return resize, crop


def _normalisation(settings: Mapping[str, Any]) -> tuple[Any, Any]:
    """The mean and std that do, to values in [0, 1], what the processor does to bytes."""
    mean, std = [0.0] * 3, [1.0] * 3
    if settings.get("do_normalize", True):
        mean, std = _channels(settings["image_mean"]), _channels(settings["image_std"])
    rescales = settings.get("do_rescale", True)
    scale = round(255 * (settings.get("rescale_factor", 1 / 255) if rescales else 1), 9)
    offset = 1 if rescales and settings.get("offset") else 0
    return tuple((value + offset) / scale for value in mean), tuple(value / scale for value in std)


def _channels(values: Any) -> list[float]:
    channels = values if isinstance(values, list) else [values] * 3
    if len(channels) != 3 or not all(isinstance(v, int | float) and math.isfinite(v) for v in channels):
        raise ValueError(f"{values!r} is not a number for each of red, green and blue")
    return channels
