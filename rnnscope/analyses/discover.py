"""The algebra that a model has learned: what to ask of it, and how to give the answer."""

import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import liegroup
from liegroup.discovery.automaton.classes import Classes
from liegroup.discovery.automaton.machine import Machine
from liegroup.discovery.queries import Queries
from rnnscope import models
from rnnscope.errors import UserError
from rnnscope.loading import LoadedModel, load_model
from rnnscope.loading.sources import is_script
from rnnscope.outputs import shown
from rnnscope.report.machines import short, shortest_paths
from rnnscope.report.page import Block, CommandResult, Section, Terms
from rnnscope.text import ALGEBRA_TERMS, MACHINE, MATRICES, used_in
from rnnscope_core.model import SequenceModel, open_model
from rnnscope_core.results import Progress, Table

from .words import ALL_UP_TO, Words, choose_words, look_up, names_of, some, token_ids

_CLOUD_LENGTHS = range(5, 17)
_POINTS_A_LENGTH = 150
_POINTS_A_CALL = 50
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
    report: "liegroup.AutomatonReport | liegroup.RepresentationReport"
    notes: list[str]
    seed: int
    _opened: SequenceModel
    _words: Words

    @property
    def verdict(self) -> str:
        return self.report.verdict

    @property
    def word_names(self) -> list[str]:
        return self._words.names

    def _page(self) -> Iterator[Block]:
        yield from self.report._blocks()
        if wrong := getattr(self.report, "disagreement", None):
            names = dict(zip(self._words.ids, self.word_names, strict=True))
            yield (
                f"The disagreement by name: after {some([names[one] for one in wrong.sequence])}, "
                f"the model gives {self.class_name(wrong.model)!r} and the machine "
                f"{self.class_name(wrong.machine)!r}"
            )
        yield self._figures
        method = MACHINE if self.outputs == "classes" else MATRICES
        terms = Terms(used_in(str(self.report), ALGEBRA_TERMS))
        yield Section("What the terms mean", [method, terms])
        asked = [
            f"Model: {self.model}" + (f", with the task {self.task}" if self.task else ""),
            f"Words ({self._words.description}): {some(self.word_names)}",
            f"Outputs (read as {self.outputs}): {some(self.output_names)}",
        ]
        yield Section("What was asked", asked)

    def _figures(self) -> Iterator[Block]:
        from rnnscope.report import discovery

        report = self.report
        if isinstance(report, liegroup.AutomatonReport):
            with self._opened.running():
                cloud = discovery.Cloud(*self._sample_states(report.machine))
            yield discovery.draw_machine(report, cloud, self.word_names, self.class_name)
            if report.agreement:
                yield discovery.draw_agreement(report)
            yield _NEXT["classes"] if report.machine is None else self._table(report.machine)
            return
        yield discovery.draw_spectrum(report)
        if report.error:
            yield discovery.draw_error(report.error, report.settings.get("length"))
        if report.structure_constants is not None and len(report.structure_constants) > 1:
            yield discovery.draw_brackets(report.structure_constants)
        if not report.dimension:
            yield _NEXT["numbers"]

    def _table(self, machine: Machine) -> Section:
        """List each state with its class, a shortest way there, and where some words send it."""
        words, classes = self.word_names, self.class_name
        transitions = np.asarray(machine.transitions)
        paths, first = shortest_paths(transitions, machine.start), words[:_MAX_COLUMNS]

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
        self, machine: Machine | None
    ) -> tuple[np.ndarray, np.ndarray, bool, tuple[int, int]]:
        """Sample the model's hidden states, with the machine's state or else the model's class."""
        queries = Queries(self._opened, self._words.ids)
        random = np.random.default_rng([self.seed, 1])
        states, outputs, reached = [], [], []
        classes = Classes(queries, sys.maxsize)
        lengths = [one for one in _CLOUD_LENGTHS if one <= classes.longest(_CLOUD_LENGTHS[-1])]
        for length in np.repeat(lengths, _POINTS_A_LENGTH // _POINTS_A_CALL):
            sequences = random.integers(queries.count, size=(_POINTS_A_CALL, length))
            states.append(
                _last_states(self._opened, torch.from_numpy(np.array(queries.words)[sequences]))
            )
            outputs.append(queries.last(sequences))
            rows = list(map(tuple, sequences.tolist()))
            reached.append(classes.last(rows) if machine is None else machine.run(rows)[:, -1])
        hidden = [one.cpu().double().numpy() for one in states if one is not None]
        whole = len(hidden) == len(states) and len({one.shape for one in hidden}) == 1
        vectors = np.concatenate(hidden if whole else outputs)
        return vectors, np.concatenate(reached), whole, (lengths[0], lengths[-1])


def _last_states(model: SequenceModel, ids: Tensor) -> Tensor | None:
    """Return what the model's method ``states`` gives, or else what feeds its last linear layer."""
    if callable(states := getattr(model.source, "states", None)):
        return open_model(states)(ids)[:, -1]
    names = [name for name, site in model.sites.items() if name == site.path]
    linear = [name for name in names if isinstance(model.module.get_submodule(name), nn.Linear)]
    earlier = names[: names.index(linear[-1])] if linear else []
    return model.read(ids, earlier[-1])[:, -1] if earlier else None


def discover(
    model: LoadedModel,
    *,
    outputs: str | None = None,
    words: int | None = None,
    word: Sequence[str] = (),
    output: Sequence[str] = (),
    task: str | None = None,
    seed: int = 0,
    progress: Progress,
    note: Callable[..., None],
    **limits: int,
) -> Discovery:
    """Find the automaton of a model's classes, or the representation of its numbers.

    Each argument is the command's flag of that name.
    """
    opened = model.open()
    truth, known = _truth(task, model, opened.vocabulary_size)
    chosen = choose_words(model, opened, known, words, word)
    notes, opened.notes = [*opened.notes, *chosen.notes], []
    outputs = outputs or ("numbers" if known and known.numeric else "classes")
    columns, names = _choose_outputs(model, opened, known, chosen, output, notes)

    search: Callable[..., Any] = liegroup.discover_representation
    options: dict[str, Any] = {"seed": seed, "progress": progress, **limits}
    if outputs == "classes":
        search = liegroup.discover_automaton
    if truth and outputs == "classes" and not (known and known.numeric):
        options["truth"] = truth
        if known and len(chosen.ids) < known.words:
            notes.append(
                "the task too is given only the chosen words, so its algebra may be smaller"
            )
    elif task is not None:
        notes.append("the answer is compared with the true task only where both are classes")
    for name in set(limits) - set(inspect.signature(search).parameters):
        raise UserError(f"--{name.replace('_', '-')} is no option for outputs read as {outputs}")
    note(*notes)
    asked = opened.selecting(columns or ())
    report = search(asked, chosen.ids, **options)
    named = shown(task) if task else known.name if known else None
    return Discovery(model.source, named, outputs, names, report, notes, seed, asked, chosen)


def _truth(
    task: str | None, model: LoadedModel, words: int | None
) -> tuple[Any, models.TrackingTask | None]:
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
    notes: list[str],
) -> tuple[list[int] | None, list[str]]:
    """Return the outputs to read, or None for all, with their names."""
    count = Queries(opened, words.ids).outputs
    labels = model.labels or (task.output_names if task and task.outputs == count else ())
    tokens = {label: number for number, label in enumerate(labels)}
    if opened.role == "language model":
        tokens = dict(token_ids(model, None))
    columns = look_up("--output", named, tokens, count) if named else None
    if columns is None and opened.role == "language model" and count > ALL_UP_TO:
        columns = words.ids
        notes.append(
            "the outputs are the logits of the same words coming next; choose others with "
            "--output TOKEN"
        )
    return columns, names_of(columns or range(count), tokens)
