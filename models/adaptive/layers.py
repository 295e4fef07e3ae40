"""Depth as layers: a stack runs in full, and each token's output mixes its layers."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from .cell import Cell, Halting, Trace, Weights
from .halting import halt
from .steps import Plan, run_steps


def run_layers(
    plan: Plan, tokens: Tensor, h: Tensor, c: Tensor, cells: Sequence[Weights], halting: Halting
) -> Trace:
    """Run the stack from states shaped (layers, directions, batch, hidden)."""
    run = _run_fused if plan.fused else _run_plain
    outputs: list[Tensor] = []
    last_h, last_c = [], []
    for weights, first_h, first_c in zip(cells, h, c, strict=True):
        below = functional.dropout(outputs[-1], plan.dropout) if outputs else tokens
        output, end_h, end_c = run(plan, below, first_h, first_c, weights)
        outputs.append(output)
        last_h.append(end_h)
        last_c.append(end_c)
    probabilities = [halting.probability(output) for output in outputs[:-1]]
    mixture, depth, remainder = halt(torch.cat(probabilities, dim=-1), plan.epsilon)
    shares = mixture.to(h.dtype).split(1, dim=-1)
    mixed = outputs[0] * shares[0]
    for output, share in zip(outputs[1:], shares[1:], strict=True):
        mixed = torch.addcmul(mixed, output, share)
    state = torch.cat(last_h), torch.cat(last_c)
    return Trace(mixed, remainder[..., None], *state, depth[..., None])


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


def _run_plain(
    plan: Plan, tokens: Tensor, h: Tensor, c: Tensor, weights: Weights
) -> tuple[Tensor, Tensor, Tensor]:
    trace = run_steps(plan, tokens, h, c, Cell.prepare(weights))
    return trace.output, trace.h, trace.c


def _run_fused(
    plan: Plan, tokens: Tensor, h: Tensor, c: Tensor, weights: Weights
) -> tuple[Tensor, Tensor, Tensor]:
    """Run each direction as a one-way nn.LSTM would. The sentences must be equally long."""
    by_time = tokens.unflatten(1, (len(plan.batch_sizes), -1))
    how = {"num_layers": 1, "dropout": 0.0, "bidirectional": False, "batch_first": False}
    results = [
        torch.lstm(words, state, own, has_biases=len(own) > 2, train=True, **how)  # type: ignore[call-overload]
        for words, own, *state in zip(by_time, weights, h.split(1), c.split(1), strict=True)
    ]
    outputs, last_h, last_c = zip(*results, strict=True)
    return torch.stack(outputs).flatten(1, 2), torch.cat(last_h), torch.cat(last_c)
