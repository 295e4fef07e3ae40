"""Rotations in any dimension: the group SO(N) and its algebra so(N).

Every function takes float32 or float64 tensors with any leading axes, and is differentiable.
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
