"""Depth as steps: one cell runs again and again on a token, and hands the mixed state on."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from .cell import Cell, Step, Trace
from .halting import precise


@dataclass(frozen=True)
class Plan:
    """What a run depends on besides tensors. ``batch_sizes`` is a PackedSequence's."""

    batch_sizes: list[int]
    max_depth: int = 1
    epsilon: float = 0.0
    dropout: float = 0.0


class Record(NamedTuple):
    """A token's steps. For each but the first: the probability before it, and the weight left.

    Both are zero in the rows that had halted.
    """

    steps: list[Step]
    probabilities: list[Tensor]
    unspent: list[Tensor]


def run_steps(
    plan: Plan, tokens: Tensor, h: Tensor, c: Tensor, cell: Cell, tape: list[Record] | None = None
) -> Trace:
    """Run along packed tokens, dropping each sentence once it has ended."""
    outputs, remainders, depths = [], [], []
    ended_h: list[Tensor] = []
    ended_c: list[Tensor] = []
    for token in tokens.split(plan.batch_sizes, dim=1):
        sizes = [token.shape[1], h.shape[1] - token.shape[1]]
        if sizes[1]:
            (h, last_h), (c, last_c) = h.split(sizes, dim=1), c.split(sizes, dim=1)
            ended_h.insert(0, last_h)
            ended_c.insert(0, last_c)
        (_, remainder, h, c, depth), record = _ponder(plan, token, h, c, cell)
        outputs.append(h)
        remainders.append(remainder)
        depths.append(depth)
        if tape is not None:
            tape.append(record)
    parts = (outputs, remainders, [h, *ended_h], [c, *ended_c], depths)
    return Trace(*(torch.cat(part, dim=1) for part in parts))


def _ponder(plan: Plan, token: Tensor, h: Tensor, c: Tensor, cell: Cell) -> tuple[Trace, Record]:
    projected = torch.baddbmm(cell.bias, token, cell.input)
    step = cell.advance(projected, h, c)
    record = Record([step], [], [])
    h, c = step.h, step.c
    remainder = h.new_ones((*h.shape[:2], 1), dtype=precise(h.dtype))
    depth = torch.ones_like(remainder, dtype=torch.int64)
    running = depth.bool()
    for _ in range(plan.max_depth - 1):
        probability = cell.halting_probability(step.h)
        running = running & (remainder - probability > plan.epsilon)
        if not running.any():
            break
        probability = probability * running
        remainder, depth = remainder - probability, depth + running
        before, passed = step, functional.dropout(step.h, plan.dropout)
        step = cell.advance_some(projected, passed, before.c, running)
        # The weight not yet spent moves from the last step's state to the new one's.
        unspent = (remainder * running).to(h.dtype)
        h = torch.addcmul(h, unspent, step.h - before.h)
        c = torch.addcmul(c, unspent, step.c - before.c)
        record.steps.append(step)
        record.probabilities.append(probability)
        record.unspent.append(unspent)
    return Trace(h, remainder, h, c, depth), record
