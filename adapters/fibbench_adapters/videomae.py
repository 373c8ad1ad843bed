"""VideoMAE, in the transformers format."""

from __future__ import annotations

from typing import Any

from fibbench import ModelFacts
from fibbench_adapters.checkpoints import CheckpointFacts
from fibbench_adapters.video_transformers import TransformersVideo, published

_DEFAULT = "MCG-NJU/videomae-base"
_LICENCE = "CC-BY-NC-4.0"
_TRAINED_ON = {
    **dict.fromkeys(("base-short", "large"), "k400"),
    **{f"{size}-finetuned-kinetics": "k400" for size in ("small", "base-short", "base", "large", "huge")},
    **dict.fromkeys(("base-short-ssv2", "base-ssv2"), "ssv2"),
    **{f"{size}-finetuned-ssv2": "ssv2" for size in ("small", "base-short", "base")},
}


class VideoMae(TransformersVideo):
    facts = CheckpointFacts(
        ModelFacts("VideoMAE", _DEFAULT, licence=_LICENCE, training_sets=("k400",)),
        published(_LICENCE, "MCG-NJU/videomae-", _TRAINED_ON),
    )
    model_types = ("videomae",)

    def __init__(self, checkpoint: str = _DEFAULT, revision: str | None = None) -> None:
        super().__init__(checkpoint, revision)

    def encode_tokens(self, clips: Any) -> Any:
        return last_block(self._model.base_model, clips)

    def encode_videos(self, clips: Any) -> Any:
        backbone = self._model.base_model
        return pooled(last_block(backbone, clips), backbone.layernorm, getattr(self._model, "fc_norm", None))


def last_block(backbone: Any, clips: Any) -> Any:
    """The tokens before the final LayerNorm, as UTD takes them."""
    embeddings = backbone.embeddings
    # transformers leaves this table on the CPU, and its copy in every call would wait for the GPU.
    embeddings.position_embeddings = embeddings.position_embeddings.to(clips.device)
    return backbone.encoder(embeddings(clips, None)).last_hidden_state


def pooled(tokens: Any, token_norm: Any, mean_norm: Any) -> Any:
    """The tokens' mean. A pre-trained model normalises before it, and a fine-tuned one after."""
    mean = (token_norm(tokens) if token_norm else tokens).mean(dim=1)
    return mean_norm(mean) if mean_norm else mean
