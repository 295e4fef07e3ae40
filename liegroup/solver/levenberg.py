"""Batched Levenberg–Marquardt, with a damping of its own for each problem.

A mean of norms is no sum of squares, so each step weights every state by one over its present miss.
That sum of squares touches the loss from above, and for one state it is plain least squares.

The dual form is used when there are fewer equations than unknowns. Many states are summed inside
each unit's block of gates.
"""

from itertools import combinations_with_replacement

import torch
from torch import Tensor
from torch.linalg import vector_norm

from .maps import UnitwiseMap
from .objective import Objective
from .options import Options

_MOMENTUM = 0.6  # late steps creep along valleys towards saturation, and this hastens them
_WINDOW = 4  # steps between two looks at the progress


def levenberg_marquardt(objective: Objective, words: Tensor, options: Options) -> Tensor:
    """Return words that are no worse than the given ones."""
    result = words.clone()
    rows = torch.arange(len(words), device=words.device)
    misses = objective.misses(objective.map.outputs(words, objective.context))
    loss = objective.total(vector_norm(misses, dim=-1))
    # One state can usually be hit exactly. With many, bold steps saturate gates and get stuck.
    first, ease, stiffen = (1e-2, 5, 8) if misses.shape[1] == 1 else (0.05, 2, 3)
    damping = torch.full_like(loss, first)
    least = 8 * torch.finfo(loss.dtype).eps
    earlier, move = loss, torch.zeros_like(words)
    moved = torch.zeros_like(loss, dtype=torch.bool)
    for step in range(options.steps("lm")):
        going = (loss - objective.floor > options.near_enough) & loss.isfinite()
        if step and step % _WINDOW == 0:
            # A run of refused steps is no stall until the damping has had its say.
            going &= (earlier - loss > options.min_gain * loss) | (~moved & (damping < 1e4))
            earlier, moved = loss, torch.zeros_like(moved)
        if not going.all():
            kept = going.nonzero()[:, 0]
            if not len(kept):
                break
            objective = objective.take(kept)
            rows, words, move, misses, loss, damping, earlier, moved = (
                part[kept] for part in (rows, words, move, misses, loss, damping, earlier, moved)
            )
        momentum = _MOMENTUM if step >= 2 * _WINDOW and misses.shape[1] > 1 else 0
        move = momentum * move - _step(objective, words, misses, damping)
        trial = words + move
        trial_misses = objective.misses(objective.map.outputs(trial, objective.context))
        trial_loss = objective.total(vector_norm(trial_misses, dim=-1))
        better = trial_loss < loss
        words = torch.where(better[:, None], trial, words)
        move = torch.where(better[:, None], move, 0)
        misses = torch.where(better[:, None, None], trial_misses, misses)
        loss = torch.where(better, trial_loss, loss)
        damping = torch.where(better, damping / ease, damping * stiffen).clamp(min=least)
        moved |= better
        result[rows] = words
    return result


def uses_gate_blocks(objective: Objective) -> bool:
    """Whether the normal equations are cheaper unit by unit than from the whole Jacobian."""
    word_map = objective.map
    if not isinstance(word_map, UnitwiseMap) or objective.projection is not None:
        return False
    return objective.targets[0].numel() > len(word_map.action.weight)


def _step(objective: Objective, words: Tensor, misses: Tensor, damping: Tensor) -> Tensor:
    norms = vector_norm(misses, dim=-1)
    emphasis = objective.weights / norms.clamp(min=1e-3 * norms.amax(1, keepdim=True))
    root = (emphasis / emphasis.amax(1, keepdim=True)).sqrt()
    residuals = misses * root[..., None]
    if uses_gate_blocks(objective):
        return _block_step(objective, words, residuals, root, damping)
    jacobian = objective.map.jacobian(words, objective.context)
    if objective.projection is not None:
        jacobian = objective.projection.T @ jacobian
    if root.shape[1] > 1:
        jacobian = jacobian * root[..., None, None]
    jacobian, residual = jacobian.flatten(1, 2), residuals.flatten(1)[..., None]
    if jacobian.shape[1] < jacobian.shape[2]:  # the dual form: fewer equations than unknowns
        return (_solve(jacobian @ jacobian.mT, residual, damping).mT @ jacobian)[:, 0]
    return _solve(jacobian.mT @ jacobian, jacobian.mT @ residual, damping)[..., 0]


def _block_step(
    objective: Objective, words: Tensor, residuals: Tensor, root: Tensor, damping: Tensor
) -> Tensor:
    """Sum over the states inside each unit's gates × gates block, before meeting the weights."""
    word_map = objective.map
    assert isinstance(word_map, UnitwiseMap)
    slopes = word_map.slopes(words, objective.context).mul_(root[:, :, None, None, None])
    slopes = slopes.flatten(1, 2)  # (problems, states × parts, gates, hidden)
    count, _, gates, hidden = slopes.shape
    gradient = (slopes * residuals.reshape(count, -1, 1, hidden)).sum(1)
    blocks = slopes.new_empty(count, gates, gates, hidden)
    for one, other in combinations_with_replacement(range(gates), 2):
        products = (slopes[:, :, one] * slopes[:, :, other]).sum(1)
        blocks[:, one, other] = blocks[:, other, one] = products
    if word_map.free:
        blocks = blocks.permute(0, 3, 1, 2)
        scale = blocks.diagonal(dim1=-2, dim2=-1).mean((1, 2))
        blocks.diagonal(dim1=-2, dim2=-1).add_((damping * scale + 1e-30)[:, None, None])
        return torch.linalg.solve_ex(blocks, gradient.mT[..., None]).result[..., 0].mT.flatten(1)
    weights = word_map.weights
    weighted = blocks[:, :, 0, :, None] * weights[0]
    for gate in range(1, gates):
        weighted.addcmul_(blocks[:, :, gate, :, None], weights[gate])
    weight = weights.flatten(0, 1)
    right = (gradient.flatten(1) @ weight)[..., None]
    return _solve(weighted.flatten(1, 2).mT @ weight, right, damping)[..., 0]


def _solve(gram: Tensor, right: Tensor, damping: Tensor) -> Tensor:
    """Solve (G + λ mean(diag G) I) y = right, with y = 0 where rounding leaves it indefinite."""
    diagonal = gram.diagonal(dim1=-2, dim2=-1)
    diagonal.add_((damping * diagonal.mean(1))[:, None])
    factor, failed = torch.linalg.cholesky_ex(gram, upper=True)
    half = torch.linalg.solve_triangular(factor.mT, right, upper=False)
    solution = torch.linalg.solve_triangular(factor, half, upper=True)
    return torch.where((failed == 0)[:, None, None], solution, 0)
