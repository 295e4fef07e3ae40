"""The Lie algebra so(N): skew matrices, their coordinates, and how rotations act on them."""

import math

import torch
from torch import Tensor

from ..errors import LiegroupError
from ..precision import full_precision
from ._checks import check_floats, check_square, check_whole


def dimension(size: int) -> int:
    """Return the number of coordinates of so(size), N (N − 1) / 2.

    >>> dimension(8)
    28
    """
    check_whole("size", size)
    return size * (size - 1) // 2


def basis(
    size: int, *, dtype: torch.dtype | None = None, device: torch.device | str | None = None
) -> Tensor:
    """Return the generators Γ_μ, of shape (N (N − 1) / 2, N, N).

    There is one for each pair of axes i < j, in the order (0, 1), (0, 2), …, (1, 2), …, and it
    turns axis i towards axis j.
    """
    return to_skew(torch.eye(dimension(size), dtype=dtype, device=device))


def to_skew(coordinates: Tensor) -> Tensor:
    """Return Σ x_μ Γ_μ, taking (..., N (N − 1) / 2) to (..., N, N).

    >>> to_skew(torch.tensor([1.0, 2.0, 3.0]))
    tensor([[ 0., -1., -2.],
            [ 1.,  0., -3.],
            [ 2.,  3.,  0.]])
    """
    check_floats("coordinates", coordinates)
    count = coordinates.shape[-1] if coordinates.ndim else 0
    size = (1 + math.isqrt(1 + 8 * count)) // 2
    if not coordinates.ndim or dimension(size) != count:
        raise LiegroupError(
            "the last axis must hold N (N − 1) / 2 coordinates (1, 3, 6, 10, …), "
            f"got shape {tuple(coordinates.shape)}"
        )
    rows, columns = torch.triu_indices(size, size, 1, device=coordinates.device)
    flat = coordinates.new_zeros(*coordinates.shape[:-1], size * size)
    upper = flat.index_copy(-1, rows * size + columns, coordinates).unflatten(-1, (size, size))
    return upper.mT.contiguous() - upper


def to_coordinates(skew: Tensor) -> Tensor:
    """Undo `to_skew`. Any other square matrix gives the coordinates of its skew part."""
    check_square(skew=skew)
    size = skew.shape[-1]
    rows, columns = torch.triu_indices(size, size, 1, device=skew.device)
    return (skew.mT - skew).flatten(-2).index_select(-1, rows * size + columns) / 2


@full_precision()
def bracket(x: Tensor, y: Tensor) -> Tensor:
    """Return the Lie bracket [X, Y] = XY − YX."""
    check_square(x=x, y=y)
    return x @ y - y @ x


@full_precision()
def adjoint(rotation: Tensor, skew: Tensor) -> Tensor:
    """Return the adjoint action Ad_Q X = Q X Qᵀ: the turn X, carried along by Q."""
    check_square(rotation=rotation, skew=skew)
    return rotation @ skew @ rotation.mT


def adjoint_matrix(rotation: Tensor) -> Tensor:
    """Return Ad_Q as a matrix that acts on coordinates. It lies in SO(N (N − 1) / 2)."""
    check_square(rotation=rotation)
    size = rotation.shape[-1]
    rows, columns = torch.triu_indices(size, size, 1, device=rotation.device)
    first, second = rotation[..., rows, :], rotation[..., columns, :]
    return first[..., rows] * second[..., columns] - first[..., columns] * second[..., rows]
