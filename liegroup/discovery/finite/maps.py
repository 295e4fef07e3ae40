"""Maps on states, as rows of integers. The map "a, then b" is ``b[a]``."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ...errors import LiegroupError

MOST_ENTRIES = 2**26
"""The most integers kept in one list of maps."""


class TooLarge(Exception):
    """A computation would pass its limit on time or memory."""


def read_maps(name: str, value: Any) -> np.ndarray:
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


def power(maps: np.ndarray, exponent: int) -> np.ndarray:
    """Raise a map, or each of a list, to a power by repeated squaring."""
    result = np.broadcast_to(identity(maps), maps.shape)
    for digit in f"{exponent:b}":
        result = then(result, result)
        if digit == "1":
            result = then(result, maps)
    return result


def commute(maps: np.ndarray, others: Iterable[np.ndarray]) -> bool:
    """Tell whether each of ``maps`` commutes with each of ``others``."""
    return all(np.array_equal(other[maps], maps[..., other]) for other in others)


def orbits(permutations: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """Number the orbits of the states, and return each state's number."""
    count, states = len(permutations), len(permutations[0])
    edges = np.tile(np.arange(states), count), np.concatenate(list(permutations))
    graph = coo_array((np.ones(count * states, dtype=bool), edges), shape=(states, states))
    return connected_components(graph, directed=False)[1]


def cycle_lengths(permutation: np.ndarray) -> set[int]:
    """Return the lengths of a permutation's cycles."""
    least = identity(permutation)
    for _ in range(len(permutation).bit_length()):
        least, permutation = np.minimum(least, least[permutation]), permutation[permutation]
    return set(np.bincount(least).tolist()) - {0}


def side_by_side(actions: Sequence[np.ndarray]) -> np.ndarray:
    """Join several actions of the same words into one, on all their states."""
    starts = np.cumsum([0, *(action.shape[1] for action in actions)])
    joined = np.hstack(
        [action.astype(int) + start for action, start in zip(actions, starts, strict=False)]
    )
    return joined.astype(np.min_scalar_type(starts[-1] - 1))


def prime_powers(number: int) -> dict[int, int]:
    """Map each prime factor to its largest power that divides the number."""
    found, prime = dict[int, int](), 2
    while number > 1:
        while number % prime == 0:
            found[prime], number = found.get(prime, 1) * prime, number // prime
        prime += 1
    return found
