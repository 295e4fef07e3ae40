"""The group or monoid that the words generate, and how it stands to the task's own."""

import math
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from rnnscope_core.errors import LiegroupError

from ...inputs import check_int
from .maps import (
    MAX_ENTRIES,
    StabiliserChain,
    TooLarge,
    commute,
    distinct,
    identity,
    inverse,
    keys,
    permute,
    ranks,
    read_maps,
    side_by_side,
    then,
)
from .naming import facts

_MIN_UNSOLVABLE = 60
_MAX_PRODUCTS = 2**24
_MAX_WORK = 2**30
_BATCH = 2**18
Relation = Literal["same", "quotient", "opposite", "other", "unknown"]


@dataclass(frozen=True)
class Monoid:
    """The monoid that words generate. A field is None where it is not known.

    :doc:`/reference/groups` defines the ``name`` and the ``invariants``.

    Attributes
    ----------
    kind
        "group" when every word permutes the states, and "monoid" otherwise.
    order
        How many elements there are, with the identity.
    abelian
        Whether all elements commute.
    solvable
        Whether the group is solvable. For a monoid, whether every subgroup is.
    aperiodic
        Whether every subgroup is trivial.
    largest_subgroup
        For a monoid, a subgroup of the greatest order. Its identity may be any idempotent.
    sentence
        The same in plain words.
    """

    kind: Literal["group", "monoid"]
    order: int | None
    name: str | None
    abelian: bool
    solvable: bool | None
    aperiodic: bool | None
    invariants: dict[str, Any] = field(default_factory=dict)
    largest_subgroup: "Monoid | None" = None
    sentence: str = ""

    def __str__(self) -> str:
        return self.sentence


def describe(maps: ArrayLike, *, max_order: int = 100_000) -> Monoid:
    """Describe the monoid in which word w sends state s to ``maps[w, s]``.

    >>> print(describe([[0, 0], [1, 1]]))
    The words generate an aperiodic monoid of order 3, which is not a group.

    A monoid is listed up to ``max_order`` elements. A group need not be listed, so it may be
    far larger.
    """
    maps, max_order = distinct(read_maps("maps", maps)), check_int("max_order", max_order)
    return _describe_group(maps) if permute(maps) else _describe_monoid(maps, max_order)


def _describe_group(permutations: np.ndarray) -> Monoid:
    moved, found = (permutations != identity(permutations)).any(axis=0), dict[str, Any]()
    if moved.any():
        permutations = (np.cumsum(moved) - 1).astype(permutations.dtype)[permutations[:, moved]]
    with suppress(TooLarge):
        found.update(facts(permutations))
    order, name, series = found.pop("order", None), found.pop("name", None), "derived_series"
    solvable = found[series][-1] == 1 if series in found else None
    abelian = commute(permutations)
    group = Monoid("group", order, name, abelian, solvable, order == 1, found)
    sentence = f"The words generate {in_words(group)}."
    if order != 1 and solvable is not None:
        nature = "abelian" if abelian else "solvable but not abelian"
        sentence += f" It is {nature if solvable else 'not solvable'}."
    return replace(group, sentence=sentence)


def _describe_monoid(maps: np.ndarray, max_order: int) -> Monoid:
    elements, complete, generators = list_monoid(maps, max_order)
    abelian = commute(generators)
    if not complete:
        cycles = any(maximal_subgroups(some)[1] for some in (maps, elements[:4096]))
        sentence = (
            f"The words generate a monoid of more than {len(elements) - 1:,} elements, "
            "too many to list. It is not a group, since a word merges states."
        )
        aperiodic = False if cycles else None
        return Monoid("monoid", None, None, abelian, abelian or None, aperiodic, sentence=sentence)
    idempotents, groups = maximal_subgroups(elements)
    largest = _describe_group(groups[0] if groups else elements[:1])
    solvable = largest.solvable and all(
        _describe_group(group).solvable for group in groups[1:] if len(group) >= _MIN_UNSOLVABLE
    )
    order, by_rank = len(elements), np.unique(ranks(elements), return_counts=True)
    invariants = {"idempotents": idempotents, "units": int(by_rank[1][-1])}
    sentence = (
        f"The words generate {'a' if groups else 'an aperiodic'} monoid of order {order:,}, "
        "which is not a group."
    )
    if groups:
        sentence += f" Its largest subgroup is {in_words(largest)}."
    return Monoid(
        "monoid", order, None, abelian, solvable, not groups, invariants, largest, sentence
    )


def in_words(group: Monoid) -> str:
    """Call a group by its name and order, as in "the group C2, of order 2"."""
    if group.order is None:
        return "a group too large to count"
    if group.order == 1:
        return "the trivial group C1"
    size = f"{group.order:,}" if group.order < 10**20 else f"about 10^{math.log10(group.order):.1f}"
    if group.name:
        return f"the group {group.name}, of order {size}"
    return f"an unnamed group of order {size}"


def list_monoid(maps: np.ndarray, max_order: int) -> tuple[np.ndarray, bool, np.ndarray]:
    """List the products of the maps, and stop past ``max_order`` or the limits on work.

    Also return whether the list is complete, and words enough to generate the monoid.
    """
    states = maps.shape[1]
    most = min(max_order, MAX_ENTRIES // states)
    products, step = min(_MAX_PRODUCTS, _MAX_WORK // states), max(1, _BATCH // states)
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
                    return rows(0, most + 1), False, needed
    return rows(0, len(found)), True, maps[list(done) or [0]]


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


def relation(found_maps: ArrayLike, true_maps: ArrayLike, *, max_order: int = 100_000) -> Relation:
    """Compare two monoids as the same words generate them.

    >>> relation([[1, 0]], [[1, 2, 3, 0]]), relation([[1, 2, 3, 0]], [[1, 0]])
    ('quotient', 'other')

    The answer is "same" when two sequences act alike in one exactly when they do in the other.
    It is "quotient" when the found monoid merges more sequences, and keeps none apart that the
    true one merges. Failing those, it is "opposite" when reading every sequence backwards would
    make them the same; for a monoid, that is sought only up to ``max_order`` elements. "unknown"
    needs a monoid past ``max_order`` that no shortcut settles.
    """
    found, true = read_maps("found_maps", found_maps), read_maps("true_maps", true_maps)
    if len(found) != len(true):
        raise LiegroupError(f"both must have the same words; got {len(found)} and {len(true)}")
    max_order = check_int("max_order", max_order)
    onto = _determines(true, found, max_order)
    if onto is None:
        return "unknown"
    if not onto:
        return "opposite" if _opposite(found, true, max_order) else "other"
    back = _determines(found, true, max_order)
    return "unknown" if back is None else "same" if back else "quotient"


def _opposite(found: np.ndarray, true: np.ndarray, max_order: int) -> bool:
    """Tell whether it is proved that a sequence in one matches its reverse in the other."""
    if permute(true):
        undone = inverse(true)  # Inverting a product reverses it.
        return bool(_determines(undone, found, max_order) and _determines(found, undone, max_order))
    states = found.shape[1] + true.shape[1]
    most = min(max_order, MAX_ENTRIES // states, _MAX_PRODUCTS // (8 * len(found)))
    queue = [(identity(found).tobytes(), identity(true).tobytes())]
    partner, taken = dict(queue), {queue[0][1]}
    for one, other in queue:
        after = keys(found[:, np.frombuffer(one, found.dtype)])
        before = keys(np.frombuffer(other, true.dtype)[true])
        for key, match in zip(after, before, strict=True):
            if key not in partner and match not in taken and len(queue) < most:
                partner[key] = match
                taken.add(match)
                queue.append((key, match))
            if partner.get(key) != match:
                return False
    return True


def _determines(source: np.ndarray, target: np.ndarray, max_order: int) -> bool | None:
    """Tell whether a sequence's map in ``source`` fixes its map in ``target``."""
    states = source.shape[1]
    both = distinct(side_by_side([source, target]))
    if _simulates(both[:, :states], both[:, states:] - states):
        return True
    if permute(source):
        with suppress(TooLarge):
            return permute(target) and StabiliserChain(both).order == StabiliserChain(source).order
    elements, complete, _ = list_monoid(both, max_order)
    if len(distinct(elements[:, :states])) < len(elements):
        return False
    return complete or None


def _simulates(source: np.ndarray, target: np.ndarray) -> bool:
    """Tell whether maps of states that respect the words cover ``target``, which is enough."""
    reached, covered = np.zeros(source.shape[1], bool), np.zeros(target.shape[1], bool)
    for root in range(source.shape[1]):
        if reached[root]:
            continue
        # Follow the root in the source, and beside it every state of the target that still fits.
        images, queue = {root: np.arange(target.shape[1], dtype=target.dtype)}, [root]
        fits = np.flatnonzero(~covered)
        for state in queue:
            reached[state] = True
            for word, after in enumerate(source[:, state].tolist()):
                if after not in images:
                    images[after] = target[word][images[state]]
                    queue.append(after)
                elif len(fits):
                    fits = fits[target[word][images[state][fits]] == images[after][fits]]
        for image in images.values():
            covered[image[fits]] = True
    return bool(covered.all())
