"""A whole training step against the same model on `torch.nn.LSTM`. Run with `-m real -s` to see the times."""

import time

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import PackedSequence

from fibbench import Example, Training
from fibbench_adapters.bnlstm import network
from fibbench_adapters.bnlstm.recipes import RECIPES
from fibbench_adapters.bnlstm.training import Plan, Trainer
from fibbench_tasks.moviefib import MovieFib
from support import real_data


class PlainLstm(torch.nn.Module):
    def __init__(self, inputs, width, steps):
        super().__init__()
        self.lstm = torch.nn.LSTM(inputs, width)

    def forward(self, packed, live, rows):
        full = live[0] == live[-1]  # PyTorch's fastest kernel takes no packed sequence
        sequence = packed.view(len(live), live[0], -1) if full else PackedSequence(packed, torch.tensor(live))
        return torch.nn.functional.pad(self.lstm(sequence)[1][0][0], (0, 0, 0, rows - live[0]))


@pytest.mark.real
@pytest.mark.parametrize(("features", "steps", "limit"), [(0, 30, 1.3), (1024, 10, 2.0)])
def test_a_step_costs_little_more_than_a_plain_lstms(features, steps, limit, tmp_path, monkeypatch):
    inputs = {"frames": np.random.default_rng(0).random((25, features), np.float32)}
    samples = MovieFib().load(real_data("moviefib-sample"), "train").samples
    examples = [Example(sample.text, sample.target, inputs) for sample in samples]
    plan = Plan(RECIPES["default"], True, features > 0, None, "cpu")
    training = Training(examples, examples, [], 0, tmp_path, print)
    ours = Trainer(plan, training)
    monkeypatch.setattr(network, "BatchNormLSTM", PlainLstm)
    monkeypatch.setattr(network.Network, "initialise", lambda *_: None)
    plain = Trainer(plan, training)

    def seconds(trainer, rows):
        started = time.process_time()
        trainer.update(rows)
        return time.process_time() - started

    batches = np.random.default_rng(0).integers(len(examples), size=(steps, 64)).tolist()
    ours_s, plain_s = np.median([[seconds(ours, rows), seconds(plain, rows)] for rows in batches], axis=0)
    print(f"\n{features} features: {ours_s * 1000:.0f} ms against {plain_s * 1000:.0f} ms of CPU time")
    assert ours_s <= limit * plain_s
