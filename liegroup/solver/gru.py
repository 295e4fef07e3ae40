"""One GRU layer written out: its step, its derivative, and words that nearly give a target.

With gate inputs a = W x + b and recurrences u = U h + b′, in torch's order,

    r = σ(a_r + u_r),   z = σ(a_z + u_z),   c = tanh(a_c + r u_c),   h′ = (1 − z) c + z h.

The context is (h, u_r, u_z, u_c), each shaped (problems, states, n).
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ..actions.recurrent import RecurrentAction

_EDGE = 0.9995  # how near a wished-for gate comes to saturation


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
    candidate = torch.addcmul(candidate_x, reset, candidate_h).tanh_()
    gap = states - candidate
    return Step(torch.addcmul(candidate, update, gap), reset, update, candidate, gap, candidate_h)


def pull_back(taken: Step, cotangent: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Turn a gradient in h′ into gradients in a_r, a_z and a_c, state by state."""
    opened = torch.addcmul(cotangent, cotangent, taken.update, value=-1)
    update = (opened * taken.gap).mul_(taken.update)
    candidate = opened.addcmul_(opened * taken.candidate, taken.candidate, value=-1)
    reset = (candidate * taken.recurrence).mul_(taken.reset)
    return reset.addcmul_(reset, taken.reset, value=-1), update, candidate


def warm_starts(
    action: RecurrentAction, context: tuple[Tensor, ...], targets: Tensor, *, free: bool
) -> list[Tensor]:
    """Choose gates that would give the targets, and project them on to the input weights."""
    states, reset_h, update_h, candidate_h = context
    size = action.hidden_size
    update, candidate = _wished_gates(states, targets)
    update_x = update.logit() - update_h.mean(1)
    resting = action.gates(states.new_zeros(action.input_size))
    reset_x = resting[:size].expand_as(update_x)

    def wish(reset_x: Tensor) -> Tensor:
        recurrence = ((reset_x[:, None] + reset_h).sigmoid_() * candidate_h).mean(1)
        return torch.cat([reset_x, update_x, candidate.atanh() - recurrence], -1)

    if free:
        return [wish(reset_x)]
    starts = []
    for emphasis in ((0.05, 0.5, 1.0), (0.02, 0.1, 1.0)):
        projector = _ridge(action.weight, emphasis)
        words = (wish(reset_x) - resting) @ projector
        words = (wish(action.gates(words)[:, :size]) - resting) @ projector
        starts.append(words)
    return starts


def _wished_gates(states: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Regress each unit's target on its state: the slope is z, and the intercept (1 − z) c."""
    state, target = states.mean(1), targets.mean(1).clamp(-_EDGE, _EDGE)
    # Beyond this z, no candidate within (−1, 1) could make up the difference.
    side = torch.where(target > state, 1, -1)
    most = ((1 - side * target) / (1 - side * state)).nan_to_num(1).clamp(0, 1)
    if states.shape[1] == 1:
        update = most / 2
    else:
        centred = states - state[:, None]
        slope = ((centred * targets).mean(1) + 1e-9) / (centred.square().mean(1) + 2e-9)
        update = torch.minimum(slope, most).clamp(min=0.02 * most)
    update = update.clamp(1 - _EDGE, _EDGE)
    return update, ((target - update * state) / (1 - update)).clamp(-_EDGE, _EDGE)


def _ridge(weight: Tensor, emphasis: tuple[float, float, float]) -> Tensor:
    """Return the matrix that takes wished-for W x to x, weighting the three kinds of gate."""
    scale = weight.new_tensor(emphasis).repeat_interleave(len(weight) // 3)[:, None]
    weighted = weight * scale.square()
    gram = weight.T @ weighted
    gram.diagonal().add_(1e-4 * gram.diagonal().mean() + 1e-30)
    return torch.cholesky_solve(weighted.T, torch.linalg.cholesky_ex(gram).L).T
