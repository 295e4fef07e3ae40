"""Two kinds of parity, each beside a task of constant difficulty on the same vectors."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.int_]

SIZE = 8


def sparse_vectors() -> Vectors:
    """Return all vectors of −1, 0 and +1 but the one that is all zeros."""
    return np.array([row for row in itertools.product((-1, 0, 1), repeat=SIZE) if any(row)])


def marked_vectors() -> Vectors:
    """Return all vectors of ±1, each followed by each one-hot code. They all have one norm."""
    signs, codes = itertools.product((-1, 1), repeat=SIZE), np.eye(SIZE, dtype=int)
    return np.array([[*row, *code] for row, code in itertools.product(signs, codes)])


def _non_zero(vectors: Vectors) -> Vectors:
    return np.count_nonzero(vectors, axis=1)


def _mark(vectors: Vectors) -> Vectors:
    return vectors[:, SIZE:].argmax(axis=1) + 1


def _at_mark(values: Vectors, vectors: Vectors) -> Vectors:
    return (values[:, :SIZE] * vectors[:, SIZE:]).sum(axis=1)


class Task(NamedTuple):
    """All of a task's vectors, and each vector's count k, from 1 to ``SIZE``, and its label."""

    vectors: Callable[[], Vectors]
    counts: Callable[[Vectors], Vectors]
    label: Callable[[Vectors], NDArray[np.bool_]]


TASKS = {
    "parity": Task(sparse_vectors, _non_zero, lambda rows: (rows == 1).sum(axis=1) % 2 == 1),
    "first-entry": Task(sparse_vectors, _non_zero, lambda rows: rows[:, 0] == 1),
    "prefix-parity": Task(marked_vectors, _mark, lambda rows: _at_mark(rows.cumprod(1), rows) > 0),
    "one-entry": Task(marked_vectors, _mark, lambda rows: _at_mark(rows, rows) > 0),
}
CONTROLS = {"parity": "first-entry", "prefix-parity": "one-entry"}
"""A parity needs k entries, and its control always needs one."""
TITLES = {"parity": "Graves's parity", "prefix-parity": "the parity of a prefix"}
