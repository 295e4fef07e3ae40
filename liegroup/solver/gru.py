"""One GRU layer written out: its step and its derivative.

With gate inputs a = W x + b and recurrences u = U h + b′, in torch's order,

    r = σ(a_r + u_r),   z = σ(a_z + u_z),   c = tanh(a_c + r u_c),   h′ = (1 − z) c + z h.

The context is (h, u_r, u_z, u_c), each shaped (problems, states, n).
"""

from typing import NamedTuple

import torch
from torch import Tensor


class Step(NamedTuple):
    """The new states, and what their derivative needs."""

    outputs: Tensor
    reset: Tensor
    update: Tensor
    candidate: Tensor
    gap: Tensor
    recurrence: Tensor


def step(gates: Tensor, context: tuple[Tensor, ...]) -> Step:
    """Apply gate inputs shaped (problems, 3n) to all of each problem's states."""
    states, reset_h, update_h, candidate_h = context
    reset_x, update_x, candidate_x = gates[:, None].chunk(3, -1)
    reset = (reset_x + reset_h).sigmoid_()
    update = (update_x + update_h).sigmoid_()
    # tanh a = 2σ(2a) − 1, and on a CPU torch's σ is the quicker by far.
    candidate = (
        torch.addcmul(2 * candidate_x, reset, candidate_h, value=2).sigmoid_().mul_(2).sub_(1)
    )
    gap = states - candidate
    return Step(torch.addcmul(candidate, update, gap), reset, update, candidate, gap, candidate_h)


def pull_back(taken: Step, cotangent: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Turn a gradient in h′ into gradients in a_r, a_z and a_c, state by state."""
    opened = torch.addcmul(cotangent, cotangent, taken.update, value=-1)
    update = (opened * taken.gap).mul_(taken.update)
    candidate = opened.addcmul_(opened * taken.candidate, taken.candidate, value=-1)
    reset = (candidate * taken.recurrence).mul_(taken.reset)
    return reset.addcmul_(reset, taken.reset, value=-1), update, candidate
