"""Figure 5 of the paper: two text encoders that meet at the gap, a video encoder, and a linear classifier."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fibbench_adapters.bnlstm.cell import BatchNormLSTM
from fibbench_adapters.bnlstm.recipes import Recipe
from fibbench_adapters.bnlstm.vocabulary import Sides

TEXT_ENCODER = ("embedding", "before", "after")


@dataclass(frozen=True)
class Shape:
    """The sizes of the network's layers."""

    words: int
    outputs: int
    embedding: int
    width: int
    before_steps: int
    after_steps: int
    video_steps: int = 0
    features: int = 0


@dataclass(frozen=True)
class Dropout:
    """Dropout with a generator of its own, so that a training step depends on its seed alone."""

    embedding: float = 0.0
    classifier: float = 0.0
    generator: torch.Generator | None = None

    def apply(self, values: Tensor, rate: float) -> Tensor:
        """Zero a random share of the values, and scale up the rest."""
        if not rate:
            return values
        noise = torch.rand(values.shape, generator=self.generator, device=values.device)
        return values * noise.ge_(rate).div_(1 - rate)


NO_DROPOUT = Dropout()


def video_steps(
    inputs: Mapping[str, Any], steps: int | None, random: np.random.Generator | None = None
) -> np.ndarray:
    """Concatenate a clip's features, at even positions or, for training, random ones in time order."""
    features = [inputs[name] for name in sorted(inputs)]
    positions = len(features[0])
    steps = steps or positions
    if random is None:
        chosen = (2 * np.arange(steps) + 1) * positions // (2 * steps)
    else:
        chosen = np.sort(random.integers(positions, size=steps))
    return np.concatenate([rows[chosen] for rows in features], axis=1, dtype=np.float32)


class Network(nn.Module):
    """MovieFIB's model: BN-LSTMs over the words on each side of the gap and the video, then a classifier."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.embedding = nn.Embedding.from_pretrained(
            torch.zeros(shape.words + 1, shape.embedding), freeze=False
        )
        self.before = BatchNormLSTM(shape.embedding, shape.width, shape.before_steps)
        self.after = BatchNormLSTM(shape.embedding, shape.width, shape.after_steps)
        self.video = BatchNormLSTM(shape.features, shape.width, shape.video_steps) if shape.features else None
        self.classifier = nn.Linear((3 if shape.features else 2) * shape.width, shape.outputs)

    @property
    def device(self) -> torch.device:
        return self.classifier.weight.device

    @property
    def layers(self) -> list[BatchNormLSTM]:
        """Return the LSTM layers."""
        return [layer for layer in (self.before, self.after, self.video) if layer]

    @torch.no_grad()
    def initialise(self, recipe: Recipe, generator: torch.Generator) -> None:
        """Draw the starting weights as the recipe says."""
        self.embedding.weight.normal_(std=recipe.embedding_std, generator=generator)
        self.classifier.weight.normal_(std=recipe.classifier_std, generator=generator)
        self.classifier.bias.zero_()
        for layer in self.layers:
            layer.input_weight.normal_(std=recipe.lstm_std, generator=generator)
            layer.recurrent_weight.normal_(std=recipe.lstm_std, generator=generator)
            layer.input_norm.gain.fill_(recipe.input_gain)
            layer.recurrent_norm.gain.fill_(recipe.recurrent_gain)
            layer.cell_norm.gain.fill_(recipe.cell_gain)
            layer.bias.view(4, -1)[1] = recipe.forget_bias

    def encode_clips(self, clips: Sequence[np.ndarray]) -> Tensor:
        """Encode clips, each of which is `(steps, features)`."""
        assert self.video is not None
        by_step = torch.from_numpy(np.stack(clips, axis=1)).to(self.device)
        return self.video(by_step.flatten(0, 1), [len(clips)] * len(by_step), len(clips))

    def forward(
        self, questions: Sequence[Sides], video_states: Tensor | None = None, dropout: Dropout = NO_DROPOUT
    ) -> Tensor:
        """Return the logits. `video_states` has one row a question."""
        sides = [_Packed.of(sequences) for sequences in zip(*questions, strict=True)]
        # One look-up for both sides, since each would make a gradient the size of the whole embedding.
        words = torch.tensor(sides[0].words + sides[1].words, dtype=torch.long, device=self.device)
        embedded = dropout.apply(self.embedding(words), dropout.embedding).split(
            [len(s.words) for s in sides]
        )
        states = [
            layer(rows, side.live, len(questions))[side.places]
            for layer, rows, side in zip((self.before, self.after), embedded, sides, strict=True)
        ]
        joined = torch.cat(states if video_states is None else [*states, video_states], dim=1)
        return self.classifier(dropout.apply(joined, dropout.classifier))


@dataclass(frozen=True)
class _Packed:
    """Sequences of several lengths, arranged step by step with the longest first."""

    words: list[int]
    live: list[int]
    places: list[int]
    """Where each sequence stands once they are sorted."""

    @classmethod
    def of(cls, sequences: Sequence[Sequence[int]]) -> _Packed:
        order = np.argsort([-len(sequence) for sequence in sequences], kind="stable")
        steps: list[list[int]] = [[] for _ in sequences[order[0]]]
        for row in order:
            for step, word in zip(steps, sequences[row], strict=False):
                step.append(word)
        return cls(
            [word for step in steps for word in step], [len(s) for s in steps], order.argsort().tolist()
        )
