"""The unit of work."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fibbench.model import Preprocess, Question, Sampling
from fibbench.task import Clip

Ability = Literal[
    "encode_videos",
    "encode_frames",
    "encode_tokens",
    "encode_texts",
    "cuts_short",
    "score_classes",
    "score_pairs",
    "rank_answers",
    "choose_answers",
    "generate",
]
QUESTION_ABILITIES = ("rank_answers", "choose_answers", "generate")
TEXT_ABILITIES = ("encode_texts", "cuts_short")
ABLATIONS = ("blind", "single-frame", "shuffle", "reverse")


@dataclass(frozen=True, slots=True)
class Ablation:
    name: str
    seed: int = 0

    def order(self, count: int) -> tuple[int, ...] | None:
        """Which intact frame stands at each position; `None` when none is shown."""
        intact = tuple(range(count))
        if self.name == "blind":
            return None
        if self.name == "single-frame":
            return ((count - 1) // 2,) * count
        if self.name == "reverse":
            return intact[::-1]
        generator, order = np.random.default_rng(self.seed), intact
        while order == intact and count > 1:
            order = tuple(generator.permutation(count).tolist())
        return order


@dataclass(frozen=True, slots=True)
class View:
    """A clip as one model sees it."""

    clip: Clip
    sampling: Sampling
    preprocess: Preprocess | None = None
    ablation: Ablation | None = None
    only: int | None = None
    """The one position to show, for asking about each frame alone."""

    @property
    def order(self) -> tuple[int, ...] | None:
        count = self.sampling.count * self.sampling.window
        order = self.ablation.order(count) if self.ablation else tuple(range(count))
        return order if order is None or self.only is None else (order[self.only],)

    @property
    def is_blind(self) -> bool:
        return self.ablation is not None and self.ablation.name == "blind"

    @property
    def source(self) -> View:
        """The intact view, which is what is decoded."""
        return replace(self, ablation=None, only=None) if self.ablation or self.only is not None else self


@dataclass(frozen=True, slots=True)
class Request:
    ability: Ability
    view: View | None = None
    text: str | Question | None = None
    texts: tuple[str, ...] = ()
    """The candidates, or the texts to pair the clip with. Share one tuple between requests where you can."""
