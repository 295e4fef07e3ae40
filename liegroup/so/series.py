"""The Baker–Campbell–Hausdorff series."""

import math
from functools import cache

import mpmath
from torch import Tensor

from ._checks import check_square, check_whole
from .algebra import bracket

_HIGHEST_ORDER = 20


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
    check_square(x=x, y=y)
    check_whole("order", order, most=_HIGHEST_ORDER)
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
                following = following + _coefficient(depth) * nested[depth, n]
        terms[n + 1] = following / (n + 1)
    first, *others = terms.values()
    return sum(others, first)


@cache
def _coefficient(depth: int) -> float:
    numerator, denominator = mpmath.bernfrac(depth)
    return int(numerator) / (int(denominator) * math.factorial(depth))
