"""The image encoders and image-text encoders that transformers implements, a frame at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from fibbench import InputError, ModelFacts, Preprocess
from fibbench_adapters.shared.checkpoints import CheckpointFacts, checkpoint_property, refusing_changes
from fibbench_adapters.shared.processors import image_processor_defaults, read_preprocess
from fibbench_adapters.shared.transformers_base import TransformersEncoder

_DEFAULT = "google/siglip2-base-patch16-224"
_IMAGE_TEXT = ("clip", "siglip")
# Their `pooler` is a layer that classification never trains, and most checkpoints lack it.
_CLASS_TOKEN = ("vit", "deit")
_POOLED = (
    *("beit", "bit", "convnext", "convnextv2", "regnet", "resnet", "swin", "swinv2"),
    *("dinov2", "dinov2_with_registers", "dinov3_vit", "clip_vision_model", "siglip_vision_model"),
)


class TransformersImage(TransformersEncoder):
    """`transformers` and `siglip2`: embeds frames, and texts too if the checkpoint has a text encoder."""

    facts = CheckpointFacts(
        ModelFacts(
            "An image or image-text encoder of transformers, averaged over frames, so blind to order",
            _DEFAULT,
            licence="Apache-2.0",
            training_sets=("webli",),
        ),
        {
            "google/vit-base-patch16-224": ModelFacts(
                licence="Apache-2.0", training_sets=("imagenet-21k", "imagenet-1k")
            ),
            "microsoft/resnet-50": ModelFacts(licence="Apache-2.0", training_sets=("imagenet-1k",)),
        },
    )
    model_types = (*_IMAGE_TEXT, *_CLASS_TOKEN, *_POOLED)
    frames = 8
    general_names = ("transformers",)

    def __init__(self, checkpoint: str = _DEFAULT, revision: str | None = None) -> None:
        super().__init__(checkpoint, revision)

    @property
    def protocol(self) -> str:
        return "zero-shot" if self._type in _IMAGE_TEXT else "linear"

    @checkpoint_property
    def preprocess(self) -> Preprocess:
        self.checkpoint.model_type(*self.model_types)
        return read_preprocess(self.checkpoint, defaults=image_processor_defaults(self.checkpoint))

    @refusing_changes
    def load(self, device: str, dtype: str) -> None:
        from transformers import AutoModel

        from fibbench_adapters.shared.loading import load_pretrained

        unused = ("embeddings.mask_token", *(["pooler."] if self._type in _CLASS_TOKEN else []))
        self._model = load_pretrained(AutoModel, self.checkpoint, device, dtype, unused)

    def encode_frames(self, frames: Any) -> Any:
        """Return each frame's embedding, or what a classifier would see of it. Neither is normalised."""
        if self._type in _IMAGE_TEXT:
            return self._model.get_image_features(pixel_values=frames).pooler_output
        output = self._model(pixel_values=frames)
        if self._type in _CLASS_TOKEN:
            return output.last_hidden_state[:, 0]
        if output.pooler_output is None:
            raise InputError(f"The checkpoint {self.checkpoint} has no pooling head. Choose one that has.")
        return output.pooler_output.flatten(1)

    def __getattr__(self, name: str) -> Callable[[Sequence[str]], Any]:
        """Offer the text abilities only where the checkpoint has a text encoder."""
        if name in ("encode_texts", "cuts_short") and self._type in _IMAGE_TEXT:
            return getattr(self, f"_{name}")
        raise AttributeError(f"{type(self).__name__} has no {name}")

    def _encode_texts(self, texts: Sequence[str]) -> Any:
        tokens = self._tokenize(self._in_trained_case(texts), self._model.device)
        # SigLIP was trained without a mask, and pools the last position, which is usually padding.
        mask = None if self._type == "siglip" else tokens.get("attention_mask")
        return self._model.get_text_features(input_ids=tokens.input_ids, attention_mask=mask).pooler_output

    def _cuts_short(self, texts: Sequence[str]) -> list[bool]:
        return self._too_long(self._in_trained_case(texts))

    def _in_trained_case(self, texts: Sequence[str]) -> list[str]:
        """SigLIP 2's tokenizer config asks for lower case, and its tokenizer ignores that."""
        is_lower = self._tokenizer.init_kwargs.get("do_lower_case", self._type == "siglip")
        return [text.lower() if is_lower else text for text in texts]

    @property
    def _type(self) -> str:
        return self.checkpoint.model_type(*self.model_types)
