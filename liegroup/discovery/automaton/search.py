"""Finding a model's machine: exactly if possible, and otherwise through its errors."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rnnscope_core.results import percent

from ..finite.description import describe
from . import trials
from .classes import SHORT, Classes, Sample, Spent, Stopped
from .machine import Machine, Words, least_machine
from .table import ObservationTable, too_deep, too_many
from .trials import MAX_ERROR, ByClass

_MAX_OF_BASELINE, _LASTING_SLACK, _RARE = 0.25, 0.04, 0.01
_MIN_EVIDENCE = 24
_FIRST_WORDS = 2**17
USUAL_QUERIES = 5_000_000
_MAX_EDGES, _FEW_EDGES = 4096, 512
_MAX_JUDGED = 8
# How many suffixes, how long, and the share of a row that may differ. Each is finer than the last.
_TOLERANT_TABLES = ((8, 2, 0.35), (24, 3, 0.22), (160, 1, 0.15), (96, 10, 0.1))


class Judged(NamedTuple):
    """How a machine fared on varied sequences. ``fault`` says why it is no finding."""

    machine: Machine
    sample: Sample
    fault: str | None


@dataclass
class Search:
    """One search for a machine. ``tick`` is told how many states the latest attempt has.

    ``met`` holds every machine that was proposed, ``reason`` says why the exact search ended, and
    ``scores`` holds those of an exact machine.
    """

    classes: Classes
    rng: np.random.Generator
    max_states: int
    tick: Callable[[int], None]
    own: Sequence[Words] = ()
    exact: bool = False
    reason: str = ""
    scores: tuple[Sample, ByClass] | None = None
    own_sample: Sample | None = None
    met: dict[bytes, Machine] = field(default_factory=dict)
    judged: dict[bytes, Judged] = field(default_factory=dict)

    def run(self) -> Machine | None:
        """Return the exact machine, or else the best that passes the rules for an inexact one."""
        classes, words = self.classes, self.classes.words
        self._meet(least_machine(np.zeros((1, words), int), np.full((1, words), classes.commonest)))
        with suppress(Stopped), classes.within(1 / 3):
            if count := classes.afford(len(self.own), max(map(len, self.own), default=0), 0.9):
                self.own_sample = classes.ask_ends(self.own[:count])
        with suppress(Stopped), classes.within(1 / 4):
            self._by_own_class()
        table = self._table()
        effort = max(classes.max_queries, USUAL_QUERIES)
        for first in (True, False):
            best = self._best()
            # Errors add states without end, so the search beyond an answer with errors is brief.
            errs = best is not None and classes.known_wrong(best) is not None
            if best and errs:
                most = max(_MAX_EDGES * effort // USUAL_QUERIES // words, len(best) * 5 // 4)
                table.max_states = min(self.max_states, most)
            allowed = _FIRST_WORDS if first else effort // (6 if errs else 2)
            if errs and not first and table.refined > 3:
                allowed = min(allowed, effort * words // 80)
            if best and not errs:  # Enough to fill the table of a large machine that looks right.
                allowed += 64 * best.transitions.size
            try:
                with classes.within(0.7 if first else 0.5, allowed):
                    return self._exactly(table)
            except Stopped as stop:
                self.reason, paused = str(stop), isinstance(stop, Spent)
                if table.max_states < self.max_states and len(table.access) >= table.max_states:
                    self.reason = f"refining the machine led past {table.max_states:,} states"
            with suppress(Stopped), classes.within(1 / 3):
                self._judge_all()
                if first:
                    self._tolerantly()
            if not paused:
                break
        return self._best()

    def length_for(self, machine: Machine) -> int:
        """Return a length at which a machine that only memorises short sequences would fail."""
        return self.classes.longest(max(SHORT, 2 * machine.depth + 4))

    def _meet(self, machine: Machine) -> Machine:
        if len(machine) > self.max_states:
            raise too_many(self.max_states)
        self.tick(len(machine))
        return self.met.setdefault(machine.key, machine)

    def _suffixes(self, count: int, length: int) -> np.ndarray:
        """Draw distinct suffixes that start with every word in turn, longer where words are few."""
        words = self.classes.words
        length = max(length, math.ceil(math.log(count, max(2, words))))
        suffixes = self.rng.integers(words, size=(count, length))
        suffixes[:, 0] = np.resize(self.rng.permutation(words), count)
        return np.unique(suffixes[:, : max(1, self.classes.limit // 2)], axis=0)

    def _table(self) -> ObservationTable:
        scarce = self.classes.afford(2**12, SHORT, 1) < 2**12
        first = self._suffixes(1 if scarce else 3, 3 if self.classes.causal else 1)
        return ObservationTable(self.classes, [first], self.max_states)

    def _by_own_class(self) -> None:
        """Try the cheapest guess: that the class is the whole state."""
        table = ObservationTable(self.classes, [], self.max_states)
        machine = self._meet(table.close())
        self._judge(machine)
        if self.classes.known_wrong(machine):
            self._judge(self._meet(table.vote()))

    def _exactly(self, table: ObservationTable) -> Machine:
        """Refine the table until no disagreement is left, and a second search agrees."""
        classes, before, read = self.classes, 0, self.classes.read
        while True:
            machine = self._meet(table.close())
            if len(table.access) == before:
                raise Stopped("its classes vary between calls, or the search needs longer inputs")
            if not classes.known_wrong(machine) and not self._sought(machine):
                # Any counter or fading memory can be cut off at the limit, and give a monoid.
                if not (machine.is_group or self._lasts(machine)):
                    raise too_deep(machine.depth)
                if self._confirmed(machine, 2 * (classes.read - read) + 2**20):
                    return self._unless_it_changes_rule(machine)
            if not (known := classes.known_wrong(machine)):
                raise Stopped(f"a second search did not confirm a machine of {in_states(machine)}")
            table.refine(known[0])
            if before and len(machine) * classes.words > 256 and classes.causal:
                table.suffixes.append(self._suffixes(2, 6))  # A round is dear, so do more in it.
            before = len(table.access)

    def _sought(self, machine: Machine) -> Words | None:
        """Try varied sequences of doubling length, until the machine gets one wrong."""
        lengths = trials.doubling(SHORT, trials.tested_length(machine, self.classes))
        for length in lengths:
            share = 1 / (3 * len(lengths) + 3)
            sample = trials.varied(machine, self.classes, length, self.rng, share, self.own)
            if wrong := sample.first_wrong(machine):
                return wrong
        return None

    def _sought_widely(self, machine: Machine) -> Words | None:
        """Try every short sequence, and then score the machine."""
        if wrong := trials.listed_wrong(machine, self.classes, self.rng):
            return wrong
        with self.classes.within(1 / 2):
            sample = trials.uniform(machine, self.classes, self.rng)
            self.scores = sample, trials.by_class(machine, self.classes, sample, self.rng)
        return sample.first_wrong(machine)

    def _confirmed(self, machine: Machine, words: int) -> bool:
        """Learn again, from a new table and new sequences, and tell if the machine is the same."""
        classes, table, wrong = self.classes, self._table(), None
        table.max_states = len(machine)
        with suppress(Stopped), classes.within(1, words):
            if self._sought_widely(machine) or classes.known_wrong(machine):
                return False
            scores, before = self.scores, 0
            while (second := table.close()).key != machine.key and len(table.access) > before:
                if not wrong or second.class_after(wrong) == machine.class_after(wrong):
                    wrong = self._sought(second) or self._sought_widely(second)
                if not wrong or classes.known_wrong(machine):
                    return False
                table.refine(wrong)
                before = len(table.access)
            self.scores = scores
            same = second.key == machine.key and not self._sought(machine)
            return same and not classes.known_wrong(machine)
        return False

    def _unless_it_changes_rule(self, machine: Machine) -> Machine:
        if machine.recurring()[1] >= SHORT and not machine.is_group:
            with suppress(Stopped), self.classes.within(1 / 3):
                self._judge_all()
            if (best := self._best()) and best.is_group:
                self.classes.note(
                    "The model changes its rule at a fixed position. This is its rule before "
                    f"that. With the change, it has an exact machine of {in_states(machine)}."
                )
                return best
        self.exact = True
        return machine

    def _tolerantly(self) -> None:
        """Try ever finer tables that allow for errors, while they give a better machine."""
        for count, length, tolerance in _TOLERANT_TABLES:
            if (best := self._best()) and (
                best.transitions.size > _FEW_EDGES
                or (self.judged[best.key].sample.error(best) < _RARE and count > 8)
            ):
                return
            with self.classes.within(1, 2 * _FIRST_WORDS if best else math.inf):
                suffixes = [self._suffixes(count, length)]
                table = ObservationTable(self.classes, suffixes, self.max_states, tolerance)
                machine = table.close()
                sample = trials.varied(machine, self.classes, self.classes.longest(SHORT), self.rng)
                error, baseline = _errors(machine, sample)
                if error < 0.6 * baseline:  # Voting is dear, and cannot mend a hopeless one.
                    machine = table.vote()
                self._judge(self._meet(machine))
            if best and len(best) == len(machine):
                return

    def _judge_all(self) -> None:
        """Judge the smallest machines, the groups, and those with no early disagreement."""
        machines = sorted(self.met.values(), key=len)
        lasting = [one for one in machines[: 2 * _MAX_JUDGED] + machines[-1:] if self._lasts(one)]
        promising = [one for one in machines if one.is_group or one in lasting]
        for machine in promising[:_MAX_JUDGED] + machines[:_MAX_JUDGED]:
            best = self._best()
            settled = best and len(best) < len(machine) and (best.is_group or self._lasts(best))
            if machine.is_group or not settled:
                self._judge(machine)

    def _lasts(self, machine: Machine) -> bool:
        """Whether it holds for longer than a counter or a fading memory that was cut off would."""
        known = self.classes.known_wrong(machine)
        if known is None:
            return len(machine) == 1 or 2 * machine.depth + 2 <= self.classes.limit
        return len(machine) > 1 and len(known[0]) > 3 * machine.depth + 2

    def _judge(self, machine: Machine) -> None:
        if machine.key in self.judged:
            return
        # A group may drift. A monoid that drifts may only lack states, so it must last.
        classes, length = self.classes, self.length_for(machine)
        if not machine.is_group:
            length = max(length, min(classes.length, max(64, 4 * length)))
        with classes.within(1):
            sample = trials.varied(machine, classes, length, self.rng, 1 / 2, self.own)
            fault = self._fault(machine, sample)
            if not (fault or machine.is_group) and classes.known_wrong(machine):
                cycles = describe(machine.transitions.T, max_order=2000).aperiodic is False
                turns = min(length // 2, self.length_for(machine) * (2 - self._lasts(machine)))
                if cycles and not trials.keeps_cycles(machine, classes, turns, self.rng):
                    fault = "Its cycles were not seen to last in the model"
        self.judged[machine.key] = Judged(machine, sample, fault)

    def _fault(self, machine: Machine, sample: Sample) -> str | None:
        if sample.asked.sum() < _MIN_EVIDENCE:
            return "Too few sequences were left to test it"
        if self.own_sample:
            error, baseline = _errors(machine, self.own_sample)
            if error > MAX_ERROR or (error > _MAX_OF_BASELINE * baseline and error > _RARE):
                return f"It agrees on {percent(1 - error)} of the given sequences"
            if error <= _RARE * baseline and baseline * len(self.own) >= _MIN_EVIDENCE:
                return None
        if self._lasts(machine):
            return None
        error, baseline = _errors(machine, sample)
        if len(machine) == 1 or error > _MAX_OF_BASELINE * baseline:
            return "That is too little gain to count"
        if error > MAX_ERROR:
            return f"A machine must reach {percent(1 - MAX_ERROR)} on varied sequences"
        if machine.is_group:
            return None
        if 4 * machine.depth > sample.given.shape[1]:
            return "It may only memorise sequences of this length"
        missed, pairs = sample.missed(machine), sample.asked[:, 1:] & sample.asked[:, :-1]
        slips = max(1, (missed[:, :-1] & pairs).sum())
        lasting = (missed[:, 1:] & missed[:, :-1]).sum() / slips
        if lasting > error + _LASTING_SLACK + slips**-0.5 and error > _RARE:
            return "Its errors come in runs, so the model remembers something that it does not"
        return None

    def _best(self) -> Machine | None:
        """Return the smallest machine without a fault, unless a larger is clearly better."""
        best: Machine | None = None
        by_size = sorted(self.judged.values(), key=lambda one: len(one.machine))
        for machine, sample, fault in by_size:
            if fault or (len(machine) == 1 and self.classes.known_wrong(machine)):
                continue
            if best is None or self._improves(machine, best, sample):
                best = machine
        return best

    def _improves(self, larger: Machine, smaller: Machine, sample: Sample) -> bool:
        error, baseline = _errors(smaller, sample)
        if larger.is_group or len(larger) == len(smaller):
            return sample.error(larger) < 0.75 * error
        # A monoid can always copy a few more slips, so the smaller must plainly miss something.
        if smaller.is_group or self._lasts(smaller):
            return False
        return sample.error(larger) < error / 4 and error > min(_MAX_OF_BASELINE * baseline, 0.04)


def _errors(machine: Machine, sample: Sample) -> tuple[float, float]:
    """Return the machine's share of errors, and that of always giving the commonest class."""
    if not sample.asked.any():
        return 1.0, 0.0
    return sample.error(machine), 1 - sample.commonest()


def in_states(machine: Machine) -> str:
    """Write a machine's size."""
    return f"{len(machine):,} state{'s' * (len(machine) > 1)}"
