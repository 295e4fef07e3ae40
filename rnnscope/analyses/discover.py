"""The algebra that a model has learned: what to ask of it, and how to give the answer."""

import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

import liegroup
from liegroup.discovery.automaton.approximations import Approximation
from liegroup.discovery.automaton.classes import Classes
from liegroup.discovery.automaton.machine import Machine
from liegroup.discovery.queries import Model, Queries, read_classes
from rnnscope import models
from rnnscope.errors import UserError
from rnnscope.loading import LoadedModel, load_model
from rnnscope.loading.sources import is_script
from rnnscope.outputs import shown
from rnnscope.report.machines import short
from rnnscope.report.page import Block, CommandResult, Section, Terms
from rnnscope.text import ALGEBRA_TERMS, GROUP, MACHINE, MATRICES, used_in
from rnnscope_core.model import SequenceModel, open_model
from rnnscope_core.results import Progress, Table

from .words import (
    ALL_UP_TO,
    Words,
    choose_words,
    ids_of,
    look_up,
    names_of,
    read_sequences,
    some,
    token_ids,
)

Report = liegroup.AutomatonReport | liegroup.RepresentationReport | liegroup.OperationReport

_CLOUD_LENGTHS = range(5, 17)
_POINTS_A_LENGTH = 150
_LARGE = 10**7  # A model with more weights gives fewer points.
_MAX_ERROR = 0.1
_MEASURES = {
    "classes": "length up to which 90% agree",
    "numbers": "longest length with under 10% error",
    "pairs": "share of the table that fits",
}
_SEARCHES: dict[str, Callable[..., Report]] = {
    "classes": liegroup.discover_automaton,
    "numbers": liegroup.discover_representation,
    "pairs": liegroup.discover_operation,
}
_MAX_ROWS = 128
_MAX_COLUMNS = 8
_MAX_STEPS = 12
_NEXT = {
    "classes": "No machine was found within the limits, which does not prove that there is none. "
    "Fewer words (--words, --word) may have a small machine, and --max-states or --max-queries "
    "allow a larger one. If the points form no clusters, try --outputs numbers.",
    "numbers": "No matrices were found. Keep --length within the lengths on which the model is "
    "accurate, or raise --max-dimension. If the outputs are logits, try --outputs classes.",
}


@dataclass(frozen=True)
class Discovery(CommandResult):
    """A library's report, with the question that it answers."""

    format = "rnnscope.discover"
    title = "What algebra has this model learned?"
    _derived = ("verdict", "word_names")

    model: str
    task: str | None
    outputs: str
    output_names: list[str]
    report: Report
    notes: list[str]
    seed: int
    _queries: Queries
    _words: Words
    _prompt: list[str]
    localization: liegroup.Localization | None = None

    @property
    def verdict(self) -> str:
        return self.report.verdict

    @property
    def word_names(self) -> list[str]:
        return self._words.names

    def _page(self) -> Iterator[Block]:
        yield from self.report._blocks()
        if wrong := getattr(self.report, "disagreement", None):
            names = dict(zip(self._queries.words, self.word_names, strict=True))
            yield (
                f"The disagreement by name: after {some([names[one] for one in wrong.sequence])}, "
                f"the model gives {self.class_name(wrong.model)!r} and the machine "
                f"{self.class_name(wrong.machine)!r}"
            )
        yield self._figures
        if self.localization:
            verdict, *evidence = self.localization._blocks()
            yield Section("Where the model keeps it", [verdict, self._places, *evidence])
        method = {"classes": MACHINE, "numbers": MATRICES, "pairs": GROUP}[self.outputs]
        terms = Terms(used_in(str(self.report), ALGEBRA_TERMS))
        yield Section("What the terms mean", [method, terms])
        asked = [
            f"Model: {self.model}" + (f", with the task {self.task}" if self.task else ""),
            f"Words ({self._words.description}): {some(self.word_names)}",
            f"Outputs (read as {self.outputs}): {some(self.output_names)}",
        ]
        yield Section("What was asked", [*asked, *self._prompt])

    def _documents(self, blocks: list[Block]) -> dict[str, str]:
        """Add the machine as DOT, and its generators for GAP, to the report's files."""
        documents = super()._documents(blocks)
        if not isinstance(self.report, liegroup.RepresentationReport):
            with suppress(liegroup.LiegroupError):  # There may be nothing to export.
                documents["machine.dot"] = self.report.to_dot(self.word_names)
                documents["generators.g"] = self.report.to_gap()
        return documents

    def _figures(self) -> Iterator[Block]:
        from rnnscope.report import discovery

        report = self.report
        if isinstance(report, liegroup.OperationReport):
            yield discovery.draw_operation(report)
            return
        if isinstance(report, liegroup.AutomatonReport):
            with self._queries.model.running():
                cloud = discovery.Cloud(*self._sample_states(report))
            yield discovery.draw_machine(report, cloud, self.word_names, self.class_name)
            if report.agreement:
                yield discovery.draw_agreement(report)
            yield _NEXT["classes"] if report.machine is None else self._table(report.machine)
            return
        yield discovery.draw_spectrum(report)
        if report.error:
            yield discovery.draw_error(report)
        if report.structure_constants is not None and len(report.structure_constants) > 1:
            yield discovery.draw_brackets(report.structure_constants)
        if not report.dimension:
            yield _NEXT["numbers"]

    def _places(self) -> Iterator[Block]:
        from rnnscope.report.discovery import draw_irreps, draw_swap

        if self.localization:
            machine = getattr(_sought(self.report), "machine", None)
            yield draw_irreps(self.localization)
            yield draw_swap(self.localization, machine and machine.transitions, self.word_names)

    def _table(self, machine: Machine) -> Section:
        """List each state with its class, a shortest way there, and where some words send it."""
        words, classes = self.word_names, self.class_name
        transitions, paths, first = machine.transitions, machine.access, words[:_MAX_COLUMNS]

        def spelt(path: Sequence[int]) -> str:
            steps = [short(words[word]) for word in path[:_MAX_STEPS]]
            return " · ".join(steps + ["…"] * (len(path) > _MAX_STEPS)) or "(the start)"

        rows = [
            [state, short(classes(one), 40), spelt(paths[state]), *transitions[state, : len(first)]]
            for state, one in enumerate(machine.outputs[:_MAX_ROWS])
        ]
        moves = [f"→\N{NO-BREAK SPACE}{short(word)}" for word in first]
        text = "Each state has a class and a shortest sequence that reaches it. The other columns "
        text += "give the state that a word leads to."
        if len(rows) < len(paths) or len(first) < len(words):
            text += " This table is cut short, and report.json holds all of it."
        table = Table(["state", "class", "reached by", *moves], rows, ["state", *moves])
        return Section("The machine", [text, table])

    def class_name(self, number: int) -> str:
        """Name a class. A model with one output gives the class's own number."""
        if number < 0:
            return "(no class)"
        return self.output_names[number] if len(self.output_names) > 1 else str(number)

    def _sample_states(
        self, report: liegroup.AutomatonReport
    ) -> tuple[np.ndarray, np.ndarray, bool, tuple[int, int]]:
        """Sample the model's hidden states, with the machine's state or else the model's class."""
        queries, machine = self._queries, report.machine
        longest = queries.longest(min(_CLOUD_LENGTHS[-1], max(report.agreement, default=8)))
        lengths = range(min(_CLOUD_LENGTHS[0], longest), longest + 1)
        random, classes = np.random.default_rng([self.seed, 1]), Classes(queries, sys.maxsize)
        count = _POINTS_A_LENGTH // (10 if queries.model.weight_count > _LARGE else 1)
        states, outputs, reached = [], [], []
        for length in lengths:
            sequences = random.integers(queries.count, size=(count, length))
            for rows, ids in queries.batches(sequences):
                states.append(_last_states(queries.model, ids))
                outputs.append(queries.last(sequences[rows]))
                read = list(map(tuple, sequences[rows].tolist()))
                reached.append(classes.last(read) if machine is None else machine.run(read)[:, -1])
        hidden = [one.cpu().double().numpy() for one in states if one is not None]
        whole = len(hidden) == len(states) and len({one.shape[1] for one in hidden}) == 1
        vectors = np.concatenate(hidden if whole else outputs)
        return vectors, np.concatenate(reached), whole, (lengths[0], lengths[-1])


@dataclass(frozen=True)
class Training(CommandResult):
    """What each of several checkpoints has learned, in the order given."""

    format = "rnnscope.discover.checkpoints"
    title = "What had each checkpoint learned?"

    models: list[Discovery]
    notes: list[str]

    def _page(self) -> Iterator[Block]:
        yield f"{self.models[-1].model}: {self.models[-1].verdict}"
        rows = [
            [one.model, name, f"{value:.4g}"]
            for one in self.models
            for name, value in (_learned(one.report) or {"nothing found": 0}).items()
        ]
        yield Table(["checkpoint", "follows", _MEASURES[self.models[0].outputs]], rows)
        yield self._figures
        for one in self.models:
            verdict, *evidence = one.report._blocks()
            opening = [] if one is self.models[-1] else [verdict]
            where = [one.localization.verdict] if one.localization else []
            yield Section(one.model, [*opening, *evidence, *where])

    def _figures(self) -> Iterator[Block]:
        from rnnscope.report.discovery import draw_shares, draw_training

        learned = {one.model: _learned(one.report) for one in self.models}
        yield draw_training(learned, _MEASURES[self.models[0].outputs])
        if places := {one.model: one.localization for one in self.models if one.localization}:
            yield draw_shares(places)
            yield from self.models[-1]._places()


def _learned(report: Report) -> dict[str, float]:
    """Name each algebra that was found, with how well it holds."""
    if isinstance(report, liegroup.OperationReport):
        right = 1 - (report.differing or 0) / report.table.size
        return {} if report.kind == "none" else {report.name or report.kind: right}
    if isinstance(report, liegroup.RepresentationReport):
        held = [length for length, error in report.error.items() if error < _MAX_ERROR]
        return {report.name: max(held, default=0)} if report.name else {}
    found: dict[str, float] = {}
    machines: list[liegroup.AutomatonReport | Approximation] = [report, *report.approximations]
    for one in machines:
        if one.states is not None and one.states > 1:
            name = one.name or f"a {one.kind} on {one.states:,} states"
            found[name] = max(found.get(name, 0), one.holds_to or 0)
    return found


def _last_states(model: SequenceModel, ids: Tensor) -> Tensor | None:
    """Return what the model's method ``states`` gives, or else what feeds its last linear layer."""
    if callable(states := getattr(model.source, "states", None)):
        return open_model(states)(ids)[:, -1]
    names = [name for name, site in model.sites.items() if name == site.path]
    linear = [name for name in names if isinstance(model.module.get_submodule(name), nn.Linear)]
    earlier = names[: names.index(linear[-1])] if linear else []
    return model.read(ids, earlier[-1])[:, -1] if earlier else None


def _sought(report: Report) -> Report | Approximation:
    """Return what to look for inside a model: the answer, or else the closest machine."""
    closest = getattr(report, "approximations", ())
    return closest[0] if closest and getattr(report, "kind", None) == "none" else report


def discover(
    models: Sequence[LoadedModel], *, localize: bool = False, **options: Any
) -> Discovery | Training:
    """Ask one model, or several checkpoints.

    All get the words that are chosen for the last, and are searched for what the last has learned.
    """
    last = _discover(models[-1], None, **options)
    found = [*(_discover(model, last._words, **options) for model in models[:-1]), last]
    for at, (model, one) in enumerate(zip(models, found, strict=True)) if localize else ():
        try:
            given = {name: options[name] for name in ("seed", "progress")}
            asked = one._queries.model if one.outputs == "numbers" else model.open()
            where = liegroup.localize(asked, _sought(last.report), **given)
            found[at] = replace(one, localization=where)
        except liegroup.LiegroupError as error:  # The discovery itself still stands.
            one.notes.append(f"nothing was localized in {one.model}: {error}")
            options["note"](one.notes[-1])
    notes = dict.fromkeys(note for one in found for note in one.notes)
    return Training(found, list(notes)) if models[1:] else found[0]


def _discover(
    model: LoadedModel,
    chosen: Words | None,
    *,
    outputs: str | None = None,
    words: int | None = None,
    word: Sequence[str] = (),
    answer: Sequence[str] = (),
    prefix: str = "",
    suffix: str = "",
    data: Path | None = None,
    task: str | None = None,
    seed: int = 0,
    progress: Progress,
    note: Callable[..., None],
    **limits: Any,
) -> Discovery:
    """Find the automaton of a model's classes, its table of pairs, or the matrices of its numbers.

    Each argument is the command's flag of that name.
    """
    opened = model.open()
    truth, known = _truth(task, model, opened.vocabulary_size)
    outputs = outputs or ("numbers" if known and known.numeric else "classes")
    texts, tokens = {"prefix": prefix, "suffix": suffix}, token_ids(model, known)
    prompt: dict[str, Any] = {
        side: ids_of(f"--{side}", text, opened, tokens, opened.vocabulary_size)
        for side, text in texts.items()
        if text
    }
    if outputs == "pairs" and not (word or words):
        words = opened.vocabulary_size
    chosen = chosen or choose_words(model, opened, known, words, word, prompt.values())
    notes, opened.notes = [*opened.notes, *chosen.notes], []
    trial_length = 2 if outputs == "pairs" else 3
    count = Queries(opened, chosen.ids, **prompt, trial_length=trial_length).outputs
    columns, names = _choose_outputs(model, opened, known, chosen, answer, count, outputs, notes)
    queries = Queries(opened, chosen.ids, **prompt, trial_length=trial_length, classes=columns)

    search = _SEARCHES[outputs]
    options: dict[str, Any] = {"seed": seed, "progress": progress, **prompt, **limits}
    if data is not None:
        options["sequences"] = read_sequences(data, chosen.names)
    if truth and outputs == "classes" and not (known and known.numeric):
        options["truth"] = truth
        if known and len(chosen.ids) < known.words:
            notes.append(
                "the task too is given only the chosen words, so its algebra may be smaller"
            )
    elif task is not None:
        notes.append("the answer is compared with the true task only where both are classes")
    for name in set(options) - set(inspect.signature(search).parameters):
        flag = "data" if name == "sequences" else name.replace("_", "-")
        raise UserError(f"--{flag} is no option for outputs read as {outputs}")
    note(*notes)
    if outputs == "numbers":
        report = search(queries.model, chosen.ids, **options)
    else:
        report = search(opened, chosen.ids, classes=columns, **options)
    named = shown(task) if task else known.name if known else None
    said = [f"{side.capitalize()}: {text!r}" for side, text in texts.items() if text]
    return Discovery(
        model.source, named, outputs, names, report, notes, seed, queries, chosen, said
    )


def _truth(
    task: str | None, model: LoadedModel, words: int | None
) -> tuple[Model | None, models.TrackingTask | None]:
    """Return the task that is named, or else a tracker's own; and the same if it is one of ours."""
    if task is not None and is_script(task):
        return (loaded := load_model(task)).open(), loaded.task
    known = model.task if task is None else models.tracking_task(task)
    if known and words is not None and known.words > words:
        raise UserError(f"the task {known.name} has {known.words:,} words; the model has {words:,}")
    return known, known


def _choose_outputs(
    model: LoadedModel,
    opened: SequenceModel,
    task: models.TrackingTask | None,
    words: Words,
    named: Sequence[str],
    count: int,
    outputs: str,
    notes: list[str],
) -> tuple[list[int] | None, list[str]]:
    """Return those of the ``count`` outputs to read, or None for all, with their names."""
    labels = model.labels or (task.output_names if task and task.outputs == count else ())
    tokens = {label: number for number, label in enumerate(labels)}
    if predicts := opened.role == "language model":
        tokens = dict(token_ids(model, None))
    if named and predicts and opened.tokenizer is not None:
        return read_classes(opened, [tokens.get(one, one) for one in named]), list(named)
    columns = look_up("--answer", named, tokens, count) if named else None
    if columns is None and predicts and count > ALL_UP_TO and outputs != "pairs":
        if not all(isinstance(one, int) for one in words.ids):
            raise UserError("give the tokens that count as answers, each with --answer TEXT")
        columns = words.ids
        notes.append(
            "the outputs are the logits of the same words coming next; choose others with "
            "--answer TEXT"
        )
    return columns, names_of(columns or range(count), tokens)
