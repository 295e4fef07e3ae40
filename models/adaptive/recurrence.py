"""An adaptive LSTM's loop over time in plain torch, with depth as steps or as layers.

The directions lie along the first axis, so that one bmm serves both. The state is float32 at the
least, whatever the weights are, because its rounding errors add up over time.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

from .halting import halt

LSTMState = tuple[Tensor, Tensor]
Weights = list[list[Tensor]]
"""For each direction, a cell's two matrices and any biases, as nn.LSTM holds them."""

_WORTH_GATHERING = 0.8


class Halting(NamedTuple):
    """The halting unit σ(vᵀh + b). v is (directions, 1, hidden), and b is (directions, 1, 1)."""

    weight: Tensor
    bias: Tensor

    def probability(self, h: Tensor) -> Tensor:
        return ((h * self.weight).sum(-1, keepdim=True) + self.bias).sigmoid()


class Cell(NamedTuple):
    """One cell's weights, as (directions, inputs, gates)."""

    input: Tensor
    recurrent: Tensor
    bias: Tensor

    @classmethod
    def stack(cls, weights: Weights) -> Self:
        weight_ih, weight_hh, *biases = (torch.stack(same) for same in zip(*weights, strict=True))
        bias = biases[0] + biases[1] if biases else weight_hh.new_zeros(weight_hh.shape[:2])
        return cls(weight_ih.mT, weight_hh.mT, bias[:, None])

    def project(self, tokens: Tensor) -> Tensor:
        """Return the input's share of the gates, which all of a token's steps have in common."""
        return torch.baddbmm(self.bias, tokens.to(self.input.dtype), self.input)


def double_cell_gate(*parts: Tensor) -> list[Tensor]:
    """Double the cell gate's columns, as :func:`run_steps` expects.

    As tanh x = 2σ(2x) − 1, a single sigmoid, in place, then serves all four gates.
    """
    gates, like = parts[0].shape[-1], parts[0]
    scale = 1 + (torch.arange(gates, device=like.device) // (gates // 4) == 2).to(like.dtype)
    return [part * scale for part in parts]


class Steps(NamedTuple):
    """Results as (directions, tokens, features), and each sentence's last state."""

    output: Tensor
    remainder: Tensor
    h: Tensor
    c: Tensor
    depth: Tensor


@dataclass(frozen=True)
class LoopOptions:
    """What a run depends on besides tensors. ``batch_sizes`` is a PackedSequence's.

    A ``masked`` run takes every step in every row, and gives the needless ones no weight. So it
    never reads a tensor's value, which would make the host wait for a GPU and would split a
    compiled graph.
    """

    batch_sizes: list[int]
    max_depth: int = 1
    epsilon: float = 0.0
    dropout: float = 0.0
    masked: bool = False


Runner = Callable[[LoopOptions, Tensor, Tensor, Tensor, Weights, Halting | None], Steps]
"""A way to run one cell along the tokens. :func:`run_plain` is the reference for the others."""


def run_plain(
    loop: LoopOptions,
    tokens: Tensor,
    h: Tensor,
    c: Tensor,
    weights: Weights,
    halting: Halting | None,
) -> Steps:
    """Run one cell along packed tokens. Without a halting unit it takes one step a token."""
    cell = Cell(*double_cell_gate(*Cell.stack(weights)))
    return run_steps(loop, cell.project(tokens), h, c, cell.recurrent, halting)


def run_steps(
    loop: LoopOptions,
    projected: Tensor,
    h: Tensor,
    c: Tensor,
    recurrent: Tensor,
    halting: Halting | None,
    noise: Tensor | None = None,
) -> Steps:
    """Run along projected tokens, dropping each sentence once it has ended.

    ``noise`` holds dropout's factors, as (directions, max_depth − 1, tokens, hidden), if they
    are already drawn.
    """
    outputs, remainders, depths = [], [], []
    ended_h: list[Tensor] = []
    ended_c: list[Tensor] = []
    noises = None if noise is None else noise.split(loop.batch_sizes, dim=2)
    for time, now in enumerate(projected.split(loop.batch_sizes, dim=1)):
        sizes = [now.shape[1], h.shape[1] - now.shape[1]]
        if sizes[1]:
            (h, last_h), (c, last_c) = h.split(sizes, dim=1), c.split(sizes, dim=1)
            ended_h.insert(0, last_h)
            ended_c.insert(0, last_c)
        factors = None if noises is None else noises[time]
        _, remainder, h, c, depth = _ponder(loop, now, h, c, recurrent, halting, factors)
        outputs.append(h)
        remainders.append(remainder)
        depths.append(depth)
    parts = (outputs, remainders, [h, *ended_h], [c, *ended_c], depths)
    return Steps(*(torch.cat(part, dim=1) for part in parts))


def _ponder(
    loop: LoopOptions,
    projected: Tensor,
    h: Tensor,
    c: Tensor,
    recurrent: Tensor,
    halting: Halting | None,
    noise: Tensor | None,
) -> Steps:
    mixed_h, mixed_c = h, c = _advance(recurrent, projected, h, c)
    remainder = h.new_ones((*h.shape[:2], 1))
    depth = torch.ones_like(remainder, dtype=torch.int64)
    if halting is None:
        return Steps(h, remainder, h, c, depth)
    running = depth.bool()
    for step in range(loop.max_depth - 1):
        probability = halting.probability(h)
        running = running & (remainder - probability > loop.epsilon)
        if not loop.masked and not running.any():
            break
        remainder, depth = remainder - probability * running, depth + running
        passed = functional.dropout(h, loop.dropout) if noise is None else h * noise[:, step]
        if loop.masked:
            next_h, next_c = _advance(recurrent, projected, passed, c)
        else:
            next_h, next_c = _advance_some(recurrent, projected, passed, c, running)
        # The weight not yet spent moves from the last step's state to the new one's.
        unspent = remainder * running
        mixed_h = torch.addcmul(mixed_h, unspent, next_h - h)
        mixed_c = torch.addcmul(mixed_c, unspent, next_c - c)
        h, c = next_h, next_c
    return Steps(mixed_h, remainder, mixed_h, mixed_c, depth)


def _advance(recurrent: Tensor, projected: Tensor, h: Tensor, c: Tensor) -> LSTMState:
    """Take one step, given the input's share of the gates."""
    gates = torch.baddbmm(projected, h.to(recurrent.dtype), recurrent).to(c.dtype).sigmoid_()
    input, forget, cell, output = gates.chunk(4, dim=-1)
    memory = torch.addcmul(forget * c - input, input, cell, value=2)
    return output * memory.tanh(), memory


def _advance_some(
    recurrent: Tensor, projected: Tensor, h: Tensor, c: Tensor, running: Tensor
) -> LSTMState:
    """Take a step that matters only in the ``running`` rows, and skip the rest if that pays."""
    rows = running.any(0)[:, 0].nonzero()[:, 0]
    if len(rows) > _WORTH_GATHERING * h.shape[1]:
        return _advance(recurrent, projected, h, c)
    new_h, new_c = _advance(recurrent, *(part.index_select(1, rows) for part in (projected, h, c)))
    return h.index_copy(1, rows, new_h), c.index_copy(1, rows, new_c)


def run_layers(
    run: Runner,
    loop: LoopOptions,
    tokens: Tensor,
    h: Tensor,
    c: Tensor,
    cells: Sequence[Weights],
    halting: Halting,
) -> Steps:
    """Run the stack from states shaped (layers, directions, batch, hidden)."""
    outputs: list[Tensor] = []
    last_h, last_c = [], []
    for weights, first_h, first_c in zip(cells, h, c, strict=True):
        below = functional.dropout(outputs[-1], loop.dropout) if outputs else tokens
        output, _, end_h, end_c, _ = run(loop, below, first_h, first_c, weights, None)
        outputs.append(output)
        last_h.append(end_h)
        last_c.append(end_c)
    probabilities = [halting.probability(output) for output in outputs[:-1]]
    mixture, depth, remainder = halt(torch.cat(probabilities, dim=-1), loop.epsilon)
    shares = mixture.split(1, dim=-1)
    mixed = outputs[0] * shares[0]
    for output, share in zip(outputs[1:], shares[1:], strict=True):
        mixed = torch.addcmul(mixed, output, share)
    state = torch.cat(last_h), torch.cat(last_c)
    return Steps(mixed, remainder[..., None], *state, depth[..., None])
