"""Maps on states, as rows of integers, and the permutation groups that they generate.

The map "a, then b" is ``b[a]``.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import flint
import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from rnnscope_core.errors import LiegroupError

MAX_ENTRIES = 2**26
"""The most integers kept in one list of maps."""
_MAX_WORK = 2**29
_MAX_LEVELS = 256
_BATCH = 2**17
Product = Callable[..., np.ndarray]
"""Multiplies two elements, or two arrays of them."""


class TooLarge(Exception):
    """A computation would pass its limit on time or memory."""


def read_maps(name: str, value: ArrayLike) -> np.ndarray:
    """Return the maps (words, states) in the smallest integer type that holds a state."""
    rule = f"{name} must be whole numbers shaped (words, states)"
    try:
        maps = np.asarray(value)
    except ValueError as error:
        raise LiegroupError(f"{rule}; got rows of unequal length") from error
    if maps.ndim != 2 or not maps.size or maps.dtype.kind not in "iu":
        raise LiegroupError(f"{rule}; got {maps.dtype} shaped {maps.shape}")
    states = maps.shape[1]
    if maps.min() < 0 or maps.max() >= states:
        stray = maps.min() if maps.min() < 0 else maps.max()
        raise LiegroupError(f"{name} must hold states in 0..{states - 1}; got {stray}")
    return np.ascontiguousarray(maps, dtype=np.min_scalar_type(states - 1))


def keys(maps: np.ndarray) -> list[bytes]:
    """Return each map's bytes, for use in a set."""
    return np.ascontiguousarray(maps).view(f"V{maps.shape[1] * maps.itemsize}").ravel().tolist()


def distinct(maps: np.ndarray) -> np.ndarray:
    """Drop the repeated maps."""
    return maps[list({key: row for row, key in enumerate(keys(maps))}.values())]


def identity(like: np.ndarray) -> np.ndarray:
    """Return the identity on the states of a map, or of a list of maps."""
    return np.arange(like.shape[-1], dtype=like.dtype)


def ranks(maps: np.ndarray) -> np.ndarray:
    """Count the states in each map's image."""
    ordered = np.sort(maps, axis=1)
    return 1 + (ordered[:, 1:] != ordered[:, :-1]).sum(axis=1)


def permute(maps: np.ndarray) -> bool:
    """Tell whether every map is a permutation."""
    return bool((ranks(maps) == maps.shape[1]).all())


def then(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Compose two lists of maps, row by row."""
    return np.take_along_axis(second, first, axis=-1)


def inverse(permutations: np.ndarray) -> np.ndarray:
    """Invert a permutation, or each of a list."""
    inverses = np.empty_like(permutations)
    np.put_along_axis(inverses, permutations, identity(permutations), axis=-1)
    return inverses


def conjugate(permutations: np.ndarray, by: np.ndarray) -> np.ndarray:
    """Return g⁻¹ x g for each x, where g is ``by``."""
    return by[permutations[..., inverse(by)]]


def power(elements: ArrayLike, exponent: int, times: Product = then) -> np.ndarray:
    """Raise each element to a positive power, by repeated squaring."""
    result = np.asarray(elements)
    for digit in f"{exponent:b}"[1:]:
        result = times(result, result)
        if digit == "1":
            result = times(result, elements)
    return result


def commute(maps: np.ndarray) -> bool:
    """Tell whether all the maps commute with each other."""
    return all(np.array_equal(one[maps], maps[:, one]) for one in maps)


def orbits(permutations: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """Number the orbits of the states, and return each state's number."""
    count, states = len(permutations), len(permutations[0])
    edges = np.tile(np.arange(states), count), np.concatenate(list(permutations))
    graph = coo_array((np.ones(count * states, dtype=bool), edges), shape=(states, states))
    return connected_components(graph, directed=False)[1]


def longest_cycle(permutation: np.ndarray) -> int:
    """Return the length of a permutation's longest cycle."""
    least = identity(permutation)
    for _ in range(len(permutation).bit_length()):
        least, permutation = np.minimum(least, least[permutation]), permutation[permutation]
    return int(np.bincount(least).max())


def side_by_side(actions: Sequence[np.ndarray]) -> np.ndarray:
    """Join several actions of the same words into one, on all their states."""
    starts = np.cumsum([0, *(action.shape[1] for action in actions)])
    joined = np.hstack(
        [action.astype(int) + start for action, start in zip(actions, starts, strict=False)]
    )
    return joined.astype(np.min_scalar_type(starts[-1] - 1))


def prime_powers(number: int) -> dict[int, int]:
    """Map each prime factor to its largest power that divides the number."""
    return {int(prime): int(prime) ** count for prime, count in flint.fmpz(number).factor()}


class _Level:
    """The stabiliser of the earlier base points, and an element for each image of this one."""

    def __init__(self, point: int, unit: np.ndarray) -> None:
        self.point, self.orbit = point, [point]
        self.generators: list[np.ndarray] = []
        self.rows = np.full(len(unit), -1)
        self.rows[point] = 0
        self.cosets = self.inverses = unit[None]

    def grow(self, generator: np.ndarray, room: int) -> None:
        self.generators.append(generator)
        cosets = list(self.cosets)
        for row, point in enumerate(self.orbit):
            for move in self.generators if row >= len(self.cosets) else [generator]:
                if self.rows[move[point]] < 0:
                    if len(cosets) - len(self.cosets) >= room:
                        raise TooLarge
                    self.rows[move[point]] = len(cosets)
                    self.orbit.append(int(move[point]))
                    cosets.append(move[cosets[row]])
        if len(cosets) > len(self.cosets):
            self.cosets = np.array(cosets)
            self.inverses = inverse(self.cosets)

    def reduce(self, batch: np.ndarray) -> np.ndarray:
        """Multiply each element so that it fixes the point."""
        starts = self.rows[batch[:, self.point]] * batch.shape[1]
        return self.inverses.ravel().take(starts[:, None] + batch)


class StabiliserChain:
    """The group that some permutations generate. ``generators`` keeps those that were needed.

    This is the deterministic Schreier-Sims algorithm, on whole batches at once. SymPy's has no
    limit on work, and composes permutations one state at a time.

    >>> StabiliserChain(np.array([[1, 0, 2, 3], [1, 2, 3, 0]])).order
    24
    """

    def __init__(self, permutations: np.ndarray) -> None:
        self._unit, self._work = identity(permutations), 0
        self._levels: list[_Level] = []
        self._step = max(1, _BATCH // len(self._unit))
        self.add(permutations)

    @property
    def order(self) -> int:
        return math.prod(len(level.orbit) for level in self._levels)

    @property
    def generators(self) -> np.ndarray:
        return np.array(self._levels[0].generators if self._levels else [self._unit])

    def add(self, permutations: np.ndarray) -> None:
        """Enlarge the group so that it holds these."""
        for start in range(0, len(permutations), self._step):
            self._absorb(permutations[start : start + self._step], 0)

    def multiplication(self) -> Product:
        """Number the elements, and return their product. Only the levels' points are followed."""
        images = np.array([[level.point for level in self._levels]], dtype=self._unit.dtype)
        for level in reversed(self._levels):
            images = level.cosets[:, images].reshape(-1, len(self._levels))
        images = np.ascontiguousarray(images.T)

        def times(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            if np.ndim(first) < np.ndim(second):
                first = np.broadcast_to(first, np.shape(second))
            points, states = images[:, first], np.intp(len(self._unit))
            for level in reversed(self._levels):
                second, row = np.divmod(second, len(level.orbit))
                points = level.cosets.take(row * states + points)
            number = np.zeros(points.shape[1:], dtype=int)
            for level in self._levels:
                row = level.rows[points[0]]
                number = number * len(level.orbit) + row
                points = level.inverses.take(row * states + points[1:])
            return number

        return times

    def block_systems(self) -> Iterator[np.ndarray]:
        """Yield a transitive group's finest blocks that join two states, as each state's block."""
        top, fixing = self._levels[0], [self._unit]
        fixing += [one for level in self._levels[1:2] for one in level.generators]
        for state in np.unique(orbits(fixing), return_index=True)[1]:
            labels = orbits([*fixing, top.cosets[top.rows[state]]])
            block = np.flatnonzero(labels == labels[top.point])
            if 1 < len(block) < len(labels):
                least = top.cosets[:, block].min(axis=1)[top.rows]
                yield np.unique(least, return_inverse=True)[1]

    def derived(self) -> "StabiliserChain":
        """Return the subgroup that the commutators generate."""
        generators, subgroup = self.generators, StabiliserChain(self._unit[None])
        for one in generators:
            subgroup.add(then(inverse(generators), conjugate(generators, one)))
        order = 1
        while order < subgroup.order:
            order = subgroup.order
            for one in generators:
                subgroup.add(conjugate(subgroup.generators, one))
        return subgroup

    def abelian_invariants(self, derived: "StabiliserChain") -> list[int]:
        """Return the prime powers that are the orders of the cyclic factors of G/G'."""
        found, rest = [], self.order // derived.order
        for prime in range(2, len(self._unit) + 1):
            exponent, order = 1, self.order
            counts = []  # How many factors have an order of at least p, p², ...
            while rest % prime == 0:
                exponent *= prime
                powers = power(self.generators, exponent)
                smaller = StabiliserChain(np.concatenate([derived.generators, powers])).order
                counts.append(round(math.log(order // smaller, prime)))
                rest, order = rest // (order // smaller), smaller
            found += [
                prime ** sum(count > row for count in counts)
                for row in range(max(counts, default=0))
            ]
        return found

    def _absorb(self, batch: np.ndarray, depth: int) -> None:
        while len(batch := batch[self._outside(batch, depth)]):
            # The last is the longest word, so it tends to generate the most.
            self._extend(batch[-1], depth)
            batch = batch[:-1]

    def _outside(self, batch: np.ndarray, depth: int) -> np.ndarray:
        outside, left = np.ones(len(batch), dtype=bool), np.arange(len(batch))
        for level in self._levels[depth:]:
            known = level.rows[batch[:, level.point]] >= 0
            if not known.all():
                batch, left = batch[known], left[known]
            if not len(left):
                break
            self._work += batch.size + 2000
            batch = level.reduce(batch)
        if self._work > _MAX_WORK:
            raise TooLarge
        outside[left] = (batch != self._unit).any(axis=1)
        return outside

    def _extend(self, generator: np.ndarray, depth: int) -> None:
        if depth == _MAX_LEVELS:
            raise TooLarge
        if depth == len(self._levels):
            self._levels.append(_Level(int(np.argmax(generator != self._unit)), self._unit))
        level = self._levels[depth]
        old, kept = len(level.orbit), sum(len(one.orbit) for one in self._levels)
        level.grow(generator, MAX_ENTRIES // len(self._unit) - kept)
        for batch in self._new_products(level, old):
            self._work += batch.size
            self._absorb(level.reduce(batch), depth + 1)

    def _new_products(self, level: _Level, old: int) -> Iterable[np.ndarray]:
        """Yield each coset times each generator, but for the pairs that were sifted before."""
        for move in reversed(level.generators):
            cosets = level.cosets[0 if move is level.generators[-1] else old :]
            for start in reversed(range(0, len(cosets), self._step)):
                yield move.take(cosets[start : start + self._step])
