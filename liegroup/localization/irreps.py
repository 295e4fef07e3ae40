"""The real irreducible representations of a permutation group, with no character table.

Take a random function f of the conjugacy class, with f(g) = f(g⁻¹). The eigenspaces of the matrix
f(a⁻¹b) are the isotypic components: each holds all the copies of one real irrep.
"""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import qr

from ..discovery.finite.naming import ListedGroup

MAX_ORDER = 2048
_TYPES = {1: ("real", 1), 0: ("complex", 2), -1: ("quaternionic", 4)}


@dataclass
class Component:
    """One irrep. ``action[g]`` acts on rows, and ``onto.T @ onto`` projects functions of states."""

    type: str
    characters: np.ndarray
    action: np.ndarray
    onto: np.ndarray
    name: str | None = None
    label: str = ""


class Group(ListedGroup):
    """The group that permutations shaped (words, states) generate. Element 0 is the identity.

    ``table[a, b]`` is a and then b, ``words`` holds each word's element, and ``states`` where each
    element takes state 0. ``components`` lists the irreps in the states' action, but for the
    trivial one. An ``OverflowError`` says that the order is above ``MAX_ORDER``.
    """

    def __init__(self, maps: np.ndarray, name: str | None) -> None:
        self.table, self.words, self.states = table, _, _ = _listed(maps)
        super().__init__(len(table), lambda first, second: table[first, second])
        self.inverse = table.argmin(axis=1)
        weights = np.full(len(table), (maps.shape[1] / len(table)) ** 0.5)
        lift = sparse.csr_array((weights, (self.states, self.all)))
        rng, spaces = np.random.default_rng(0), list[np.ndarray]()
        merged = np.minimum(self.classes, self.classes[self.inverse])
        while len(spaces) != len(np.unique(merged)):  # Two eigenvalues could fall together.
            spaces = _eigenspaces(rng.normal(size=len(table))[merged][table[self.inverse]])
        # This commutes with the action, so each of its eigenspaces is one copy of an irrep.
        splitter = rng.normal(size=len(table))[table[:, self.inverse]]
        found = [self._component(one, (lift @ one).T, splitter) for one in spaces]
        found.sort(key=lambda one: (one.characters[0], *-one.characters))
        self.generator = self._name(found, name or "")
        seen = Counter[int]()
        for one in found:
            seen[size := round(one.characters[0])] += 1
            one.label = one.name or f"dimension {size}, no. {seen[size]}"
        self.components = [one for one in found[1:] if np.square(one.onto).sum() > 0.5]

    def _component(self, space: np.ndarray, onto: np.ndarray, splitter: np.ndarray) -> Component:
        row = space @ space[0]  # A multiple of the character.
        kind, norm = _TYPES[int(np.sign(row[self.table.diagonal()].sum().round(3)))]
        size = round((space.shape[1] * norm) ** 0.5)
        if size < space.shape[1]:
            inside = space.T @ splitter @ space
            space = space @ np.linalg.eigh(inside + inside.T)[1][:, :size]
        rows = qr(space.T, mode="r", pivoting=True)[1][:size]
        action = np.linalg.inv(space[rows]) @ space[self.table[rows].T]
        characters = (row[self.leaders] * len(row) * norm / size).round(6) + 0.0
        return Component(kind, characters, action, onto)

    def _name(self, found: list[Component], name: str) -> int | None:
        """Give the names that are certain. Return the word from which frequencies are counted."""
        if not (family := re.fullmatch(r"([SACD])(\d+)", "S2" if name == "C2" else name)):
            return None
        letter, n = family[1], int(family[2])
        turns = np.flatnonzero((self.orders[self.words] == n) & (letter in "CD"))
        odd = (found[:2][-1].characters < 0) & (self.orders[self.leaders] == 2)
        for one in found[1:]:
            size = round(one.characters[0])
            if len(turns) and (letter == "C" or size == 2):
                cosine = np.trace(one.action[self.words[turns[0]]]) / size
                one.name = f"frequency {round(n * np.arccos(cosine.clip(-1, 1)) / (2 * np.pi))}"
            elif letter == "S" and size == 1:
                one.name = "sign"
            elif letter in "SA" and size == n - 1 and n != 6:  # S6 and A6 have two such actions.
                plain = letter == "A" or one.characters[odd].max() == n - 3
                one.name = "standard" if plain else "standard ⊗ sign"
        return int(turns[0]) if len(turns) else None

    def coordinates(self, one: Component, means: np.ndarray) -> np.ndarray:
        """Return each state's place in the copy of an irrep that holds most of ``means``."""
        order, size, _ = one.action.shape
        weights = (one.action.reshape(order, -1).T @ means[self.states]).reshape(size, -1)
        places = np.empty((len(means), size))
        places[self.states] = np.linalg.eigh(weights @ weights.T)[1][:, -1] @ one.action
        return places


def _eigenspaces(matrix: np.ndarray) -> list[np.ndarray]:
    values, vectors = np.linalg.eigh(matrix)
    return np.split(vectors, np.flatnonzero(np.diff(values) > 1e-6) + 1, axis=1)


def _listed(maps: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the group's table, each word's element, and where each element takes state 0."""
    maps, elements = maps.astype(np.int16), [np.arange(maps.shape[1], dtype=np.int16)]
    numbers, generators, steps = {elements[0].tobytes(): 0}, [], []
    for word in maps:
        if word.tobytes() in numbers:
            continue
        generators.append(word)
        for at, element in enumerate(elements):  # The list grows on the way.
            for which, generator in enumerate(generators):
                if (key := generator[element].tobytes()) not in numbers:
                    numbers[key] = len(elements)
                    elements.append(generator[element])
                    steps.append((at, which))
            if len(elements) > MAX_ORDER:
                raise OverflowError
    times = np.array([[numbers[by[one].tobytes()] for one in elements] for by in generators])
    columns = [np.arange(len(elements))]
    for at, which in steps:
        columns.append(times[which, columns[at]])
    words = np.array([numbers[word.tobytes()] for word in maps])
    return np.stack(columns, axis=1), words, np.array([one[0] for one in elements], np.int64)
