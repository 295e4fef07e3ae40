"""The LSTM's arithmetic, with the directions along the first axis so that one bmm serves both."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from .halting import precise

State = tuple[Tensor, Tensor]
Weights = list[list[Tensor]]
"""For each direction, a cell's two matrices and any biases, as nn.LSTM holds them."""

_WORTH_GATHERING = 0.8


class Halting(NamedTuple):
    """The halting unit σ(vᵀh + b). v is (directions, 1, hidden), and b is (directions, 1, 1)."""

    weight: Tensor
    bias: Tensor

    def probability(self, h: Tensor) -> Tensor:
        logit = (h * self.weight).sum(-1, keepdim=True) + self.bias
        return logit.to(precise(h.dtype)).sigmoid()


class Cell(NamedTuple):
    """One cell's weights, as (directions, inputs, gates).

    The cell gate's weights are doubled. As tanh x = 2σ(2x) − 1, a single sigmoid, in place, then
    serves all four gates.
    """

    input: Tensor
    recurrent: Tensor
    bias: Tensor

    @classmethod
    def prepare(cls, weights: Weights) -> Self:
        weight_ih, weight_hh, *biases = (torch.stack(same) for same in zip(*weights, strict=True))
        gates, hidden = weight_hh.shape[1:]
        bias = biases[0] + biases[1] if biases else weight_hh.new_zeros(len(weights), gates)
        scale = 1 + (torch.arange(gates, device=bias.device) // hidden == 2).to(bias.dtype)
        return cls(weight_ih.mT * scale, weight_hh.mT * scale, bias[:, None] * scale)

    def project(self, tokens: Tensor) -> Tensor:
        """Return the input's share of the gates, which all of a token's steps have in common."""
        return torch.baddbmm(self.bias, tokens, self.input)

    def advance(self, projected: Tensor, h: Tensor, c: Tensor) -> State:
        """Take one step, given the input's share of the gates."""
        gates = torch.baddbmm(projected, h, self.recurrent).to(precise(c.dtype)).sigmoid_()
        input, forget, cell, output = gates.chunk(4, dim=-1)
        memory = torch.addcmul(forget * c - input, input, cell, value=2)
        return (output * memory.tanh()).to(c.dtype), memory.to(c.dtype)

    def advance_some(self, projected: Tensor, h: Tensor, c: Tensor, running: Tensor) -> State:
        """Take a step that matters only in the ``running`` rows, and skip the rest if that pays."""
        rows = running.any(0)[:, 0].nonzero()[:, 0]
        if len(rows) > _WORTH_GATHERING * h.shape[1]:
            return self.advance(projected, h, c)
        new_h, new_c = self.advance(*(part.index_select(1, rows) for part in (projected, h, c)))
        return h.index_copy(1, rows, new_h), c.index_copy(1, rows, new_c)


class Trace(NamedTuple):
    """Results as (directions, tokens, features), and each sentence's last state."""

    output: Tensor
    remainder: Tensor
    h: Tensor
    c: Tensor
    depth: Tensor
