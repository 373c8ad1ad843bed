"""VideoMAEv2 and UMT: VideoMAE's encoder, in its authors' file format."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from fibbench import ModelFacts, Preprocess, Sampling
from fibbench_adapters.shared.checkpoints import (
    Checkpoint,
    CheckpointFacts,
    checkpoint_property,
    refusing_changes,
)
from fibbench_adapters.shared.videomae_features import last_block, pooled

if TYPE_CHECKING:
    from fibbench_adapters.shared.videomae_renaming import OriginalEncoder

_ORIGINALS = "OpenGVLab/VideoMAE2"
_DISTILLED_BASE = "distill/vit_b_k710_dl_from_giant.pth"
_DISTILLED_SMALL = "distill/vit_s_k710_dl_from_giant.pth"
_SIDE = 224


class _OriginalFormat:
    """An encoder from a file with no config. Its authors always use ImageNet-normalised 224 x 224.

    Args:
        file: The weights' path inside a hub repository or a folder.
        heads: The attention heads, for an encoder of an unpublished width.
    """

    protocol = "attentive"
    preprocess = Preprocess(_SIDE, _SIDE, "bilinear")
    sampling: Sampling
    _tubelet: int

    def __init__(self, checkpoint: Checkpoint, heads: int | None) -> None:
        if heads is not None and heads < 1:
            raise ValueError("heads must be at least 1")
        self.checkpoint, self._heads = checkpoint, heads

    def fingerprint(self) -> str:
        return f"{self.checkpoint.fingerprint('transformers')} heads={self._heads}"

    @checkpoint_property
    def attention_heads(self) -> int:
        return self._heads or self._read().heads

    @refusing_changes
    def load(self, device: str, dtype: str) -> None:
        self._backbone, self._token_norm, self._mean_norm = self._read().build(device, dtype)

    def encode_tokens(self, clips: Any) -> Any:
        return last_block(self._backbone, clips)

    def encode_videos(self, clips: Any) -> Any:
        return pooled(self.encode_tokens(clips), self._token_norm, self._mean_norm)

    def _read(self) -> OriginalEncoder:
        from fibbench_adapters.shared.videomae_renaming import OriginalEncoder

        return OriginalEncoder(self.checkpoint, self._heads, self.sampling.count, self._tubelet, _SIDE)


class VideoMae2(_OriginalFormat):
    """`videomae2`: VideoMAEv2, or any VideoMAE encoder in its authors' format."""

    _FACTS = ModelFacts(
        "VideoMAEv2, or any VideoMAE encoder in the authors' format",
        f"{_ORIGINALS}/{_DISTILLED_BASE}",
        licence="Apache-2.0",
        training_sets=("k400", "k600", "k700"),
    )
    facts = CheckpointFacts(
        _FACTS,
        {f"{_ORIGINALS}/{_DISTILLED_SMALL}": _FACTS}
        | {
            f"OpenGVLab/VideoMAEv2-{size}": ModelFacts(licence="CC-BY-NC-4.0")
            for size in ("Base", "Large", "Huge", "giant")
        },
    )
    sampling = Sampling(count=16, fixed=True)
    _tubelet = 2

    def __init__(
        self,
        checkpoint: str = _ORIGINALS,
        file: str | None = None,
        revision: str | None = None,
        heads: int | None = None,
    ) -> None:
        file = file or (_DISTILLED_BASE if checkpoint == _ORIGINALS else None)
        super().__init__(Checkpoint(checkpoint, revision, member=file), heads)


class Umt(_OriginalFormat):
    """`umt`: Unmasked Teacher's video encoder."""

    facts = CheckpointFacts(ModelFacts("Unmasked Teacher's video encoder, from a file of its authors'"))
    sampling = Sampling(count=8, fixed=True)
    _tubelet = 1

    def __init__(
        self,
        checkpoint: str,
        file: str | None = None,
        revision: str | None = None,
        heads: int | None = None,
    ) -> None:
        super().__init__(Checkpoint(checkpoint, revision, member=file), heads)
