"""DINOv2: the class token of each frame."""

from __future__ import annotations

from typing import Any

from fibbench import ModelFacts, Preprocess
from fibbench_adapters.shared.checkpoints import (
    Checkpoint,
    CheckpointFacts,
    checkpoint_property,
    refusing_changes,
)
from fibbench_adapters.shared.processors import read_preprocess

_DEFAULT = "facebook/dinov2-small"
_FACTS = ModelFacts(
    "DINOv2's class token, averaged over frames", _DEFAULT, licence="Apache-2.0", training_sets=("lvd-142m",)
)


class Dinov2:
    """`dinov2`: embeds each frame as its class token."""

    facts = CheckpointFacts(
        _FACTS, {f"facebook/dinov2-{size}": _FACTS for size in ("base", "large", "giant")}
    )
    model_types = ("dinov2", "dinov2_with_registers")
    frames = 8

    def __init__(self, checkpoint: str = _DEFAULT, revision: str | None = None) -> None:
        self.checkpoint = Checkpoint(checkpoint, revision, takes_peft=True)

    def fingerprint(self) -> str:
        return self.checkpoint.fingerprint("transformers")

    @checkpoint_property
    def preprocess(self) -> Preprocess:
        self.checkpoint.model_type(*self.model_types)
        return read_preprocess(self.checkpoint, defaults={"resample": 3})

    @refusing_changes
    def load(self, device: str, dtype: str) -> None:
        from transformers import AutoModel

        from fibbench_adapters.shared.loading import load_pretrained

        self._model = load_pretrained(AutoModel, self.checkpoint, device, dtype, ("embeddings.mask_token",))

    def encode_frames(self, frames: Any) -> Any:
        return self._model(pixel_values=frames).last_hidden_state[:, 0]
