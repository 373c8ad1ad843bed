"""`sentence-embedder`: any sentence-transformers checkpoint, as a text model."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fibbench import ModelFacts
from fibbench_adapters.defaults import MODELS
from fibbench_adapters.shared.checkpoints import Checkpoint, CheckpointFacts, refusing_changes
from fibbench_adapters.shared.sentence_encoding import Role, SentenceEncoder, Style

_DEFAULT = MODELS["embedder_checkpoint"]


class SentenceEmbedder:
    """`sentence-embedder`: embeds texts, with an instruction before them if one is given.

    Args:
        instruction: A task to put before each text, for embedders that follow one.
        role: Whether the texts are a `query` or a `passage`.
        style: The embedder's way of prefixing texts. `auto` goes by its name.
    """

    frames = 0
    facts = CheckpointFacts(
        ModelFacts("Embeds texts through sentence-transformers; sees no video.", _DEFAULT, licence="MIT"),
        known={
            "intfloat/e5-small-v2": ModelFacts(licence="MIT"),
            "Salesforce/SFR-Embedding-Mistral": ModelFacts(licence="CC-BY-NC-4.0"),
        },
    )

    def __init__(
        self,
        checkpoint: str = _DEFAULT,
        revision: str | None = None,
        instruction: str = "",
        role: Role = "query",
        style: Style = "auto",
    ) -> None:
        self.checkpoint = Checkpoint(checkpoint, revision, takes_peft=True)
        self._encoder = SentenceEncoder(self.checkpoint, style)
        self._role, self._instruction = role, instruction

    @property
    def follows_instructions(self) -> bool:
        return self._encoder.follows_instructions

    def share_weights_of(self, other: SentenceEmbedder) -> None:
        """Use the weights of an embedder that differs only in its instruction, so that they load once."""
        self.checkpoint, self._encoder = other.checkpoint, other._encoder

    def fingerprint(self) -> str:
        return f"{self._encoder.fingerprint()} {self._prefix!r}"

    @refusing_changes
    def load(self, device: str, dtype: str) -> None:
        self._encoder.load(device, dtype)

    def encode_texts(self, texts: Sequence[str]) -> np.ndarray:
        return self._encoder.encode(texts, self._prefix)

    def cuts_short(self, texts: Sequence[str]) -> list[bool]:
        return self._encoder.cuts_short(texts, self._prefix)

    @property
    def _prefix(self) -> str:
        return self._encoder.prefix(self._role, self._instruction)
