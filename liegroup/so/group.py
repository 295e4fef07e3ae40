"""The group SO(N)."""

import torch
from torch import Tensor

from ._checks import check_skew


def exp(skew: Tensor) -> Tensor:
    """Return the rotation e^X of each skew matrix in (..., N, N).

    >>> exp(torch.tensor([[0.0, -torch.pi], [torch.pi, 0.0]])).diagonal().round()
    tensor([-1., -1.])
    """
    check_skew("skew", skew)
    return torch.linalg.matrix_exp(((skew - skew.mT) / 2).contiguous())
