"""Seconds an update of the real trainer takes, with its layers and torch's: MODEL STEPS ROUNDS DATA."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence

from fibbench import Example, Training
from fibbench.cli.process import reuse_freed_memory
from fibbench_adapters.bnlstm.network import Network
from fibbench_adapters.bnlstm.recipes import RECIPES
from fibbench_adapters.bnlstm.training import Plan, Trainer
from fibbench_tasks.moviefib import MovieFib

_RECIPE = RECIPES["default"]
_VIDEO_SHAPE = 25, 1024  # GoogLeNet's features
_WARM_UP = 2


class TorchLayer(nn.Module):
    """`BatchNormLSTM`'s interface. Packed input skips the padding, but only padded input runs on oneDNN."""

    def __init__(self, inputs: int, width: int, padded: bool) -> None:
        super().__init__()
        self.lstm, self.padded = nn.LSTM(inputs, width), padded

    def forward(self, packed: Tensor, live: Sequence[int], rows: int) -> Tensor:
        sequences = PackedSequence(packed, torch.tensor(live))
        if not self.padded:
            last = self.lstm(sequences)[1][0][0]
        elif live[0] == live[-1]:
            last = self.lstm(packed.view(len(live), live[0], -1))[1][0][0]
        else:
            steps, lengths = pad_packed_sequence(sequences)
            last = self.lstm(steps)[0][lengths - 1, torch.arange(len(lengths))]
        return nn.functional.pad(last, (0, 0, 0, rows - len(last)))


class TorchTrainer(Trainer):
    def __init__(self, plan: Plan, training: Training, padded: bool) -> None:
        self._padded = padded
        super().__init__(plan, training)

    def _new_network(self, text_model: Network | None) -> Network:
        network = super()._new_network(text_model)
        for name in ("before", "after", "video"):
            if layer := getattr(network, name):
                # All the video's sequences have one length, so packing them gains nothing.
                padded = self._padded or name == "video"
                setattr(network, name, TorchLayer(layer.input_weight.shape[1], network.shape.width, padded))
        return network


def main(model: str, steps: str, rounds: str, data: str) -> None:
    reuse_freed_memory()  # as in a run
    random = np.random.default_rng(0)
    clips = random.standard_normal((_RECIPE.batch, *_VIDEO_SHAPE), np.float32)
    samples = MovieFib().load(Path(data), "train").samples
    examples = [Example(s.text, s.target, {"2d": clips[i % len(clips)]}) for i, s in enumerate(samples)]
    answers = sorted({sample.target for sample in samples})
    training = Training(examples, examples, answers, 0, Path(), lambda *_: None)
    plan = Plan(_RECIPE, reduced=True, uses_video=model == "video", steps=None, device="cpu")
    trainers = {
        "packed": TorchTrainer(plan, training, padded=False),
        "ours": Trainer(plan, training),
        "padded": TorchTrainer(plan, training, padded=True),
    }

    def mean_seconds(count: int) -> Any:
        """The trainers take turns on the same batches."""
        seconds = np.zeros(len(trainers))
        for rows in random.integers(len(examples), size=(count, _RECIPE.batch)).tolist():
            for turn, trainer in enumerate(trainers.values()):
                started = time.perf_counter()
                trainer.update(rows)
                seconds[turn] += time.perf_counter() - started
        return seconds / count

    mean_seconds(_WARM_UP)
    by_trainer = np.transpose([mean_seconds(int(steps)) for _ in range(int(rounds))])
    print(json.dumps(dict(zip(trainers, by_trainer.tolist(), strict=True))))


if __name__ == "__main__":
    main(*sys.argv[1:])
