"""The cell against equations 6 to 9 of the paper, written out in NumPy one row and one step at a time."""

import numpy as np
import pytest
import torch

from fibbench_adapters.bnlstm.cell import BatchNormLSTM, steps_with_statistics

INPUTS, WIDTH = 5, 3


def random_layer(steps):
    layer = BatchNormLSTM(INPUTS, WIDTH, steps).double()
    generator = torch.Generator().manual_seed(0)
    for parameter in layer.parameters():
        parameter.data.normal_(generator=generator)
    return layer


def random_sequences(lengths, seed=1):
    random = np.random.default_rng(seed)
    return [random.normal(size=(length, INPUTS)) for length in sorted(lengths, reverse=True)]


def pack(sequences):
    steps = [[s[t] for s in sequences if len(s) > t] for t in range(len(sequences[0]))]
    rows = np.array([row for step in steps for row in step]).reshape(-1, INPUTS)
    return torch.from_numpy(rows), [len(step) for step in steps], len(sequences)


def paper(layer, sequences, statistics):
    """`statistics(name, t, values)` gives E[x] and Var[x] of equation 9."""
    p = {name: value.detach().numpy() for name, value in layer.named_parameters()}

    def sigma(x):
        return 1 / (1 + np.exp(-x))

    def bn(name, t, values):
        mean, variance = statistics(name, t, np.array(values))
        return [p[f"{name}_norm.gain"] * (x - mean) / np.sqrt(variance + 1e-5) for x in values]

    h, c = [p["first_hidden"]] * len(sequences), [p["first_cell"]] * len(sequences)
    for t in range(max(map(len, sequences))):
        running = [n for n, sequence in enumerate(sequences) if t < len(sequence)]
        from_words = bn("input", t, [p["input_weight"] @ sequences[n][t] for n in running])
        from_states = bn("recurrent", t, [p["recurrent_weight"] @ h[n] for n in running])
        o = {}
        for n, word, state in zip(running, from_words, from_states, strict=True):
            i, f, o[n], g = np.split(word + state + p["bias"], 4)  # (6)
            c[n] = sigma(i) * np.tanh(g) + sigma(f) * c[n]  # (7)
        for n, normalised in zip(running, bn("cell", t, [c[n] for n in running]), strict=True):
            h[n] = sigma(o[n]) * np.tanh(normalised + p["cell_bias"])  # (8)
    return np.array(h)


def of_the_batch(name, t, values):
    return values.mean(axis=0), values.var(axis=0)


def stored_in(layer):
    def statistics(name, t, values):
        if (name, t) == ("recurrent", 0):  # every row has the same value, in any population
            return values[0], 0.0
        norm = getattr(layer, f"{name}_norm")
        t = min(t, len(norm.mean) - 1)
        return norm.mean[t].numpy(), norm.variance[t].numpy()

    return statistics


def test_training_equals_the_equations_with_padding_left_out():
    layer, sequences = random_layer(4), random_sequences([4] * 16 + [3] * 5 + [1] * 7 + [0] * 2)
    np.testing.assert_allclose(
        layer(*pack(sequences)).detach(), paper(layer, sequences, of_the_batch), atol=1e-9
    )


def test_running_statistics_are_those_of_each_steps_live_rows():
    layer, seen = random_layer(3), {}

    def recording(name, t, values):
        seen.setdefault((name, t), []).append((values.mean(axis=0), values.var(axis=0, ddof=1)))
        return of_the_batch(name, t, values)

    for seed in (1, 2):
        sequences = random_sequences([3] * 17 + [2] * 6 + [0] * 9, seed)
        layer(*pack(sequences))
        paper(layer, sequences, recording)
    del seen["recurrent", 0]
    assert len(seen) == 8
    for (name, t), batches in seen.items():
        np.testing.assert_allclose(stored_in(layer)(name, t, None), np.mean(batches, axis=0), atol=1e-9)


def test_testing_equals_the_equations_with_running_statistics_even_past_the_last_trained_step():
    layer = random_layer(3)
    layer(*pack(random_sequences([3] * 20)))
    sequences = random_sequences([7, 3, 2, 1, 0], seed=2)
    np.testing.assert_allclose(
        layer.eval()(*pack(sequences)).detach(), paper(layer, sequences, stored_in(layer)), atol=1e-9
    )


def test_steps_with_few_rows_train_on_running_statistics():
    layer = random_layer(3)
    layer(*pack(random_sequences([3] * 20)))
    last_step = layer.input_norm.mean[2].clone()
    sequences = random_sequences([5] * 2 + [2] * 18, seed=2)
    found = layer(*pack(sequences)).detach()

    def statistics(name, t, values):
        return (of_the_batch if t < 2 else stored_in(layer))(name, t, values)

    np.testing.assert_allclose(found, paper(layer, sequences, statistics), atol=1e-9)
    assert torch.equal(layer.input_norm.mean[2], last_step)


def test_gradients_pass_through_the_batch_statistics():
    layer = random_layer(2)
    packed, live, rows = pack(random_sequences([2] * 16 + [1] * 2))
    assert torch.autograd.gradcheck(lambda x: layer(x, live, rows), packed.requires_grad_(), fast_mode=True)


@pytest.mark.parametrize(
    ("lengths", "batch", "steps"),
    [([9] * 30 + [1] * 70, 64, 9), ([9] * 20 + [4] * 80, 64, 4), ([0] * 100, 64, 2), ([5, 3], 64, 3)],
)
def test_steps_have_statistics_while_a_typical_batch_has_enough_rows(lengths, batch, steps):
    assert steps_with_statistics(lengths, batch) == steps
