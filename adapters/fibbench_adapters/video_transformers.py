"""The video models that transformers implements: one adapter, and a preset for each family."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from fibbench import InputError, ModelFacts, Preprocess, Sampling
from fibbench_adapters.checkpoints import Checkpoint, CheckpointFacts, checkpoint_property, refusing_changes
from fibbench_adapters.processors import read_preprocess


def published(licence: str | None, prefix: str, trained_on: Mapping[str, str]) -> dict[str, ModelFacts]:
    """Facts by hub id, from each id's ending and its training set."""
    return {
        prefix + ending: ModelFacts(licence=licence, training_sets=(dataset,))
        for ending, dataset in trained_on.items()
    }


class TransformersEncoder:
    """What a transformers checkpoint's configs say about its input."""

    model_types: ClassVar[tuple[str, ...]]
    _resample = 2

    def __init__(self, checkpoint: str, revision: str | None = None) -> None:
        self.checkpoint = Checkpoint(checkpoint, revision)

    def fingerprint(self) -> str:
        return self.checkpoint.fingerprint("transformers")

    @checkpoint_property
    def sampling(self) -> Sampling:
        return Sampling(count=self._setting("num_frames"), fixed=True)

    @checkpoint_property
    def preprocess(self) -> Preprocess:
        return read_preprocess(self.checkpoint, self._setting("image_size"), self._resample)

    @checkpoint_property
    def _tokenizer(self) -> Any:
        from fibbench_adapters.loading import load_tokenizer

        return load_tokenizer(self.checkpoint)

    def _tokenize(self, texts: Sequence[str], device: Any) -> Any:
        length = self._setting("max_position_embeddings", "text_config")
        options = {"padding": "max_length", "truncation": True, "return_tensors": "pt"}
        return self._tokenizer(list(texts), max_length=length, **options).to(device)

    def _too_long(self, texts: Sequence[str]) -> list[bool]:
        length = self._setting("max_position_embeddings", "text_config")
        tokens = self._tokenizer(list(texts), truncation=True, max_length=length + 1)
        return [len(ids) > length for ids in tokens.input_ids]

    def _setting(self, key: str, part: str = "vision_config") -> Any:
        self.checkpoint.model_type(*self.model_types)
        written = self.checkpoint.config.get(part) or self.checkpoint.config
        if key in written:
            return written[key]
        return getattr(getattr(self._full_config, part, self._full_config), key)

    @checkpoint_property
    def _full_config(self) -> Any:
        """With the defaults that the file leaves out, at the cost of importing transformers."""
        from transformers import AutoConfig

        return AutoConfig.from_pretrained(self.checkpoint.folder(weights=False), trust_remote_code=False)


class TransformersVideo(TransformersEncoder):
    """Tokens for the attention probes, their pooling for `linear`, and the classifier if there is one."""

    protocol = "attentive"
    _unused: ClassVar[tuple[str, ...]] = ()

    @property
    def attention_heads(self) -> int:
        return self._setting("num_attention_heads")

    def class_names(self) -> Sequence[str]:
        if not self._has_classifier:
            raise InputError(
                f"The checkpoint {self.checkpoint} has no classifier. Use a fine-tuned one, "
                "or a protocol that trains its own: attentive, linear or videoglue."
            )
        labels = self.checkpoint.config.get("id2label") or {}
        names = [str(labels.get(str(index), f"LABEL_{index}")) for index in range(len(labels))]
        if not names or any(re.fullmatch(r"LABEL_\d+", name) for name in names):
            raise InputError(
                f"The checkpoint {self.checkpoint} does not name its classes, and they are never matched "
                "by position. Write their names into id2label in its config.json."
            )
        return names

    @refusing_changes
    def load(self, device: str, dtype: str) -> None:
        from transformers import AutoModel, AutoModelForVideoClassification

        from fibbench_adapters.loading import load_pretrained

        self.checkpoint.model_type(*self.model_types)
        model_class = AutoModelForVideoClassification if self._has_classifier else AutoModel
        self._model = load_pretrained(model_class, self.checkpoint, device, dtype, self._unused)
        if self._has_classifier:
            # Half-precision scores tie, and a tie for first place counts as wrong.
            self._model.classifier.float().register_forward_pre_hook(lambda _, inputs: inputs[0].float())

    def encode_tokens(self, clips: Any) -> Any:
        return self._model.base_model(clips).last_hidden_state

    def encode_videos(self, clips: Any) -> Any:
        return self.encode_tokens(clips).float().mean(dim=1)

    def score_classes(self, clips: Any) -> Any:
        return self._model(clips).logits

    @property
    def _has_classifier(self) -> bool:
        architectures = self.checkpoint.config.get("architectures") or ()
        return any(name.endswith("ForVideoClassification") for name in architectures)


class Timesformer(TransformersVideo):
    _DEFAULT = "facebook/timesformer-base-finetuned-k400"
    facts = CheckpointFacts(
        ModelFacts("TimeSformer", _DEFAULT, licence="CC-BY-NC-4.0", training_sets=("k400",)),
        published("CC-BY-NC-4.0", "facebook/timesformer-base-finetuned-", {"k600": "k600", "ssv2": "ssv2"}),
    )
    model_types = ("timesformer",)

    def __init__(self, checkpoint: str = _DEFAULT, revision: str | None = None) -> None:
        super().__init__(checkpoint, revision)

    def encode_videos(self, clips: Any) -> Any:
        return self.encode_tokens(clips)[:, 0]


class Vjepa2(TransformersVideo):
    _DEFAULT = "facebook/vjepa2-vitl-fpc64-256"
    _VIDEO_MIX = ("ssv2", "k400", "k600", "k700", "howto100m", "yt-temporal-1b", "imagenet-1k")
    facts = CheckpointFacts(
        ModelFacts("V-JEPA 2's encoder", _DEFAULT, licence="MIT", training_sets=_VIDEO_MIX),
        dict.fromkeys(
            (
                f"facebook/vjepa2-{ending}"
                for ending in (
                    "vith-fpc64-256",
                    "vitg-fpc64-256",
                    "vitl-fpc16-256-ssv2",
                    "vitg-fpc64-384-ssv2",
                )
            ),
            ModelFacts(training_sets=_VIDEO_MIX),
        ),
    )
    model_types = ("vjepa2",)
    _unused = ("predictor.", "vjepa2.predictor.")

    def __init__(self, checkpoint: str = _DEFAULT, revision: str | None = None) -> None:
        super().__init__(checkpoint, revision)

    @checkpoint_property
    def sampling(self) -> Sampling:
        # Its positions are rotary, so it takes other counts too.
        return Sampling(count=self._setting("frames_per_clip"))

    @checkpoint_property
    def preprocess(self) -> Preprocess:
        return read_preprocess(self.checkpoint, self._setting("crop_size"))

    def encode_tokens(self, clips: Any) -> Any:
        return self._model.base_model(self._whole_tubelets(clips), skip_predictor=True).last_hidden_state

    def score_classes(self, clips: Any) -> Any:
        return super().score_classes(self._whole_tubelets(clips))

    def _whole_tubelets(self, clips: Any) -> Any:
        count, tubelet = clips.shape[1], self._model.config.tubelet_size
        if count > 1 and count % tubelet:
            raise InputError(
                f"V-JEPA 2 reads frames {tubelet} at a time and would drop the last of {count}. "
                f"Give --frames 1 or a multiple of {tubelet}."
            )
        return clips
