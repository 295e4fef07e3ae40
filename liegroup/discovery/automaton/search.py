"""Finding a model's machine: exactly if possible, and otherwise through its errors."""

import math
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from rnnscope_core.results import percent

from .machine import SHORTEST, Classes, Machine, Stopped, Words, is_moving_group, prefixes
from .table import ObservationTable, TooDeep, too_many

_WORDS_A_TRIAL = 2**14
_WORDS_A_SCORE = 2**16
_MAX_LISTED = 2**11
MAX_ERROR = 0.1
"""A machine holds where it gets at most this share of the model's classes wrong."""
_MAX_OF_BASELINE = 0.25
_LASTING_SLACK = 0.04
_BRIEF_SEARCH = 1_000_000
_ROUNDS = 8
_RARE = 0.001
# How many suffixes, how long, and the share of a row that may differ. Each is finer than the last.
_TOLERANT_TABLES = ((8, 2, 0.35), (24, 3, 0.22), (160, 1, 0.15), (96, 10, 0.1))


@dataclass(frozen=True)
class MachineCheck:
    """How a machine fared on varied sequences.

    ``error`` is the share of classes that it got wrong, and ``baseline`` the same for always
    giving the commonest class. ``lasting`` is the share of errors that another follows at once.
    ``wrong`` is the shortest sequence that it got wrong.
    """

    error: float
    baseline: float
    lasting: float
    wrong: Words | None


def try_machine(
    machine: Machine, classes: Classes, length: int, rng: np.random.Generator
) -> MachineCheck:
    """Compare the two on sequences of this length that reach rare states as well as usual ones."""
    count = max(64, _WORDS_A_TRIAL // length)
    sequences = _varied(machine, count, length, rng)
    if classes.queries.is_causal or length <= 16:
        parts = [(sequences, length)]
    else:  # Each position costs a call, so each part of the sequences is read at a few.
        stops = np.linspace(length // 2 + 1, length, 8).astype(int)
        parts = [(sequences[part::8, :stop], 4) for part, stop in enumerate(stops)]
    given = [classes.ending(part, kept) for part, kept in parts]
    misses, wrong = [], None
    for (part, kept), seen in zip(parts, given, strict=True):
        misses.append(machine.outputs[machine.run(part)[:, -kept:]] != seen)
        if wrong is None and misses[-1].any():
            column = int(misses[-1].any(0).argmax())
            row = misses[-1][:, column].argmax()
            wrong = tuple(part[row, : part.shape[1] - kept + column + 1].tolist())
    missed = np.vstack(misses)
    lasting = (missed[:, 1:] & missed[:, :-1]).sum() / max(1, missed[:, :-1].sum())
    return MachineCheck(
        float(missed.mean()), 1 - _commonest(np.vstack(given)), float(lasting), wrong
    )


def shortest_listed(machine: Machine, classes: Classes) -> Words | None:
    """Try every sequence of each length while they are few, and return the first that fails."""
    for length in range(1, 9):
        if classes.words**length > _MAX_LISTED and length > 1:
            break
        sequences = np.array(list(product(range(classes.words), repeat=length)))
        missed = machine.outputs[machine.run(sequences)[:, -1]] != classes.ending(sequences, 1).T[0]
        if missed.any():
            return tuple(sequences[missed.argmax()].tolist())
    return None


@dataclass(frozen=True)
class Agreement:
    """A machine's agreement by length, and the shortest sequence that it got wrong."""

    agreement: dict[int, float]
    baseline: dict[int, float]
    sequences: dict[int, int]
    wrong: Words | None


def score(machine: Machine, classes: Classes, longest: int, rng: np.random.Generator) -> Agreement:
    """Compare the last class on fresh, uniformly random sequences, doubling their length."""
    agreement, baseline, counts, wrong = {}, {}, {}, None
    lengths = sorted({min(2**power, longest) for power in range(longest.bit_length() + 1)})
    spare = (classes.max_queries - classes.queries.asked) // len(lengths)
    if spare < 16:
        raise Stopped(f"scoring needs more than max_queries={classes.max_queries:,} sequences")
    for length in lengths:
        counts[length] = min(spare, 1024, max(128, _WORDS_A_SCORE // length))
        sequences = rng.integers(classes.words, size=(counts[length], length))
        given = classes.ending(sequences, 1)[:, 0]
        right = machine.outputs[machine.run(sequences)[:, -1]] == given
        agreement[length], baseline[length] = float(right.mean()), _commonest(given)
        if wrong is None and not right.all():
            wrong = tuple(sequences[right.argmin()].tolist())
    return Agreement(agreement, baseline, counts, wrong)


def _commonest(given: np.ndarray) -> float:
    return float(np.unique(given, return_counts=True)[1].max() / given.size)


def _varied(machine: Machine, count: int, length: int, rng: np.random.Generator) -> np.ndarray:
    """Draw uniform, lopsided and periodic sequences, and runs. Half first go to some state."""
    states, words = machine.transitions.shape
    if length <= 32:  # Short trials are cheap enough to take most edges of a large machine.
        count = max(count, min(2 * states * words, 4 * count))
    rows, positions = np.arange(count)[:, None], np.arange(length)
    uniform = rng.integers(words, size=(count, length))
    favourites = rng.permutation(max(count, words))[:count, None] % words
    lopsided = np.where(rng.random((count, length)) < rng.random((count, 1)), favourites, uniform)
    periodic = uniform[rows, positions % rng.integers(2, 5, size=(count, 1))]
    cut = rng.integers(length * 3 // 2, size=(count, 1))
    runs = np.where(positions < cut, favourites, uniform[:, :1])
    kinds = rng.choice(4, size=(count, 1), p=(0.4, 0.2, 0.1, 0.3))
    sequences = np.choose(kinds, [uniform, lopsided, periodic, runs])
    access = [found[0] for found in prefixes(machine.transitions).values()]
    for row, edge in zip(range(count // 2), np.resize(rng.permutation(states * words), count)):  # noqa: B905
        head = (*access[edge // words], edge % words)[:length]
        sequences[row, len(head) :] = sequences[row, : length - len(head)].copy()
        sequences[row, : len(head)] = head
    return sequences


class _Stalled(Stopped):
    """Several refinements in a row have not given an exact machine."""


def scored_length(learning_length: int) -> int:
    """Return the length up to which a machine is held against the model."""
    return max(256, 16 * learning_length)


@dataclass(frozen=True)
class Found:
    """A machine, the length that it was learned at, and the shortest sequence it gets wrong."""

    machine: Machine
    length: int
    wrong: Words | None = None
    notes: tuple[str, ...] = ()

    @property
    def is_group(self) -> bool:
        """Whether the words generate a group other than the trivial one."""
        return is_moving_group(self.machine.acting()[0])

    @property
    def outlasts_its_depth(self) -> bool:
        """Whether it holds for longer than a counter or a fading memory that was cut off would."""
        lasts = self.wrong is None or len(self.wrong) > 4 * (self.machine.depth + 1)
        return self.is_group or (lasts and len(self.machine) > 1)


@dataclass
class Search:
    """One search for a machine. ``tick`` is told how many states the latest attempt has."""

    classes: Classes
    rng: np.random.Generator
    max_states: int
    max_length: int
    tick: Callable[[int], None]

    def run(self) -> Found:
        """Return the machine, or raise ``Stopped`` with the reason that there is none."""
        table = self._table(3, 3)
        try:
            return self._exactly(table, _ROUNDS)
        except TooDeep:
            raise
        except Stopped as stop:
            reason, stalled = str(stop), isinstance(stop, _Stalled)
        found, closest = self._tolerantly()
        # Errors add states without end. So a far smaller machine shows that they were errors.
        if stalled and not (found and 4 * len(found.machine) <= len(table.access)):
            try:
                with self.classes.briefly(_BRIEF_SEARCH * (1 if found else 2)):
                    return self._exactly(table, self.max_states)
            except Stopped as stop:
                reason = str(stop)
        if found is None:
            raise Stopped(reason + closest)
        return found

    def _suffixes(self, count: int, length: int) -> np.ndarray:
        """Draw distinct suffixes that start with every word in turn, longer where words are few."""
        words = self.classes.words
        length = max(length, math.ceil(math.log(count, max(2, words))))
        suffixes = self.rng.integers(words, size=(count, length))
        suffixes[:, 0] = np.resize(self.rng.permutation(words), count)
        return np.unique(suffixes, axis=0)

    def _table(self, count: int, length: int, tolerance: float = 0.0) -> ObservationTable:
        return ObservationTable(
            self.classes,
            self._suffixes(count, length),
            max_states=self.max_states,
            max_length=self.max_length,
            tolerance=tolerance,
        )

    def _checked(self, machine: Machine) -> Machine:
        if len(machine) > self.max_states:
            raise too_many(self.max_states)
        self.tick(len(machine))
        return machine

    def _length_for(self, machine: Machine, table: ObservationTable) -> int:
        """Return a length at which a machine that only memorises short sequences would fail."""
        return max(SHORTEST, self.classes.longest(2 * machine.depth + 4), table.longest)

    def _exactly(self, table: ObservationTable, rounds: int) -> Found:
        """Learn from short sequences, then go on from any disagreement on longer ones."""
        fits = [self._fit(table, rounds)]
        allowance = _BRIEF_SEARCH + min(self.classes.queries.read, 2 * _BRIEF_SEARCH)
        try:
            # A machine of one state explains nothing, so the search beyond it is longer.
            with self.classes.briefly(allowance * (1 if len(fits[0].machine) > 1 else 2)):
                while wrong := fits[-1].wrong:
                    if len(wrong) > self.max_length:
                        raise Stopped(f"that needs sequences past max_length={self.max_length:,}")
                    table.refine(wrong)
                    fits.append(self._fit(table, rounds))
        except Stopped as stop:
            if not (plain := [fit for fit in fits if fit.outlasts_its_depth]):
                raise
            groups = [fit for fit in plain if fit.is_group]
            note = f"No exact machine was found for longer sequences: {stop}."
            return replace(groups[-1] if groups else plain[0], notes=(note,))
        first, last = fits[0], fits[-1]
        if first is last or len(first.machine) == 1:
            return last
        if last.machine.recurring()[1] >= SHORTEST:
            note = "The model changes its rule at a fixed position. This is its rule before that."
            return replace(first, notes=(note,))
        if first.outlasts_its_depth and self._rarely_differ(first.machine, last.machine):
            note = (
                f"The model leaves this machine on rare sequences. With those, it has an exact "
                f"machine of {len(last.machine):,} states."
            )
            return replace(first, notes=(note,))
        note = (
            f"A machine of {len(first.machine):,} states fits short sequences. "
            f"The other states first showed after {len(first.wrong or ())} words."
        )
        return replace(last, notes=(note,))

    def _rarely_differ(self, small: Machine, large: Machine) -> bool:
        """Tell whether the larger machine's further states are only a network's rare slips."""
        sequences = self.rng.integers(self.classes.words, size=(256, scored_length(0)))
        classes = (machine.outputs[machine.run(sequences)] for machine in (small, large))
        return bool(np.not_equal(*classes).mean() <= _RARE)

    def _fit(self, table: ObservationTable, rounds: int) -> Found:
        """Refine the table until its machine makes no error at its own length."""
        before = 0
        for done in range(rounds):
            machine = self._checked(table.close())
            if len(table.access) == before:
                raise Stopped("the model gave one sequence different classes in different calls")
            before, length = len(table.access), self._length_for(machine, table)
            wrong = self._first_wrong(machine, SHORTEST, length)
            wrong = wrong or shortest_listed(machine, self.classes)
            if wrong is None:
                with self.classes.briefly(math.inf):
                    wrong = self._first_wrong(machine, 2 * length, scored_length(length))
                if wrong is None or len(wrong) > length:
                    return Found(machine, length, wrong)
            table.refine(wrong)
            if done and len(machine) * self.classes.words > 256:
                table.suffixes.append(self._suffixes(4, 6))  # A round is dear, so do more in it.
        raise _Stalled("each refinement left new disagreements")

    def _first_wrong(self, machine: Machine, length: int, longest: int) -> Words | None:
        """Try sequences of doubling length, until the machine gets one wrong."""
        longest = self.classes.longest(longest)
        while True:
            wrong = try_machine(machine, self.classes, min(length, longest), self.rng).wrong
            if wrong or length >= longest:
                return wrong
            length *= 2

    def _tolerantly(self) -> tuple[Found | None, str]:
        """Try ever finer tables that allow for errors. Failing that, describe the closest."""
        tried: list[tuple[Found, MachineCheck]] = []
        best: Found | None = None
        least = math.inf
        with suppress(Stopped):
            for count, length, tolerance in _TOLERANT_TABLES:
                with self.classes.briefly(_BRIEF_SEARCH) if best else nullcontext():
                    found, trial = self._approximate(self._table(count, length, tolerance))
                tried.append((found, trial))
                if best and len(best.machine) == len(found.machine):
                    break
                if not _fault(found, trial) and trial.error < 0.75 * least:
                    best, least = found, trial.error
        if best or not tried:
            return best, ""
        found, trial = min(tried, key=lambda one: one[1].error)
        states = f"{len(found.machine):,} state{'s' * (len(found.machine) > 1)}"
        return None, (
            f". The closest machine, of {states}, agrees on {percent(1 - trial.error)} of the "
            f"classes, and the commonest class alone on {percent(1 - trial.baseline)}. "
            f"{_fault(found, trial)}"
        )

    def _approximate(self, table: ObservationTable) -> tuple[Found, MachineCheck]:
        machine = table.close()
        trial = try_machine(machine, self.classes, SHORTEST, self.rng)
        if trial.error < 0.6 * trial.baseline:  # Voting is dear, and cannot mend a hopeless one.
            machine = table.vote()
        found = Found(machine, self._length_for(self._checked(machine), table))
        # A group may drift. A monoid that drifts may only lack states, so it must last.
        length = found.length if found.is_group else self.classes.longest(max(64, 4 * found.length))
        trial = try_machine(machine, self.classes, length, self.rng)
        wrong = min(
            filter(None, [shortest_listed(machine, self.classes), trial.wrong]),
            key=len,
            default=None,
        )
        note = (
            f"No exact machine was found. This one differs from the model on "
            f"{percent(trial.error)} of the classes in varied sequences of length {length:,}."
        )
        return replace(found, wrong=wrong, notes=(note,) if wrong else ()), trial


def _fault(found: Found, trial: MachineCheck) -> str | None:
    """Say why a machine with errors is no finding, or return None if it is one."""
    if len(found.machine) == 1 or trial.error > _MAX_OF_BASELINE * trial.baseline:
        return "That is too little gain to count"
    if trial.error > MAX_ERROR:
        return f"A machine must reach {percent(1 - MAX_ERROR)}"
    # Any fading or counting memory can be cut off to give a monoid, but never to give a group.
    if not found.is_group and trial.lasting > trial.error + _LASTING_SLACK:
        return "Its errors come in runs, so the model remembers something that it does not"
    return None
