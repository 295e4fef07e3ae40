"""Listing a monoid of maps, and finding the groups inside it."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from .maps import MOST_ENTRIES, distinct, identity, keys, ranks, then

_MOST_PRODUCTS = 2**24
_MOST_WORK = 2**30
_BATCH = 2**18


class Listing(NamedTuple):
    """Elements of a monoid, whether they are all of it, and words enough to generate it."""

    elements: np.ndarray
    complete: bool
    generators: np.ndarray


def list_monoid(maps: np.ndarray, max_order: int) -> Listing:
    """List the products of the maps, and stop past ``max_order`` or the limits on work."""
    states = maps.shape[1]
    most = min(max_order, MOST_ENTRIES // states)
    products, step = min(_MOST_PRODUCTS, _MOST_WORK // states), max(1, _BATCH // states)
    maps = distinct(maps)
    # A word of low rank is often a product of the others, and then costs nothing.
    maps = maps[np.argsort(-ranks(maps), kind="stable")]
    found = [identity(maps).tobytes()]
    seen, done = set(found), dict[int, int]()

    def rows(start: int, stop: int) -> np.ndarray:
        return np.frombuffer(b"".join(found[start:stop]), maps.dtype).reshape(-1, states)

    for word, key in enumerate(keys(maps)):
        if key in seen:
            continue
        done[word] = 0
        while behind := [one for one in done if done[one] < len(found)]:
            for one in behind:
                batch = rows(done[one], done[one] + step)
                done[one] += len(batch)
                products -= len(batch)
                new = [row for row in dict.fromkeys(keys(maps[one].take(batch))) if row not in seen]
                seen.update(new)
                found += new
                if len(found) > most or products < 0:
                    needed = np.concatenate([maps[list(done)], maps[word + 1 :]])
                    return Listing(rows(0, most + 1), False, needed)
    return Listing(rows(0, len(found)), True, maps[list(done) or [0]])


def maximal_subgroups(elements: np.ndarray) -> tuple[int, list[np.ndarray]]:
    """Count the idempotents, and list the non-trivial groups, the largest first.

    An element lies in a subgroup exactly when it permutes its own image. Those with one image,
    restricted to it, are a copy of the maximal subgroup at any idempotent with that image.
    """
    idempotents, groups = 0, defaultdict[bytes, list[np.ndarray]](list)
    step = max(1, _BATCH // elements.shape[1])
    for start in range(0, len(elements), step):
        batch = elements[start : start + step]
        squares = then(batch, batch)
        moving = (squares != batch).any(axis=1)
        idempotents += int((~moving).sum())
        for element in batch[moving & (ranks(squares) == ranks(batch))]:
            image = np.unique(element)
            restricted = np.searchsorted(image, element[image]).astype(elements.dtype)
            groups[image.tobytes()].append(restricted)
    listed = [distinct(np.array([identity(one[0]), *one])) for one in groups.values()]
    return idempotents, sorted(listed, key=lambda group: group.shape, reverse=True)
