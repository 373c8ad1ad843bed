"""X-CLIP. Its full forward pass adapts each text to the video, and so scores pairs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from fibbench import ModelFacts
from fibbench_adapters.shared.checkpoints import CheckpointFacts, refusing_changes
from fibbench_adapters.shared.transformers_base import FixedClipEncoder, facts_by_hub_id

_DEFAULT = "microsoft/xclip-base-patch16-zero-shot"
_KNOWN = facts_by_hub_id(
    "MIT", "microsoft/xclip-", dict.fromkeys(("base-patch32", "base-patch16", "large-patch14"), "k400")
)
_TEXTS_AT_ONCE = 256


class XClip(FixedClipEncoder):
    """`xclip`: scores each video against each text with the full forward pass.

    With `scoring=embeddings` it embeds videos and texts apart, without its prompt generator, as mteb does.

    Args:
        scoring: `pairs` adapts each text to each video; `embeddings` compares the plain embeddings.
    """

    facts = CheckpointFacts(
        ModelFacts("X-CLIP, through its full forward pass", _DEFAULT, licence="MIT", training_sets=("k400",)),
        describe=lambda adapter, default: adapter.describe(default),
    )
    protocol = "zero-shot"
    model_types = ("xclip",)
    added_options = ("scoring",)

    def __init__(
        self,
        checkpoint: str = _DEFAULT,
        revision: str | None = None,
        scoring: Literal["pairs", "embeddings"] = "pairs",
    ) -> None:
        super().__init__(checkpoint, revision)
        self._scoring = scoring
        # A protocol goes by a model's abilities, so it has only those of its scoring.
        if scoring == "embeddings":
            self.encode_texts, self.score_pairs = self._embed_texts, None  # type: ignore[assignment]

    def describe(self, default: ModelFacts) -> ModelFacts:
        """Return the checkpoint's facts, with a summary that says how it is scored."""
        facts = self.checkpoint.describe(default, _KNOWN)
        return (
            facts if self._scoring == "pairs" else replace(facts, summary="X-CLIP, by its plain embeddings")
        )

    @refusing_changes
    def load(self, device: str, dtype: str) -> None:
        from transformers import XCLIPModel

        from fibbench_adapters.shared.loading import load_pretrained

        self._model = load_pretrained(XCLIPModel, self.checkpoint, device, dtype)
        # The forward pass is handed encoded texts in place of token ids, so each text is encoded once.
        self._text_encoder = self._model.text_model
        del self._model.text_model
        self._model.text_model = lambda input_ids, **_: (None, input_ids)
        self._encoded: dict[str, Any] = {}

    def encode_videos(self, clips: Any) -> Any:
        return self._model.get_video_features(clips).pooler_output

    def score_pairs(self, clips: Any, texts: Sequence[Sequence[str]]) -> list[Any]:
        scores = []
        for clip, own_texts in zip(clips, texts, strict=True):
            output = self._model(input_ids=self._encode(own_texts), pixel_values=clip[None])
            # The model's logits, but in float32: in half precision many would tie.
            cosines = output.text_embeds[0].float() @ output.video_embeds[0].float()
            scores.append(cosines * self._model.logit_scale.float().exp())
        return scores

    def cuts_short(self, texts: Sequence[str]) -> list[bool]:
        return self._too_long(texts)

    def _embed_texts(self, texts: Sequence[str]) -> Any:
        return self._model.text_projection(self._encode(texts))

    def _encode(self, texts: Sequence[str]) -> Any:
        import torch

        new = [text for text in dict.fromkeys(texts) if text not in self._encoded]
        for start in range(0, len(new), _TEXTS_AT_ONCE):
            batch = new[start : start + _TEXTS_AT_ONCE]
            tokens = self._tokenize(batch, self._model.device)
            states = self._text_encoder(tokens.input_ids, attention_mask=tokens.attention_mask).pooler_output
            self._encoded.update(zip(batch, states, strict=True))
        return torch.stack([self._encoded[text] for text in texts])
