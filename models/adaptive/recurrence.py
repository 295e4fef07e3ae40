"""An adaptive LSTM's loop over time, with depth as steps or as layers.

The directions lie along the first axis, so that one bmm serves both.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

from .halting import halt, precise

LSTMState = tuple[Tensor, Tensor]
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

    def advance(self, projected: Tensor, h: Tensor, c: Tensor) -> LSTMState:
        """Take one step, given the input's share of the gates."""
        gates = torch.baddbmm(projected, h, self.recurrent).to(precise(c.dtype)).sigmoid_()
        input, forget, cell, output = gates.chunk(4, dim=-1)
        memory = torch.addcmul(forget * c - input, input, cell, value=2)
        return (output * memory.tanh()).to(c.dtype), memory.to(c.dtype)

    def advance_some(self, projected: Tensor, h: Tensor, c: Tensor, running: Tensor) -> LSTMState:
        """Take a step that matters only in the ``running`` rows, and skip the rest if that pays."""
        rows = running.any(0)[:, 0].nonzero()[:, 0]
        if len(rows) > _WORTH_GATHERING * h.shape[1]:
            return self.advance(projected, h, c)
        new_h, new_c = self.advance(*(part.index_select(1, rows) for part in (projected, h, c)))
        return h.index_copy(1, rows, new_h), c.index_copy(1, rows, new_c)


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
    compiled graph. A ``fused`` run hands whole layers to torch's own LSTM kernel.
    """

    batch_sizes: list[int]
    max_depth: int = 1
    epsilon: float = 0.0
    dropout: float = 0.0
    masked: bool = False
    fused: bool = False


def run_steps(
    loop: LoopOptions,
    tokens: Tensor,
    h: Tensor,
    c: Tensor,
    cell: Cell,
    halting: Halting | None = None,
) -> Steps:
    """Run along packed tokens, dropping each sentence once it has ended."""
    outputs, remainders, depths = [], [], []
    ended_h: list[Tensor] = []
    ended_c: list[Tensor] = []
    for projected in cell.project(tokens).split(loop.batch_sizes, dim=1):
        sizes = [projected.shape[1], h.shape[1] - projected.shape[1]]
        if sizes[1]:
            (h, last_h), (c, last_c) = h.split(sizes, dim=1), c.split(sizes, dim=1)
            ended_h.insert(0, last_h)
            ended_c.insert(0, last_c)
        _, remainder, h, c, depth = _ponder(loop, projected, h, c, cell, halting)
        outputs.append(h)
        remainders.append(remainder)
        depths.append(depth)
    parts = (outputs, remainders, [h, *ended_h], [c, *ended_c], depths)
    return Steps(*(torch.cat(part, dim=1) for part in parts))


def _ponder(
    loop: LoopOptions, projected: Tensor, h: Tensor, c: Tensor, cell: Cell, halting: Halting | None
) -> Steps:
    mixed_h, mixed_c = h, c = cell.advance(projected, h, c)
    remainder = h.new_ones((*h.shape[:2], 1), dtype=precise(h.dtype))
    depth = torch.ones_like(remainder, dtype=torch.int64)
    if halting is None:
        return Steps(h, remainder, h, c, depth)
    running = depth.bool()
    for _ in range(loop.max_depth - 1):
        probability = halting.probability(h)
        running = running & (remainder - probability > loop.epsilon)
        if not loop.masked and not running.any():
            break
        remainder, depth = remainder - probability * running, depth + running
        passed = functional.dropout(h, loop.dropout)
        if loop.masked:
            next_h, next_c = cell.advance(projected, passed, c)
        else:
            next_h, next_c = cell.advance_some(projected, passed, c, running)
        # The weight not yet spent moves from the last step's state to the new one's.
        unspent = (remainder * running).to(h.dtype)
        mixed_h = torch.addcmul(mixed_h, unspent, next_h - h)
        mixed_c = torch.addcmul(mixed_c, unspent, next_c - c)
        h, c = next_h, next_c
    return Steps(mixed_h, remainder, mixed_h, mixed_c, depth)


def run_layers(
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
        if loop.fused:
            output, end_h, end_c = _run_fused(loop, below, first_h, first_c, weights)
        else:
            steps = run_steps(loop, below, first_h, first_c, Cell.prepare(weights))
            output, end_h, end_c = steps.output, steps.h, steps.c
        outputs.append(output)
        last_h.append(end_h)
        last_c.append(end_c)
    probabilities = [halting.probability(output) for output in outputs[:-1]]
    mixture, depth, remainder = halt(torch.cat(probabilities, dim=-1), loop.epsilon)
    shares = mixture.to(h.dtype).split(1, dim=-1)
    mixed = outputs[0] * shares[0]
    for output, share in zip(outputs[1:], shares[1:], strict=True):
        mixed = torch.addcmul(mixed, output, share)
    state = torch.cat(last_h), torch.cat(last_c)
    return Steps(mixed, remainder[..., None], *state, depth[..., None])


def can_fuse(tokens: Tensor) -> bool:
    """Tell whether torch's fast CPU kernel serves. It has no rules for torch.func or tangents."""
    return (
        tokens.is_cpu
        and tokens.dtype == torch.float32
        and tokens.numel() > 0
        and not torch.compiler.is_compiling()
        and not torch.is_autocast_enabled("cpu")
        and not torch._C._are_functorch_transforms_active()
        and torch.autograd.forward_ad._current_level < 0
    )


def _run_fused(
    loop: LoopOptions, tokens: Tensor, h: Tensor, c: Tensor, weights: Weights
) -> tuple[Tensor, Tensor, Tensor]:
    """Run each direction as a one-way nn.LSTM would. The sentences must be equally long."""
    by_time = tokens.unflatten(1, (len(loop.batch_sizes), -1))
    how = {"num_layers": 1, "dropout": 0.0, "bidirectional": False, "batch_first": False}
    results = [
        torch.lstm(words, state, own, has_biases=len(own) > 2, train=True, **how)  # type: ignore[call-overload]
        for words, own, *state in zip(by_time, weights, h.split(1), c.split(1), strict=True)
    ]
    outputs, last_h, last_c = zip(*results, strict=True)
    return torch.stack(outputs).flatten(1, 2), torch.cat(last_h), torch.cat(last_c)
