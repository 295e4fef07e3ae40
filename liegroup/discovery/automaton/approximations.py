"""The other machines worth knowing: simpler ones, quotients, and the closest where none fits."""

import heapq
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations, islice

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse.csgraph import connected_components

from ..finite.description import describe
from ..finite.maps import distinct, orbits, permute
from ..queries import Queries, Word
from .classes import SHORT, Classes, Sample, Stopped
from .machine import NOT_A_NUMBER, Machine, Merged, least_machine, merge, numbered
from .table import ObservationTable
from .trials import Agreement

MAX_QUOTIENTS, _MAX_LISTED, _MAX_ORDER = 8, 6, 5000
_MAX_SCORED = 32
_MAX_CLASSES, _MAX_PAIRS, _NEAR_ONE = 256, 2**14, 0.85
_MAX_CONGRUENCES, _MAX_WORK, _WORK_A_TRY = 64, 2**21, 100
_Pair = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Approximation:
    """A machine that gives a part of what the model does.

    Attributes
    ----------
    machine, states
        The machine, and how many states it has.
    kind, name, order
        The group or monoid that its words generate. A monoid's order is None past 5,000.
    merged
        Sets of classes that it does not tell apart. It gives the first of a set, and any class in
        that set agrees with it. This is empty where it tells all classes apart.
    agreement, holds_to
        As in the report, and on the same sequences. Classes are not scored one by one.
    words, prefix, suffix, classes
        The report's.
    """

    machine: Machine
    states: int
    kind: str
    name: str | None
    order: int | None
    merged: Merged
    agreement: dict[int, float]
    holds_to: int
    words: tuple[Word, ...] = ()
    prefix: tuple[int, ...] = ()
    suffix: tuple[int, ...] = ()
    classes: tuple[int, ...] | None = None

    @classmethod
    def of(
        cls, machine: Machine, merged: Merged, scores: Agreement, queries: Queries
    ) -> "Approximation":
        """Name a machine's algebra, and add its scores and how the model was asked."""
        monoid = describe(machine.acting()[0], max_order=_MAX_ORDER)
        algebra = monoid.kind, monoid.name, monoid.order
        scored = merged, scores.measured, scores.holds_to
        return cls(machine, len(machine), *algebra, *scored, queries.words, **queries.prompt)

    @property
    def algebra(self) -> str:
        """The group's name, or else the kind and the order."""
        return self.name or f"a {self.kind}" + (f" of order {self.order:,}" if self.order else "")


def merging_quotients(machine: Machine) -> Iterator[tuple[Machine, Merged]]:
    """Yield the quotients that still tell some classes apart, each with the classes it merges."""
    seen, arrived = {machine.key}, np.unique(machine.transitions)
    labels, label = np.unique(machine.outputs[arrived], return_inverse=True)
    for blocks in Congruences(machine.transitions).search() if len(labels) > 2 else ():
        shows = np.zeros((blocks.max() + 1, len(labels)))
        shows[blocks[arrived], label] = 1
        # Classes that share a block are merged, and so are chains of those.
        merged = _sets(labels, connected_components(shows.T @ shows)[1])
        classes = merge(machine.outputs, merged)[machine.transitions]
        quotient = least_machine(machine.transitions, classes)
        if len(quotient) > 1 and quotient.key not in seen:
            seen.add(quotient.key)
            yield quotient, merged


def approximations(
    answer: Machine | None, met: Iterable[Machine], classes: Classes, sample: Sample
) -> tuple[Approximation, ...]:
    """Choose among the machines met. Without an answer, the closest comes first."""
    machines = sorted(met, key=len)
    machines = machines[:_MAX_SCORED] + machines[_MAX_SCORED:][-1:]
    scores = [(one, Agreement.of(one, sample)) for one in machines]
    kept: list[tuple[Machine, Merged, Agreement]] = []
    if answer is None:
        closest = scores[0]
        for one in scores:  # Further states must remove a tenth of the errors.
            closest = one if _error(one[1]) < 0.9 * _error(closest[1]) else closest
        kept.append((closest[0], (), closest[1]))
    whole = Agreement.of(answer or kept[0][0], sample)
    least, longest = np.inf, max(whole.shares)
    for machine, score in scores:
        fits = score.lasts_to >= min(SHORT, longest) and _error(score) < least / 2
        if len(machine) == 1:
            least = max(_error(score), 1e-9)
        elif fits:
            least = _error(score)
            if machine.key != (answer or kept[0][0]).key:
                kept.append((machine, (), score))
    hidden = answer is not None and len(np.unique(answer.outputs)) < len(answer)
    tried = merging_quotients(answer) if answer and (hidden or whole.lasts_to < longest) else ()
    for machine, merged in islice(tried, MAX_QUOTIENTS):
        score = Agreement.of(machine, sample, merged)
        if hidden or score.lasts_to > whole.lasts_to:
            kept.append((machine, merged, score))
    if max([whole.lasts_to, *(score.lasts_to for *_, score in kept)]) < longest:
        with suppress(Stopped):
            if merged := _steady_sets(sample):
                table = ObservationTable(classes, [], _MAX_CLASSES, merged=merged)
                table.close()
                score = Agreement.of(machine := table.vote(), sample, merged)
                new = all(machine.key != one.key for one, *_ in kept)
                if new and len(machine) > 1 and score.lasts_to > max(whole.lasts_to, SHORT - 1):
                    kept.insert(answer is None, (machine, merged, score))
    return tuple(Approximation.of(*one, classes.queries) for one in kept[:_MAX_LISTED])


def _error(scores: Agreement) -> float:
    """Average the error so that each doubling of the length counts alike."""
    lengths = np.array(list(scores.shares))
    return float(np.average(1 - np.array(list(scores.shares.values())), weights=1 / lengths))


def _sets(labels: np.ndarray, leaders: np.ndarray) -> Merged:
    sets = (tuple(labels[leaders == leader].tolist()) for leader in np.unique(leaders))
    return tuple(one for one in sets if len(one) > 1)


def _steady_sets(sample: Sample) -> Merged:
    """Find sets of classes such that the set follows from the next word and class without error.

    A function of the class that does so has a singular value of 1 in the table that counts each
    class against the next word and class, once that is centred and scaled by its margins.
    """
    valid = sample.given > NOT_A_NUMBER
    columns, rows = (part[-_MAX_PAIRS:] for part in np.nonzero((valid[:, 1:] & valid[:, :-1]).T))
    labels, before = np.unique(sample.given[rows, columns], return_inverse=True)
    if not 2 < len(labels) <= _MAX_CLASSES:
        return ()
    following = np.stack([sample.sequences[rows, columns + 1], sample.given[rows, columns + 1]])
    after = np.unique(following, axis=1, return_inverse=True)[1].ravel()
    counts = np.zeros((len(labels), after.max() + 1))
    np.add.at(counts, (before, after), 1)
    roots = np.sqrt(counts.sum(axis=1) / len(rows))
    scaled = counts / np.sqrt(counts.sum(axis=1))[:, None] / np.sqrt(counts.sum(axis=0))
    squares, vectors = np.linalg.eigh(scaled @ scaled.T - np.outer(roots, roots))
    places = vectors[:, squares > _NEAR_ONE**2] / roots[:, None]
    leaders = (np.linalg.norm(places[:, None] - places, axis=-1) < 1).argmax(axis=1)
    return _sets(labels, leaders) if leaders.any() else ()


class Congruences:
    """The ways to merge a machine's states that every word respects.

    >>> [one.tolist() for one in Congruences(np.array([[1], [2], [3], [4], [5], [0]])).search()]
    [[0, 1, 0, 1, 0, 1], [0, 1, 2, 0, 1, 2]]

    Each is reached from a finer one by merging two blocks, and then whatever blocks the words lead
    those two to (Hartmanis and Stearns 1966).
    """

    def __init__(self, transitions: np.ndarray) -> None:
        self.maps, self.work, self.rng = distinct(transitions.T), 0, np.random.default_rng(0)
        self.needed = [0]  # A few words usually force every merge that the others would.
        # Transitive permutations carry any pair of blocks to one that holds the first block.
        self.transitive = permute(self.maps) and not orbits(self.maps).any()

    def search(self) -> list[np.ndarray]:
        """List those that merge some states but not all, coarsest first, as each state's block.

        The search stops after a second or two of work. So a machine with very many congruences may
        have coarser ones than those listed.
        """
        finest = np.arange(self.maps.shape[1])
        found, tries = [finest], [self._tries(finest)]
        seen, queue = {finest.tobytes()}, [(0, 0)]
        # A partition waits in proportion to its size, so the coarse ones are exhausted first.
        while queue and self.work < _MAX_WORK:
            turn, number = heapq.heappop(queue)
            if (blocks := next(tries[number], None)) is None:
                continue
            heapq.heappush(queue, (turn + int(found[number].max()), number))
            if blocks.any() and blocks.tobytes() not in seen:
                seen.add(blocks.tobytes())
                heapq.heappush(queue, (int(blocks.max()), len(found)))
                found.append(blocks)
                tries.append(self._tries(blocks))
        return sorted(found[1:], key=lambda one: (one.max(), one.tolist()))[:_MAX_CONGRUENCES]

    def _tries(self, blocks: np.ndarray) -> Iterator[np.ndarray]:
        """Yield congruences above this one, among them all that lie directly above it."""
        members = np.unique(blocks, return_index=True)[1]
        count = len(members)
        if count == len(blocks):
            # Making the words commute finds a permutation's sign at once.
            some = self.maps[self.rng.permutation(len(self.maps))[:8]]
            pairs = (
                zip(a[b].tolist(), b[a].tolist(), strict=True) for a, b in combinations(some, 2)
            )
            yield self._merge(blocks, members, {pair for each in pairs for pair in each})
        for first in range(1 if self.transitive else count):
            for second in self.rng.permutation(np.arange(first + 1, count)).tolist():
                yield self._merge(blocks, members, [(first, second)])[blocks]

    def _merge(self, blocks: np.ndarray, members: np.ndarray, pairs: Iterable[_Pair]) -> np.ndarray:
        """Return each block's number in the least congruence that joins the pairs of blocks."""
        while True:
            moves = blocks[self.maps[self.needed][:, members]].tolist()
            sets, pending = DisjointSet(range(len(members))), list(pairs)
            for a, b in pending:
                if sets.merge(a, b):
                    if sets.n_subsets == 1:
                        break
                    pending += [(move[a], move[b]) for move in moves]
            self.work += _WORK_A_TRY + len(pending) + len(members) * len(moves) // 8
            if sets.n_subsets == 1:
                return np.zeros(len(members), int)
            roots = np.array([sets[block] for block in sets])
            after = roots[blocks][self.maps[:, members]]
            self.work += after.size // 50
            if not len(broken := np.flatnonzero((after != after[:, roots]).any(axis=1))):
                return numbered(roots)
            self.needed.append(int(self.rng.choice(broken)))
