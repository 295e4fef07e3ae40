"""The group whose table lies nearest to a table with errors.

A table is *isotopic* to a group if it is the group's table once its rows and its columns are
relabelled: T[a, b] = left[a] · right[b]. Then multiplying every answer by one element g only moves
whole rows. So each g is a permutation of the answers that maps the set of rows to itself.

Two rows give a rough guess at one such permutation, and all the other rows correct it by a vote.
A few of them generate the group. The search is a heuristic, but what it returns is always a
group's table, and the entries that differ from it are counted.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array

from .maps import inverse

_ROUNDS = 5
_MAX_FAILURES = 12


class Fit(NamedTuple):
    """The table ``group[left[a], right[b]]``, and in how many entries the given one differs."""

    group: np.ndarray
    left: np.ndarray
    right: np.ndarray
    differing: int

    @property
    def relabellings(self) -> int:
        """0 for the group itself, 1 if only its answers are relabelled, and else 2."""
        if (self.left != self.right).any():
            return 2
        return int((self.left != np.arange(len(self.left))).any())

    @property
    def log_chance(self) -> float:
        """The logarithm of a bound on the chance that a random table is as near such a one."""
        n, wrong = len(self.group), self.differing
        # There are n! ways to label a group, and as many for each relabelling.
        tables = (1 + self.relabellings) * math.lgamma(n + 1)
        places = math.lgamma(n * n + 1) - math.lgamma(wrong + 1) - math.lgamma(n * n - wrong + 1)
        return tables + places - (n * n - wrong) * math.log(n)


def associative_triples(table: np.ndarray) -> int:
    """Count the triples with (ab)c = a(bc). One that meets an entry of -1 does not count."""
    first, second = (np.pad(table, (0, 1), constant_values=-1).astype(np.int16) for _ in range(2))
    second[second < 0] = -2
    return sum(
        int(np.count_nonzero(first[row, :-1] == other.take(table)))
        for row, other in zip(table, second, strict=False)
    )


def repeats(table: np.ndarray) -> int:
    """Count entries that must change before no row, or no column, lacks an answer."""
    n, lines = len(table), np.arange(len(table))
    return max(int((_tally(line, table, n) == 0).sum()) for line in (lines[:, None], lines))


def exact_fit(table: np.ndarray) -> Fit | None:
    """Return the group that a Latin square is isotopic to, or None if there is none.

    Relabelling by one row and one column gives a table with an identity. By Albert's theorem, it
    is associative exactly when the square is isotopic to a group.
    """
    # If only the answers are relabelled, a row equal to its column belongs to a central element.
    # The identity, if there is one, needs no relabelling at all.
    central = (table == table.T).all(axis=1)
    unit = int(np.argmax(central * (1 + (table == np.arange(len(table))).all(axis=1))))
    left, right = table[:, unit], table[unit]
    group = table[np.ix_(inverse(left), inverse(right))]
    return Fit(group, left, right, 0) if associative_triples(group) == len(table) ** 3 else None


def near_fits(table: np.ndarray, rng: np.random.Generator) -> Iterator[Fit]:
    """Search once, and yield the group that was found as itself, and then relabelled."""
    n, known, lines = len(table), table >= 0, np.arange(len(table))
    # A model's favourite wrong answer would outvote the rest, so much repeated ones are left out.
    counts = (_tally(line, table, n)[line, table] for line in (lines[:, None], lines))
    if (group := _symmetries(np.where(np.maximum(*counts) > 2, -1, table), rng)) is None:
        return
    on_left = inverse(group)  # on_left[g, gh] = h
    on_right = inverse(np.ascontiguousarray(group.T))  # on_right[h, gh] = g

    def row_votes(right: np.ndarray) -> np.ndarray:
        return _tally(lines[:, None], np.where(known, on_right[right, table], -1), n)

    # With e as the identity, the same permutations give the product a e⁻¹ b.
    unit = row_votes(lines)[group, lines[:, None]].sum(axis=0).argmax()
    plain = group[on_right[unit]]
    yield Fit(plain, lines, lines, int((plain != table).sum()))

    starts = (row_votes(table[row]) for row in rng.permutation(n)[:8])
    votes = max(starts, key=lambda votes: votes.max(axis=1).sum())
    for _ in range(2):
        left = _match(votes)
        right = _match(_tally(lines, np.where(known, on_left[left[:, None], table], -1), n))
        votes = row_votes(right)
    square = group[np.ix_(left, right)]
    if (square != plain).any() and (fit := exact_fit(square)):
        yield fit._replace(differing=int((square != table).sum()))


def _symmetries(table: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """Return a group's table with identity 0, whose rows nearly map the table's rows to rows."""
    n, failures = len(table), 0
    generators: list[np.ndarray] = []
    found = {0: np.arange(n)}
    while len(found) < n:
        first, second = table[rng.choice(n, size=2, replace=False)]
        guess = _corrected(table, _move(first, second))
        if guess[0] not in found and (larger := _generate([*generators, guess])):
            generators, found = [*generators, guess], larger
        elif (failures := failures + 1) > _MAX_FAILURES:
            return None
    return np.array([found[element] for element in range(n)])


def _corrected(table: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """Pair each row with the one that a permutation of the answers maps it to, and vote again."""
    n, (rows, columns) = len(table), np.nonzero(table >= 0)

    def marks(answers: np.ndarray) -> csr_array:
        return csr_array((np.ones(len(rows)), (rows, columns * n + answers)), shape=(n, n * n))

    answers = table[rows, columns]
    targets = marks(answers).T.tocsr()
    for _ in range(_ROUNDS):
        partners = _match((marks(guess[answers]) @ targets).toarray())
        before, guess = guess, _move(table, table[partners])
        if (before == guess).all():
            break
    return guess


def _generate(permutations: list[np.ndarray]) -> dict[int, np.ndarray] | None:
    """List a group by its elements' images of 0, or return None if two have the same."""
    queue = [np.arange(len(permutations[0]))]
    found = {0: queue[0]}
    for element in queue:
        for product in (permutation[element] for permutation in permutations):
            if (known := found.setdefault(int(product[0]), product)) is product:
                queue.append(product)
            elif (known != product).any():
                return None
    return found


def _tally(first: np.ndarray, second: np.ndarray, n: int) -> np.ndarray:
    """Count each pair of values that are not negative, as (n, n)."""
    pairs = (first * n + second)[(first >= 0) & (second >= 0)]
    return np.bincount(pairs, minlength=n * n).reshape(n, n)


def _move(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Best map one list of answers to another. Like an element of a group, the map fixes none."""
    votes = _tally(first, second, len(first))
    np.fill_diagonal(votes, -first.size)
    return _match(votes)


def _match(votes: np.ndarray) -> np.ndarray:
    """Return the permutation with the most votes."""
    return linear_sum_assignment(votes, maximize=True)[1]
