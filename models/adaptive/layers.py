"""Depth as layers: a stack runs in full, and each token's output mixes its layers."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from .cell import Cell, Trace
from .halting import halt
from .steps import Plan, run_steps


def run_layers(plan: Plan, tokens: Tensor, h: Tensor, c: Tensor, cells: Sequence[Cell]) -> Trace:
    """Run the stack from states shaped (layers, directions, batch, hidden)."""
    layers: list[Trace] = []
    for cell, first_h, first_c in zip(cells, h, c, strict=True):
        below = functional.dropout(layers[-1].output, plan.dropout) if layers else tokens
        layers.append(run_steps(Plan(plan.batch_sizes), below, first_h, first_c, cell))
    probabilities = [cells[0].halting_probability(layer.output) for layer in layers[:-1]]
    weights, depth, remainder = halt(torch.cat(probabilities, dim=-1), plan.epsilon)
    shares = weights.to(h.dtype).split(1, dim=-1)
    mixed = layers[0].output * shares[0]
    for layer, share in zip(layers[1:], shares[1:], strict=True):
        mixed = torch.addcmul(mixed, layer.output, share)
    last_h = torch.cat([layer.h for layer in layers])
    last_c = torch.cat([layer.c for layer in layers])
    return Trace(mixed, remainder[..., None], last_h, last_c, depth[..., None])
