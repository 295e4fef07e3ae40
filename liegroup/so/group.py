"""The group SO(N): the exponential, distances and uniform samples."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..errors import LiegroupError
from ..precision import full_precision
from ._checks import FLOATS, check_rotation, check_skew, check_square, check_whole
from .algebra import to_coordinates
from .logarithm import unchecked_log


@full_precision()
def exp(skew: Tensor) -> Tensor:
    """Return the rotation e^X of each skew matrix in (..., N, N).

    >>> exp(torch.tensor([[0.0, -torch.pi], [torch.pi, 0.0]])).diagonal().round()
    tensor([-1., -1.])

    Digits are lost as the angles grow. In float32, coordinates near 1,000 give a result about 1e-3
    from orthogonal, and far larger ones give no rotation at all.
    """
    check_skew("skew", skew)
    skew = ((skew - skew.mT) / 2).contiguous()
    if skew.shape[:-2].numel() == 1:
        # For a lone small matrix torch takes a shorter series, which loses five digits in float64.
        return torch.linalg.matrix_exp(torch.stack([skew, skew]))[0]
    return torch.linalg.matrix_exp(skew)


@full_precision()
def distance(first: Tensor, second: Tensor) -> Tensor:
    """Return the geodesic distance √(Σ θ²), over the angles of the rotation AᵀB between the two.

    It is the length of log(AᵀB)'s coordinates, so in two and three dimensions it is the angle.

    >>> distance(torch.eye(2), -torch.eye(2))
    tensor(3.1416)

    Libraries that use the Frobenius norm give √2 times as much.
    """
    check_square(first=first, second=second)
    check_rotation("first", first)
    check_rotation("second", second)
    return torch.linalg.vector_norm(to_coordinates(unchecked_log(first.mT @ second)), dim=-1)


def haar(
    size: int,
    shape: int | Sequence[int] = (),
    *,
    generator: torch.Generator | None = None,
    dtype: torch.dtype | None = None,
    device: torch.device | str | None = None,
) -> Tensor:
    """Draw rotations of shape ``(*shape, size, size)`` from the uniform distribution, Haar's.

    >>> haar(3, 10, generator=torch.Generator().manual_seed(0)).shape
    torch.Size([10, 3, 3])
    """
    check_whole("size", size)
    batch = shape if isinstance(shape, Sequence) else (shape,)
    for count in batch:
        check_whole("each entry of shape", count, least=0)
    if (dtype or torch.get_default_dtype()) not in FLOATS:
        raise LiegroupError(f"dtype must be torch.float32 or torch.float64, got {dtype!r}")
    normal = torch.randn(*batch, size, size, generator=generator, dtype=dtype, device=device)
    axes, triangle = torch.linalg.qr(normal)
    # QR's own choice of signs is not uniform.
    axes = torch.where(triangle.diagonal(dim1=-2, dim2=-1)[..., None, :] < 0, -axes, axes)
    axes[..., 0] *= torch.linalg.det(axes).sign()[..., None]
    return axes.contiguous()
