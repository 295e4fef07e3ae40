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
from typing import Any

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

_Expression = Any  # An int or a sympy.Expr; sympy has no type annotations.


def multiset(kinds: _Expression, count: _Expression) -> _Expression:
    """Return ((kinds, count)) as a binomial coefficient."""
    kinds, count = _argument("kinds", kinds), _argument("count", count, min=0)
    if not kinds.is_nonnegative:
        # sympy 1.14 takes C(x, odd) to be negative unless it can see that x is not, and would then
        # simplify an enclosing binomial or minimum wrongly.
        kinds = sympy.Max(kinds, 1)
    return sympy.binomial(kinds + count - 1, count)


def uncapped_bound(
    *, width: _Expression = R, depth: _Expression = L, length: _Expression = n
) -> _Expression:
    """Return Eq. 23 without its cap m^k: ((R, ((k, L − 1))))."""
    width, depth, _, _, middle = _size(width, depth, length, m, None)
    return multiset(width, multiset(middle, depth - 1))


def paper_bound(
    *,
    width: _Expression = R,
    depth: _Expression = L,
    length: _Expression = n,
    dim: _Expression = m,
    cut: _Expression = None,
) -> _Expression:
    """Return ``seprank.paper_bound`` as an expression."""
    width, depth, length, dim, cut = _size(width, depth, length, dim, cut)
    check_middle(cut, sympy.floor(length / 2))
    return sympy.Min(uncapped_bound(width=width, depth=depth, length=length), dim**cut)


def lower_bound(
    *,
    width: _Expression = R,
    depth: _Expression = L,
    length: _Expression = n,
    dim: _Expression = m,
    cut: _Expression = None,
    inputs: Inputs = "vocabulary",
) -> _Expression:
    """Return ``seprank.lower_bound`` as an expression.

    sympy has no maximum over a range of unknown length. So on continuous inputs theorem A′ stands
    as ``MaxProduct(r, L, s, min(L − 1, k, s))``, and is written out once that last is a number.
    """
    check_inputs(inputs)
    width, depth, length, dim, left = _size(width, depth, length, dim, cut)
    right = sympy.ceiling(length / 2) if cut is None else length - left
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
        cls, seen: _Expression, depth: _Expression, right: _Expression, last: _Expression
    ) -> _Expression:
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
    cut: _Expression = None,
    inputs: Inputs = "vocabulary",
) -> _Expression:
    """Return ``seprank.upper_bound`` as an expression."""
    check_inputs(inputs)
    width, depth, length, dim, left = _size(width, depth, length, dim, cut)
    right = sympy.ceiling(length / 2) if cut is None else length - left

    def word_space(place: _Expression) -> _Expression:
        space = multiset(sympy.Min(dim, width), multiset(place, depth - 1))
        return sympy.Min(space, dim) if inputs == "vocabulary" else space

    return sympy.Min(
        _product(word_space, right + 1, length),
        _product(word_space, 1, right),
        _product(lambda layer: multiset(width, multiset(right, layer - 1)), 1, depth),
    )


def degree_in_width(*, depth: _Expression = L, length: _Expression = n) -> _Expression:
    """Derive the degree of ``uncapped_bound`` as a polynomial in the width.

    >>> degree_in_width(depth=3, length=6)
    6
    """
    width = sympy.Dummy("R", integer=True, positive=True)
    return _degree(uncapped_bound(width=width, depth=depth, length=length), width)


def degree_in_depth(*, width: _Expression = R, length: _Expression = n) -> _Expression:
    """Derive the degree of ``uncapped_bound`` as a polynomial in the depth.

    >>> degree_in_depth(width=100, length=20)
    891
    """
    depth = sympy.Dummy("L", integer=True, positive=True)
    return _degree(uncapped_bound(width=width, depth=depth, length=length), depth)


def _degree(expression: _Expression, symbol: _Expression) -> _Expression:
    """The degree of nested binomials, read off the tree, since it can be too high to expand."""
    if not expression.has(symbol):
        return sympy.Integer(0)
    if isinstance(expression, sympy.binomial):
        top, bottom = expression.args
        factors = top - bottom if bottom.has(symbol) else bottom  # C(a, b) = C(a, a − b)
        if not factors.has(symbol):
            return factors * _degree(top, symbol)
    elif expression.is_Add:
        _, varying = expression.as_independent(symbol)
        if not varying.is_Add:
            return _degree(varying, symbol)
    return sympy.degree(expression, symbol)


def _product(
    factor: Callable[[_Expression], _Expression], first: _Expression, last: _Expression
) -> _Expression:
    if (last - first).is_Integer:
        return sympy.Mul(*(factor(first + step) for step in range(last - first + 1)))
    index = sympy.Dummy("j", integer=True, positive=True)
    return sympy.Product(factor(index), (index, first, last))


def _argument(name: str, value: _Expression, min: int = 1) -> _Expression:
    if isinstance(value, sympy.Expr) and not value.is_Number:
        return value
    return sympy.Integer(check_int(name, value, min=min))


def _size(width: Any, depth: Any, length: Any, dim: Any, cut: Any) -> tuple[_Expression, ...]:
    length = _argument("length", length, min=2)
    cut = sympy.floor(length / 2) if cut is None else _argument("cut", cut)
    if cut.is_Integer and length.is_Integer:
        checked_cut(cut, int(length))
    return _argument("width", width), _argument("depth", depth), length, _argument("dim", dim), cut
