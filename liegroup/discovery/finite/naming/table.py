"""A group whose elements are numbered, so that a subset is a mask and products come in bulk."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ..maps import orbits, prime_powers

MOST_LISTED = 50_000
"""The largest order at which a group's elements are listed."""


class Table:
    """The group on 0..order-1 with this product, which broadcasts. The identity is 0."""

    def __init__(self, order: int, times: Callable[[Any, Any], np.ndarray]) -> None:
        self.order, self.times, self.all = order, times, np.arange(order)

    def power(self, elements: Any, exponent: int) -> np.ndarray:
        """Raise each element to a positive power."""
        result = np.asarray(elements)
        for digit in f"{exponent:b}"[1:]:
            result = self.times(result, result)
            if digit == "1":
                result = self.times(result, elements)
        return result

    def span(self, elements: Any) -> tuple[np.ndarray, list[int]]:
        """Return the subgroup that these generate, as a mask, and a few that suffice."""
        left, inside, used, moves = np.ravel(elements), self.all == 0, [], []
        while len(left := left[~inside[left]]):
            used.append(int(left[-1]))
            moves.append(self.times(self.all, left[-1]))
            labels = orbits(moves)
            inside = labels == labels[0]
        return inside, used

    def subgroup(self, mask: np.ndarray) -> "Table":
        """Number a subgroup's elements afresh."""
        members, places = np.flatnonzero(mask), np.cumsum(mask) - 1
        return Table(len(members), lambda a, b: places[self.times(members[a], members[b])])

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
