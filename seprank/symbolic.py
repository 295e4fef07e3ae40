"""The bounds as sympy expressions in R, L, n and m, and the degrees of their growth.

>>> paper_bound(depth=2, length=4)
Min(m**2, binomial(R + 1, 2))
>>> degree_in_depth()
(R - 1)*(floor(n/2) - 1)

Each argument is an integer or a sympy expression, and defaults to its symbol. After ``subs``,
call ``doit()`` to multiply out the products in ``upper_bound``. sympy builds every term in full, so
for numbers at real sizes use ``seprank`` or ``seprank.log10``.
"""

from collections.abc import Callable
from typing import TypeAlias

import sympy

from .bounds import Inputs, check_inputs, check_middle, checked_cut
from .errors import check_int

__all__ = [
    "L",
    "R",
    "degree_in_depth",
    "degree_in_width",
    "lower_bound",
    "m",
    "multiset",
    "n",
    "paper_bound",
    "uncapped_bound",
    "upper_bound",
]

R, L, n, m = sympy.symbols("R L n m", integer=True, positive=True)
"""A positive integer symbol: R is the width, L the depth, n the length and m the word size."""

_Expression: TypeAlias = int | sympy.Expr


def multiset(kinds: _Expression, count: _Expression) -> sympy.Expr:
    """Return ((kinds, count)) as a binomial coefficient."""
    base, size = _argument("kinds", kinds), _argument("count", count, min=0)
    if not base.is_nonnegative:
        # sympy 1.14 takes C(x, odd) to be negative unless it can see that x is not, and would then
        # simplify an enclosing binomial or minimum wrongly.
        base = sympy.Max(base, 1)
    return sympy.binomial(base + size - 1, size)


def uncapped_bound(
    *, width: _Expression = R, depth: _Expression = L, length: _Expression = n
) -> sympy.Expr:
    """Return Eq. 23 without its cap m^k: ((R, ((k, L − 1))))."""
    return multiset(_argument("width", width), degree_in_width(depth=depth, length=length))


def paper_bound(
    *,
    width: _Expression = R,
    depth: _Expression = L,
    length: _Expression = n,
    dim: _Expression = m,
    cut: _Expression | None = None,
) -> sympy.Expr:
    """Return ``seprank.paper_bound`` as an expression."""
    left, _ = _sides(length, cut)
    check_middle(left, _sides(length)[0])
    uncapped = uncapped_bound(width=width, depth=depth, length=length)
    return sympy.Min(uncapped, _argument("dim", dim) ** left)


def lower_bound(
    *,
    width: _Expression = R,
    depth: _Expression = L,
    length: _Expression = n,
    dim: _Expression = m,
    cut: _Expression | None = None,
    inputs: Inputs = "vocabulary",
) -> sympy.Expr:
    """Return ``seprank.lower_bound`` as an expression.

    sympy has no maximum over a range of unknown length. So on continuous inputs theorem A′ stands
    as ``MaxProduct(r, L, s, min(L − 1, k, s))``, and is written out once that last is a number.
    """
    check_inputs(inputs)
    left, right = _sides(length, cut)
    width, depth, dim = _argument("width", width), _argument("depth", depth), _argument("dim", dim)
    shorter = left if cut is None else sympy.Min(left, right)
    seen = sympy.Min(dim, width)
    one_layer = sympy.Min(width, dim**shorter)
    if inputs == "vocabulary":
        deep = [multiset(seen, shorter)]
    else:  # Theorem A is never below the bound of Levine et al.
        products = MaxProduct(seen, depth, right, sympy.Min(depth - 1, shorter))
        deep = [multiset(seen, multiset(right, depth - 1)), products]
    arrangements = sympy.ff(seen, sympy.Min(shorter, seen))
    return sympy.Piecewise(
        (one_layer, sympy.Eq(depth, 1)),
        (sympy.Max(one_layer, *deep), depth < 4),
        (sympy.Max(one_layer, *deep, arrangements), True),
    )


class MaxProduct(sympy.Function):
    """The greatest Π_{i≤j} ((r, ((s − i + 1, L − 1 − j)))) with 2 ≤ j ≤ ``last``, or else 1."""

    is_integer = is_positive = True

    @classmethod
    def eval(
        cls, seen: sympy.Expr, depth: sympy.Expr, right: sympy.Expr, last: sympy.Expr
    ) -> sympy.Expr | None:
        """Write the maximum out if ``last`` is a number."""
        if not last.is_Integer:
            return None
        products = (
            sympy.Mul(*(multiset(seen, multiset(right - i, depth - 1 - j)) for i in range(j)))
            for j in range(2, last + 1)
        )
        return sympy.Max(1, *products)


def upper_bound(
    *,
    width: _Expression = R,
    depth: _Expression = L,
    length: _Expression = n,
    dim: _Expression = m,
    cut: _Expression | None = None,
    inputs: Inputs = "vocabulary",
) -> sympy.Expr:
    """Return ``seprank.upper_bound`` as an expression."""
    check_inputs(inputs)
    _, right = _sides(length, cut)
    width, depth, dim = _argument("width", width), _argument("depth", depth), _argument("dim", dim)

    def word_space(place: _Expression) -> sympy.Expr:
        space = multiset(sympy.Min(dim, width), multiset(place, depth - 1))
        return sympy.Min(space, dim) if inputs == "vocabulary" else space

    return sympy.Min(
        _product(word_space, right + 1, _argument("length", length)),
        _product(word_space, 1, right),
        _product(lambda layer: multiset(width, multiset(right, layer - 1)), 1, depth),
    )


def degree_in_width(*, depth: _Expression = L, length: _Expression = n) -> sympy.Expr:
    """Return the degree of ``uncapped_bound`` in the width: ((R, F)) has F factors linear in R.

    >>> degree_in_width(depth=3, length=6)
    6
    """
    return multiset(_sides(length)[0], _argument("depth", depth) - 1)


def degree_in_depth(*, width: _Expression = R, length: _Expression = n) -> sympy.Expr:
    """Return the degree of ``uncapped_bound`` in the depth, (R − 1)(k − 1).

    The bound ((R, F)) has degree R − 1 in F, and F has degree k − 1 in L.

    >>> degree_in_depth(width=100, length=20)
    891
    """
    return (_argument("width", width) - 1) * (_sides(length)[0] - 1)


def _product(
    factor: Callable[[sympy.Expr], sympy.Expr], first: _Expression, last: sympy.Expr
) -> sympy.Expr:
    if (last - first).is_Integer:
        return sympy.Mul(*(factor(first + step) for step in range(last - first + 1)))
    index = sympy.Dummy("j", integer=True, positive=True)
    return sympy.Product(factor(index), (index, first, last))


def _argument(name: str, value: _Expression, min: int = 1) -> sympy.Expr:
    if isinstance(value, sympy.Expr) and not value.is_Number:
        return value
    return sympy.Integer(check_int(name, value, min=min))


def _sides(length: _Expression, cut: _Expression | None = None) -> tuple[sympy.Expr, sympy.Expr]:
    """Return k and s, the numbers of words left and right of the cut."""
    words = _argument("length", length, min=2)
    if cut is None:
        return sympy.floor(words / 2), sympy.ceiling(words / 2)
    left = _argument("cut", cut)
    if left.is_Integer and words.is_Integer:
        checked_cut(left, int(words))
    return left, words - left
