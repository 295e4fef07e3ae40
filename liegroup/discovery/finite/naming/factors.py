"""A listed group as a direct product of groups that are not products themselves.

By the Krull-Schmidt theorem these factors are unique up to isomorphism, so the name is too.
"""

from collections.abc import Iterator

import numpy as np

from ..maps import prime_powers
from .names import Factor, cyclic, recognise
from .table import Table

_MOST_PRODUCTS = 2**23
_MOST_CENTRALISERS = 4096


def factorise(group: Table) -> list[Factor] | None:
    """Name the group's direct factors, or return None if one of them has no name."""
    sizes, rest = _strip_cyclic(group)
    factors = _nonabelian_factors(group.subgroup(rest) if sizes else group)
    return None if factors is None else factors + [cyclic(size) for size in sizes]


def _nonabelian_factors(group: Table) -> list[Factor] | None:
    """Name the factors of a group that has no cyclic direct factor."""
    if group.order == 1:
        return []
    if factor := recognise(group):
        return [factor]
    # If G = A x B, then A·Z(G) and B·Z(G) centralise each other, and hold copies of A and B.
    for pair in _central_products(group):
        for mask in pair:
            mask[mask] = _strip_cyclic(group.subgroup(mask))[1]
        if (pair[0] & pair[1]).sum() == 1 and pair[0].sum() * pair[1].sum() == group.order:
            first, second = (_nonabelian_factors(group.subgroup(mask)) for mask in pair)
            return first + second if first and second else None
    return None


def _strip_cyclic(group: Table) -> tuple[list[int], np.ndarray]:
    """Return the orders of the cyclic direct factors, and the mask of their complement."""
    sizes, rest, part = [], np.ones(group.order, dtype=bool), group
    while (complement := _cyclic_complement(part)) is not None:
        sizes.append(part.order // int(complement.sum()))
        rest[rest] = complement
        part = group.subgroup(rest)
    return sizes, rest


def _cyclic_complement(group: Table) -> np.ndarray | None:
    """Return the complement of one cyclic direct factor, if there is such a factor.

    A central z of order q, a power of p, generates one exactly when z^(q/p) lies outside the
    subgroup that the commutators and the q-th powers generate.
    """
    for size in np.unique(group.orders[group.centre]).tolist():
        if len(primes := list(prime_powers(size))) != 1:
            continue
        central = np.flatnonzero(group.centre & (group.orders == size))
        kernel, kept = group.span([*group.derived, *group.power(group.generators, size)])
        central = central[~kernel[group.power(central, size // primes[0])]]
        if not len(central):
            continue
        avoided = group.power(central[0], size // primes[0])
        for element in group.generators:
            # Some g·z^j lies in a complement that holds all that was kept so far.
            while (larger := group.span([*kept, element]))[0][avoided]:
                element = group.times(element, central[0])
            kernel, kept = larger
        return kernel
    return None


def _central_products(group: Table) -> Iterator[list[np.ndarray]]:
    """Yield pairs of proper normal subgroups that centralise each other and generate the group."""
    leaders, classes = group.leaders, group.classes
    if len(leaders) * group.order > _MOST_PRODUCTS:
        return
    commute = np.ones((len(leaders), len(leaders)), dtype=bool)
    for row, one in zip(commute, leaders, strict=True):
        row[classes[group.times(one, group.all) != group.times(group.all, one)]] = False
    sizes, rows = group.class_sizes[leaders], np.unique(commute, axis=0)
    # The centraliser of a normal subgroup is an intersection of centralisers of classes.
    queue, seen = list(rows), {row.tobytes() for row in rows}
    for first in queue:
        second = commute[first].all(axis=0)
        product = sizes[first].sum() * sizes[second].sum() // sizes[first & second].sum()
        # In a direct product, the numbers of classes multiply as the orders do.
        independent = first.sum() * second.sum() == len(leaders) * (first & second).sum()
        if product == group.order and independent and not first.all() and not second.all():
            yield [first[classes], second[classes]]
        for smaller in rows & first if len(queue) < _MOST_CENTRALISERS else ():
            if smaller.tobytes() not in seen:
                seen.add(smaller.tobytes())
                queue.append(smaller)
