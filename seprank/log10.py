"""Logarithms of the bounds, for values too large to write out.

>>> round(paper_bound(width=1024, depth=4, length=4000, dim=300), 2)
4954.24

Each function takes the arguments of its namesake in ``seprank``. The work is done by mpmath with
192 bits, and the float returned is right to at least 12 significant digits.
"""

from .bounds import Inputs, Size, lower_terms, paper_terms, upper_terms
from .counts import checked_multiset
from .errors import TooLargeError

__all__ = ["lower_bound", "multiset", "paper_bound", "upper_bound"]


def multiset(kinds: int, count: int) -> float:
    """Return log₁₀ of ``seprank.multiset``."""
    logarithm = checked_multiset(kinds, count).log10
    if logarithm > 1e308:
        raise TooLargeError("even the logarithm of this multiset is too large for a float")
    return float(logarithm)


def paper_bound(*, width: int, depth: int, length: int, dim: int, cut: int | None = None) -> float:
    """Return log₁₀ of ``seprank.paper_bound``."""
    return float(paper_terms(Size.checked(width, depth, length, dim, cut)).log10)


def lower_bound(
    *,
    width: int,
    depth: int,
    length: int,
    dim: int,
    cut: int | None = None,
    inputs: Inputs = "vocabulary",
) -> float:
    """Return log₁₀ of ``seprank.lower_bound``.

    On continuous inputs at width 1,024, this takes under a second of CPU time at depth 5,000 and
    length 10,000. At the limit of 50,000 distinct factors in a product, it takes about half a
    minute.
    """
    return float(lower_terms(Size.checked(width, depth, length, dim, cut), inputs).log10)


def upper_bound(
    *,
    width: int,
    depth: int,
    length: int,
    dim: int,
    cut: int | None = None,
    inputs: Inputs = "vocabulary",
) -> float:
    """Return log₁₀ of ``seprank.upper_bound``."""
    return float(upper_terms(Size.checked(width, depth, length, dim, cut), inputs).log10)
