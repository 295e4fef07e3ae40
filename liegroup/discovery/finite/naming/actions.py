"""Naming a group that is too large to list, from how it moves states and blocks of states."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from ..chain import Chain
from ..maps import cycle_lengths, orbits, prime_powers, side_by_side
from .factors import factorise
from .names import Factor, alternating, symmetric
from .table import MOST_LISTED, Table

_TRIES = 400
_MOST_ACTIONS = 64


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
        longest = max(cycle_lengths(element))
        if states / 2 < longest < states - 2 and longest in prime_powers(longest):
            odd = any((states - 1 - orbits([word]).max()) % 2 for word in permutations)
            return symmetric(states) if odd else alternating(states)
    return None


def factorise_by_actions(group: Chain) -> list[Factor] | None:
    """Find named actions that are independent, and together as large as the group."""
    actions = list(islice(_actions(group.generators), _MOST_ACTIONS))
    chosen, factors, order = list[np.ndarray](), list[Factor](), 1
    for action, image in sorted(actions, key=lambda pair: -pair[1].order):
        if group.order % (order * image.order):
            continue
        if chosen and Chain(side_by_side([*chosen, action])).order < order * image.order:
            continue
        if found := _factorise_image(image):
            chosen, factors, order = [*chosen, action], factors + found, order * image.order
    return factors if order == group.order else None


def _factorise_image(image: Chain) -> list[Factor] | None:
    if image.order <= MOST_LISTED:
        return factorise(Table(image.order, image.multiplication()))
    factor = giant(image.generators)
    return [factor] if factor else None


def _actions(permutations: np.ndarray) -> Iterator[tuple[np.ndarray, Chain]]:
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
        image = Chain(action)
        yield action, image
        for merged in islice(image.block_systems(), _MOST_ACTIONS):
            coarser = np.append(merged, -1)[blocks]
            if coarser.tobytes() not in seen:
                seen.add(coarser.tobytes())
                queue.append(coarser)
