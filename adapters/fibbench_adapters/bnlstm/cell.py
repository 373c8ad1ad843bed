"""The batch-normalised LSTM of equations 6 to 9 of Maharaj et al. (2017), after Cooijmans et al. (2016).

Sequences are packed: rows are sorted by length, and a step holds only the rows that are still running.
So padding never enters a statistic.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn import functional

EPSILON = 1e-5
MOMENTUM = 0.1
FEWEST_ROWS = 16
"""Statistics of fewer rows are so noisy that training diverges; such a step uses the running ones."""


def steps_with_statistics(lengths: Sequence[int], batch: int) -> int:
    """Count the steps that get batch statistics of their own: those a typical batch has enough rows for."""
    longest_first = sorted(lengths, reverse=True)
    index = len(lengths) * FEWEST_ROWS // min(batch, len(lengths))
    # The first step has no recurrent statistics to share.
    return max(2, longest_first[min(index, len(lengths) - 1)])


class StepNorm(nn.Module):
    """Batch normalisation (equation 9), with one gain for all steps and running statistics for each."""

    mean: Tensor
    variance: Tensor

    def __init__(self, width: int, steps: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(width))
        self.register_buffer("mean", torch.zeros(steps, width))
        self.register_buffer("variance", torch.ones(steps, width))

    def forward(
        self, rows: Tensor, step: int, momenta: Sequence[float], bias: Tensor | None = None
    ) -> Tensor:
        """Normalise one step. Steps that have a momentum use the batch's statistics, and update their own."""
        measured = step < len(momenta)
        own = min(step, len(self.mean) - 1)
        momentum = momenta[step] if measured else 0.0
        return functional.batch_norm(
            rows, self.mean[own], self.variance[own], self.gain, bias, measured, momentum, EPSILON
        )

    def all_steps(self, rows: Tensor, live: Sequence[int], momenta: Sequence[float], bias: Tensor) -> Tensor:
        """Normalise every step of a packed sequence at once."""
        measured, end = len(momenta), sum(live[: len(momenta)])
        steps = torch.arange(len(live))
        # The tables below hold the batch's statistics of the measured steps, then the running ones.
        own = torch.where(steps < measured, steps, measured + steps.clamp(max=len(self.mean) - 1))
        # Products with this matrix gather and sum by step; unlike indexing, their gradient is deterministic.
        member = functional.one_hot(own.repeat_interleave(torch.tensor(live)), int(own[-1]) + 1).to(rows)
        counts, weights = rows.new_tensor([live[:measured], momenta])[:, :, None]
        averaging = member[:end, :measured].T / counts

        def with_running(batch: Tensor, running: Tensor, correction: Tensor | float) -> Tensor:
            running[:measured].lerp_(batch.detach() * correction, weights)
            return torch.cat([batch, running])[: member.shape[1]]

        mean = with_running(averaging @ rows[:end], self.mean, 1.0)
        centred = torch.addmm(rows, member, mean, alpha=-1)
        variance = with_running(averaging @ centred[:end].square(), self.variance, counts / (counts - 1))
        return torch.addcmul(bias, centred, member @ (self.gain * torch.rsqrt(variance + EPSILON)))


class BatchNormLSTM(nn.Module):
    """One batch-normalised LSTM layer. Its gates are in the order input, forget, output, candidate."""

    updates: Tensor

    def __init__(self, inputs: int, width: int, steps: int) -> None:
        super().__init__()
        self.input_weight = nn.Parameter(torch.zeros(4 * width, inputs))
        self.recurrent_weight = nn.Parameter(torch.zeros(4 * width, width))
        self.bias = nn.Parameter(torch.zeros(4 * width))
        self.cell_bias = nn.Parameter(torch.zeros(width))
        self.first_hidden = nn.Parameter(torch.zeros(width))
        self.first_cell = nn.Parameter(torch.zeros(width))
        self.input_norm = StepNorm(4 * width, steps)
        self.recurrent_norm = StepNorm(4 * width, steps)
        self.cell_norm = StepNorm(width, steps)
        self.register_buffer("updates", torch.zeros(steps))
        self._momentum = MOMENTUM

    @contextmanager
    def recomputing_statistics(self) -> Iterator[None]:
        """The running statistics become the plain mean of those of the batches inside the block."""
        self.updates.zero_()
        self._momentum = 0.0
        try:
            yield
        finally:
            self._momentum = MOMENTUM

    def forward(self, packed: Tensor, live: Sequence[int], rows: int) -> Tensor:
        """Return the last hidden state of each of `rows` sequences, longest first.

        `packed` holds the first step of `live[0]` sequences, then the second of `live[1]`, and so on.
        """
        width = len(self.first_hidden)
        hidden, cell = self.first_hidden.expand(rows, width), self.first_cell.expand(rows, width)
        if not live:
            return hidden
        momenta = self._momenta(live)
        driven = self.input_norm.all_steps(
            functional.linear(packed, self.input_weight), live, momenta, self.bias
        )
        finished = []
        for step, gates in enumerate(driven.split(list(live))):
            if len(gates) < len(hidden):
                finished.append(hidden[len(gates) :])
                hidden, cell = hidden[: len(gates)], cell[: len(gates)]
            # All rows start from one state, so the first recurrent term is normalised to exactly zero.
            if step:
                gates = gates + self.recurrent_norm(
                    functional.linear(hidden, self.recurrent_weight), step, momenta
                )
            sigmoids, candidate = gates.split([3 * width, width], dim=1)
            admit, keep, show = sigmoids.sigmoid().chunk(3, dim=1)
            cell = torch.addcmul(keep * cell, admit, candidate.tanh())
            hidden = show * self.cell_norm(cell, step, momenta, self.cell_bias).tanh()
        return torch.cat([hidden, *reversed(finished)])

    def _momenta(self, live: Sequence[int]) -> list[float]:
        """One for each leading step that this batch can measure."""
        if not self.training:
            return []
        measured = sum(count >= FEWEST_ROWS for count in live[: len(self.updates)])
        self.updates[:measured] += 1
        # The first batches are plainly averaged, so that the starting values leave no trace.
        return [max(self._momentum, 1 / count) for count in self.updates[:measured].tolist()]
