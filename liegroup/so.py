"""Rotations in any dimension: the group SO(N) and its algebra so(N).

Every function takes float32 or float64 tensors with any leading axes, and is differentiable.

`exp`, `log` and `distance` raise ``LiegroupError`` for NaN, for infinity, for a reflection, and for
a matrix more than 1e-3 from skew or orthogonal. A closer one is read as its nearest skew matrix or
rotation. The other functions check only shapes and types.

Those three also work under ``torch.vmap`` and ``torch.func.jacrev``. They ignore autocast and TF32,
as do `bracket` and `adjoint`, since a rotation in half precision is no longer orthogonal. `log` and
`distance` have no second derivative.
"""

import math
from collections.abc import Sequence
from typing import Any

import mpmath
import numpy as np
import torch
from scipy.linalg import schur
from torch import Tensor
from torch.func import debug_unwrap

from rnnscope_core.errors import LiegroupError

from .inputs import check_int
from .precision import full_precision

__all__ = [
    "adjoint",
    "adjoint_matrix",
    "basis",
    "bch",
    "bracket",
    "dimension",
    "distance",
    "exp",
    "haar",
    "log",
    "to_coordinates",
    "to_skew",
]
# At δ from a half turn the symmetric route errs by about ε / δ², which is 1e-12 here.
_NEAR_HALF_TURN = 0.02
_MAX_ORDER = 20
# Wide enough for a long product in float32, or for a matrix printed to four decimals.
_TOLERANCE = 1e-3
_FLOATS = (torch.float32, torch.float64)


def dimension(size: int) -> int:
    """Return the number of coordinates of so(size), N (N − 1) / 2.

    >>> dimension(8)
    28
    """
    size = check_int("size", size)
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
    _check_floats("coordinates", coordinates)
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
    _check_square(skew=skew)
    size = skew.shape[-1]
    rows, columns = torch.triu_indices(size, size, 1, device=skew.device)
    return (skew.mT - skew).flatten(-2).index_select(-1, rows * size + columns) / 2


@full_precision()
def bracket(x: Tensor, y: Tensor) -> Tensor:
    """Return the Lie bracket [X, Y] = XY − YX."""
    _check_square(x=x, y=y)
    return x @ y - y @ x


@full_precision()
def adjoint(rotation: Tensor, skew: Tensor) -> Tensor:
    """Return the adjoint action Ad_Q X = Q X Qᵀ: the turn X, carried along by Q."""
    _check_square(rotation=rotation, skew=skew)
    return rotation @ skew @ rotation.mT


def adjoint_matrix(rotation: Tensor) -> Tensor:
    """Return Ad_Q as a matrix that acts on coordinates. It lies in SO(N (N − 1) / 2)."""
    _check_square(rotation=rotation)
    size = rotation.shape[-1]
    rows, columns = torch.triu_indices(size, size, 1, device=rotation.device)
    first, second = rotation[..., rows, :], rotation[..., columns, :]
    return first[..., rows] * second[..., columns] - first[..., columns] * second[..., rows]


@full_precision()
def exp(skew: Tensor) -> Tensor:
    """Return the rotation e^X of each skew matrix in (..., N, N).

    >>> exp(torch.tensor([[0.0, -torch.pi], [torch.pi, 0.0]])).diagonal().round()
    tensor([-1., -1.])

    Digits are lost as the angles grow. In float32, coordinates near 1,000 give a result about 1e-3
    from orthogonal, and far larger ones give no rotation at all.
    """
    _check_skew("skew", skew)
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
    _check_square(first=first, second=second)
    _check_rotation("first", first)
    _check_rotation("second", second)
    return torch.linalg.vector_norm(to_coordinates(_unchecked_log(first.mT @ second)), dim=-1)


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
    check_int("size", size)
    batch = shape if isinstance(shape, Sequence) else (shape,)
    for count in batch:
        check_int("each entry of shape", count, min=0)
    if (dtype or torch.get_default_dtype()) not in _FLOATS:
        raise LiegroupError(f"dtype must be torch.float32 or torch.float64, got {dtype!r}")
    normal = torch.randn(*batch, size, size, generator=generator, dtype=dtype, device=device)
    axes, triangle = torch.linalg.qr(normal)
    # QR's own choice of signs is not uniform.
    axes = torch.where(triangle.diagonal(dim1=-2, dim2=-1)[..., None, :] < 0, -axes, axes)
    axes[..., 0] *= torch.linalg.det(axes).sign()[..., None]
    return axes.contiguous()


@full_precision()
def log(rotation: Tensor) -> Tensor:
    """Return the real skew X with e^X = Q and every angle in [−π, π], for Q in (..., N, N).

    >>> log(-torch.eye(2)).abs()
    tensor([[0.0000, 3.1416],
            [3.1416, 0.0000]])

    A half turn has several such logarithms, and this is one of them. A matrix within 1e-3 of
    orthogonal is read as its nearest rotation; a reflection is refused.

    The first derivative is exact, at repeated angles too. Where two planes both turn by π there
    is none, and the directions in which log jumps get a gradient of zero.

    Notes
    -----
    One batched ``eigh`` of Q + Qᵀ finds the planes. That loses digits near a half turn. So a
    rotation with an angle within 0.02 of π goes through the real Schur form, one at a time on the
    CPU. Both routes work in float64. The tests hold exp(log Q) within 1e-10 of Q at half turns,
    beside them, and at repeated angles.

    The gradient has a closed form, because autograd through ``eigh`` gives NaN here. It grows
    without limit as two planes both approach π.
    """
    _check_rotation("rotation", rotation)
    return _unchecked_log(rotation)


def _unchecked_log(rotation: Tensor) -> Tensor:
    # Apple's GPUs have no float64.
    device = "cpu" if rotation.device.type == "mps" else rotation.device
    flat = rotation.reshape(-1, *rotation.shape[-2:]).to(device).double()
    return _Log.apply(flat).to(rotation.dtype).to(rotation.device).reshape(rotation.shape)


class _Log(torch.autograd.Function):
    """Autograd through ``eigh`` gives NaN here, since every plane repeats its eigenvalue."""

    @staticmethod
    def forward(rotations: Tensor) -> Tensor:
        rotations = _nearest_orthogonal(rotations)
        # The symmetric part is cos θ on each plane, and the skew part is the log times sin θ / θ.
        cosines, axes = torch.linalg.eigh((rotations + rotations.mT) / 2)
        turned = (rotations - rotations.mT) / 2 @ axes
        angles = torch.atan2(turned.square().sum(-2).sqrt(), cosines)
        skews = turned / torch.sinc(angles / math.pi)[:, None, :] @ axes.mT
        hard = cosines[:, 0] < -math.cos(_NEAR_HALF_TURN)
        if hard.any():
            found = [_schur_log(rotation) for rotation in rotations[hard].cpu().numpy()]
            skews[hard] = torch.from_numpy(np.stack(found)).to(skews)
        return (skews - skews.mT) / 2

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Tensor], output: Tensor) -> None:
        context.save_for_backward(*inputs, output)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _Pullback.apply(*context.saved_tensors, gradient)

    @staticmethod
    def vmap(info: Any, axes: tuple[int], rotations: Tensor) -> tuple[Tensor, int]:
        rotations = rotations.movedim(axes[0], 0)
        return _Log.apply(rotations.flatten(0, 1)).view(rotations.shape), 0


class _Pullback(torch.autograd.Function):
    """The logarithm's gradient, which refuses a second derivative in place of giving zero."""

    generate_vmap_rule = True

    @staticmethod
    def setup_context(context: Any, inputs: Any, output: Tensor) -> None:
        """Keep nothing."""

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        raise RuntimeError("so.log has a first derivative only; it cannot be differentiated twice")

    @staticmethod
    def forward(rotations: Tensor, skews: Tensor, gradient: Tensor) -> Tensor:
        """With dQ = Q Ω, dX = ad_X / (1 − e^(−ad_X)) Ω, which is diagonal in X's eigenbasis."""
        angles, axes = torch.linalg.eigh(-1j * skews)
        halves = (angles[:, :, None] - angles[:, None, :]) / 2
        shrinking = torch.sinc(halves / math.pi)
        gains = torch.where(shrinking.abs() < 1e-13, 0, torch.exp(-1j * halves) / shrinking)
        entries = axes.mH @ ((gradient - gradient.mT) / 2).to(axes) @ axes
        tangent = (axes @ (gains * entries) @ axes.mH).real
        return _nearest_orthogonal(rotations) @ (tangent - tangent.mT) / 2


def _nearest_orthogonal(matrices: Tensor) -> Tensor:
    """Take three steps of Newton and Schulz's iteration."""
    identity = _identity_like(matrices)
    for _ in range(3):
        matrices = matrices @ (1.5 * identity - 0.5 * matrices.mT @ matrices)
    return matrices


def _schur_log(rotation: np.ndarray) -> np.ndarray:
    """Read the planes off the real Schur form, where an exact half turn is two entries of −1."""
    blocks, axes = schur(rotation, check_finite=False)
    lower = np.zeros_like(blocks)
    first = np.flatnonzero(blocks.diagonal(-1))
    second = first + 1
    lower[second, first] = np.arctan2(
        blocks[second, first] - blocks[first, second], blocks[first, first] + blocks[second, second]
    )
    flipped = blocks.diagonal() < 0
    flipped[first] = flipped[second] = False
    pairs = np.flatnonzero(flipped)
    lower[pairs[1::2], pairs[::2]] = math.pi
    return axes @ (lower - lower.T) @ axes.T


def bch(x: Tensor, y: Tensor, *, order: int) -> Tensor:
    """Return log(e^X e^Y) up to its terms of degree ``order``, from 1 to 20.

    X + Y + [X, Y] / 2 + ([X, [X, Y]] + [Y, [Y, X]]) / 12 − [Y, [X, [X, Y]]] / 24 + …

    >>> from liegroup import so
    >>> x, y, _ = so.basis(3)
    >>> so.to_coordinates(bch(x, y, order=2))
    tensor([1.0000, 1.0000, 0.5000])

    The error is of degree ``order + 1``. The series may diverge for large turns, where
    ``log(exp(x) @ exp(y))`` is still right.

    Notes
    -----
    The terms Z_n come from the recursion (n + 1) Z_(n+1) = [X − Y, Z_n] / 2 + Σ_p B_2p / (2p)!
    Σ [Z_k₁, [… [Z_k₂ₚ, X + Y]]], over k₁ + … + k₂ₚ = n, with Bernoulli's numbers B.
    """
    _check_square(x=x, y=y)
    check_int("order", order, max=_MAX_ORDER)
    terms = {1: x + y}
    # nested[depth, n] sums the brackets of X + Y with `depth` terms whose degrees add up to n.
    nested = {(0, 0): x + y}
    for n in range(1, order):
        following = bracket(x - y, terms[n]) / 2
        for depth in range(1, n + 1):
            inner = [k for k in terms if (depth - 1, n - k) in nested]
            first, *others = (bracket(terms[k], nested[depth - 1, n - k]) for k in inner)
            nested[depth, n] = sum(others, first)
            if depth % 2 == 0:
                top, bottom = map(int, mpmath.bernfrac(depth))
                following = following + top / (bottom * math.factorial(depth)) * nested[depth, n]
        terms[n + 1] = following / (n + 1)
    first, *others = terms.values()
    return sum(others, first)


def _check_floats(name: str, values: Tensor) -> None:
    if not isinstance(values, Tensor) or values.dtype not in _FLOATS:
        found = values.dtype if isinstance(values, Tensor) else type(values).__name__
        raise LiegroupError(f"{name} must be a float32 or float64 torch tensor, got {found}")


def _check_square(**matrices: Tensor) -> None:
    """Require batches of square matrices of one size and dtype, which broadcast together."""
    for name, matrix in matrices.items():
        _check_floats(name, matrix)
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


def _check_skew(name: str, skew: Tensor) -> None:
    _check_square(**{name: skew})
    skew = skew.detach()
    largest = _largest(name, skew)
    error = _largest(name, skew + skew.mT)
    if error > _TOLERANCE * max(largest, 1):
        raise LiegroupError(f"{name} must be skew-symmetric, but X + Xᵀ reaches {error:.3g}")


def _check_rotation(name: str, rotation: Tensor) -> None:
    _check_square(**{name: rotation})
    rotation = rotation.detach()
    error = _largest(name, rotation.mT @ rotation - _identity_like(rotation))
    if error > _TOLERANCE:
        raise LiegroupError(f"{name} must be orthogonal, but QᵀQ − I reaches {error:.3g}")
    if debug_unwrap(torch.linalg.det(rotation) < 0).any():
        raise LiegroupError(f"{name} must have determinant +1, got a reflection (determinant −1)")


def _identity_like(matrix: Tensor) -> Tensor:
    return torch.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)


def _largest(name: str, values: Tensor) -> float:
    values = debug_unwrap(values)  # Under vmap, the whole batch: one entry has no number to read.
    largest = values.abs().max() if values.numel() else values.sum()
    if not largest.isfinite():
        raise LiegroupError(f"{name} must be finite, got NaN or infinity")
    return float(largest)
