"""VideoMAE, in the transformers format."""

from __future__ import annotations

from typing import Any

from fibbench import ModelFacts
from fibbench_adapters.shared.checkpoints import CheckpointFacts
from fibbench_adapters.shared.transformers_base import TransformersVideo, facts_by_hub_id
from fibbench_adapters.shared.videomae_features import last_block, pooled

_DEFAULT = "MCG-NJU/videomae-base"
_LICENCE = "CC-BY-NC-4.0"
_TRAINED_ON = {
    **dict.fromkeys(("base-short", "large"), "k400"),
    **{f"{size}-finetuned-kinetics": "k400" for size in ("small", "base-short", "base", "large", "huge")},
    **dict.fromkeys(("base-short-ssv2", "base-ssv2"), "ssv2"),
    **{f"{size}-finetuned-ssv2": "ssv2" for size in ("small", "base-short", "base")},
}


class VideoMae(TransformersVideo):
    """`videomae`: a pre-trained or fine-tuned VideoMAE."""

    facts = CheckpointFacts(
        ModelFacts("VideoMAE", _DEFAULT, licence=_LICENCE, training_sets=("k400",)),
        facts_by_hub_id(_LICENCE, "MCG-NJU/videomae-", _TRAINED_ON),
    )
    model_types = ("videomae",)

    def __init__(self, checkpoint: str = _DEFAULT, revision: str | None = None) -> None:
        super().__init__(checkpoint, revision)

    def encode_tokens(self, clips: Any) -> Any:
        return last_block(self._model.base_model, clips)

    def encode_videos(self, clips: Any) -> Any:
        backbone = self._model.base_model
        return pooled(last_block(backbone, clips), backbone.layernorm, getattr(self._model, "fc_norm", None))
