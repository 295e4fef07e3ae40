"""The LSTM's arithmetic, with the directions along the first axis so that one bmm serves both."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from .halting import precise

State = tuple[Tensor, Tensor]


class Cell(NamedTuple):
    """One cell's weights, as (directions, inputs, gates), and the halting unit σ(vᵀh + b).

    The candidate's weights are doubled. As tanh x = 2σ(2x) − 1, a single sigmoid, in place, then
    serves all four gates.
    """

    input: Tensor
    recurrent: Tensor
    bias: Tensor
    halting_weight: Tensor
    halting_bias: Tensor

    @classmethod
    def prepare(
        cls, weight_ih: Tensor, weight_hh: Tensor, bias: Tensor, v: Tensor, b: Tensor
    ) -> Self:
        """Take weights shaped as in nn.LSTM, stacked over the directions."""
        scale = bias.new_tensor([1, 1, 2, 1]).repeat_interleave(weight_hh.shape[-1])
        gates = (weight_ih.mT * scale, weight_hh.mT * scale, bias[:, None] * scale)
        return cls(*gates, v[:, None], b[:, None, None])

    def advance(self, projected: Tensor, h: Tensor, c: Tensor) -> "Step":
        """Take one step, given the input's share of the gates."""
        gates = torch.baddbmm(projected, h, self.recurrent).to(precise(c.dtype)).sigmoid_()
        admit, keep, candidate, emit = gates.chunk(4, dim=-1)
        memory = torch.addcmul(keep * c - admit, admit, candidate, value=2)
        squashed = memory.tanh()
        return Step(h, c, gates, squashed, (emit * squashed).to(c.dtype), memory.to(c.dtype))

    def halting_probability(self, h: Tensor) -> Tensor:
        logit = (h * self.halting_weight).sum(-1, keepdim=True) + self.halting_bias
        return logit.to(precise(h.dtype)).sigmoid()


class Step(NamedTuple):
    """One step of a cell, with what its gradient needs."""

    old_h: Tensor
    old_c: Tensor
    gates: Tensor
    squashed: Tensor
    h: Tensor
    c: Tensor


class Trace(NamedTuple):
    """Results as (directions, tokens, features), and each sentence's last state."""

    output: Tensor
    remainder: Tensor
    h: Tensor
    c: Tensor
    depth: Tensor
