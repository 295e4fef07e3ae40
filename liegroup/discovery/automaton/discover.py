"""From a model's classes to its machine, and from the machine to a named group."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any, ClassVar, Literal

import numpy as np

from rnnscope_core.errors import LiegroupError
from rnnscope_core.results import Block, Progress, Result, Table, percent

from ...inputs import check_int, check_seed
from .. import export
from ..finite import Monoid, describe, relation
from ..queries import Model, Queries, opening_the_model
from .machine import SHORTEST, Classes, Machine, Stopped, Words, prefixes
from .search import MAX_ERROR, Agreement, Found, Search, score, scored_length

_RELATIONS = {
    "same": "The model has the task's whole algebra.",
    "quotient": "The model has a quotient of the task's algebra: it merges some of its elements.",
    "opposite": "The model's algebra is the task's, with the opposite order of multiplication.",
    "other": "The model's algebra is neither the task's nor a quotient of it.",
    "unknown": "The monoids are too large to compare with each other within max_order.",
}
_MAX_SHOWN = 40
_TRIED, _CHECKED, _MIN_KEPT = 4000, 40, 0.8


@dataclass(frozen=True)
class Disagreement:
    """A sequence of ids, with the model's class after it and the machine's."""

    sequence: tuple[int, ...]
    model: int
    machine: int

    def __len__(self) -> int:
        return len(self.sequence)

    def __str__(self) -> str:
        ids = " ".join(map(str, self.sequence[:_MAX_SHOWN])) + " ..." * (len(self) > _MAX_SHOWN)
        given = f"class {self.model}" if self.model >= 0 else "NaN"
        return f"After the ids {ids}, the model gives {given} and the machine class {self.machine}."


@dataclass(frozen=True, repr=False, eq=False)
class AutomatonReport(Result):
    """A model's least machine and its algebra. Without a machine, most fields are None or empty.

    Attributes
    ----------
    kind
        "group", "monoid", or "none" when no small machine fits.
    verdict
        The result in plain words, or the reason that there is none.
    words
        The ids used. The machine's word number i is ``words[i]``.
    queries
        How many sequences the model was given.
    machine, states
        The least Moore machine, and how many states it has.
    order, name, abelian, solvable, aperiodic, largest_subgroup, invariants
        The monoid that the words generate; see :class:`liegroup.discovery.finite.Monoid`.
    learning_length
        The length of the longest sequences that the machine was fitted to.
    agreement
        By length, the share of fresh random sequences that end in the machine's class.
    baseline
        By length, the share of those that end in the commonest class.
    sequences
        By length, how many were drawn.
    holds_to
        The length up to which the agreement stays at 90% or more.
    disagreement
        The shortest sequence found on which the machine and the model differ.
    relation
        With ``truth``: "same", "quotient", "other", or "unknown" past ``max_order``.
    notes
        Whatever else bears on the result.
    """

    format: ClassVar[str] = "liegroup.automaton"

    kind: Literal["group", "monoid", "none"]
    verdict: str
    words: tuple[int, ...]
    queries: int
    machine: Machine | None = None
    states: int | None = None
    order: int | None = None
    name: str | None = None
    abelian: bool | None = None
    solvable: bool | None = None
    aperiodic: bool | None = None
    largest_subgroup: Monoid | None = None
    invariants: dict[str, Any] = field(default_factory=dict)
    learning_length: int | None = None
    agreement: dict[int, float] = field(default_factory=dict)
    baseline: dict[int, float] = field(default_factory=dict)
    sequences: dict[int, int] = field(default_factory=dict)
    holds_to: int | None = None
    disagreement: Disagreement | None = None
    relation: str | None = None
    notes: tuple[str, ...] = ()

    def to_dot(self, names: Any = None) -> str:
        """Write the machine as DOT for AALpy. The edges carry ``names``, or the words' ids."""
        return export.to_dot(self._found(), self.words if names is None else names)

    def to_gap(self) -> str:
        """Write GAP code that binds ``words`` to the words' maps, and ``G`` to their span."""
        return export.to_gap(self._found().acting()[0])

    def to_sympy(self) -> list[Any]:
        """Return each word's map as a sympy ``Permutation``."""
        return export.to_sympy(self._found().acting()[0])

    def _found(self) -> Machine:
        if self.machine is None:
            raise LiegroupError(f"there is no machine to export. {self.verdict}")
        return self.machine

    def _blocks(self) -> list[Block]:
        blocks: list[Block] = [self.verdict]
        if self.relation:
            blocks.append(_RELATIONS[self.relation])
        if self.agreement:
            rows = [
                [f"{n:,}", percent(share), percent(self.baseline[n]), f"{self.sequences[n]:,}"]
                for n, share in self.agreement.items()
            ]
            blocks.append(
                Table.of_numbers(["length", "agreement", "commonest class", "sequences"], rows, ())
            )
        if self.disagreement:
            blocks.append(str(self.disagreement))
        return [*blocks, *self.notes]


@opening_the_model
def discover_automaton(
    model: Model,
    words: int | Iterable[int],
    *,
    seed: int = 0,
    truth: Model | None = None,
    max_states: int = 1000,
    max_order: int = 100_000,
    max_queries: int = 5_000_000,
    max_length: int = 256,
    progress: Progress | None = None,
) -> AutomatonReport:
    """Find the least machine that gives a model's classes, and the group or monoid of its words.

    >>> import torch
    >>> report = discover_automaton(lambda ids: torch.eye(3)[ids.cumsum(1) % 3], 2)
    >>> report.kind, report.states, report.name
    ('group', 3, 'C3')

    The method is Angluin's L* (1987), with a vote where the model makes errors. AALpy has L* too,
    but it steps a system one word of one sequence at a time, where a network needs batches. Its
    exact learners also take every error for a new state, and its stochastic ones expect a
    repeated query to vary, which a network's does not.

    Parameters
    ----------
    model
        Any model of ids (see :doc:`/how-to/your-model`). The class is the largest of its outputs. A
        single output is read as a class, a probability or a logit.
    words
        How many words there are, or the ids to use.
    seed
        Fixes every random sequence.
    truth
        The task itself, called like the model. Its algebra is compared with the model's.
    max_states, max_queries, max_length
        Limits on the machine's states, on the sequences given to the model, and on the length
        of a sequence to learn from. Past one, the kind is "none" and the verdict names the limit.
    max_order
        A monoid with more elements is not listed, and its order is None. Groups have no limit.
    progress
        Called with a stage's name, the work done and the most that there can be.

    Notes
    -----
    **Models.** A torch module may also put the length first, flatten its outputs, or need
    ``lengths`` or a state from ``init_hidden``. A single output is a class if it is a whole number,
    a probability if it lies in [0, 1], and otherwise a logit. The model must take 8 words. An error
    on longer input ends the scoring there, with a note. NaN within 8 words is an error, and later
    it counts as a disagreement.

    **The result.** Scoring goes to 16 times the learning length, and to 256 at least. ``holds_to``
    is 0 if the machine fails by 8 words. A shorter ``disagreement`` than the one found may exist.
    ``relation`` compares algebras, not classes. There can be fewer states than elements: S3 needs
    three to track one point. Every state must lie within half of ``max_length`` from the start.
    ``help("liegroup.discovery.finite")`` lists the groups' names, their invariants, and the limits
    on both.

    **The start has no class**, because a model is never given an empty sequence. It merges with a
    state of the same future if there is one, and otherwise its output is −1. Some models treat
    their first positions apart. If the words permute all the later states, the result is that
    group, and the verdict begins "After the first".

    **The method** has four steps.

    1. Exact learning. Disagreements are sought among uniform, lopsided and periodic sequences and
       long runs, so as to reach rare states.
    2. Confirmation. A machine must make no error on sequences twice as long as the way to its
       farthest state. Learning then goes on from any disagreement on longer ones. If that ends in
       an exact machine, it is the answer. But if the two differ on under 0.1% of the classes of
       random sequences, the first is kept, and a note gives the second's size. If no exact machine
       is found, the model drifts, and the answer is the machine for short sequences.
    3. Learning through errors. If no machine is confirmed, prefixes are one state when most of the
       classes after them agree. Up to nine prefixes of each state vote on each edge. This machine
       must get 90% of the classes right, with at most a quarter of the errors of always giving the
       commonest class.
    4. Stricter rules for an inexact monoid. Cutting off a counter or a fading memory always gives
       some monoid. So one from step 2 must stay exact for four times the way to its farthest state,
       and one from step 3 must not make its errors in runs. In both, the model must keep going
       round the machine's cycles. That is also asked where one class alone agrees on 90% of the
       sequences.
    """
    seed, max_order = check_seed(seed), check_int("max_order", max_order)
    max_states = check_int("max_states", max_states)
    max_queries = check_int("max_queries", max_queries)
    max_length = check_int("max_length", max_length, min=SHORTEST)
    if truth is not None and not callable(truth):
        raise LiegroupError(f"truth must be a function like the model; got {truth!r:.60}")
    learning, scoring = np.random.default_rng(seed).spawn(2)

    def tick(states: int) -> None:
        if progress:
            progress("states", states, max_states)

    def search(classes: Classes) -> Found:
        classes.reserved = min(max_queries // 4, 2**14)
        found = Search(classes, learning, max_states, max_length, tick).run()
        classes.reserved = 1
        return found

    classes = Classes(Queries(model, words), max_queries)
    ids = classes.queries.words
    try:
        true_classes = None if truth is None else Classes(Queries(truth, ids), max_queries)
    except LiegroupError as error:
        raise LiegroupError(f"in truth, which is called like a model: {error}") from error
    try:
        found = search(classes)
        scores = score(
            found.machine, classes, classes.longest(scored_length(found.length)), scoring
        )
        report = _report(found, scores, classes, max_order)
        weak = report.disagreement or _one_class_agrees(scores)
        doubtful = weak and report.kind == "monoid" and report.aperiodic is False
        length = classes.longest(4 * found.length) // 2
        if doubtful and not keeps_cycles(found.machine, classes, length, scoring):
            raise Stopped(
                f"the closest, of {report.states:,} states, has cycles that were not seen to last "
                "in the model"
            )
    except Stopped as stop:
        verdict = f"No small machine was found for this model: {stop}."
        return AutomatonReport(
            "none", verdict, ids, classes.queries.asked, notes=tuple(classes.notes)
        )
    finally:
        tick(max_states)
    report = replace(report, queries=classes.queries.asked)
    if true_classes is None:
        return report
    try:
        true = search(true_classes)
    except Stopped as stop:
        note = f"The truth has no small machine to compare with: {stop}."
        return replace(report, notes=(*report.notes, note))
    maps = found.machine.acting()[0], true.machine.acting()[0]
    notes = ("The truth's own machine is only approximate.",) * bool(true.wrong)
    compared = relation(*maps, max_order=max_order)
    return replace(report, relation=compared, notes=report.notes + notes)


def _report(found: Found, scores: Agreement, classes: Classes, max_order: int) -> AutomatonReport:
    machine, ids, classes.reserved = found.machine, np.array(classes.queries.words), 0
    maps, skipped = machine.acting()
    monoid, notes, disagreement = describe(maps, max_order=max_order), list(found.notes), None
    if wrong := min(filter(None, [found.wrong, scores.wrong]), key=len, default=None):
        given, expected = classes.last([wrong])[0], machine.outputs[machine.run(wrong)[-1]]
        disagreement = Disagreement(tuple(ids[list(wrong)].tolist()), int(given), int(expected))
    if skipped:
        notes.append(
            f"The group acts on {maps.shape[1]:,} of the {len(machine):,} states. The others occur "
            "only at the start of a sequence, and counting them would give a monoid."
        )
    if len(machine) > 1 and _one_class_agrees(scores):
        notes.append(
            f"The commonest class alone agrees on {percent(min(scores.baseline.values()))} or more "
            "at every length, so agreement on random sequences says little."
        )
    held = list(takewhile(lambda n: scores.agreement[n] >= 1 - MAX_ERROR, _judged(scores, found)))
    algebra = _algebra(monoid, len(machine), skipped)
    if (reach := max(held, default=0)) <= 2 * SHORTEST and disagreement:
        algebra = f"On short sequences only, {algebra[0].lower()}{algebra[1:]}"
    verdict = f"{algebra} {_reach(scores, held, disagreement)}"
    return AutomatonReport(
        kind=monoid.kind,
        verdict=verdict,
        words=tuple(ids.tolist()),
        queries=classes.queries.asked,
        machine=machine,
        states=len(machine),
        order=monoid.order,
        name=monoid.name,
        abelian=monoid.abelian,
        solvable=monoid.solvable,
        aperiodic=monoid.aperiodic,
        largest_subgroup=monoid.largest_subgroup,
        invariants=monoid.invariants,
        learning_length=found.length,
        agreement=scores.agreement,
        baseline=scores.baseline,
        sequences=scores.sequences,
        holds_to=reach,
        disagreement=disagreement,
        notes=(*notes, *classes.notes),
    )


def _one_class_agrees(scores: Agreement) -> bool:
    return min(scores.baseline.values()) >= 1 - MAX_ERROR


def _judged(scores: Agreement, found: Found) -> list[int]:
    """Leave out the lengths with so few sequences that one error would look like a failure."""
    words = found.machine.transitions.shape[1]
    return [n for n in scores.agreement if n >= SHORTEST or words**n >= 100]


def _algebra(monoid: Monoid, states: int, skipped: int) -> str:
    if states == 1:
        return "The model always gives one class, so its machine is trivial: it tracks nothing."
    if skipped:
        first = "word" if skipped == 1 else f"{skipped} words"
        return f"After the first {first}, t{monoid.sentence[1:]}"
    return monoid.sentence


def _reach(scores: Agreement, held: list[int], disagreement: Disagreement | None) -> str:
    """Say up to which length the machine holds."""
    agreement = scores.agreement
    if disagreement is None:
        return f"The machine agrees on every sequence tried, up to length {max(agreement):,}."
    if held:
        least = percent(min(agreement[length] for length in held))
        text = (
            f"The machine holds up to length {held[-1]:,}, "
            f"where it agrees on {least if least == '100%' else 'at least ' + least} of random "
            "sequences."
        )
    else:
        text = "The machine holds only on the shortest sequences."
    if failing := [length for length in agreement if length > max(held, default=SHORTEST - 1)]:
        text += f" At length {failing[0]:,} it agrees on {percent(agreement[failing[0]])}."
    return f"{text} The shortest disagreement found has length {len(disagreement):,}."


def keeps_cycles(machine: Machine, classes: Classes, length: int, rng: np.random.Generator) -> bool:
    """Tell whether the model still goes round the machine's cycles after ``length`` words.

    A fading memory that is cut off can close into a cycle by chance. That would put a subgroup in
    the monoid which the model does not have.
    """
    access = prefixes(machine.transitions)
    sequences: list[Words] = []
    for number in range(_TRIED):
        phrase = tuple(rng.integers(classes.words, size=1 + number % 12).tolist())
        step = np.arange(len(machine))
        for word in phrase:
            step = machine.transitions[step, word]
        settled = step
        for _ in range(len(machine).bit_length()):
            settled = settled[settled]
        if len(moving := settled[step[settled] != settled]):
            state = int(rng.choice(moving))
            head = access[state][0] + phrase * (length // len(phrase))
            here = int(machine.run(head + phrase)[-len(phrase) - 1]) if head else state
            ending = _telling_apart(machine, here, int(step[here]))
            sequences += [one for one in (head + ending, head + phrase + ending) if one]
        if len(sequences) >= 2 * _CHECKED:
            break
    if not sequences or classes.longest(most := max(map(len, sequences))) < most:
        return False
    expected = [machine.outputs[machine.run(one)[-1]] for one in sequences]
    return bool((classes.last(sequences) == expected).mean() >= _MIN_KEPT)


def _telling_apart(machine: Machine, first: int, second: int) -> Words:
    """Return a shortest suffix after which two states of a least machine give different classes."""
    suffixes: dict[tuple[int, int], Words] = {(first, second): ()}
    queue = [(first, second)]
    for pair in queue:
        if machine.outputs[pair[0]] != machine.outputs[pair[1]]:
            break
        for word, after in enumerate(map(tuple, machine.transitions[list(pair)].T.tolist())):
            if after not in suffixes:
                suffixes[after] = (*suffixes[pair], word)
                queue.append(after)
    return suffixes[pair]
