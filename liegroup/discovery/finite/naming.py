"""A finite group's invariants, and proofs that it is one with a name.

A listed group is split into direct factors that are not products themselves. By the Krull-Schmidt
theorem these are unique up to isomorphism, so the name is too. A group that is too large to list is
named from how it moves states and blocks of states.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import islice, zip_longest
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .maps import Product, StabiliserChain, longest_cycle, orbits, power, prime_powers, side_by_side

MAX_LISTED = 50_000
"""The largest order at which a group's elements are listed."""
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
_MAX_PRODUCTS = 2**23
_MAX_CENTRALISERS = 4096
_TRIES = 400
_MAX_ACTIONS = 64


class ListedGroup:
    """The group on 0..order-1 with this product, which broadcasts. The identity is 0."""

    def __init__(self, order: int, times: Product) -> None:
        self.order, self.times, self.all = order, times, np.arange(order)
        self.power = partial(power, times=times)

    def span(self, elements: ArrayLike) -> tuple[np.ndarray, list[int]]:
        """Return the subgroup that these generate, as a mask, and a few that suffice."""
        left, inside, used, moves = np.ravel(elements), self.all == 0, [], []
        while len(left := left[~inside[left]]):
            used.append(int(left[-1]))
            moves.append(self.times(self.all, left[-1]))
            labels = orbits(moves)
            inside = labels == labels[0]
        return inside, used

    def subgroup(self, mask: np.ndarray) -> "ListedGroup":
        """Number a subgroup's elements afresh."""
        members, places = np.flatnonzero(mask), np.cumsum(mask) - 1
        return ListedGroup(len(members), lambda a, b: places[self.times(members[a], members[b])])

    @cached_property
    def generators(self) -> np.ndarray:
        return np.array(self.span(self.all)[1] or [0])

    @cached_property
    def classes(self) -> np.ndarray:
        """The number of each element's conjugacy class."""
        pairs = zip(self._inverse_generators, self.generators, strict=True)
        return orbits([self.times(back, self.times(self.all, one)) for back, one in pairs])

    @cached_property
    def leaders(self) -> np.ndarray:
        """One element of each conjugacy class."""
        return np.unique(self.classes, return_index=True)[1]

    @cached_property
    def class_sizes(self) -> np.ndarray:
        """The size of each element's conjugacy class."""
        return np.bincount(self.classes)[self.classes]

    @cached_property
    def centre(self) -> np.ndarray:
        return self.class_sizes == 1

    @cached_property
    def orders(self) -> np.ndarray:
        """Each element's order."""
        orders = np.ones(len(self.leaders), dtype=int)
        for prime, part in prime_powers(self.order).items():
            powers = self.power(self.leaders, self.order // part)
            while powers.any():
                orders[powers != 0] *= prime
                powers = self.power(powers, prime)
        return orders[self.classes]

    @cached_property
    def derived(self) -> np.ndarray:
        """Elements that generate the derived subgroup: the conjugates of some commutators."""
        ahead, back = self.generators, self._inverse_generators
        commutators = self.times(self.times(back[:, None], back), self.times(ahead[:, None], ahead))
        return np.flatnonzero(np.isin(self.classes, self.classes[commutators]))

    @cached_property
    def _inverse_generators(self) -> np.ndarray:
        return self.power(self.generators, 2 * self.order - 1)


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


def facts(permutations: np.ndarray) -> Iterator[tuple[str, Any]]:
    """Yield a group's order, invariants and name. The cheapest come first, before any limit."""
    if factor := giant(permutations):
        even = math.factorial(permutations.shape[1]) // 2
        yield from factor._asdict().items()
        yield "derived_series", [even] if factor.order == even else [2 * even, even]
        yield "abelianisation", [] if factor.order == even else [2]
        return
    group = StabiliserChain(permutations)
    yield "order", group.order
    series, derived = [group.order], group.derived()
    following = derived
    while following.order < series[-1]:
        series.append(following.order)
        following = following.derived()
    yield "derived_series", series
    yield "abelianisation", (sizes := group.abelian_invariants(derived))
    table = ListedGroup(group.order, group.multiplication()) if group.order <= MAX_LISTED else None
    if table:
        yield "centre", int(table.centre.sum())
        yield "conjugacy_classes", len(table.leaders)
        yield "element_orders", dict(sorted(Counter(table.orders.tolist()).items()))
    if derived.order == 1:
        yield "name", write_product([cyclic(size) for size in sizes])
    elif factors := factorise(table) if table else factorise_by_actions(group):
        yield "name", write_product(factors)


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


def recognise(group: ListedGroup) -> Factor | None:
    """Name a non-trivial group that has no cyclic direct factor, unless it is a product."""
    orders = group.orders
    key = group.order, (orders == 2).sum(), orders.max(), orders[group.centre].max()
    if key in _SMALL:
        return Factor(group.order, _SMALL[key])
    return _dihedral_or_dicyclic(group) or _symmetric_or_alternating(group)


def _dihedral_or_dicyclic(group: ListedGroup) -> Factor | None:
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


def _symmetric_or_alternating(group: ListedGroup) -> Factor | None:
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


def _presents(
    group: ListedGroup, pool: np.ndarray, count: int, wanted: Callable[[int], int]
) -> bool:
    """Seek generators in the pool such that each x_i·x_j has the order ``wanted(j - i)``."""

    def extend(chosen: list[int]) -> bool:
        if len(chosen) == count:
            return bool(group.span(chosen)[0].all())
        fits = np.flatnonzero(pool)
        for gap, earlier in enumerate(reversed(chosen), 1):
            fits = fits[group.orders[group.times(earlier, fits)] == wanted(gap)]
        return any(extend([*chosen, one]) for one in fits.tolist())

    return any(extend([first]) for first in group.leaders if pool[first])


def factorise(group: ListedGroup) -> list[Factor] | None:
    """Name the group's direct factors, or return None if one of them has no name."""
    sizes, rest = _strip_cyclic(group)
    factors = _nonabelian_factors(group.subgroup(rest) if sizes else group)
    return None if factors is None else factors + [cyclic(size) for size in sizes]


def _nonabelian_factors(group: ListedGroup) -> list[Factor] | None:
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


def _strip_cyclic(group: ListedGroup) -> tuple[list[int], np.ndarray]:
    """Return the orders of the cyclic direct factors, and the mask of their complement."""
    sizes, rest, part = [], np.ones(group.order, dtype=bool), group
    while (complement := _cyclic_complement(part)) is not None:
        sizes.append(part.order // int(complement.sum()))
        rest[rest] = complement
        part = group.subgroup(rest)
    return sizes, rest


def _cyclic_complement(group: ListedGroup) -> np.ndarray | None:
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


def _central_products(group: ListedGroup) -> Iterator[list[np.ndarray]]:
    """Yield pairs of proper normal subgroups that centralise each other and generate the group."""
    leaders, classes = group.leaders, group.classes
    if len(leaders) * group.order > _MAX_PRODUCTS:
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
        for smaller in rows & first if len(queue) < _MAX_CENTRALISERS else ():
            if smaller.tobytes() not in seen:
                seen.add(smaller.tobytes())
                queue.append(smaller)


def giant(permutations: np.ndarray) -> Factor | None:
    """Recognise the symmetric or alternating group on all of 9 states or more.

    By Jordan's theorem, a transitive group on n states holds the alternating group if an element
    has a cycle of prime length p with n/2 < p < n - 2. Luck affects only whether one is found.
    """
    count, states = permutations.shape
    if states < 9 or orbits(permutations).any():
        return None
    random = np.random.default_rng(0)
    pool = list(permutations) * (1 + 8 // count)
    element = pool[0]
    for one, step in random.integers([len(pool), len(pool) - 1], size=(_TRIES, 2)):
        pool[one] = pool[one][pool[(one + 1 + step) % len(pool)]]
        element = pool[one][element]
        longest = longest_cycle(element)
        if states / 2 < longest < states - 2 and longest in prime_powers(longest):
            odd = any((states - 1 - orbits([word]).max()) % 2 for word in permutations)
            return symmetric(states) if odd else alternating(states)
    return None


def factorise_by_actions(group: StabiliserChain) -> list[Factor] | None:
    """Find named actions that are independent, and together as large as the group."""
    actions = list(islice(_actions(group.generators), _MAX_ACTIONS))
    chosen, factors, order = list[np.ndarray](), list[Factor](), 1
    for action, image in sorted(actions, key=lambda pair: -pair[1].order):
        if group.order % (order * image.order):
            continue
        if chosen and StabiliserChain(side_by_side([*chosen, action])).order < order * image.order:
            continue
        if found := _factorise_image(image):
            chosen, factors, order = [*chosen, action], factors + found, order * image.order
    return factors if order == group.order else None


def _factorise_image(image: StabiliserChain) -> list[Factor] | None:
    if image.order <= MAX_LISTED:
        return factorise(ListedGroup(image.order, image.multiplication()))
    factor = giant(image.generators)
    return [factor] if factor else None


def _actions(permutations: np.ndarray) -> Iterator[tuple[np.ndarray, StabiliserChain]]:
    """Yield the actions on the orbits, then on ever coarser blocks, each with its image."""
    labels = orbits(permutations)
    # A partition gives the states outside its orbit the block -1.
    queue = [
        np.where(labels == orbit, np.cumsum(labels == orbit) - 1, -1)
        for orbit in np.flatnonzero(np.bincount(labels) > 1)
    ]
    seen = set[bytes]()
    for blocks in queue:
        numbers, firsts = np.unique(blocks, return_index=True)
        action = blocks[permutations[:, firsts[numbers >= 0]]].astype(permutations.dtype)
        image = StabiliserChain(action)
        yield action, image
        for merged in islice(image.block_systems(), _MAX_ACTIONS):
            coarser = np.append(merged, -1)[blocks]
            if coarser.tobytes() not in seen:
                seen.add(coarser.tobytes())
                queue.append(coarser)
