"""A permutation group's order, invariants and name."""

import math
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .chain import Chain
from .maps import TooLarge, identity
from .naming.actions import factorise_by_actions, giant
from .naming.factors import factorise
from .naming.names import Factor, cyclic, write_product
from .naming.table import MOST_LISTED, Table


class Facts(NamedTuple):
    """What is known of a group. A field is None where a limit was reached."""

    order: int | None
    name: str | None
    solvable: bool | None
    invariants: dict[str, Any]


def study_group(permutations: np.ndarray) -> Facts:
    """Study the group that distinct permutations generate."""
    moved = (permutations != identity(permutations)).any(axis=0)
    if moved.any():
        permutations = (np.cumsum(moved) - 1).astype(permutations.dtype)[permutations[:, moved]]
    if factor := giant(permutations):
        return _giant_facts(factor, permutations.shape[1])
    facts = Facts(None, None, None, {})
    with suppress(TooLarge):
        group = last = Chain(permutations)
        facts, series = facts._replace(order=group.order), [group.order]
        derived = following = group.derived()
        while following.order < last.order:
            series.append(following.order)
            last, following = following, following.derived()
        facts, invariants = facts._replace(solvable=last.order == 1), facts.invariants
        invariants["derived_series"] = series
        invariants["abelianisation"] = sizes = group.abelian_invariants(derived)
        table = Table(group.order, group.multiplication()) if group.order <= MOST_LISTED else None
        if table:
            orders, counts = np.unique(table.orders, return_counts=True)
            invariants["centre"] = int(table.centre.sum())
            invariants["conjugacy_classes"] = len(table.leaders)
            invariants["element_orders"] = dict(zip(orders.tolist(), counts.tolist(), strict=True))
        if derived.order == 1:
            factors: list[Factor] | None = [cyclic(size) for size in sizes]
        else:
            factors = factorise(table) if table else factorise_by_actions(group)
        if factors is not None:
            facts = facts._replace(name=write_product(factors))
    return facts


def _giant_facts(factor: Factor, states: int) -> Facts:
    even = math.factorial(states) // 2
    series, sizes = ([even], []) if factor.order == even else ([2 * even, even], [2])
    invariants = {"derived_series": series, "abelianisation": sizes}
    return Facts(factor.order, factor.name, False, invariants)
