"""The algebra that a model has learned: what to ask of it, and how to give the answer."""

import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

import liegroup
from liegroup.discovery.automaton.machine import Classes, Machine
from liegroup.discovery.queries import Queries
from rnnscope import models
from rnnscope import text as terms
from rnnscope.errors import UserError
from rnnscope.files import write_atomically
from rnnscope.loading import LoadedModel, load_model
from rnnscope.loading.sources import is_script
from rnnscope.outputs import shown
from rnnscope_core.model import SequenceModel, open_model
from rnnscope_core.results import Progress, printable, strict_json

from .words import ALL_UP_TO, Words, choose_words, look_up, names_of, some, token_ids

if TYPE_CHECKING:
    from rnnscope.report.discovery.cloud import Cloud

_CLOUD_LENGTHS = range(5, 17)
_POINTS_A_LENGTH = 150
_POINTS_A_CALL = 50


@dataclass(frozen=True)
class Discovery:
    """A library's report, with the question that it answers."""

    report: "liegroup.AutomatonReport | liegroup.RepresentationReport"
    source: str
    model: SequenceModel
    words: Words
    outputs: list[str]
    task: str | None
    notes: list[str]
    seed: int

    @property
    def reading(self) -> str:
        return "classes" if isinstance(self.report, liegroup.AutomatonReport) else "numbers"

    @property
    def document(self) -> dict[str, Any]:
        return {
            "format": "rnnscope.discover",
            "version": 1,
            "verdict": self.report.verdict,
            "model": self.source,
            "task": self.task,
            "outputs": self.reading,
            "word_names": self.words.names,
            "output_names": self.outputs,
            "report": self.report.to_dict(),
            "notes": self.notes,
            "seed": self.seed,
        }

    @property
    def about(self) -> list[str]:
        about = [
            f"Model: {self.source}" + (f", with the task {self.task}" if self.task else ""),
            f"Words ({self.words.description}): {some(self.words.names)}",
            f"Outputs (read as {self.reading}): {some(self.outputs)}",
        ]
        if wrong := getattr(self.report, "disagreement", None):
            names = dict(zip(self.words.ids, self.words.names, strict=True))
            about.append(
                f"The disagreement by name: after {some([names[one] for one in wrong.sequence])}, "
                f"the model gives {self.class_name(wrong.model)!r} and the machine "
                f"{self.class_name(wrong.machine)!r}"
            )
        return about

    def __str__(self) -> str:
        method = terms.MACHINE if self.reading == "classes" else terms.MATRICES
        key = terms.for_terminal(method, terms.used_in(str(self.report), terms.ALGEBRA_TERMS))
        return "\n".join([str(self.report), "", *self.about, "", key])

    def save(self, folder: Path, command: str, figure_format: str) -> None:
        """Write the page with its figures, and the report as text and as JSON."""
        from rnnscope.report.page import Block, Command, as_notes
        from rnnscope.report.pages.discover import write_automaton, write_representation

        write_atomically(folder / "report.json", strict_json(self.document) + "\n")
        write_atomically(folder / "report.txt", printable(str(self)) + "\n")
        about: list[Block] = [*self.about, *as_notes(self.notes), Command(command)]
        if not isinstance(self.report, liegroup.AutomatonReport):
            return write_representation(folder, self.report, about, ending=figure_format)
        names: dict[str, Any] = {"words": self.words.names, "classes": self.class_name}
        with self.model.running():
            cloud = self.cloud(self.report.machine)
        write_automaton(folder, self.report, about, cloud=cloud, ending=figure_format, **names)

    def class_name(self, number: int) -> str:
        """Name a class. A model with one output gives the class's own number."""
        if number < 0:
            return "(no class)"
        return self.outputs[number] if len(self.outputs) > 1 else str(number)

    def cloud(self, machine: Machine | None) -> "Cloud":
        """Sample the model's hidden states, with the machine's state or else the model's class."""
        from rnnscope.report.discovery.cloud import Cloud

        queries, random = Queries(self.model, self.words.ids), np.random.default_rng([self.seed, 1])
        states, outputs, reached = [], [], []
        classes = Classes(queries, sys.maxsize)
        lengths = [one for one in _CLOUD_LENGTHS if one <= classes.longest(_CLOUD_LENGTHS[-1])]
        for length in np.repeat(lengths, _POINTS_A_LENGTH // _POINTS_A_CALL):
            sequences = random.integers(len(queries.ids), size=(_POINTS_A_CALL, length))
            states.append(_last_states(self.model, torch.from_numpy(queries.ids[sequences])))
            outputs.append(queries.last(sequences))
            rows = list(map(tuple, sequences.tolist()))
            reached.append(classes.last(rows) if machine is None else machine.run(rows)[:, -1])
        hidden = [one.cpu().double().numpy() for one in states if one is not None]
        whole = len(hidden) == len(states) and len({one.shape for one in hidden}) == 1
        vectors = np.concatenate(hidden if whole else outputs)
        return Cloud(vectors, np.concatenate(reached), whole, (lengths[0], lengths[-1]))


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
    note: Callable[[str], None],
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
    for remark in notes:
        note(f"note: {remark}")
    asked = opened.selecting(columns or ())
    report = search(asked, chosen.ids, **options)
    named = shown(task) if task else known.name if known else None
    return Discovery(report, model.source, asked, chosen, names, named, notes, seed)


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
