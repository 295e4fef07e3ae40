"""Finding a model's machine: exactly if possible, and otherwise through its errors."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace

import numpy as np

from ...display import percent
from .classes import SHORTEST, Classes, Stopped
from .machine import Machine, Words, is_moving_group, prefixes
from .table import Table, TooDeep
from .trials import Trial, shortest_listed, try_machine

MOST_ERROR = 0.1
"""A machine holds where it gets at most this share of the model's classes wrong."""

_MOST_OF_BASELINE = 0.25
_MOST_LASTING = 0.2
_BRIEF_SEARCH = 1_500_000
# How many suffixes, how long, and the share of a row that may differ. Each is finer than the last.
_TOLERANT_TABLES = ((8, 2, 0.35), (24, 3, 0.2), (160, 1, 0.15), (64, 6, 0.11))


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
        try:
            return self._exactly()
        except TooDeep:
            raise
        except Stopped as stop:
            return self._tolerantly(str(stop))

    def _table(self, count: int, length: int, tolerance: float = 0.0) -> Table:
        words = self.classes.words
        suffixes = self.rng.integers(words, size=(count, length))
        suffixes[:, 0] = np.resize(self.rng.permutation(words), count)
        return Table(
            self.classes,
            np.unique(suffixes, axis=0),
            max_states=self.max_states,
            max_length=self.max_length,
            tolerance=tolerance,
        )

    def _length_for(self, machine: Machine, table: Table) -> int:
        """Return a length at which a machine that only memorises short sequences would fail."""
        depth = max(len(found[0]) for found in prefixes(machine.transitions).values())
        return max(SHORTEST, self.classes.longest(2 * depth + 4), table.longest)

    def _exactly(self) -> Found:
        """Learn from short sequences, then go on from any disagreement on longer ones."""
        table = self._table(3, 3)
        fits = [self._fit(table)]
        allowance = _BRIEF_SEARCH + self.classes.queries.read
        try:
            # A machine of one state explains nothing, so the search goes on in full.
            with self.classes.briefly(allowance) if len(fits[0].machine) > 1 else nullcontext():
                while wrong := fits[-1].wrong:
                    if len(wrong) > self.max_length:
                        raise Stopped(f"that needs sequences past max_length={self.max_length:,}")
                    table.refine(wrong)
                    fits.append(self._fit(table))
        except Stopped as stop:
            if not (plain := [fit for fit in fits if len(fit.machine) > 1]):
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
        note = (
            f"A machine of {len(first.machine):,} states fits short sequences. "
            f"The other states first showed after {len(first.wrong or ())} words."
        )
        return replace(last, notes=(note,))

    def _fit(self, table: Table) -> Found:
        """Refine the table until its machine makes no error at its own length."""
        before = 0
        while True:
            machine = table.close()
            if len(table.access) == before:
                raise Stopped("the model gave one sequence different classes in different calls")
            before = len(table.access)
            self.tick(len(machine))
            length = self._length_for(machine, table)
            wrong = self._first_wrong(machine, length, length)
            if wrong is None:
                wrong = shortest_listed(machine, self.classes)
            if wrong is None:
                with self.classes.briefly(2**62):
                    wrong = self._first_wrong(machine, 2 * length, scored_length(length))
                if wrong is None or len(wrong) > length:
                    return Found(machine, length, wrong)
            table.refine(wrong)

    def _first_wrong(self, machine: Machine, shortest: int, longest: int) -> Words | None:
        length, longest = (
            SHORTEST if shortest == longest else shortest,
            self.classes.longest(longest),
        )
        while True:
            wrong = try_machine(machine, self.classes, min(length, longest), self.rng).wrong
            if wrong or length >= longest:
                return wrong
            length *= 2

    def _tolerantly(self, reason: str) -> Found:
        """Try ever finer tables that allow for errors, until one is no better than the last."""
        best: tuple[Found, Trial] | None = None
        closest: tuple[Found, Trial] | None = None
        with suppress(Stopped):
            for count, length, tolerance in _TOLERANT_TABLES:
                with self.classes.briefly(_BRIEF_SEARCH) if best else nullcontext():
                    found, trial = self._approximate(self._table(count, length, tolerance))
                if best and trial.error > 0.75 * best[1].error:
                    break
                if not _fault(found, trial):
                    best = found, trial
                if closest is None or trial.error < closest[1].error:
                    closest = found, trial
        if best:
            note = (
                f"No machine fits exactly. This one differs from the model on "
                f"{percent(best[1].error)} of the classes up to length {best[0].length}."
            )
            return replace(best[0], notes=(note,))
        if closest:
            found, trial = closest
            states = f"{len(found.machine):,} state{'s' * (len(found.machine) > 1)}"
            reason += (
                f". The closest machine, of {states}, agrees on {percent(1 - trial.error)} of the "
                f"classes, and the commonest class alone on {percent(1 - trial.baseline)}. "
                f"{_fault(found, trial)}"
            )
        raise Stopped(reason)

    def _approximate(self, table: Table) -> tuple[Found, Trial]:
        machine = table.close()
        self.tick(len(machine))
        length = self._length_for(machine, table)
        trial = try_machine(machine, self.classes, length, self.rng)
        wrong = shortest_listed(machine, self.classes) or trial.wrong
        return Found(machine, length, wrong), trial


def _fault(found: Found, trial: Trial) -> str | None:
    """Say why a machine with errors is no finding, or return None if it is one."""
    if len(found.machine) == 1 or trial.error > _MOST_OF_BASELINE * trial.baseline:
        return "That is too little gain to count"
    if trial.error > MOST_ERROR:
        return f"A machine must reach {percent(1 - MOST_ERROR)}"
    # Any fading or counting memory can be cut off to give a monoid, but never to give a group.
    if not found.is_group and trial.lasting > _MOST_LASTING:
        return "Its errors come in runs, so the model remembers something that it does not"
    return None
