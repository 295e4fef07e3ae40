"""Depth as layers: a stack runs in full, and each token's output mixes its layers."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from .cell import Cell, Halting, State, Trace, advance, scan
from .halting import halt, precise


def run_layers(
    tokens: Tensor,
    batch_sizes: list[int],
    state: State,
    cells: Sequence[Cell],
    halting: Halting,
    dropout: float,
) -> Trace:
    outputs: list[Tensor] = []
    last = []
    for cell, h, c in zip(cells, *state, strict=True):
        given = functional.dropout(outputs[-1], dropout) if outputs else tokens
        output, final = _run_layer(given, batch_sizes, (h, c), cell)
        outputs.append(output)
        last.append(final)
    stack = torch.stack(outputs, dim=2)
    logits = (stack[:, :, :-1] * halting.weight[:, None, None]).sum(-1)
    logits = logits.to(precise(stack.dtype)) + halting.bias[:, None, None]
    weights, depth, remainder = halt(logits.sigmoid(), halting.epsilon)
    mixed = (stack * weights[..., None].to(stack.dtype)).sum(2)
    last_h, last_c = zip(*last, strict=True)
    return Trace(mixed, depth, remainder, (torch.stack(last_h), torch.stack(last_c)))


def _run_layer(
    tokens: Tensor, batch_sizes: list[int], state: State, cell: Cell
) -> tuple[Tensor, State]:
    recurrent = cell.weight_hh.mT

    def step(projected: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, State]:
        h, c = advance(torch.baddbmm(projected, h, recurrent), c)
        return h, (h, c)

    return scan(step, cell.project(tokens).split(batch_sizes, dim=1), batch_sizes, state)
