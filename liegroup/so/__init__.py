"""Rotations in any dimension: the group SO(N) and its algebra so(N).

Every function takes float32 or float64 tensors with any leading axes, and is differentiable.

`exp`, `log` and `distance` raise ``LiegroupError`` for NaN, for infinity, for a reflection, and for
a matrix more than 1e-3 from skew or orthogonal. A closer one is read as its nearest skew matrix or
rotation. The other functions check only shapes and types.

Those three also work under ``torch.vmap`` and ``torch.func.jacrev``. They ignore autocast and TF32,
as do `bracket` and `adjoint`, since a rotation in half precision is no longer orthogonal. `log` and
`distance` have no second derivative.
"""

from .algebra import adjoint, adjoint_matrix, basis, bracket, dimension, to_coordinates, to_skew
from .group import distance, exp, haar
from .logarithm import log
from .series import bch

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
