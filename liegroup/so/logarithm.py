"""The real logarithm of a rotation, and its derivative."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..precision import full_precision
from ._checks import check_rotation, identity_like

# At δ from a half turn the symmetric route errs by about ε / δ², which is 1e-12 here.
_NEAR_HALF_TURN = 0.02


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
    check_rotation("rotation", rotation)
    return unchecked_log(rotation)


def unchecked_log(rotation: Tensor) -> Tensor:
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
    identity = identity_like(matrices)
    for _ in range(3):
        matrices = matrices @ (1.5 * identity - 0.5 * matrices.mT @ matrices)
    return matrices


def _schur_log(rotation: np.ndarray) -> np.ndarray:
    """Read the planes off the real Schur form, where an exact half turn is two entries of −1."""
    from scipy.linalg import schur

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
