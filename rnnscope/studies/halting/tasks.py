"""Three kinds of parity, each beside a task of constant difficulty on the same vectors."""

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


def flagged_vectors() -> Vectors:
    """Return every sparse vector twice, followed by a one-hot code for one of two questions."""
    return np.array([[*row, *code] for code in np.eye(2, dtype=int) for row in sparse_vectors()])


def _non_zero(vectors: Vectors) -> Vectors:
    return np.count_nonzero(vectors[:, :SIZE], axis=1)


def _mark(vectors: Vectors) -> Vectors:
    return vectors[:, SIZE:].argmax(axis=1) + 1


def _at_mark(values: Vectors, vectors: Vectors) -> Vectors:
    return (values[:, :SIZE] * vectors[:, SIZE:]).sum(axis=1)


def _odd(vectors: Vectors) -> NDArray[np.bool_]:
    return (vectors[:, :SIZE] == 1).sum(axis=1) % 2 == 1


def _question_and_count(vectors: Vectors) -> Vectors:
    return _non_zero(vectors) + SIZE * vectors[:, -1]


def _first_entry_or(second: Callable[[Vectors], NDArray[np.bool_]]) -> "Task":
    def label(rows: Vectors) -> NDArray[np.bool_]:
        return np.where(rows[:, -1], second(rows), rows[:, 0] == 1)

    return Task(flagged_vectors, _question_and_count, label)


class Task(NamedTuple):
    """All of a task's vectors, and each vector's count k, from 1 to ``SIZE``, and its label.

    With two questions, the second's counts follow the first's, from ``SIZE`` + 1.
    """

    vectors: Callable[[], Vectors]
    counts: Callable[[Vectors], Vectors]
    label: Callable[[Vectors], NDArray[np.bool_]]


TASKS = {
    "parity": Task(sparse_vectors, _non_zero, _odd),
    "first-entry": Task(sparse_vectors, _non_zero, lambda rows: rows[:, 0] == 1),
    "prefix-parity": Task(marked_vectors, _mark, lambda rows: _at_mark(rows.cumprod(1), rows) > 0),
    "one-entry": Task(marked_vectors, _mark, lambda rows: _at_mark(rows, rows) > 0),
    "two-questions": _first_entry_or(_odd),
    "two-easy-questions": _first_entry_or(lambda rows: rows[:, SIZE - 1] == 1),
}
DECIDING = "two-questions"
"""The task in which one step answers half of the inputs, and cannot answer the other half."""
CONTROLS = {DECIDING: "two-easy-questions", "parity": "first-entry", "prefix-parity": "one-entry"}
"""A parity needs k entries, and its control always needs one."""
TITLES = {
    DECIDING: "two questions",
    "parity": "Graves's parity",
    "prefix-parity": "the parity of a prefix",
}
