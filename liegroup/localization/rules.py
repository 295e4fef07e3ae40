"""What a report says that the model keeps: a machine's state, an element of a pair, or a vector.

Each rule draws sequences, gives their states, and says what the outputs should be after a swap.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from rnnscope_core.errors import LiegroupError
from rnnscope_core.model import SequenceModel

from ..discovery.automaton.approximations import Approximation
from ..discovery.automaton.classes import Classes
from ..discovery.automaton.discover import AutomatonReport
from ..discovery.automaton.machine import Machine, merge, numbered
from ..discovery.finite.maps import orbits
from ..discovery.operation import OperationReport, answer_ids
from ..discovery.queries import Queries, as_numbers
from ..discovery.representation.discover import RepresentationReport
from .irreps import MAX_ORDER, Group

BLOCKS, LATER, TRIALS = 8, 4, 256
_CUT, _MAX_CUT, _TOLERANCE = 8, 512, 0.25
Report = AutomatonReport | Approximation | OperationReport | RepresentationReport


class Draw(NamedTuple):
    """Sequences, how many words of each come before the site is read, and the state by then."""

    sequences: np.ndarray
    cuts: np.ndarray
    states: np.ndarray


class Trials(NamedTuple):
    """Swaps of a draw's states for ``targets``. The output at ``stops`` should go old to new."""

    draw: Draw
    targets: np.ndarray
    stops: np.ndarray
    old: np.ndarray
    new: np.ndarray


Design = tuple[Draw, np.ndarray, sparse.csc_array]
"""A draw, each row's block, and the matrix from values to the blocks' coefficients."""


class Rule:
    """A rule with ``size`` states. Its coefficients are the states' means, less their own mean."""

    subject = "the machine's state"
    kinds: tuple[str, ...] = ("now", "later")
    group: Group | None = None
    shows_soon = True  # Whether every change to later answers can show within LATER words.
    size: int
    states: np.ndarray
    length: int
    classify: Callable[[np.ndarray], np.ndarray]

    def __init__(self, queries: Queries, rng: np.random.Generator) -> None:
        self.queries, self.rng, self.notes = queries, rng, list[str]()

    def draw(self, count: int, length: int | None = None) -> Draw:
        """Draw sequences that end in each state in turn, and have room for later words."""
        raise NotImplementedError

    def expected(self, draw: Draw, states: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """Return the answers at ``stops``, if ``states`` held at the draw's cuts."""
        raise NotImplementedError

    def agree(self, first: np.ndarray, second: np.ndarray, slack: float = 1) -> np.ndarray:
        """Say which answers are the same."""
        return np.asarray(first == second)

    def design(self) -> Design:
        """Average the rows of each state."""
        each = int(np.clip(2**12 // (self.size * self.length), 4, 32))
        draw = self.draw(BLOCKS * each * self.size)
        blocks = (rows := np.arange(len(draw.cuts))) // (each * self.size)
        entries = np.full(len(rows), 1 / each), (blocks * self.size + draw.states, rows)
        return draw, blocks, sparse.csc_array(entries)

    def mean(self, coefficients: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Return the mean values in these states, less the mean over all states."""
        return coefficients[states]

    def nearest(self, means: np.ndarray, weighted: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the nearest mean to each centred row. ``weighted`` is the means times a metric."""
        return means[(2 * values @ weighted.T - (means * weighted).sum(axis=1)).argmax(axis=1)]

    def trials(self, kind: str) -> Trials | None:
        """Draw swaps that should change the answer, or give None if too few do."""
        draw = self.draw(max(16 * TRIALS, 2 * self.size))
        stops, targets = self.stops(draw, kind), self.rng.permutation(draw.states)
        old, new = (self.expected(draw, states, stops) for states in (draw.states, targets))
        rows = self.rng.permutation(np.flatnonzero(~self.agree(old, new, 2)))[:TRIALS]
        if len(rows) < TRIALS // 8:
            return None
        kept = Draw(*(one[rows] for one in draw))
        return Trials(kept, targets[rows], stops[rows], old[rows], new[rows])

    def run(
        self,
        model: SequenceModel,
        draw: Draw,
        stops: np.ndarray,
        sites: Sequence[str] = (),
        visit: Callable[..., np.ndarray | None] = lambda *_: None,
        every: int = 0,
    ) -> np.ndarray:
        """Return the outputs after ``stops`` words. ``visit(site, rows, values)`` may edit values.

        It is called at each row's cut, or else half way through every ``every`` words.
        """
        queries, found = self.queries, np.empty((len(stops), self.queries.outputs))

        def change(
            site: str, rows: np.ndarray, marks: np.ndarray, values: Tensor, position: int
        ) -> Tensor:
            at = np.flatnonzero(marks[:, position] | (not model.sites[site].every_position))
            if len(at) and (new := visit(site, rows[at], as_numbers(values[at]))) is not None:
                values[at] = torch.from_numpy(new).to(values)
            return values

        def max_rows(length: int) -> int:
            return min(model.batch_size(length), 1024)

        for stop in np.unique(stops):
            some = np.flatnonzero(stops == stop)
            for inside, ids in queries.batches(draw.sequences[some, :stop], max_rows):
                rows, marks = some[inside], np.zeros(ids.shape, bool)
                ends = queries.ends(draw.sequences[rows, :stop])
                ends = np.c_[ends, np.full(len(rows), -1)]  # A cut past the words is the end.
                at = np.arange(every // 2, stop, every)[None] if every else draw.cuts[rows, None]
                np.put_along_axis(marks, np.take_along_axis(ends, at - 1, axis=1), True, axis=1)
                changes = {site: partial(change, site, rows, marks) for site in sites}
                found[rows] = as_numbers(model.edited(changes)(ids)[:, -1])
        return found

    def stops(self, draw: Draw, kind: str) -> np.ndarray:
        """Return after how many words the answer is read, "now" or "later"."""
        return draw.cuts + self.rng.integers(1, LATER + 1, len(draw.cuts)) * (kind == "later")

    def _fit_length(self, wanted: int) -> None:
        self.length = self.queries.longest(min(wanted, _MAX_CUT) + LATER) - LATER
        if self.length < 1:
            raise LiegroupError(f"the model must take {LATER + 1} words ({self.queries.refusal})")

    def _use_states(self, states: np.ndarray, maps: np.ndarray | None, name: str | None) -> None:
        """Keep the states that the draws end in, and the group if ``maps`` permutes just those."""
        self.states, self.size = states, len(states)
        if not 2 <= self.size <= MAX_ORDER:
            raise LiegroupError(f"localize takes 2 to {MAX_ORDER:,} states; got {self.size:,}")
        if maps is None:
            return
        try:
            self.group = Group(maps, name)
        except OverflowError:
            self.notes.append(f"There are no irreps, as the group's order is over {MAX_ORDER:,}.")
        if self.group and (word := self.group.generator) is not None:
            self.notes.append(
                f"Frequency k means that word number {word} turns by k/{(name or '')[1:]} of a "
                "circle. Counting from another word would give other numbers."
            )


class MachineRule(Rule):
    """The state of a Moore machine."""

    def __init__(
        self, queries: Queries, rng: np.random.Generator, report: AutomatonReport | Approximation
    ) -> None:
        super().__init__(queries, rng)
        assert report.machine is not None
        self.machine = report.machine
        self.shows_soon = _futures(self.machine, LATER) == _futures(self.machine, LATER + 1)
        if not self.shows_soon:
            self.notes.append(
                f"Some states first differ over {LATER} words later, which is past the swap's "
                "reach. So no site is said only to display the state, or not to be used."
            )
        failing = [length for length, share in report.agreement.items() if share < 0.9]
        holds = min(failing, default=_MAX_CUT) - 1
        self._fit_length(max(min(_CUT, holds - LATER), _CUT // 2, self.machine.depth + 1))
        maps, skipped = self.machine.acting()
        odds = self._odds(self.length)[skipped or 1 :]
        states, permutes = np.flatnonzero(odds.any(axis=0)), report.kind == "group"
        if permutes and (len(states) != maps.shape[1] or orbits(maps).any()):
            permutes = False
            self.notes.append(
                f"There are no irreps: within {self.length} words, the states are not one orbit."
            )
        self._use_states(states, maps if permutes else None, report.name)
        classes, merged = Classes(queries, 2**62), getattr(report, "merged", ())
        self.classify = lambda outputs: merge(classes._classify(outputs, _MAX_CUT), merged)

    def _odds(self, length: int) -> np.ndarray:
        """Return the chance of each state after 0 to ``length`` random words."""
        moves = self.machine.transitions
        odds = [1.0 * (np.arange(len(moves)) == self.machine.start)]
        for _ in range(length):
            shares = odds[-1].repeat(moves.shape[1]) / moves.shape[1]
            odds.append(np.bincount(moves.ravel(), shares, len(moves)))
        return np.array(odds)

    def draw(self, count: int, length: int | None = None) -> Draw:
        """Walk back from each state, which draws evenly from the sequences that end in it."""
        moves, rng = self.machine.transitions, self.rng
        odds = self._odds(length or self.length)
        possible = odds[1:, self.states].T > 0
        if length:
            states = rng.choice(np.flatnonzero(possible[:, -1]), count)
            cuts = np.full(count, length)
        else:  # Any of the last few lengths, or else the longest one that reaches the state.
            states = np.arange(count) % self.size
            scores = np.minimum(np.arange(self.length), max(self.length - LATER, 0)) + 1.0
            cuts = ((scores + rng.random((count, self.length))) * possible[states]).argmax(1) + 1
        sequences = rng.integers(moves.shape[1], size=(count, len(odds) - 1 + LATER))
        edges, here = np.argsort(moves.ravel(), kind="stable"), self.states[states]
        sources, words, ends = *np.divmod(edges, moves.shape[1]), moves.ravel()[edges]
        for at in range(len(odds) - 1, 0, -1):
            totals = np.cumsum(odds[at - 1, sources] / odds[at, ends].clip(1e-320)) / moves.shape[1]
            rows = np.flatnonzero(cuts >= at)
            before = np.cumsum(odds[at] > 0)[here[rows]] - 1  # Each state's edges sum to 1.
            chosen = np.searchsorted(totals, before + rng.uniform(1e-6, 1 - 1e-6, len(rows)))
            here[rows], sequences[rows, at - 1] = sources[chosen], words[chosen]
        return Draw(sequences, cuts, states)

    def expected(self, draw: Draw, states: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """Run the machine on."""
        here = self.states[states]
        for step in range(LATER):
            words = draw.sequences[np.arange(len(here)), draw.cuts + step]
            here = np.where(draw.cuts + step < stops, self.machine.transitions[here, words], here)
        return self.machine.outputs[here]


class PairRule(Rule):
    """The element a (``which`` is 0), b (1) or their product (2), in a model of pairs."""

    length = 1

    def __init__(
        self, queries: Queries, rng: np.random.Generator, report: OperationReport, which: int
    ) -> None:
        super().__init__(queries, rng)
        every, grouped = np.arange(queries.count), report.group is not None
        self.which, self.table = which, report.table if report.group is None else report.group
        self.subject = ("the element a", "the element b", "the product")[which]
        self.kinds = ("now",) if which == 2 else ("later",)
        self.left = every if report.left is None else report.left
        self.right = every if report.right is None else report.right
        a, b = np.meshgrid(self.left, self.right, indexing="ij")
        self.values = (a, b, self.table[a, b])[which].ravel()
        maps = self.table.T[(self.left, self.right, every)[which]] if grouped else None
        name = report.name or report.isotopic_to
        relabelled = (self.left != every).any() or (self.right != every).any()
        if relabelled and name and name[0] in "CD" and name != "C2":
            name = None  # A frequency would depend on the labels, which are not unique.
        self._use_states(np.unique(self.values), maps, name)
        self.answers = answer_ids(queries)[0]
        self.classify = lambda found: found.argmax(1) if found.shape[1] > 1 else found[:, 0]

    def draw(self, count: int, length: int | None = None) -> Draw:
        """Draw pairs evenly from those with each value."""
        states, order = np.arange(count) % self.size, np.argsort(self.values, kind="stable")
        bounds = np.r_[0, np.bincount(self.values)[self.states].cumsum()]
        pairs = np.divmod(
            order[self.rng.integers(bounds[states], bounds[states + 1])], len(self.left)
        )
        return Draw(np.column_stack(pairs), np.full(count, self.which + 1), states)

    def expected(self, draw: Draw, states: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """Multiply, with one of the three elements replaced."""
        a, b = self.left[draw.sequences[:, 0]], self.right[draw.sequences[:, 1]]
        new = self.states[states]
        return self.answers[(self.table[new, b], self.table[a, new], new)[self.which]]

    def stops(self, draw: Draw, kind: str) -> np.ndarray:
        """Read the answer after both elements."""
        return np.full(len(draw.cuts), 2)


class LinearRule(Rule):
    """A vector on which the words act by matrices. The mean values are linear in it."""

    subject = "the linear state"

    def __init__(
        self, queries: Queries, rng: np.random.Generator, report: RepresentationReport
    ) -> None:
        super().__init__(queries, rng)
        assert not (report.matrices is None or report.start is None or report.readout is None)
        self.matrices, self.start, self.readout = report.matrices, report.start, report.readout
        self.classify = lambda outputs: outputs
        if queries.outputs != len(report.readout):
            raise LiegroupError(
                f"the report has {len(report.readout)} outputs, and the model {queries.outputs}"
            )
        self._fit_length(max(report.settings["length"] - LATER, 2))
        self.fitted = self.draw(BLOCKS * max(256, 16 * len(self.start)))
        self.centre = self.fitted.states.mean(axis=0)
        centred = (self.fitted.states - self.centre) / len(self.fitted.cuts) ** 0.5
        _, spreads, axes = np.linalg.svd(centred, full_matrices=False)
        kept = spreads > 1e-4 * spreads[0]  # An affine constant does not vary.
        self.size = int(kept.sum())
        self.whiten = axes[kept].T / (spreads[kept] * self.size**0.5)
        self.tolerance = _TOLERANCE * float(np.linalg.norm(centred @ report.readout.T))

    def draw(self, count: int, length: int | None = None) -> Draw:
        """Draw random words."""
        longest, zeros = length or self.length, np.zeros(count, np.int64)
        cuts = self.rng.integers(length or max(longest - LATER + 1, 1), longest + 1, count)
        sequences = self.rng.integers(self.queries.count, size=(count, longest + LATER))
        start = Draw(sequences, zeros, np.tile(self.start, (count, 1)))
        return Draw(sequences, cuts, self._moved(start, start.states, cuts))

    def _moved(self, draw: Draw, states: np.ndarray, stops: np.ndarray) -> np.ndarray:
        states = states.copy()
        for at, words in enumerate(draw.sequences.T):
            rows = (draw.cuts <= at) & (at < stops)
            states[rows] = np.einsum("nij,nj->ni", self.matrices[words[rows]], states[rows])
        return states

    def expected(self, draw: Draw, states: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """Multiply on, and read out."""
        return self._moved(draw, states, stops) @ self.readout.T

    def agree(self, first: np.ndarray, second: np.ndarray, slack: float = 1) -> np.ndarray:
        """Say which outputs differ by less than a quarter of the outputs' spread."""
        return np.asarray(np.linalg.norm(first - second, axis=1) < slack * self.tolerance)

    def design(self) -> Design:
        """Fit each block by least squares, on coordinates of equal spread."""
        places = np.split(self.mean(np.eye(self.size), self.fitted.states), BLOCKS)
        fits = [np.linalg.pinv(one - one.mean(axis=0)) for one in places]
        blocks = np.arange(BLOCKS).repeat(len(places[0]))
        return self.fitted, blocks, sparse.csc_array(sparse.block_diag(fits))

    def mean(self, coefficients: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Return the linear fit."""
        return (states - self.centre) @ self.whiten @ coefficients

    def nearest(self, means: np.ndarray, weighted: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Project on to the subspace of the means."""
        return values @ weighted.T @ np.linalg.pinv(means @ weighted.T) @ means


def rules_of(model: SequenceModel, report: Report, rng: np.random.Generator) -> list[Rule]:
    """Return a report's rule. A model of pairs has three: for the product, for a and for b."""
    if not isinstance(report, Report):
        raise LiegroupError(
            "report must come from discover_automaton, discover_operation or "
            f"discover_representation; got a {type(report).__name__}"
        )
    prompt = report.prefix, report.suffix
    if isinstance(report, OperationReport) and report.kind != "none":
        queries = Queries(model, report.elements, *prompt, report.classes, trial_length=2)
        return [PairRule(queries, rng, report, which) for which in (2, 0, 1)]
    if isinstance(report, RepresentationReport) and report.matrices is not None:
        return [LinearRule(Queries(model, report.words, *prompt), rng, report)]
    if isinstance(report, AutomatonReport | Approximation) and report.machine is not None:
        return [MachineRule(Queries(model, report.words, *prompt, report.classes), rng, report)]
    assert not isinstance(report, Approximation)
    advice = " Pass one of its approximations." * bool(getattr(report, "approximations", ()))
    raise LiegroupError(f"the report has no state to look for. {report.verdict}{advice}")


def _futures(machine: Machine, words: int) -> int:
    """Count the states that differ in some answer from 1 to ``words`` words later."""
    kinds = np.zeros(len(machine), np.int64)
    for _ in range(words):
        kinds = numbered(np.c_[machine.outputs[machine.transitions], kinds[machine.transitions]])
    return int(kinds.max()) + 1
