"""The halting rule of Graves (2016), "Adaptive computation time for recurrent neural networks"."""

import torch
from torch import Tensor
from torch.nn import functional

from ..errors import ModelError, fraction


def halting_weights(probabilities: Tensor, *, epsilon: float = 0.001) -> Tensor:
    """Turn halting probabilities, of shape (..., max_depth), into weights that sum to 1.

    >>> halting_weights(torch.full((5,), 0.3), epsilon=0.01)
    tensor([0.3000, 0.3000, 0.3000, 0.1000, 0.0000])

    The depth N is the first l with p₁ + … + p_l ≥ 1 − ε, or the maximum. Steps before N keep their
    probability, step N gets the remainder 1 − (p₁ + … + p_{N−1}), and later steps get nothing.
    """
    epsilon = fraction("epsilon", epsilon)
    if not isinstance(probabilities, Tensor):
        probabilities = torch.as_tensor(probabilities, dtype=torch.float64)
    if probabilities.dim() == 0 or probabilities.shape[-1] == 0:
        raise ModelError(
            f"probabilities must be (..., max_depth ≥ 1); got shape {tuple(probabilities.shape)}"
        )
    outside = probabilities[~((probabilities >= 0) & (probabilities <= 1))]
    if len(outside):
        raise ModelError(f"probabilities must lie from 0 to 1; got {outside[0].item()}")
    return halt(probabilities[..., :-1], epsilon)[0].to(torch.result_type(probabilities, 1.0))


def halt(probabilities: Tensor, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """Return weights, depth and remainder, given the probabilities of all steps but the last."""
    probabilities = probabilities.to(precise(probabilities.dtype))
    goes_on = probabilities.cumsum(-1) < 1 - epsilon
    weights = functional.pad(probabilities * goes_on, (0, 1))
    depth = goes_on.sum(-1) + 1
    remainder = 1 - weights.sum(-1)
    return weights.scatter(-1, depth[..., None] - 1, remainder[..., None]), depth, remainder


def precise(dtype: torch.dtype) -> torch.dtype:
    """Return the dtype in which to add up probabilities: in bfloat16, 1 − 0.001 is 1."""
    return torch.promote_types(dtype, torch.float32)
