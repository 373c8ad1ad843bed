"""InternVid's ViCLIP: CLIP with attention across eight frames."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

from fibbench import ModelFacts, Preprocess, Sampling
from fibbench_adapters.shared.checkpoints import (
    Checkpoint,
    CheckpointFacts,
    checkpoint_property,
    refusing_changes,
)
from fibbench_adapters.shared.clip_inputs import CLIP_MEAN, CLIP_STD, too_long

_DEFAULT = "OpenGVLab/ViCLIP-B-16-hf"
_LARGE = "OpenGVLab/ViCLIP-L-14-hf"
_REVISIONS = {
    _DEFAULT: "8484a9cb5b1b86e43c3ded53abe7485f52d8b789",
    _LARGE: "1652361522e1cb41c28cdfae870f690d00e7456b",
}
_FACTS = ModelFacts(
    "ViCLIP, trained on InternVid",
    _DEFAULT,
    _REVISIONS[_DEFAULT],
    licence="none stated; treat as non-commercial",
    training_sets=("internvid-10m-flt",),
)
_SIDE, _FRAMES, _TEXT_LENGTH = 224, 8, 32
_PREPROCESSING = {
    "own": Preprocess((_SIDE, _SIDE), None, "bicubic"),
    "utd": Preprocess(_SIDE, _SIDE, "bicubic", CLIP_MEAN, CLIP_STD, "nearest"),
    "utd-probe": Preprocess(_SIDE, _SIDE, "bilinear"),
}


class InternVid:
    """`internvid`: embeds videos and texts with ViCLIP.

    `preprocessing` is its authors' (`own`), or UTD's for retrieval (`utd`) or for probes (`utd-probe`).

    Args:
        preprocessing: Whose resizing and normalisation: `own` (ViCLIP's), `utd` (UTD's retrieval) or `utd-
            probe` (UTD's classification).
    """

    facts = CheckpointFacts(_FACTS, {_LARGE: _FACTS})
    protocol = "zero-shot"
    sampling = Sampling(count=_FRAMES, fixed=True)

    def __init__(
        self,
        checkpoint: str = _DEFAULT,
        revision: str | None = None,
        preprocessing: Literal["own", "utd", "utd-probe"] = "own",
    ) -> None:
        self.checkpoint = Checkpoint(checkpoint, revision or _REVISIONS.get(checkpoint))
        self.preprocess = _PREPROCESSING[preprocessing]
        self._preprocessing = preprocessing

    def fingerprint(self) -> str:
        return f"{self.checkpoint.fingerprint('open-clip-torch')} {self._preprocessing}"

    @checkpoint_property
    def attention_heads(self) -> int:
        from fibbench_adapters.shared.viclip import vision_heads

        return vision_heads(self._weights(), self.checkpoint)

    @refusing_changes
    def load(self, device: str, dtype: str) -> None:
        from fibbench_adapters.shared.viclip import ViClip

        self._placement = device, dtype
        self._model = ViClip(self._weights(), self.checkpoint, _SIDE, _FRAMES, _TEXT_LENGTH)
        self._model.to(device).eval().requires_grad_(False)

    def encode_tokens(self, clips: Any) -> Any:
        """All tokens after the final LayerNorm, the class token first, as UTD takes them."""
        with self._precision():
            return self._model.tokens(clips)

    def encode_videos(self, clips: Any) -> Any:
        return self.encode_tokens(clips)[:, 0].float() @ self._model.vision_encoder.proj

    def encode_texts(self, texts: Sequence[str]) -> Any:
        with self._precision():
            return self._model.text_encoder(self._tokenizer(list(texts)).to(self._placement[0]))

    def cuts_short(self, texts: Sequence[str]) -> list[bool]:
        return too_long(self._tokenizer, texts)

    @cached_property
    def _tokenizer(self) -> Any:
        from open_clip import SimpleTokenizer

        return SimpleTokenizer(context_length=_TEXT_LENGTH)

    def _weights(self) -> dict[str, Any]:
        from fibbench_adapters.shared.weight_files import read_weights

        return read_weights(self.checkpoint.weights_file("model.safetensors", "pytorch_model.bin"))

    def _precision(self) -> Any:
        from fibbench_adapters.shared.loading import mixed_precision

        return mixed_precision(*self._placement)
