"""Refusals of tensors that are not skew matrices or rotations."""

import math

import torch
from torch import Tensor
from torch.func import debug_unwrap

from ..errors import LiegroupError

# Wide enough for a long product in float32, or for a matrix printed to four decimals.
TOLERANCE = 1e-3
FLOATS = (torch.float32, torch.float64)


def check_floats(name: str, values: Tensor) -> None:
    if not isinstance(values, Tensor) or values.dtype not in FLOATS:
        found = values.dtype if isinstance(values, Tensor) else type(values).__name__
        raise LiegroupError(f"{name} must be a float32 or float64 torch tensor, got {found}")


def check_whole(name: str, value: int, most: float = math.inf, least: int = 1) -> None:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not least <= value <= most:
        limits = f"at least {least}" if most == math.inf else f"from {least} to {most}"
        raise LiegroupError(f"{name} must be a whole number, {limits}, got {value!r}")


def check_square(**matrices: Tensor) -> None:
    """Require batches of square matrices of one size and dtype, which broadcast together."""
    for name, matrix in matrices.items():
        check_floats(name, matrix)
        if matrix.ndim < 2 or not matrix.shape[-1] == matrix.shape[-2] > 0:
            raise LiegroupError(f"{name} must have shape (..., N, N), got {tuple(matrix.shape)}")
    if len(matrices) == 2:
        first, second = matrices.values()
        axes = zip(reversed(first.shape[:-2]), reversed(second.shape[:-2]), strict=False)
        alike = (first.shape[-1], first.dtype) == (second.shape[-1], second.dtype)
        if not alike or any(a != b and 1 not in (a, b) for a, b in axes):
            found = " and ".join(f"{tuple(m.shape)} {m.dtype}" for m in (first, second))
            raise LiegroupError(
                f"{' and '.join(matrices)} must share N and a dtype, and broadcast, got {found}"
            )


def check_skew(name: str, skew: Tensor) -> None:
    check_square(**{name: skew})
    skew = skew.detach()
    largest = _largest(name, skew)
    error = _largest(name, skew + skew.mT)
    if error > TOLERANCE * max(largest, 1):
        raise LiegroupError(f"{name} must be skew-symmetric, but X + Xᵀ reaches {error:.3g}")


def check_rotation(name: str, rotation: Tensor) -> None:
    check_square(**{name: rotation})
    rotation = rotation.detach()
    error = _largest(name, rotation.mT @ rotation - identity_like(rotation))
    if error > TOLERANCE:
        raise LiegroupError(f"{name} must be orthogonal, but QᵀQ − I reaches {error:.3g}")
    if debug_unwrap(torch.linalg.det(rotation) < 0).any():
        raise LiegroupError(f"{name} must have determinant +1, got a reflection (determinant −1)")


def identity_like(matrix: Tensor) -> Tensor:
    return torch.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)


def _largest(name: str, values: Tensor) -> float:
    values = debug_unwrap(values)  # Under vmap, the whole batch: one entry has no number to read.
    largest = values.abs().max() if values.numel() else values.sum()
    if not largest.isfinite():
        raise LiegroupError(f"{name} must be finite, got NaN or infinity")
    return float(largest)
