"""From a model's classes to its machine, and from the machine to a named group."""

import math
import numbers
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any, ClassVar, Literal

import numpy as np

from rnnscope_core.errors import LiegroupError
from rnnscope_core.results import Block, Progress, Result, Table, listed, percent

from ...inputs import check_int, check_seed
from ..finite.description import Monoid, describe, relation
from ..queries import Model, Queries, Text, Word, opening_the_model
from . import trials
from .approximations import MAX_QUOTIENTS, Approximation, approximations, merging_quotients
from .classes import SHORT, Classes, Sample, Stopped
from .machine import NOT_A_NUMBER, Machine, Words
from .search import USUAL_QUERIES, Search, in_states
from .trials import MAX_ERROR, Agreement

_RELATIONS = {
    "same": "The model has the task's whole algebra.",
    "quotient": "The model has a quotient of the task's algebra: it merges some of its elements.",
    "opposite": "The model's algebra is the task's, with the opposite order of multiplication.",
    "other": "Word for word, the model's algebra is neither the task's nor a quotient of it.",
    "unknown": "The monoids are too large to compare with each other within max_order.",
}
_MAX_SHOWN, _FEW_QUERIES = 40, 200


@dataclass(frozen=True)
class Disagreement:
    """A sequence of the report's words, with the model's class after it and the machine's."""

    sequence: tuple[Word, ...]
    model: int
    machine: int

    def __len__(self) -> int:
        return len(self.sequence)

    def __str__(self) -> str:
        ids = " ".join(map(str, self.sequence[:_MAX_SHOWN])) + " ..." * (len(self) > _MAX_SHOWN)
        given = f"class {self.model}" if self.model != NOT_A_NUMBER else "NaN"
        return f"After the ids {ids}, the model gives {given} and the machine class {self.machine}."


@dataclass(frozen=True, repr=False, eq=False)
class AutomatonReport(Result):
    """A model's least machine and its algebra. Without a machine, most fields are None or empty.

    :doc:`/how-to/discover` defines the fields to read first. These are the others.

    Attributes
    ----------
    words
        The ids used, or a tuple of them for each phrase. Word number i is ``words[i]``.
    prefix, suffix, classes
        The ids put round every sequence, and the outputs that were asked for.
    queries
        How many sequences the model was given.
    machine, states
        The least Moore machine, and how many states it has.
    order, name, abelian, solvable, aperiodic, largest_subgroup, invariants
        The monoid that the words generate; see :doc:`/reference/groups`.
    learning_length
        The length at which the machine had to pass: 8, or more for a deep machine.
    sequences, baseline
        By length, how many sequences were drawn, and the share that end in the commonest class.
    class_agreement
        By class, and then by length. A length stands for those above its half.
    given_agreement
        The agreement on the ``sequences`` that were passed in, which were also learned from.
    disagreement
        The shortest sequence found on which the machine and the model differ.
    approximations, task_quotients
        Each is an :class:`Approximation`. A quotient's ``agreement`` is the model's accuracy on it.
    """

    format: ClassVar[str] = "liegroup.automaton"

    kind: Literal["group", "monoid", "none"]
    verdict: str
    words: tuple[Word, ...]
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
    exact: bool = False
    class_agreement: dict[int, dict[int, float]] = field(default_factory=dict)
    given_agreement: float | None = None
    approximations: tuple[Approximation, ...] = ()
    accuracy: dict[int, float] = field(default_factory=dict)
    task_quotients: tuple[Approximation, ...] = ()
    prefix: tuple[int, ...] = ()
    suffix: tuple[int, ...] = ()
    classes: tuple[int, ...] | None = None

    def to_dot(self, names: Sequence[object] | None = None) -> str:
        """Write the machine as DOT for AALpy. The edges carry ``names``, or the words' ids."""
        return self._found().to_dot(self.words if names is None else names)

    def to_gap(self) -> str:
        """Write GAP code that binds ``words`` to the words' maps, and ``G`` to their span."""
        return self._found().to_gap()

    def to_sympy(self) -> list[Any]:
        """Return each word's map as a sympy ``Permutation``."""
        return self._found().to_sympy()

    def _found(self) -> Machine:
        if self.machine is None:
            raise LiegroupError(f"there is no machine to export. {self.verdict}")
        return self.machine

    def _blocks(self) -> list[Block]:
        blocks: list[Block] = [self.verdict]
        if self.relation:
            blocks.append(_RELATIONS[self.relation])
        if self.agreement:
            worst = {
                n: min(by_length.get(n, math.inf) for by_length in self.class_agreement.values())
                for n in self.agreement
            }
            shares = {"agreement": self.agreement, "worst class": worst}
            shares["commonest class"] = self.baseline
            blocks.append(_by_length(shares, self.holds_to or 0, self.sequences))
        if self.disagreement:
            blocks.append(str(self.disagreement))
        if self.approximations and self.approximations[0].agreement:
            blocks += _compared("Other machines, and their agreement", self.approximations, {})
        if self.accuracy:
            title = "The model's accuracy on the task" + ", and on its quotients" * bool(
                self.task_quotients
            )
            blocks += _compared(title, self.task_quotients, {"task": self.accuracy})
        return [*blocks, *self.notes]


def _by_length(
    shares: dict[str, dict[int, float]], holds_to: int = 0, counts: dict[int, int] | None = None
) -> Table:
    """Tabulate shares at doubling lengths, and at the first that fails past ``holds_to``."""
    first = next(iter(shares.values()))
    failing = [n for n, share in first.items() if n > holds_to and share < 1 - MAX_ERROR]
    lengths = sorted(first.keys() & {*trials.doubling(1, max(first)), *failing[:1]})
    columns = {"length": [f"{n:,}" for n in lengths]}
    for name, one in shares.items():
        columns[name] = [percent(one[n]) if one[n] <= 1 else "" for n in lengths]
    if counts:
        columns["sequences"] = [f"{counts[n]:,}" for n in lengths]
    return Table.of_numbers(list(columns), list(zip(*columns.values(), strict=True)), ())


def _compared(
    title: str, others: Sequence[Approximation], first: dict[str, dict[int, float]]
) -> list[Block]:
    columns = first | {chr(ord("A") + at): one.agreement for at, one in enumerate(others)}
    text = f"{title}, by length."
    for letter, one in zip(list(columns)[len(first) :], others, strict=True):
        sets = ["{" + ", ".join(map(str, same)) + "}" for same in one.merged]
        short = listed(sets) if sum(map(len, one.merged)) <= 12 else "in sets"
        merged = f", which merges the classes {short}" * bool(sets)
        text += f" {letter} is {one.algebra}, on {in_states(one.machine)}{merged}."
    return [text, _by_length(columns)]


@opening_the_model
def discover_automaton(
    model: Model,
    words: int | Iterable[int | Text],
    *,
    prefix: Text = (),
    suffix: Text = (),
    classes: Iterable[int | str] | None = None,
    sequences: Iterable[Sequence[int]] | None = None,
    seed: int = 0,
    truth: Model | None = None,
    max_states: int = 1000,
    max_order: int = 100_000,
    max_queries: int = USUAL_QUERIES,
    max_seconds: float | None = None,
    max_length: int | None = None,
    progress: Progress | None = None,
) -> AutomatonReport:
    """Find the least machine that gives a model's classes, and the group or monoid of its words.

    >>> import torch
    >>> report = discover_automaton(lambda ids: torch.eye(3)[ids.cumsum(1) % 3], 2)
    >>> report.kind, report.states, report.name
    ('group', 3, 'C3')

    The method is Angluin's L* (1987), with a vote where the model makes errors. The result rests
    on samples, so it is no proof. :doc:`/how-to/discover` says how to read it, and
    :doc:`/mathematics/groups` gives the method.

    Parameters
    ----------
    model
        Any model of ids (see :doc:`/how-to/your-model`). The class is the largest of its outputs. A
        single output is read as a class, a probability or a logit.
    words
        How many words there are, or the ids to use, or a list of ids for each word. With a
        tokenizer, words may be strings, and so may the next three arguments.
    prefix, suffix
        Ids that the model reads before and after every sequence.
    classes
        The outputs that count as answers. Class i is then the i-th of these.
    sequences
        Your own sequences of word numbers, to learn from and to score on. They show what random
        sequences seldom reach.
    seed
        Fixes every random sequence.
    truth
        The task itself. It is given the words' ids, or their numbers if the words are phrases, with
        no prefix or suffix. Its algebra and its classes are compared with the model's.
    max_states, max_queries, max_seconds
        Limits on the machine's states, on the sequences given to the model, and on the time. When
        one is reached, the report has the best machine so far. There is no limit on time by
        default, unless the model takes over 1 ms a word. Then it is 80 seconds.
    max_length
        The longest input that the model is meant for, in words. No longer one is asked. By default
        machines are tested on 256 words, or 16 for a slow model, and a deep one on up to three
        times as many.
    max_order
        A monoid with more elements is not listed, and its order is None. Groups have no limit.
    progress
        Called with a stage's name, the work done and the most that there can be.
    """
    seed, max_order = check_seed(seed), check_int("max_order", max_order)
    max_states = check_int("max_states", max_states)
    max_queries = check_int("max_queries", max_queries)
    max_length = None if max_length is None else check_int("max_length", max_length, min=2)
    if max_seconds is not None and not (isinstance(max_seconds, numbers.Real) and max_seconds > 0):
        raise LiegroupError(f"max_seconds must be a positive number; got {max_seconds!r:.60}")
    if truth is not None and not callable(truth):
        raise LiegroupError(f"truth must be a function like the model; got {truth!r:.60}")
    learning, scoring, for_truth = np.random.default_rng(seed).spawn(3)
    began, trial_length = time.perf_counter(), min(3, max_length or 3)

    def tick(states: int) -> None:
        if progress:
            progress("states", min(states, max_states), max_states)

    queries = Queries(model, words, prefix, suffix, classes, trial_length)
    own = _read_sequences(sequences, queries.count, max_length)
    task, true = None, None
    if truth is not None:
        ids = range(queries.count) if isinstance(queries.words[0], tuple) else queries.words
        try:
            asked = Queries(truth, ids, trial_length=trial_length)
            task = Search(Classes(asked, USUAL_QUERIES, max_seconds), for_truth, max_states, tick)
            with task.classes.within(1 / 4):
                true = task.run()
        except LiegroupError as error:
            raise LiegroupError(f"in truth, which is called like a model: {error}") from error
    answers = Classes(queries, max_queries, max_seconds, max_length, began)
    answers.length = answers.longest(max([answers.length, *map(len, own)]))
    search = Search(answers, learning, max_states, tick, own)
    report, sample = _report(search, search.run(), scoring, max_order)
    if task:
        report = _with_truth(report, queries, sample, task, true, max_order)
    tick(max_states)
    notes = (*report.notes, *answers.notes)
    return replace(report, queries=queries.asked, notes=notes, **queries.prompt)


def _read_sequences(
    sequences: Iterable[Sequence[int]] | None, words: int, max_length: int | None
) -> list[Words]:
    if sequences is None:
        return []
    try:
        rows = [np.asarray(one) for one in sequences]
    except (TypeError, ValueError):
        rows = []
    if not rows or not all(
        row.ndim == 1
        and len(row)
        and row.dtype.kind in "iu"
        and 0 <= row.min() <= row.max() < words
        for row in rows
    ):
        raise LiegroupError(
            f"sequences must be lists of word numbers from 0 to {words - 1}, none of them empty"
        )
    if max_length and (longest := max(map(len, rows))) > max_length:
        raise LiegroupError(f"one of sequences has {longest:,} words, past max_length={max_length}")
    return [tuple(row.tolist()) for row in rows]


def _report(
    search: Search, machine: Machine | None, rng: np.random.Generator, max_order: int
) -> tuple[AutomatonReport, Sample | None]:
    classes, words = search.classes, search.classes.queries.words
    try:
        if search.exact and search.scores:
            sample, by_class = search.scores
        else:
            sample = trials.uniform(machine or min(search.met.values(), key=len), classes, rng)
            with classes.within(0.8):
                by_class = trials.by_class(machine, classes, sample, rng) if machine else {}
    except Stopped as stop:
        verdict = f"No small machine was found for this model: {stop}."
        latest = machine or list(search.met.values())[-1]
        unscored = Approximation.of(latest, (), Agreement({}, {}, 0), classes.queries)
        return AutomatonReport("none", verdict, words, 0, approximations=(unscored,)), None
    known = classes.known_wrong(machine) if machine else None
    scores = Agreement.of(machine, sample) if machine else None
    # A machine of one state that errs explains nothing. Nor does one that fails by 3 words.
    if (
        machine is None
        or not (scores and (scores.lasts_to >= min(3, max(scores.shares)) or search.own))
        or (known and len(machine) == 1)
    ):
        return _no_machine(search, sample), sample
    others = approximations(machine, search.met.values(), classes, sample)
    known = classes.known_wrong(machine)
    exact = search.exact and not known
    maps, skipped = machine.acting()
    monoid, notes, disagreement = describe(maps, max_order=max_order), [], None
    if known:
        sequence = tuple(words[word] for word in known[0])
        disagreement = Disagreement(sequence, known[1], machine.class_after(known[0]))
    if not exact and search.reason:
        notes.append(f"No exact machine was found: {search.reason}.")
    if skipped:
        notes.append(
            f"The group acts on {maps.shape[1]:,} of the {len(machine):,} states. The others occur "
            "only at the start of a sequence, and counting them would give a monoid."
        )
    baseline = {length: sample.commonest(length) for length in scores.measured}
    if len(machine) > 1 and min(baseline.values()) >= 1 - MAX_ERROR:
        notes.append(
            f"The commonest class alone agrees on {_share(min(baseline.values()))} or more at "
            "every length, so agreement on random sequences says little."
        )
    holds_to, reach = _reach(scores, by_class, disagreement, exact)
    verdict = f"{_algebra(monoid, machine, exact, known is not None, scores)} {reach}"
    if (tried := classes.queries.asked) < _FEW_QUERIES:
        verdict += f" This rests on only {tried} queries."
    given = None
    if own := search.own_sample:
        given = 1 - own.error(machine)
        verdict += f" It agrees on {_share(given)} of {own.asked.sum():,} given sequences."
    report = AutomatonReport(
        **{name: value for name, value in vars(monoid).items() if name != "sentence"},
        verdict=verdict + _further(others, holds_to),
        words=words,
        queries=0,
        machine=machine,
        states=len(machine),
        learning_length=search.length_for(machine),
        agreement=scores.measured,
        baseline=baseline,
        sequences=scores.counts,
        holds_to=holds_to,
        disagreement=disagreement,
        notes=tuple(notes),
        exact=exact,
        class_agreement={
            label: {length: share for length, (share, _) in by_length.items()}
            for label, by_length in by_class.items()
        },
        given_agreement=given,
        approximations=others,
    )
    return report, sample


def _no_machine(search: Search, sample: Sample) -> AutomatonReport:
    others = approximations(None, search.met.values(), search.classes, sample)
    closest = others[0].machine
    shares = others[0].agreement
    length = min((n for n in shares if n > max(others[0].holds_to, SHORT - 1)), default=max(shares))
    count = sample.asked[:, length - 1].sum()
    judged = search.judged.get(closest.key)
    reason = search.reason or "random sequences disagree with the best one"
    verdict = (
        f"No small machine was found for this model: {reason}. The closest, of "
        f"{in_states(closest)}, agrees on {_share(shares[length])} of {count:,} "
        f"random sequences of length {length}, and the commonest class alone on "
        f"{_share(sample.commonest(length))}."
    )
    verdict += f" {judged.fault}." if judged and judged.fault else ""
    words = search.classes.queries.words
    return AutomatonReport("none", verdict + _further(others, 0), words, 0, approximations=others)


def _with_truth(
    report: AutomatonReport,
    queries: Queries,
    sample: Sample | None,
    task: Search,
    true: Machine | None,
    max_order: int,
) -> AutomatonReport:
    notes = list(report.notes)
    if true is None:
        notes.append(f"The truth has no small machine to compare with: {task.reason}.")
    elif not task.exact:
        notes.append("The truth's own machine is only approximate.")
    if true and report.machine:
        found = relation(report.machine.acting()[0], true.acting()[0], max_order=max_order)
        report = replace(report, relation=found)
    try:
        if sample:
            right = task.classes.ask(sample.sequences, sample.asked)
            both = Sample(sample.sequences, np.where(right.asked, sample.given, right.given))
            score = partial(Agreement.between, both, right.given, queries.count)
            quotients = tuple(
                Approximation.of(one, merged, score(merged), queries)
                for one, merged in islice(merging_quotients(true) if true else (), MAX_QUOTIENTS)
            )
            report = replace(report, accuracy=score(()).measured, task_quotients=quotients)
    except Stopped as stop:
        notes.append(f"The accuracy on the task was not scored: {stop}.")
    return replace(report, notes=tuple(notes))


def _algebra(monoid: Monoid, machine: Machine, exact: bool, errs: bool, scores: Agreement) -> str:
    if len(machine) == 1:
        return "The model gave one class on every sequence tried, so its machine is trivial."
    text, skipped = monoid.sentence.removeprefix("The words generate "), machine.acting()[1]
    if exact:
        text = f"the words generate {text}"
    elif not scores.held:
        text = f"on the given sequences, the model follows {text}"
    else:
        short = scores.lasts_to <= 2 * SHORT and scores.lasts_to < max(scores.shares)
        where = "random sequences" if errs else "the sequences tried"
        text = f"on {'short sequences only' if short else where}, the model follows {text}"
    if skipped:
        text = f"after the first {'word' if skipped == 1 else f'{skipped} words'}, {text}"
    return text[0].upper() + text[1:]


def _reach(
    scores: Agreement, by_class: trials.ByClass, wrong: Disagreement | None, exact: bool
) -> tuple[int, str]:
    """Return the length up to which the machine holds, and say so."""
    shares, held = scores.shares, scores.held
    if wrong is None:
        text = f"The machine agrees on every sequence tried, up to length {max(shares):,}"
        return max(shares), text + ("." if exact else ", but no second search confirmed it.")
    text = f"It is not exact: the shortest disagreement found has length {len(wrong):,}."
    if held:
        least = min(shares[length] for length in held)
        each = "length" if len(held) > held[-1] - held[0] else "length scored"
        text += (
            f" The machine agrees on {'at least ' * (least < 1)}{_share(least)} of the random "
            f"sequences drawn, at each {each} from {held[0]:,} to {held[-1]:,}."
        )
    ends = sorted({scores.holds_to, scores.lasts_to})
    for length in filter(None, (next((n for n in shares if n > end), 0) for end in ends)):
        text += f" At length {length:,} it agrees on {_share(shares[length])}."
    if not (failure := trials.failing_class(by_class, scores.lasts_to, scores.words)):
        return scores.holds_to, text
    length, label = failure
    text += (
        f" But near length {length:,}, the model agrees on only "
        f"{_share(by_class[label][length][0])} of those that the machine puts in class {label}."
    )
    return min(scores.holds_to, max(trials.doubling(1, length)[:-1], default=0)), text


def _further(others: Sequence[Approximation], holds_to: int) -> str:
    """Name the quotient that holds for longest, if it outlasts the answer."""
    lasting = [one for one in others if one.merged and one.holds_to > holds_to]
    if not lasting:
        return ""
    best = max(lasting, key=lambda one: (one.holds_to, one.states))
    return (
        f" With some classes merged, the model follows {best.algebra} on random sequences up to "
        f"length {best.holds_to:,}."
    )


def _share(share: float) -> str:
    """Write a share, and never round it up to all."""
    return percent(min(share, 0.999) if share < 1 else share)
