"""Batched L-BFGS, in which every problem keeps its own history and step length.

Each round evaluates all problems once. One whose trial fails shortens its step and tries again in
the next round, so no problem waits for another's line search.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.linalg import vecdot, vector_norm

from .objective import Objective
from .options import Options

HISTORY = 8
_WINDOW = 10  # rounds between two looks at the progress

_Pair = tuple[Tensor, Tensor, Tensor]  # step, change of gradient, 1 / their product (0: no pair)


def lbfgs(objective: Objective, words: Tensor, options: Options) -> Tensor:
    """Minimise half the squared loss, which stays smooth as the loss nears zero."""
    if (limit := options.limit) is None:
        whitener = objective.map.whitener
        return _minimise(objective, words, Objective.loss_and_gradient, whitener, options)

    # x = limit sin|y| y/|y| covers the ball, and turns a best word on its edge into a minimum.
    def folded(points: Tensor) -> Tensor:
        return limit * torch.sinc(vector_norm(points, dim=-1, keepdim=True) / torch.pi) * points

    def evaluate(problems: Objective, points: Tensor) -> tuple[Tensor, Tensor]:
        loss, gradient = problems.loss_and_gradient(folded(points))
        radius = vector_norm(points, dim=-1, keepdim=True)
        unit, shrink = points / radius.clamp(min=1e-12), torch.sinc(radius / torch.pi)
        radial = vecdot(unit, gradient)[:, None] * unit
        return loss, limit * (shrink * gradient + (radius.cos() - shrink) * radial)

    norms = vector_norm(words, dim=-1, keepdim=True).clamp(min=1e-12)
    points = words / norms * (norms / limit).clamp(max=0.98).asin()
    return folded(_minimise(objective, points, evaluate, None, options))


def _minimise(
    objective: Objective,
    points: Tensor,
    evaluate: Callable[[Objective, Tensor], tuple[Tensor, Tensor]],
    whitener: Tensor | None,
    options: Options,
) -> Tensor:
    def whiten(vectors: Tensor) -> Tensor:
        return vectors if whitener is None else vectors @ whitener

    result = points.clone()
    rows = torch.arange(len(points), device=points.device)
    loss, gradient = evaluate(objective, points)
    gradient *= loss[:, None]
    # The first step would halve the loss if it were linear.
    scale = (loss.square() / 2 / vecdot(gradient, whiten(gradient))).nan_to_num(0, 0)
    length, earlier = torch.ones_like(loss), loss
    moved = torch.zeros_like(loss, dtype=torch.bool)
    history: list[_Pair] = []
    for step in range(options.steps("lbfgs")):
        going = (loss - objective.floor > options.near_enough) & loss.isfinite()
        if step and step % _WINDOW == 0:
            going &= (earlier - loss > options.min_gain * loss) | (~moved & (length > 1e-12))
            earlier, moved = loss, torch.zeros_like(moved)
        if not going.all():
            result[rows] = points
            kept = going.nonzero()[:, 0]
            if not len(kept):
                return result
            objective = objective.take(kept)
            rows, points, loss, gradient, scale, length, earlier, moved = (
                part[kept] for part in (rows, points, loss, gradient, scale, length, earlier, moved)
            )
            history = [(move[kept], change[kept], rho[kept]) for move, change, rho in history]

        move = _direction(gradient, history, scale, whiten).mul_(-length[:, None])
        trial = points + move
        trial_loss, trial_gradient = evaluate(objective, trial)
        trial_gradient *= trial_loss[:, None]
        slope = vecdot(gradient, move)
        rise = (trial_loss - loss) * (trial_loss + loss) / 2
        better = (rise <= 1e-4 * slope) & (rise < 0)

        change = trial_gradient - gradient
        curvature = vecdot(move, change)
        usable = better & (curvature > -1e-4 * slope) & (1 / curvature).isfinite()
        pair = (
            torch.where(usable[:, None], move, 0),
            torch.where(usable[:, None], change, 0),
            torch.where(usable, 1 / curvature, 0),
        )
        history = [*history[1 - HISTORY :], pair]
        scale = torch.where(usable, curvature / vecdot(change, whiten(change)), scale)
        # A failed step shrinks to its parabola's lowest point; one that met no curvature grows.
        shrink = (slope / (2 * (slope - rise))).nan_to_num(0.1).clamp(0.1, 0.5)
        length = torch.where(usable, 1, length * torch.where(better, 3, shrink))
        points = torch.where(better[:, None], trial, points)
        gradient = torch.where(better[:, None], trial_gradient, gradient)
        loss = torch.where(better, trial_loss, loss)
        moved |= better
    result[rows] = points
    return result


def _direction(
    gradient: Tensor, history: list[_Pair], scale: Tensor, whiten: Callable[[Tensor], Tensor]
) -> Tensor:
    """Multiply by the inverse Hessian's estimate, in the usual two loops."""
    direction, shares = gradient.clone(), []
    for move, change, rho in reversed(history):
        shares.append(vecdot(move, direction).mul_(rho))
        direction.addcmul_(change, shares[-1][:, None], value=-1)
    direction = whiten(direction).mul_(scale[:, None])
    for (move, change, rho), share in zip(history, reversed(shares), strict=True):
        share.addcmul_(vecdot(change, direction), rho, value=-1)
        direction.addcmul_(move, share[:, None])
    return direction
