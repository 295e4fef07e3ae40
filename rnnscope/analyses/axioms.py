"""The group axioms on a model: the parts of the probe, run on some text."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import liegroup
from liegroup.axioms.results import SCOPE
from liegroup.inputs import read_choice, read_choices
from rnnscope.errors import UserError
from rnnscope.loading import Cell, LoadedModel
from rnnscope.report.axioms import pictures
from rnnscope.report.page import Block, CommandResult, Section, Terms
from rnnscope.text import AXIOM_TERMS, AXIOMS, READINGS
from rnnscope_core.results import Progress, about, plain

from .sentences import choose_sentences

UNUSABLE = {
    "Hugging Face model": "the command probes a recurrent cell, such as a plain GRU, LSTM or RNN, "
    "in a checkpoint, a state dict or FILE.py:FUNCTION"
}
_SEARCHES: dict[str, Callable[..., Any]] = {
    "axioms": liegroup.check_axioms,
    "structure": liegroup.find_structure,
    "projection": liegroup.search_projection,
}
_KEYWORDS = {"test": "tests", "control": "controls", "dimension": "dimensions"}
_PARTS = {
    "axioms": (
        "The tests",
        "A control runs the same test with one thing changed, to show what a loss is due to.",
    ),
    "structure": (
        "The strongest structure",
        "Words that are not a group may still meet some of the axioms. A monoid lacks only "
        "inverses. Co-occurring closure asks only that two words of one sentence act like one. "
        "Associativity asks that three words give the same product whichever two are joined first.",
    ),
    "projection": (
        "After a projection",
        "The axioms might hold on only a part of the state. So a matrix P projects the states on "
        "to p dimensions before they are compared. P is fitted to lower the loss, and a random P "
        "is the control.",
    ),
    "geometry": (
        "The words' geometry",
        "These are the angles and distances between word vectors. A tangent is the step from one "
        "word of a sentence to the next. Shuffled sentences are the control: they hold the same "
        "words, dealt out afresh.",
    ),
}
"""Each part's heading and opening."""
_HEADINGS = {name: words.capitalize() for name, words in READINGS.items()} | {
    "words": "Angles and distances",
    "actions": "Do nearby words act alike?",
    "initial_state": "Does the initial state matter?",
}


@dataclass(frozen=True)
class AxiomFindings(CommandResult):
    """Each part's reports: a search has one for each reading, and the geometry has three."""

    format = "rnnscope.axioms"
    title = "Do the group axioms hold on the whole state?"

    model: dict[str, str]
    data: dict[str, Any]
    notes: list[str]
    seed: int
    _parts: dict[str, dict[str, Any]]

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | plain(self._parts)

    def _page(self) -> Iterator[Block]:
        answers, sections = [], []
        for part, reports in self._parts.items():
            heading, opening = _PARTS[part]
            blocks: list[Block] = [opening, partial(pictures, part, reports)]
            for name, report in reports.items():
                answer, *evidence = report._blocks()
                if part == "geometry":
                    evidence.insert(0, answer)
                else:
                    answers.append(f"{heading}, with {READINGS[name]}. {answer}")
                blocks.append(Section(_HEADINGS[name], evidence))
            sections.append(Section(heading, blocks))
        if answers:
            scope = [SCOPE] if any(answer.endswith(SCOPE) for answer in answers) else []
            yield Section("The answer", [*(one.removesuffix(SCOPE) for one in answers), *scope])
            yield Section("What the terms mean", [AXIOMS, Terms(AXIOM_TERMS)])
        yield from sections
        asked = f"Model: {self.model['description']}", f"Text: {self.data['description']}"
        coverage = f"The vocabulary holds {self.data['coverage']:.1%} of the tokens."
        yield Section("What was asked", [*asked, coverage])


def probe(
    model: LoadedModel,
    data: str,
    parts: Sequence[str],
    readings: Sequence[str],
    *,
    layout: Mapping[str, Any],
    seed: int,
    progress: Progress,
    note: Callable[..., None],
    sentences: int = 3000,
    **flags: Any,
) -> AxiomFindings:
    """Run some of the parts axioms, structure, projection and geometry.

    ``flags`` holds the options that the user set. Each goes to every search that takes it.
    """
    if not model.ids:
        model.find_cell()  # That it has no cell matters more than that it reads no text.
    chosen = choose_sentences(model, data, count=sentences, seed=seed, progress=progress, **layout)
    cell = model.find_cell(chosen.ids)
    ids, left_out = chosen.ids, (note[0].lower() + note[1:-1] for note in cell.action.notes)
    notes = [*cell.notes, *left_out, *model.notes, *chosen.notes]
    note(*notes)
    searches = {part: search for part, search in _SEARCHES.items() if part in parts}
    options = _keywords(flags, cell, ids, projecting="projection" in parts)
    taken = {name for search in searches.values() for name in _accepted(search, options)}
    for flag in flags:
        if flag != "free_projection" and _KEYWORDS.get(flag, flag) not in taken:
            note(f"--{flag.replace('_', '-')} has no effect on the parts that run")

    names = {number: token for token, number in model.ids.items()}
    vocabulary = [names.get(row, f"(row {row})") for row in range(len(cell.embeddings))]
    inputs = cell.action, cell.embeddings, ids
    common: dict[str, Any] = {"initial_state": cell.initial_state, "seed": seed}
    options |= {**common, "vocabulary": vocabulary, "progress": progress}
    reports = {
        part: {one: search(*inputs, reading=one, **_accepted(search, options)) for one in readings}
        for part, search in searches.items()
    }
    for part, found in reports.items():
        field = "reason" if part == "structure" else "verdict"
        for one, report in found.items():
            found[one] = replace(report, **{field: about(model.subject, getattr(report, field))})
    if "geometry" in parts:
        progress("geometry", 0, 1)
        as_read = [row[::-1] for row in chosen.ids] if cell.action.backward else chosen.ids
        reports["geometry"] = {
            "words": liegroup.word_geometry(cell.embeddings, as_read, seed=seed),
            "actions": liegroup.action_similarity(*inputs, **common),
            "initial_state": liegroup.initial_state_effect(*inputs, readout=cell.readout, **common),
        }

    sizes = f"m = {cell.action.input_size}, n = {cell.action.state_size}"
    description = f"{cell.action.description} ({sizes}, {len(model.ids):,} words)"
    read = {
        "description": chosen.description,
        "sentences": len(ids),
        "held_out": chosen.held_out,
        "coverage": chosen.coverage,
    }
    probed = {"path": model.source, "description": description}
    return AxiomFindings(probed, read, notes, seed, reports)


def _keywords(
    flags: Mapping[str, Any], cell: Cell, ids: list[list[int]], *, projecting: bool
) -> dict[str, Any]:
    """Turn flags into the searches' keywords, refusing now what the last search would refuse."""
    options = {_KEYWORDS.get(flag, flag): value for flag, value in flags.items()}
    if options.pop("free_projection", False):
        options["orthonormal"] = False
    if "controls" in options:
        options["controls"] = [name for name in options["controls"] if name != "none"]
    if (limit := options.get("limit")) == "words":
        options["limit"] = float(cell.embeddings[sorted(set().union(*ids))].norm(dim=1).max())
    elif limit is not None:
        try:
            options["limit"] = float(limit)
        except ValueError:
            raise UserError(f"--limit must be a number, or words; got {limit!r}") from None
    if projecting:
        read_choices("--test", options.get("tests", ()), liegroup.TESTS)
        if "fit_on" in options:
            read_choice("--fit-on", options["fit_on"], liegroup.TESTS)
    size = len(cell.initial_state)
    if too_large := [one for one in options.get("dimensions", ()) if one > size]:
        raise UserError(f"--dimension must be at most the state's size {size}; got {too_large[0]}")
    return options


def _accepted(search: Callable[..., Any], options: Mapping[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(search).parameters
    return {name: value for name, value in options.items() if name in parameters}
