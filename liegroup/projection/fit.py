"""Fitting the n × p matrix P of Eq. 3.2, together with the words of one test."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.linalg import vector_norm

from ..axioms.probe import Trial
from ..solver import Options, search

_ROUNDS = 8
_STEPS = 40
_MIN_GAIN = 0.03  # the share of the loss that a round must gain for another to follow


def random_projection(generator: np.random.Generator, like: Tensor, dimension: int) -> Tensor:
    """Return orthonormal columns that span a uniformly drawn subspace of the state's space."""
    return torch.linalg.qr(like.new_tensor(generator.normal(size=(len(like), dimension)))).Q


def fit_projection(
    trial: Trial, words: Tensor, start: Tensor, options: Options, *, orthonormal: bool
) -> Tensor:
    """Improve P with the words fixed, then the words with P fixed, and so on in turn.

    ``trial`` has no projection, and ``words`` are its solution. P is fitted to the words' misses on
    held-out states where there are any, since those are what it will be scored on.
    """
    counted = trial.held_out.weights > 0
    if not counted.any():
        return start
    scored, projection, earlier = trial.held_out.prepared(), start, math.inf
    for done in range(_ROUNDS):
        if done:
            fit = trial.fit.projected(projection)
            words = search(fit, replace(options, restarts=0), words[:, None]).words
        misses = scored.misses(scored.map.outputs(words, scored.context))[counted]
        projection, loss = _descend(misses, scored.targets[counted], projection, orthonormal)
        if loss < options.threshold / 100 or loss > (1 - _MIN_GAIN) * earlier:
            break
        earlier = loss
    return projection


def effective_rank(projection: Tensor) -> float:
    """Return exp of the entropy of P's squared singular values: p if orthonormal, 1 if collapsed.

    >>> round(effective_rank(torch.eye(4)[:, :3]), 6), round(effective_rank(torch.ones(4, 3)), 6)
    (3.0, 1.0)
    """
    power = torch.linalg.svdvals(projection.cpu().double()).square()
    return float(torch.special.entr(power / power.sum()).sum().exp())


def _descend(
    misses: Tensor, targets: Tensor, start: Tensor, orthonormal: bool
) -> tuple[Tensor, float]:
    """Minimise the mean of |miss P| / |target P|; return P and that mean."""
    from scipy.optimize import minimize

    shape: Callable[[Tensor], Tensor]
    shape = (lambda raw: torch.linalg.qr(raw).Q) if orthonormal else (lambda raw: raw / raw.norm())
    tiny = torch.finfo(start.dtype).tiny

    def log_loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        raw = start.new_tensor(flat).reshape(start.shape).requires_grad_()
        with torch.enable_grad():
            projection = shape(raw)
            norms = [vector_norm(part @ projection, dim=-1) for part in (misses, targets)]
            value = ((norms[0] / (norms[1] + tiny)).mean() + tiny).log()
        (gradient,) = torch.autograd.grad(value, raw)
        return float(value.detach()), gradient.nan_to_num(0, 0, 0).cpu().double().numpy().ravel()

    flat = start.cpu().double().numpy().ravel()
    found = minimize(log_loss, flat, jac=True, method="L-BFGS-B", options={"maxiter": _STEPS})
    return shape(start.new_tensor(found.x).reshape(start.shape)), math.exp(found.fun)
