"""The other machines worth knowing: simpler ones, quotients, and the closest where none fits."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from ..finite import describe, quotients
from ..queries import Queries
from .classes import SHORT, Classes, Sample, Stopped
from .machine import NOT_A_NUMBER, Machine, Merged, least_machine, merge
from .table import ObservationTable
from .trials import Agreement

MAX_QUOTIENTS, _MAX_LISTED, _MAX_ORDER = 8, 6, 5000
_MAX_SCORED = 32
_MAX_CLASSES, _MAX_PAIRS, _NEAR_ONE = 256, 2**14, 0.85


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
    words: tuple[Any, ...] = ()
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
    for blocks in quotients(machine.transitions) if len(labels) > 2 else ():
        shows = np.zeros((blocks.max() + 1, len(labels)))
        shows[blocks[arrived], label] = 1
        linked = shows.T @ shows > 0  # Classes that share a block, and then chains of those.
        for _ in range(len(labels).bit_length()):
            linked = (1.0 * linked) @ linked > 0
        merged = _sets(labels, linked.argmax(axis=1))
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
