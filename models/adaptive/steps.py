"""Depth as steps: one cell runs again and again on a token, and hands the mixed state on."""

import torch
from torch import Tensor
from torch.nn import functional

from .cell import Cell, Halting, State, Trace, advance, scan
from .halting import precise


def run_steps(
    tokens: Tensor,
    batch_sizes: list[int],
    state: State,
    cell: Cell,
    halting: Halting,
    repeat_bias: Tensor,
    max_depth: int,
    dropout: float,
) -> Trace:
    recurrent = cell.weight_hh.mT
    direction, offset = halting.weight[:, None], halting.bias[:, None, None]
    repeat_bias = repeat_bias[:, None]
    depths, remainders = [], []

    def step(projected: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, State]:
        h, c = advance(torch.baddbmm(projected, h, recurrent), c)
        spent = h.new_zeros((*h.shape[:2], 1), dtype=precise(h.dtype))
        depth = torch.ones_like(spent, dtype=torch.int64)
        running = torch.ones_like(spent, dtype=torch.bool)
        mixed_h, mixed_c = h, c
        for repeat in range(max_depth - 1):
            p = ((h * direction).sum(-1, keepdim=True) + offset).to(spent.dtype).sigmoid()
            running = running & (spent + p < 1 - halting.epsilon)
            if not running.any():
                break
            if repeat == 0:
                projected = projected + repeat_bias
            spent = torch.addcmul(spent, p, running)
            depth = depth + running
            passed = functional.dropout(h, dropout) if dropout else h
            next_h, next_c = advance(torch.baddbmm(projected, passed, recurrent), c)
            # The weight not yet spent moves from this step's state to the next one's.
            moved = ((1 - spent) * running).to(h.dtype)
            mixed_h = torch.addcmul(mixed_h, moved, next_h - h)
            mixed_c = torch.addcmul(mixed_c, moved, next_c - c)
            h, c = next_h, next_c
        depths.append(depth)
        remainders.append(1 - spent)
        return mixed_h, (mixed_h, mixed_c)

    inputs = cell.project(tokens).split(batch_sizes, dim=1)
    output, (h, c) = scan(step, inputs, batch_sizes, (state[0][0], state[1][0]))
    return Trace(
        output, torch.cat(depths, 1)[..., 0], torch.cat(remainders, 1)[..., 0], (h[None], c[None])
    )
