"""VideoPrism, with or without its text encoder."""

from __future__ import annotations

import string
from collections.abc import Callable, Sequence
from typing import Any

from fibbench import ModelFacts
from fibbench_adapters.shared.checkpoints import CheckpointFacts
from fibbench_adapters.shared.transformers_base import TransformersVideo

_DEFAULT = "google/videoprism-lvt-base-f16r288"
_VIDEO_ONLY = "google/videoprism-base-f16r288"
# The commits with the transformers format, which the main branches may lack.
_CONVERTED = {
    _DEFAULT: "fb6de9f0eb7bc285be86bdca1cf7daa3e3ef51ff",
    _VIDEO_ONLY: "2be2ef51d0d611d0fadf21a6d1470a4ad4af9249",
}
_PUNCTUATION_TO_SPACES = str.maketrans(string.punctuation, " " * len(string.punctuation))


class VideoPrism(TransformersVideo):
    """`videoprism`: embeds videos, and texts too if the checkpoint has a text encoder."""

    facts = CheckpointFacts(
        ModelFacts("VideoPrism; its lvt checkpoints read text", _DEFAULT, _CONVERTED[_DEFAULT], "Apache-2.0"),
        dict.fromkeys(
            (_VIDEO_ONLY, "google/videoprism-large-f8r288", "google/videoprism-lvt-large-f8r288"),
            ModelFacts(licence="Apache-2.0"),
        ),
    )
    model_types = ("videoprism", "videoprism_vision_model")
    _resample = 3

    def __init__(self, checkpoint: str = _DEFAULT, revision: str | None = None) -> None:
        super().__init__(checkpoint, revision or _CONVERTED.get(checkpoint))

    def encode_tokens(self, clips: Any) -> Any:
        if self._reads_text:
            return self._model.video_model.vision_model(clips).last_hidden_state
        return super().encode_tokens(clips)

    def encode_videos(self, clips: Any) -> Any:
        if self._reads_text:
            return self._model.get_video_features(clips).pooler_output[:, 0]
        return super().encode_videos(clips)

    def __getattr__(self, name: str) -> Callable[[Sequence[str]], Any]:
        """The text abilities exist only where the checkpoint has a text encoder."""
        if name in ("encode_texts", "cuts_short") and self._reads_text:
            return getattr(self, f"_{name}")
        raise AttributeError(f"{type(self).__name__} has no {name}")

    def _encode_texts(self, texts: Sequence[str]) -> Any:
        tokens = self._tokenize(_canonical(texts), self._model.device)
        return self._model.get_text_features(tokens.input_ids, tokens.attention_mask).pooler_output

    def _cuts_short(self, texts: Sequence[str]) -> list[bool]:
        return self._too_long(_canonical(texts))

    @property
    def _reads_text(self) -> bool:
        return self.checkpoint.model_type(*self.model_types) == "videoprism"


def _canonical(texts: Sequence[str]) -> list[str]:
    """The authors' code brings each text to this form, and the converted tokenizer does not."""
    return [" ".join(text.translate(_PUNCTUATION_TO_SPACES).lower().split()) + "." for text in texts]
