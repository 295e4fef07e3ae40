"""The groups that have names, how each is recognised, and how a product is written."""

import math
from collections import defaultdict
from collections.abc import Callable
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from ..maps import prime_powers
from .table import Table

# Up to order 31, these are the groups outside the families that are not direct products. The key
# is the order, the number of involutions, and the largest element order in the group and in its
# centre. No other group without a cyclic direct factor shares a key, as the tests check with GAP.
_SMALL = {
    (16, 5, 8, 2): "SD16",
    (16, 3, 8, 4): "M16",
    (16, 3, 4, 2): "C4 : C4",
    (16, 7, 4, 2): "(C2 x C2) : C4",
    (16, 7, 4, 4): "C4 o D4",
    (18, 9, 3, 1): "(C3 x C3) : C2",
    (20, 5, 5, 1): "F20",
    (21, 0, 7, 1): "C7 : C3",
    (24, 1, 12, 4): "C3 : C8",
    (24, 1, 6, 2): "SL(2,3)",
    (24, 9, 6, 2): "C3 : D4",
    (27, 0, 3, 3): "(C3 x C3) : C3",
    (27, 0, 9, 3): "C9 : C3",
}


class Factor(NamedTuple):
    """A named group that is not a direct product."""

    order: int
    name: str


def cyclic(order: int) -> Factor:
    return Factor(order, f"C{order}")


def dihedral(sides: int) -> Factor:
    return Factor(2 * sides, "S3" if sides == 3 else f"D{sides}")


def symmetric(points: int) -> Factor:
    return Factor(math.factorial(points), f"S{points}")


def alternating(points: int) -> Factor:
    return Factor(math.factorial(points) // 2, f"A{points}")


def write_product(factors: list[Factor]) -> str:
    """Write the one name of a direct product.

    >>> write_product([cyclic(2), cyclic(3), alternating(5), cyclic(2)])
    'A5 x C6 x C2'
    """
    others, by_prime = [], defaultdict[int, list[int]](list)
    for factor in sorted(factors, reverse=True):
        if factor.name[0] == "C" and factor.name[1:].isdigit():
            by_prime[min(prime_powers(factor.order))].append(factor.order)
        else:
            others.append(factor)
    sizes = [math.prod(row) for row in zip_longest(*by_prime.values(), fillvalue=1)]
    if sizes == [2] and len(others) == 1:
        order = others[0].order
        if order % 4 == 2 and others[0] == dihedral(order // 2):
            return dihedral(order).name
    names = [factor.name for factor in others] + [cyclic(size).name for size in sizes]
    if len(names) > 1:
        names = [f"({name})" if " " in name else name for name in names]
    return " x ".join(names) or "C1"


def recognise(group: Table) -> Factor | None:
    """Name a non-trivial group that has no cyclic direct factor, unless it is a product."""
    orders = group.orders
    key = group.order, (orders == 2).sum(), orders.max(), orders[group.centre].max()
    if key in _SMALL:
        return Factor(group.order, _SMALL[key])
    return _dihedral_or_dicyclic(group) or _symmetric_or_alternating(group)


def _dihedral_or_dicyclic(group: Table) -> Factor | None:
    """Find a cyclic half, with one square for all elements outside it. They then invert it."""
    order, turn = group.order, group.orders.argmax()
    if 2 * group.orders[turn] != order:
        return None
    outside = np.flatnonzero(~group.span(turn)[0])
    squares = np.unique(group.times(outside, outside))
    if len(squares) > 1:
        return None
    if squares[0] == 0:
        return dihedral(order // 2)
    return Factor(order, f"Q{order}" if order.bit_count() == 1 else f"Dic{order // 4}")


def _symmetric_or_alternating(group: Table) -> Factor | None:
    """Find generators that obey a presentation of a group of the same order."""
    points = 4
    while math.factorial(points) < group.order:
        points += 1
    if group.centre.sum() > 1:
        return None
    if group.order == symmetric(points).order:
        # Coxeter: neighbouring transpositions have a product of order 3, and the others of 2.
        swaps = (group.orders == 2) & (group.class_sizes == math.comb(points, 2))
        if _presents(group, swaps, points - 1, lambda gap: 3 if gap == 1 else 2):
            return symmetric(points)
    if group.order == alternating(points).order:
        # Carmichael: any two of the 3-cycles (1 2 k) have a product of order 2.
        cycles = (group.orders == 3) & (group.class_sizes <= 2 * math.comb(points, 3))
        if _presents(group, cycles, points - 2, lambda gap: 2):
            return alternating(points)
    return None


def _presents(group: Table, pool: np.ndarray, count: int, wanted: Callable[[int], int]) -> bool:
    """Seek generators in the pool such that each x_i·x_j has the order ``wanted(j - i)``."""

    def extend(chosen: list[int]) -> bool:
        if len(chosen) == count:
            return bool(group.span(chosen)[0].all())
        fits = np.flatnonzero(pool)
        for gap, earlier in enumerate(reversed(chosen), 1):
            fits = fits[group.orders[group.times(earlier, fits)] == wanted(gap)]
        return any(extend([*chosen, one]) for one in fits.tolist())

    return any(extend([first]) for first in group.leaders if pool[first])
