"""Three ways to descend from the word vectors ``x``, one for each problem, and their options."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations_with_replacement

import torch
from torch import Tensor
from torch.linalg import vecdot, vector_norm

from rnnscope_core.errors import LiegroupError

from ..inputs import check_int, check_non_negative, check_positive, check_seed, read_choice
from .objective import Objective, UnitwiseMap

_MAX_RESTARTS = 1000
_MAX_STEPS = {"lm": 100, "lbfgs": 500, "adam": 5000}
HISTORY = 8
_LBFGS_WINDOW = 10  # rounds between two looks at the progress
_Pair = tuple[Tensor, Tensor, Tensor]  # step, change of gradient, 1 / their product (0: no pair)
_MOMENTUM = 0.6  # late steps creep along valleys towards saturation, and this hastens them
_LM_WINDOW = 4  # steps between two looks at the progress


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to search; `solve` describes each field."""

    method: str = "auto"
    threshold: float = 0.01
    tolerance: float | None = None
    limit: float | None = None
    max_steps: int | None = None
    restarts: int | None = None
    min_gain: float = 5e-3
    learning_rate: float = 0.01
    memory: int = 2**28
    seed: int = 0

    def __post_init__(self) -> None:
        read_choice("method", self.method, ("auto", *_MAX_STEPS))
        check_positive("threshold", self.threshold)
        check_positive("learning_rate", self.learning_rate)
        check_non_negative("min_gain", self.min_gain)
        check_int("memory", self.memory)
        check_seed(self.seed)
        if self.tolerance is not None:
            check_non_negative("tolerance", self.tolerance)
        if self.restarts is not None:
            check_int("restarts", self.restarts, 0, _MAX_RESTARTS)
        if self.max_steps is not None:
            check_int("max_steps", self.max_steps, 0)
        if self.limit is not None:
            check_positive("limit", self.limit)
            if self.method == "lm":
                raise LiegroupError("a limit on |x| needs method auto, lbfgs or adam; got 'lm'")

    def steps(self, method: str) -> int:
        """Return how many steps a method may take from each start."""
        return _MAX_STEPS[method] if self.max_steps is None else self.max_steps

    @property
    def near_enough(self) -> float:
        """How near to its floor a loss must come for the search to stop."""
        return self.threshold / 100 if self.tolerance is None else self.tolerance


def adam(objective: Objective, x: Tensor, options: Options) -> Tensor:
    """Take the paper's fixed number of gradient steps, and return the best words met on the way."""
    x = x.clone()
    best, best_loss = x.clone(), torch.full_like(objective.floor, torch.inf)
    optimiser = torch.optim.Adam([x], lr=options.learning_rate)
    for _ in range(options.steps("adam") + 1):
        loss, x.grad = objective.loss_and_gradient(x)
        best = torch.where((loss < best_loss)[:, None], x, best)
        best_loss = torch.minimum(loss, best_loss)
        optimiser.step()
        x.copy_(within(x, options.limit))
    return best


def within(x: Tensor, limit: float | None) -> Tensor:
    """Shorten the words that are longer than the limit."""
    if limit is None:
        return x
    return x * (limit / vector_norm(x, dim=-1, keepdim=True)).clamp(max=1)


def lbfgs(objective: Objective, x: Tensor, options: Options) -> Tensor:
    """Minimise half the squared loss, which stays smooth as the loss nears zero.

    Every problem keeps its own history and step length. One whose trial fails shortens its step and
    tries again in the next round, so no problem waits for another's line search.
    """
    if (limit := options.limit) is None:
        whitener = objective.map.whitener
        return _minimise(objective, x, Objective.loss_and_gradient, whitener, options)

    # x = limit sin|y| y/|y| covers the ball, and turns a best word on its edge into a minimum.
    def folded(points: Tensor) -> Tensor:
        return limit * torch.sinc(vector_norm(points, dim=-1, keepdim=True) / torch.pi) * points

    def evaluate(problems: Objective, points: Tensor) -> tuple[Tensor, Tensor]:
        loss, gradient = problems.loss_and_gradient(folded(points))
        radius = vector_norm(points, dim=-1, keepdim=True)
        unit, shrink = points / radius.clamp(min=1e-12), torch.sinc(radius / torch.pi)
        radial = vecdot(unit, gradient)[:, None] * unit
        return loss, limit * (shrink * gradient + (radius.cos() - shrink) * radial)

    norms = vector_norm(x, dim=-1, keepdim=True).clamp(min=1e-12)
    points = x / norms * (norms / limit).clamp(max=0.98).asin()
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
        if step and step % _LBFGS_WINDOW == 0:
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


def levenberg_marquardt(objective: Objective, x: Tensor, options: Options) -> Tensor:
    """Return words that are no worse than the given ones. Each problem has its own damping.

    A mean of norms is no sum of squares, so each step weights every state by one over its present
    miss. That sum touches the loss from above, and for one state it is plain least squares.
    """
    result = x.clone()
    rows = torch.arange(len(x), device=x.device)
    misses = objective.misses(objective.map.outputs(x, objective.context))
    loss = objective.total(vector_norm(misses, dim=-1))
    # One state can usually be hit exactly. With many, bold steps saturate gates and get stuck.
    first, ease, stiffen = (1e-2, 5, 8) if misses.shape[1] == 1 else (0.05, 2, 3)
    damping = torch.full_like(loss, first)
    min_damping = 8 * torch.finfo(loss.dtype).eps
    earlier, move = loss, torch.zeros_like(x)
    moved = torch.zeros_like(loss, dtype=torch.bool)
    for step in range(options.steps("lm")):
        going = (loss - objective.floor > options.near_enough) & loss.isfinite()
        if step and step % _LM_WINDOW == 0:
            # A run of refused steps is no stall until the damping has had its say.
            going &= (earlier - loss > options.min_gain * loss) | (~moved & (damping < 1e4))
            earlier, moved = loss, torch.zeros_like(moved)
        if not going.all():
            kept = going.nonzero()[:, 0]
            if not len(kept):
                break
            objective = objective.take(kept)
            rows, x, move, misses, loss, damping, earlier, moved = (
                part[kept] for part in (rows, x, move, misses, loss, damping, earlier, moved)
            )
        momentum = _MOMENTUM if step >= 2 * _LM_WINDOW and misses.shape[1] > 1 else 0
        move = momentum * move - _lm_step(objective, x, misses, damping)
        trial = x + move
        trial_misses = objective.misses(objective.map.outputs(trial, objective.context))
        trial_loss = objective.total(vector_norm(trial_misses, dim=-1))
        better = trial_loss < loss
        x = torch.where(better[:, None], trial, x)
        move = torch.where(better[:, None], move, 0)
        misses = torch.where(better[:, None, None], trial_misses, misses)
        loss = torch.where(better, trial_loss, loss)
        damping = torch.where(better, damping / ease, damping * stiffen).clamp(min=min_damping)
        moved |= better
        result[rows] = x
    return result


def uses_gate_blocks(objective: Objective) -> bool:
    """Whether the normal equations are cheaper unit by unit than from the whole Jacobian."""
    word_map = objective.map
    if not isinstance(word_map, UnitwiseMap) or objective.projection is not None:
        return False
    return objective.targets[0].numel() > len(word_map.action.weight)


def _lm_step(objective: Objective, x: Tensor, misses: Tensor, damping: Tensor) -> Tensor:
    norms = vector_norm(misses, dim=-1)
    emphasis = objective.weights / norms.clamp(min=1e-3 * norms.amax(1, keepdim=True))
    root = (emphasis / emphasis.amax(1, keepdim=True)).sqrt()
    residuals = misses * root[..., None]
    if uses_gate_blocks(objective):
        return _block_step(objective, x, residuals, root, damping)
    jacobian = objective.map.jacobian(x, objective.context)
    if objective.projection is not None:
        jacobian = objective.projection.T @ jacobian
    if root.shape[1] > 1:
        jacobian = jacobian * root[..., None, None]
    jacobian, residual = jacobian.flatten(1, 2), residuals.flatten(1)[..., None]
    if jacobian.shape[1] < jacobian.shape[2]:  # the dual form: fewer equations than unknowns
        return (_solve(jacobian @ jacobian.mT, residual, damping).mT @ jacobian)[:, 0]
    return _solve(jacobian.mT @ jacobian, jacobian.mT @ residual, damping)[..., 0]


def _block_step(
    objective: Objective, x: Tensor, residuals: Tensor, root: Tensor, damping: Tensor
) -> Tensor:
    """Sum over the states inside each unit's gates × gates block, before meeting the weights."""
    word_map = objective.map
    assert isinstance(word_map, UnitwiseMap)
    slopes = word_map.slopes(x, objective.context).mul_(root[:, :, None, None, None])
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
