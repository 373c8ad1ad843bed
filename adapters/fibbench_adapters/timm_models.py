"""Any timm image model: what its classifier would see of each frame."""

from __future__ import annotations

import math
from functools import cached_property
from pathlib import Path
from typing import Any

from fibbench import InputError, ModelFacts, Preprocess
from fibbench_adapters.shared.checkpoints import (
    WEIGHT_SUFFIXES,
    Checkpoint,
    CheckpointFacts,
    checkpoint_property,
    refusing_changes,
)

_DEFAULT = "timm/resnet18.a1_in1k"
_TIMM_CROP_SHARE = 0.875


class TimmModel:
    """`timm` and `resnet18`: embeds each frame as the input of a timm model's classifier."""

    facts = CheckpointFacts(
        ModelFacts(
            "A timm image model's pooled features, averaged over frames",
            _DEFAULT,
            licence="Apache-2.0",
            training_sets=("imagenet-1k",),
        )
    )
    frames = 8
    general_names = ("timm",)

    def __init__(self, checkpoint: str = _DEFAULT, revision: str | None = None) -> None:
        self._source, self._revision = checkpoint, revision

    @cached_property
    def checkpoint(self) -> Checkpoint:
        """Takes timm's own names too: `resnet50`, `resnet50.a1_in1k` and `hf-hub:OWNER/NAME`."""
        source = self._source.removeprefix("hf-hub:").removeprefix("hf_hub:").removeprefix("local-dir:")
        if "/" not in source and not source.endswith(WEIGHT_SUFFIXES) and not Path(source).exists():
            source = f"timm/{source}" if "." in source else _default_weights(source)
        return Checkpoint(source, self._revision, takes_peft=True)

    def fingerprint(self) -> str:
        return self.checkpoint.fingerprint("timm")

    @checkpoint_property
    def preprocess(self) -> Preprocess:
        config = self.checkpoint.config
        settings = config.get("pretrained_cfg", config)
        needed = {"architecture", "input_size", "interpolation", "mean", "std"}
        if lacking := needed - config.keys() - settings.keys():
            raise InputError(
                f"The config.json of {self.checkpoint} is not timm's: it lacks {', '.join(sorted(lacking))}. "
                "Give -M checkpoint a timm model, or a folder written by timm.models.save_for_hf."
            )
        channels, height, width = settings["input_size"]
        if (size := config.get("model_args", {}).get("img_size")) and settings.get("fixed_input_size"):
            height, width = (size, size) if isinstance(size, int) else size
        share, mode = settings.get("crop_pct") or _TIMM_CROP_SHARE, settings.get("crop_mode") or "center"
        if channels != 3 or share > 1 or (mode != "squash" and (mode != "center" or height != width)):
            raise InputError(
                f"The checkpoint {self.checkpoint} takes {channels} x {height} x {width} inputs cropped as "
                f"{mode!r} at {share}. Choose one that takes RGB frames, squashed or cropped to a square."
            )
        scaled = math.floor(height / share), math.floor(width / share)
        return Preprocess(
            scaled if mode == "squash" else scaled[0],
            (height, width),
            settings["interpolation"],
            tuple(settings["mean"]),
            tuple(settings["std"]),
            rounding="nearest",
        )

    @refusing_changes
    def load(self, device: str, dtype: str) -> None:
        from fibbench_adapters.shared.peft_adapters import with_adapter

        self._placement = device, dtype
        self._model = with_adapter(self._create(), self.checkpoint).to(device).eval().requires_grad_(False)

    def _create(self) -> Any:
        import timm

        from fibbench_adapters.shared.loading import fill
        from fibbench_adapters.shared.weight_files import UNREADABLE, read_weights

        name = f"local-dir:{self.checkpoint.folder()}"
        try:
            # Asking timm to drop the classifier would make it load leniently.
            return timm.create_model(name, pretrained=True)
        except (RuntimeError, ValueError, AttributeError, *UNREADABLE) as error:
            files = self.checkpoint.weights_files()
            if len(files) != 1 or not timm.is_model(str(self.checkpoint.config.get("architecture"))):
                cause = " ".join(str(error).split())[:400]
                raise InputError(
                    f"The checkpoint {self.checkpoint} cannot be loaded: {cause}\n"
                    "Give -M checkpoint a complete timm checkpoint."
                ) from error
        # Perhaps a trainer saved it, in a form that timm does not read.
        model = timm.create_model(name, pretrained=False)
        fill(model, read_weights(files[0]), self.checkpoint)
        return model

    def encode_frames(self, frames: Any) -> Any:
        from fibbench_adapters.shared.loading import mixed_precision

        with mixed_precision(*self._placement):
            return self._model.forward_head(self._model.forward_features(frames), pre_logits=True)


def _default_weights(architecture: str) -> str:
    import timm

    settings = timm.get_pretrained_cfg(architecture, allow_unregistered=True)
    if not (settings and settings.hf_hub_id):
        raise InputError(
            f"{architecture!r} is neither a folder nor a timm model with published weights. "
            "Give -M checkpoint a name such as resnet50.a1_in1k."
        )
    return settings.hf_hub_id
