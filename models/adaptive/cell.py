"""The LSTM's arithmetic, with the directions along the first axis so that one bmm serves both."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

State = tuple[Tensor, Tensor]


class Cell(NamedTuple):
    """One cell's weights for each direction, shaped as in nn.LSTM after that first axis."""

    weight_ih: Tensor
    weight_hh: Tensor
    bias: Tensor

    def project(self, tokens: Tensor) -> Tensor:
        """Return the input's share of the gates for all (directions, tokens, features) at once."""
        return torch.baddbmm(self.bias[:, None], tokens, self.weight_ih.mT)


class Halting(NamedTuple):
    """The unit σ(vᵀh + b) of each direction, and the ε of the rule."""

    weight: Tensor
    bias: Tensor
    epsilon: float


class Trace(NamedTuple):
    """Results per (direction, token), and the last state as (cells, directions, batch, hidden)."""

    output: Tensor
    depth: Tensor
    remainder: Tensor
    state: State


def advance(gates: Tensor, c: Tensor) -> State:
    admit, keep, candidate, emit = gates.chunk(4, dim=-1)
    c = torch.addcmul(keep.sigmoid() * c, admit.sigmoid(), candidate.tanh())
    return emit.sigmoid() * c.tanh(), c


def scan(
    step: Callable[[Tensor, Tensor, Tensor], tuple[Tensor, State]],
    inputs: Sequence[Tensor],
    batch_sizes: Sequence[int],
    state: State,
) -> tuple[Tensor, State]:
    """Run ``step(input, h, c)`` along the inputs, dropping each sentence once it has ended."""
    h, c = state
    outputs, ended_h, ended_c = [], [], []
    for given, size in zip(inputs, batch_sizes, strict=True):
        if size < h.shape[1]:
            h, last_h = h.split([size, h.shape[1] - size], dim=1)
            c, last_c = c.split([size, c.shape[1] - size], dim=1)
            ended_h.append(last_h)
            ended_c.append(last_c)
        output, (h, c) = step(given, h, c)
        outputs.append(output)
    return torch.cat(outputs, 1), (
        torch.cat([h, *reversed(ended_h)], 1),
        torch.cat([c, *reversed(ended_c)], 1),
    )
