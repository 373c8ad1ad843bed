"""Any open_clip model, a frame at a time."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from fibbench import InputError, ModelFacts, Preprocess
from fibbench_adapters.shared.checkpoints import (
    Checkpoint,
    CheckpointFacts,
    checkpoint_property,
    refusing_changes,
)
from fibbench_adapters.shared.clip_inputs import CLIP_MEAN, CLIP_STD, too_long
from fibbench_adapters.shared.processors import pair

_DEFAULT = "timm/vit_base_patch16_clip_224.openai"
_CONFIG = "open_clip_config.json"
_WEIGHTS = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin", "model.safetensors")
_RANKS_IGNORE = ("logit_scale", "logit_bias")


class OpenClip:
    """`open-clip`: embeds frames and texts with an open_clip model.

    Name the weights by `checkpoint` (a hub id or folder with its config), or as open_clip does, by
    `architecture` and `pretrained`. With an `architecture`, `checkpoint` can be a bare file.

    Args:
        architecture: One of open_clip's names, such as `ViT-B-16`.
        pretrained: One of open_clip's tags for that architecture, such as `openai`.
        quick_gelu: Whether a bare file of weights was trained with QuickGELU.
    """

    facts = CheckpointFacts(
        ModelFacts(
            "An open_clip image-text model, averaged over frames, so blind to order",
            _DEFAULT,
            licence="MIT",
            training_sets=("wit-400m",),
        )
    )
    protocol = "zero-shot"
    frames = 8

    def __init__(
        self,
        checkpoint: str | None = None,
        revision: str | None = None,
        architecture: str | None = None,
        pretrained: str | None = None,
        quick_gelu: bool | None = None,
    ) -> None:
        if pretrained and not architecture:
            raise ValueError("pretrained names the weights of an architecture, so give both")
        if architecture and not (pretrained or checkpoint):
            raise ValueError("an architecture needs weights: give pretrained=TAG or checkpoint=FILE")
        self._source, self._revision, self._quick_gelu = checkpoint, revision, quick_gelu
        self._architecture, self._pretrained = architecture and architecture.replace("/", "-"), pretrained

    @cached_property
    def checkpoint(self) -> Checkpoint:
        if self._source or not self._pretrained:
            source = (self._source or _DEFAULT).removeprefix("hf-hub:").removeprefix("local-dir:")
            return Checkpoint(source, self._revision, takes_peft=True)
        repository, _, file = self._tag.get("hf_hub", "").rpartition("/")
        if not repository:
            raise InputError(
                f"{self._architecture} {self._pretrained} is not on the hub. Download "
                f"{self._tag.get('url')} and add -M checkpoint=FILE."
            )
        return Checkpoint(repository, self._revision, member=file or None)

    def fingerprint(self) -> str:
        libraries = self.checkpoint.fingerprint("open-clip-torch", "timm")
        return f"{libraries} {self._architecture} {self._pretrained} quick_gelu={self._quick_gelu}"

    @checkpoint_property
    def preprocess(self) -> Preprocess:
        network, settings = self._configs
        mode = settings.get("resize_mode") or "shortest"
        size = pair(network.get("vision_cfg", {}).get("image_size", 224))
        if "vision_cfg" not in network or (mode != "squash" and (mode != "shortest" or size[0] != size[1])):
            raise InputError(
                f"The checkpoint {self.checkpoint} does not take frames that are squashed, or cropped to a "
                "square. Choose one that does."
            )
        mean, std = settings.get("mean") or CLIP_MEAN, settings.get("std") or CLIP_STD
        return Preprocess(
            size if mode == "squash" else size[0],
            size,
            "bilinear" if settings.get("interpolation") == "bilinear" else "bicubic",
            (mean[0], mean[1], mean[2]),
            (std[0], std[1], std[2]),
            rounding="nearest",
        )

    @refusing_changes
    def load(self, device: str, dtype: str) -> None:
        import open_clip
        from open_clip.convert import convert_state_dict
        from open_clip.model import convert_to_custom_text_state_dict

        from fibbench_adapters.shared.loading import fill
        from fibbench_adapters.shared.peft_adapters import with_adapter
        from fibbench_adapters.shared.weight_files import read_weights

        self._placement = device, dtype
        quick_gelu = self._uses_quick_gelu()
        weights = read_weights(self.checkpoint.weights_file(*_WEIGHTS))
        with _quiet_open_clip():  # it would warn of random weights, which `fill` then replaces
            model = open_clip.create_model(
                self._name(), load_weights=False, pretrained_text=False, quick_gelu=quick_gelu
            )
        weights = convert_state_dict(model, weights)
        if not hasattr(model, "positional_embedding"):
            weights = convert_to_custom_text_state_dict(weights)
        weights = {key: value for key, value in weights.items() if not _is_unused(key)}
        weights |= {key: value for key, value in model.state_dict().items() if _is_unused(key)}
        fill(model, weights, self.checkpoint)
        self._model = with_adapter(model, self.checkpoint).to(device).eval().requires_grad_(False)

    def encode_frames(self, frames: Any) -> Any:
        from fibbench_adapters.shared.loading import mixed_precision

        with mixed_precision(*self._placement):
            return self._model.encode_image(frames, normalize=False)

    def encode_texts(self, texts: Sequence[str]) -> Any:
        from fibbench_adapters.shared.loading import mixed_precision

        with mixed_precision(*self._placement):
            return self._model.encode_text(
                self._tokenizer(list(texts)).to(self._placement[0]), normalize=False
            )

    def cuts_short(self, texts: Sequence[str]) -> list[bool]:
        return too_long(self._tokenizer, texts)

    @checkpoint_property
    def _tokenizer(self) -> Any:
        import open_clip

        if not self._architecture and self._configs[0].get("text_cfg", {}).get("hf_tokenizer_name"):
            self.checkpoint.file("tokenizer.json", "vocab.json", "vocab.txt", "spiece.model")
        return open_clip.get_tokenizer(self._name())

    def _name(self) -> str:
        return self._architecture or f"local-dir:{self.checkpoint.folder(weights=False)}"

    @checkpoint_property
    def _configs(self) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        """The network's settings, and the preprocessing's."""
        if self._architecture:
            import open_clip

            if self._architecture not in open_clip.list_models():
                raise InputError(
                    f"open_clip has no architecture {self._architecture!r}; open_clip.list_models() has them."
                )
            return open_clip.get_model_config(self._architecture), self._tag
        whole = self.checkpoint.read_json(_CONFIG) if _CONFIG in self.checkpoint.files else {}
        if "model_cfg" not in whole:
            raise InputError(
                f"The checkpoint {self.checkpoint} has no {_CONFIG} with a model_cfg. "
                "If it holds open_clip weights, name their network, as in -M architecture=ViT-B-16."
            )
        return whole["model_cfg"], whole.get("preprocess_cfg") or {}

    @cached_property
    def _tag(self) -> Mapping[str, Any]:
        import open_clip

        found = open_clip.get_pretrained_cfg(self._architecture, self._pretrained) if self._pretrained else {}
        if self._pretrained and not found:
            tags = ", ".join(open_clip.list_pretrained_tags_by_model(self._architecture)) or "none"
            raise InputError(
                f"open_clip has no weights {self._pretrained!r} for {self._architecture}. It has: {tags}. "
                "A file of your own goes in -M checkpoint."
            )
        return found

    def _uses_quick_gelu(self) -> bool:
        """The weights do not show their activation, and with the wrong one open_clip only warns."""
        import open_clip

        if self._quick_gelu is not None:
            return self._quick_gelu
        if self._pretrained:
            return self._tag.get("quick_gelu", False)
        if self._configs[0].get("quick_gelu"):
            return True
        if f"{self._architecture}-quickgelu" in open_clip.list_models():
            raise InputError(
                f"{self._architecture} is trained with either of two activations, and {self.checkpoint} does "
                "not say which. Give -M quick_gelu=true if it descends from OpenAI's or MetaCLIP's, "
                "-M quick_gelu=false if not, or the tag that it descends from as -M pretrained."
            )
        tags = (open_clip.get_pretrained_cfg(*names) for names in open_clip.list_pretrained())
        return any(tag.get("quick_gelu") for tag in tags if tag.get("hf_hub") == f"{self.checkpoint}/")


def _is_unused(key: str) -> bool:
    return key in _RANKS_IGNORE or key.endswith("embeddings.position_ids")


@contextmanager
def _quiet_open_clip() -> Iterator[None]:
    logger = logging.getLogger("open_clip")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
