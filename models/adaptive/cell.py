"""The LSTM's arithmetic, with the directions along the first axis so that one bmm serves both."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from .halting import precise

State = tuple[Tensor, Tensor]

_WORTH_GATHERING = 0.8


class Cell(NamedTuple):
    """One cell's weights, as (directions, inputs, gates), and the halting unit σ(vᵀh + b).

    The cell gate's weights are doubled. As tanh x = 2σ(2x) − 1, a single sigmoid, in place, then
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

    def halting_probability(self, h: Tensor) -> Tensor:
        logit = (h * self.halting_weight).sum(-1, keepdim=True) + self.halting_bias
        return logit.to(precise(h.dtype)).sigmoid()


class Trace(NamedTuple):
    """Results as (directions, tokens, features), and each sentence's last state."""

    output: Tensor
    remainder: Tensor
    h: Tensor
    c: Tensor
    depth: Tensor
