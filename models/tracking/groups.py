"""The word problem of a permutation group: after each word, name the product so far.

A permutation p sends the point i to ``p[i]``. In a product, the earlier word acts first.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import ModelError
from .task import FiniteTask

Permutation = tuple[int, ...]

MOST_ELEMENTS = 5040
MOST_POINTS = 256
MOST_WORDS = 1000


def standard_generators(family: str, size: int) -> list[Permutation]:
    """Return generators of C_n, D_n (of order 2n), S_n, A_n or Q8."""
    least = {"D": 3, "A": 3}.get(family, 2)
    if not least <= size <= MOST_POINTS:
        raise ModelError(f"{family}n needs n from {least} to {MOST_POINTS}; got {size:,}")
    points = tuple(range(size))
    turn = (*points[1:], 0)
    generators: dict[str, list[Permutation]] = {
        "C": [turn],
        "D": [turn, points[::-1]],
        "S": [turn, (1, 0, *points[2:])],
        "A": [turn if size % 2 else (0, *points[2:], 1), (1, 2, 0, *points[3:])],
        "Q": [(1, 2, 3, 0, 5, 6, 7, 4), (4, 7, 6, 5, 2, 1, 0, 3)],
    }
    return list(dict.fromkeys(generators[family]))


def read_permutations(given: Any) -> list[Permutation]:
    """Check a list of distinct permutations of the same points."""
    try:
        rows = np.array(given)
    except ValueError:
        rows = np.empty(0)
    shaped = rows.ndim == 2 and rows.size and rows.dtype.kind in "iu"
    if not (shaped and (np.sort(rows) == np.arange(rows.shape[1])).all()):
        raise ModelError(
            "a task is a name, or a list of permutations that each hold 0 to n - 1 once; "
            f"got {given!r:.60}"
        )
    if rows.shape[1] > MOST_POINTS:
        raise ModelError(f"a permutation has at most {MOST_POINTS} points; got {rows.shape[1]:,}")
    return list(dict.fromkeys(map(tuple, rows.tolist())))


def word_problem(
    generators: Sequence[Permutation],
    *,
    every_element: bool,
    show: str,
    call: Callable[[Permutation], str] | None = None,
) -> FiniteTask:
    """Return the task whose words are the generators, or every element of their group."""
    elements, call = _closure(generators), call or _cycle_notation
    words = elements if every_element else generators
    if len(words) > MOST_WORDS:
        raise ModelError(
            f"a task has at most {MOST_WORDS:,} words, and this one would have {len(words):,}; "
            "use a few generators as the words"
        )
    views: dict[str, Callable[[Permutation], str]] = {
        "state": call,
        "point": lambda one: str(one[0]),
        "sign": lambda one: ("even", "odd")[sum(len(cycle) - 1 for cycle in _cycles(one)) % 2],
        "bit": lambda one: "low" if 2 * one[0] < len(one) else "high",
    }
    table = np.array(elements, np.uint8)
    numbers = {row.tobytes(): number for number, row in enumerate(table)}
    columns = [[numbers[row.tobytes()] for row in np.array(w, np.uint8)[table]] for w in words]
    return FiniteTask(list(map(call, words)), np.array(columns).T, list(map(views[show], elements)))


def _closure(generators: Sequence[Permutation]) -> list[Permutation]:
    """Return the group's elements in dictionary order, which puts the identity first."""
    found = newest = {tuple(range(len(generators[0])))}
    while newest:
        products = set()
        for word in generators:
            products |= {tuple(word[point] for point in one) for one in newest} - found
            if len(found) + len(products) > MOST_ELEMENTS:
                raise ModelError(f"a task's group has at most {MOST_ELEMENTS:,} elements")
        found, newest = found | products, products
    return sorted(found)


def _cycles(permutation: Permutation) -> list[list[int]]:
    cycles, seen = [], set()
    for point in range(len(permutation)):
        cycle = []
        while point not in seen:
            seen.add(point)
            cycle.append(point)
            point = permutation[point]
        if len(cycle) > 1:
            cycles.append(cycle)
    return cycles


def _cycle_notation(permutation: Permutation) -> str:
    between = "" if len(permutation) <= 10 else ","
    return "".join(f"({between.join(map(str, cycle))})" for cycle in _cycles(permutation)) or "e"
