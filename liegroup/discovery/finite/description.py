"""What the words generate, as one result and in plain words."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from ...inputs import read_count
from .groups import study_group
from .maps import commute, distinct, ranks, read_maps
from .monoids import list_monoid, maximal_subgroups

_LEAST_UNSOLVABLE = 60


@dataclass(frozen=True)
class Monoid:
    """The monoid that words generate. A field is None where it is not known.

    Attributes
    ----------
    kind
        "group" when every word permutes the states, and "monoid" otherwise.
    order
        How many elements there are, with the identity.
    name
        The group's name, given only where it is proved. A monoid has none.
    abelian
        Whether all elements commute.
    solvable
        Whether the group is solvable. For a monoid, whether every subgroup is.
    aperiodic
        Whether every subgroup is trivial.
    invariants
        Numbers that every isomorphic copy shares; this package's docstring lists them.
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


def describe(maps: Any, *, max_order: int = 100_000) -> Monoid:
    """Describe the monoid in which word w sends state s to ``maps[w, s]``.

    >>> print(describe([[0, 0], [1, 1]]))
    The words generate an aperiodic monoid of order 3, which is not a group.

    A monoid is listed up to ``max_order`` elements. A group need not be listed, so it may be
    far larger.
    """
    maps, max_order = distinct(read_maps("maps", maps)), read_count("max_order", max_order)
    if (ranks(maps) == maps.shape[1]).all():
        return _describe_group(maps)
    return _describe_monoid(maps, max_order)


def _describe_group(permutations: np.ndarray) -> Monoid:
    order, name, solvable, invariants = study_group(permutations)
    abelian = commute(permutations, permutations)
    group = Monoid("group", order, name, abelian, solvable, order == 1, invariants)
    sentence = f"The words generate {_in_words(group)}."
    if order != 1 and solvable is not None:
        nature = "abelian" if abelian else "solvable but not abelian"
        sentence += f" It is {nature if solvable else 'not solvable'}."
    return replace(group, sentence=sentence)


def _describe_monoid(maps: np.ndarray, max_order: int) -> Monoid:
    elements, complete, generators = list_monoid(maps, max_order)
    abelian = commute(generators, generators)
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
        _describe_group(group).solvable for group in groups[1:] if len(group) >= _LEAST_UNSOLVABLE
    )
    order, by_rank = len(elements), np.unique(ranks(elements), return_counts=True)
    invariants = {"idempotents": idempotents, "units": int(by_rank[1][-1])}
    sentence = (
        f"The words generate {'a' if groups else 'an aperiodic'} monoid of order {order:,}, "
        "which is not a group."
    )
    if groups:
        sentence += f" Its largest subgroup is {_in_words(largest)}."
    return Monoid(
        "monoid", order, None, abelian, solvable, not groups, invariants, largest, sentence
    )


def _in_words(group: Monoid) -> str:
    if group.order is None:
        return "a group too large to count"
    if group.order == 1:
        return "the trivial group C1"
    size = f"{group.order:,}" if group.order < 10**20 else f"about 10^{math.log10(group.order):.1f}"
    if group.name:
        return f"the group {group.name}, of order {size}"
    return f"an unnamed group of order {size}"
