"""Depth as steps: one cell runs again and again on a token, and hands the mixed state on."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from .cell import Cell, Halting, Trace
from .halting import precise


@dataclass(frozen=True)
class Plan:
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
    plan: Plan, tokens: Tensor, h: Tensor, c: Tensor, cell: Cell, halting: Halting | None = None
) -> Trace:
    """Run along packed tokens, dropping each sentence once it has ended."""
    outputs, remainders, depths = [], [], []
    ended_h: list[Tensor] = []
    ended_c: list[Tensor] = []
    for projected in cell.project(tokens).split(plan.batch_sizes, dim=1):
        sizes = [projected.shape[1], h.shape[1] - projected.shape[1]]
        if sizes[1]:
            (h, last_h), (c, last_c) = h.split(sizes, dim=1), c.split(sizes, dim=1)
            ended_h.insert(0, last_h)
            ended_c.insert(0, last_c)
        _, remainder, h, c, depth = _ponder(plan, projected, h, c, cell, halting)
        outputs.append(h)
        remainders.append(remainder)
        depths.append(depth)
    parts = (outputs, remainders, [h, *ended_h], [c, *ended_c], depths)
    return Trace(*(torch.cat(part, dim=1) for part in parts))


def _ponder(
    plan: Plan, projected: Tensor, h: Tensor, c: Tensor, cell: Cell, halting: Halting | None
) -> Trace:
    mixed_h, mixed_c = h, c = cell.advance(projected, h, c)
    remainder = h.new_ones((*h.shape[:2], 1), dtype=precise(h.dtype))
    depth = torch.ones_like(remainder, dtype=torch.int64)
    if halting is None:
        return Trace(h, remainder, h, c, depth)
    running = depth.bool()
    for _ in range(plan.max_depth - 1):
        probability = halting.probability(h)
        running = running & (remainder - probability > plan.epsilon)
        if not plan.masked and not running.any():
            break
        remainder, depth = remainder - probability * running, depth + running
        passed = functional.dropout(h, plan.dropout)
        if plan.masked:
            next_h, next_c = cell.advance(projected, passed, c)
        else:
            next_h, next_c = cell.advance_some(projected, passed, c, running)
        # The weight not yet spent moves from the last step's state to the new one's.
        unspent = (remainder * running).to(h.dtype)
        mixed_h = torch.addcmul(mixed_h, unspent, next_h - h)
        mixed_c = torch.addcmul(mixed_c, unspent, next_c - c)
        h, c = next_h, next_c
    return Trace(mixed_h, remainder, mixed_h, mixed_c, depth)
