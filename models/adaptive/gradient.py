"""The gradient of ``run_steps``, written out.

Autograd allocates a whole weight matrix for every step of every token, which costs as much as the
arithmetic. Here those gradients are added up in place. Autograd still takes over for dropout, for
reduced precision and for derivatives of higher order.
"""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from .cell import Cell, State, Step, Trace
from .steps import Plan, Record, run_steps


def recur(plan: Plan, tokens: Tensor, h: Tensor, c: Tensor, cell: Cell) -> Trace:
    """Return what ``run_steps`` does, with the faster gradient wherever that applies."""
    if (
        torch.is_grad_enabled()
        and not plan.dropout
        and not torch.is_autocast_enabled(tokens.device.type)
        and tokens.dtype in (torch.float32, torch.float64)
    ):
        return Trace(*_Recurrence.apply(_Tape(plan), tokens, h, c, *cell))
    return run_steps(plan, tokens, h, c, cell)


@dataclass
class _Tape:
    plan: Plan
    records: list[Record] = field(default_factory=list)


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(tape: _Tape, tokens: Tensor, h: Tensor, c: Tensor, *cell: Tensor) -> Any:
        return tuple(run_steps(tape.plan, tokens, h, c, Cell(*cell), tape.records))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        tape, *tensors = inputs
        ctx.plan, ctx.inputs = tape.plan, len(tensors)
        ctx.depths = [len(record.steps) for record in tape.records]
        for steps, probabilities, unspent in tape.records:
            tensors += [*(part for step in steps for part in step), *probabilities, *unspent]
        ctx.save_for_backward(*tensors)  # Unlike attributes, these are freed by backward.
        ctx.mark_non_differentiable(output[-1])

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        saved = iter(ctx.saved_tensors)

        def take(count: int) -> list[Tensor]:
            return [next(saved) for _ in range(count)]

        def differentiable(tokens: Tensor, h: Tensor, c: Tensor, *cell: Tensor) -> Any:
            return run_steps(ctx.plan, tokens, h, c, Cell(*cell))[:-1]

        tokens, h, c, *cell = take(ctx.inputs)
        with torch.autocast(tokens.device.type, enabled=False):
            if torch.is_grad_enabled():
                return None, *torch.func.vjp(differentiable, tokens, h, c, *cell)[1](grads[:-1])
            records = [
                Record([Step(*take(len(Step._fields))) for _ in range(n)], take(n - 1), take(n - 1))
                for n in ctx.depths
            ]
            return None, *_through_time(ctx.plan, tokens, Cell(*cell), records, Trace(*grads))


def _through_time(
    plan: Plan, tokens: Tensor, cell: Cell, records: list[Record], grad: Trace
) -> tuple[Tensor, ...]:
    """Return the gradients of the tokens, of the first h and c, and of the cell's weights."""
    # Made from a gradient, so that they are batched whenever autograd batches the gradients.
    zero = sum(part[:, :0].sum() for part in grad[:-1])
    totals = Cell(*(torch.zeros_like(weight) + zero for weight in cell))
    parts = (part.split(plan.batch_sizes, dim=1) for part in (tokens, grad.output, grad.remainder))
    grad_h, grad_c = grad.h[:, :0], grad.c[:, :0]
    grad_tokens = []
    for record, token, output, remainder in reversed(list(zip(records, *parts, strict=True))):
        ending = slice(grad_h.shape[1], token.shape[1])
        if ending.start < ending.stop:
            grad_h = torch.cat([grad_h, grad.h[:, ending]], dim=1)
            grad_c = torch.cat([grad_c, grad.c[:, ending]], dim=1)
        projected, (grad_h, grad_c) = _through_token(
            record, cell, totals, (grad_h + output, grad_c), remainder
        )
        totals.input.baddbmm_(token.mT, projected)
        totals.bias.add_(projected.sum(1, keepdim=True))
        grad_tokens.append(projected @ cell.input.mT)
    return torch.cat(grad_tokens[::-1], dim=1), grad_h, grad_c, *totals


def _through_token(
    record: Record, cell: Cell, totals: Cell, mixed: State, remainder: Tensor
) -> tuple[Tensor, State]:
    """From the gradients of a token's mixed state and remainder, to its input and old state."""
    mixed_h, mixed_c = mixed
    steps, probabilities, unspent = record
    grad_h, grad_c = (mixed_h * unspent[-1], mixed_c * unspent[-1]) if unspent else mixed
    gates, (grad_h, grad_c) = _through_step(steps[-1], cell, totals, grad_h, grad_c)
    later = []
    grad_probability = -remainder
    for index in reversed(range(len(unspent))):
        step, after, probability = steps[index], steps[index + 1], probabilities[index]
        # A larger probability takes weight from the row's last step and gives it to this one.
        gain = torch.addcmul(mixed_h * (step.h - after.h), mixed_c, step.c - after.c)
        grad_probability = grad_probability + gain.sum(-1, keepdim=True) * (unspent[index] > 0)
        logit = grad_probability * probability * (1 - probability)
        totals.halting_weight.baddbmm_(logit.mT, step.h)
        totals.halting_bias.add_(logit.sum(1, keepdim=True))
        weight = (unspent[index - 1] if index else 1) - unspent[index]
        grad_h = grad_h.addcmul(logit, cell.halting_weight).addcmul(weight, mixed_h)
        grad_c = grad_c.addcmul(weight, mixed_c)
        later.append((after.rows, gates))
        gates, (grad_h, grad_c) = _through_step(step, cell, totals, grad_h, grad_c)
    for rows, more in later:
        gates = gates.add_(more) if rows is None else gates.index_add_(1, rows, more)
    return gates, (grad_h, grad_c)


def _through_step(
    step: Step, cell: Cell, totals: Cell, grad_h: Tensor, grad_c: Tensor
) -> tuple[Tensor, State]:
    """Return the gradients of the gates, in the step's own rows, and of the old state."""
    if (rows := step.rows) is not None:
        some_h, some_c = grad_h.index_select(1, rows), grad_c.index_select(1, rows)
        gates, old = _through_step(step._replace(rows=None), cell, totals, some_h, some_c)
        return gates, (grad_h.index_copy(1, rows, old[0]), grad_c.index_copy(1, rows, old[1]))
    admit, keep, candidate, emit = step.gates.chunk(4, dim=-1)
    grad_c = grad_c + torch.ops.aten.tanh_backward(grad_h * emit, step.squashed)
    twice = 2 * grad_c
    activations = [
        twice * candidate - grad_c,
        grad_c * step.old_c,
        twice * admit,
        grad_h * step.squashed,
    ]
    gates = torch.ops.aten.sigmoid_backward(torch.cat(activations, dim=-1), step.gates)
    totals.recurrent.baddbmm_(step.old_h.mT, gates)
    return gates, (gates @ cell.recurrent.mT, grad_c * keep)
