"""`caption-embed`: a VLM captions each frame, and a sentence embedder compares captions with queries."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fibbench import Input, ModelFacts, Question
from fibbench_adapters.shared.checkpoints import Checkpoint, CheckpointFacts, refusing_changes
from fibbench_adapters.shared.sentence_encoding import SentenceEncoder, Style, unit_rows

_EMBEDDER = "intfloat/e5-small-v2"
_PROMPT = "Describe this image in one sentence: who or what is in it, and what is happening."


class CaptionEmbed:
    """`caption-embed`: embeds a clip as the mean of its frames' captions.

    Args:
        captioner: The model that writes a caption of each frame.
        captioner_options: Its options, as JSON.
        prompt: What it is asked about each frame.
        max_tokens: The longest caption.
        embedder: The sentence-transformers checkpoint that compares the texts.
        revision: The embedder's hub commit, branch or tag.
        style: The embedder's way of prefixing texts. `auto` goes by its name.
    """

    frames = 8
    protocol = "zero-shot"
    facts = CheckpointFacts(
        ModelFacts(
            "A VLM (by default smolvlm) captions each frame; captions and queries are compared as text.",
            _EMBEDDER,
            licence="MIT",
        )
    )

    def __init__(
        self,
        captioner: str = "smolvlm",
        captioner_options: dict[str, Any] | None = None,
        prompt: str = _PROMPT,
        max_tokens: int = 48,
        embedder: str = _EMBEDDER,
        revision: str | None = None,
        style: Style = "auto",
    ) -> None:
        if max_tokens < 1 or not prompt.strip():
            raise ValueError("a caption needs a prompt, and max_tokens of at least 1")
        question = Question(prompt, max_tokens=max_tokens)
        self.inputs = {"captions": Input(captioner, captioner_options or {}, question=question)}
        self.checkpoint = Checkpoint(embedder, revision, option="-M embedder", takes_peft=True)
        self._encoder = SentenceEncoder(self.checkpoint, style)

    def fingerprint(self) -> str:
        return f"{self._encoder.fingerprint()} {self.inputs!r}"

    @refusing_changes
    def load(self, device: str, dtype: str) -> None:
        self._encoder.load(device, dtype)

    def encode_videos(self, clips: Sequence[Mapping[str, Sequence[str]]]) -> np.ndarray:
        """The mean of each clip's unit caption vectors."""
        captions = [caption.strip() for clip in clips for caption in clip["captions"]]
        vectors = self._encoder.encode(captions, self._encoder.prefix("passage"))
        ends = np.cumsum([len(clip["captions"]) for clip in clips])
        return unit_rows(np.stack([rows.mean(axis=0) for rows in np.split(vectors, ends[:-1])]))

    def encode_texts(self, texts: Sequence[str]) -> np.ndarray:
        return self._encoder.encode(texts, self._encoder.prefix("query"))

    def cuts_short(self, texts: Sequence[str]) -> list[bool]:
        return self._encoder.cuts_short(texts, self._encoder.prefix("query"))
