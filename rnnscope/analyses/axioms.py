"""The group axioms on a model: the parts of the probe, run on some text."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import liegroup
from liegroup.inputs import read_choice, read_choices
from rnnscope.errors import UserError
from rnnscope.files import write_atomically
from rnnscope.loading import Cell, LoadedModel
from rnnscope.text import AXIOM_TERMS, AXIOMS, for_terminal
from rnnscope_core.results import Progress, about, printable, strict_json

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


class Findings(NamedTuple):
    """The JSON document, the lines that say what was probed, and each part's reports.

    A search has a report for each reading, and the geometry one for each of its measures.
    """

    document: dict[str, Any]
    about: list[str]
    reports: dict[str, dict[str, Any]]

    def __str__(self) -> str:
        reports = [str(report) for part in self.reports.values() for report in part.values()]
        opening = "\n".join([*self.about, "", for_terminal(AXIOMS, AXIOM_TERMS)])
        return f"\n\n{'=' * 100}\n\n".join([opening, *reports])

    def save(self, folder: Path, command: str, figure_format: str) -> None:
        """Write the report as a page, as text and as JSON, with its figures."""
        from rnnscope.report.page import as_notes
        from rnnscope.report.pages.axioms import write_axioms

        write_atomically(folder / "report.json", strict_json(self.document) + "\n")
        write_atomically(folder / "report.txt", printable(str(self)) + "\n")
        opening = [*self.about, *as_notes(self.document["notes"])]
        write_axioms(folder, opening, self.reports, command, figure_format)


def probe(
    model: LoadedModel,
    data: str,
    parts: Sequence[str],
    readings: Sequence[str],
    *,
    layout: Mapping[str, Any],
    seed: int,
    progress: Progress,
    note: Callable[[str], None],
    sentences: int = 3000,
    **flags: Any,
) -> Findings:
    """Run some of the parts axioms, structure, projection and geometry.

    ``flags`` holds the options that the user set. Each goes to every search that takes it.
    """
    if not model.ids:
        model.find_cell()  # That it has no cell matters more than that it reads no text.
    chosen = choose_sentences(model, data, most=sentences, seed=seed, progress=progress, **layout)
    cell = model.find_cell(chosen.ids)
    ids, left_out = chosen.ids, (note[0].lower() + note[1:-1] for note in cell.action.notes)
    notes = [*cell.notes, *left_out, *model.notes, *chosen.notes]
    for remark in notes:
        note(f"note: {remark}")
    searches = {part: search for part, search in _SEARCHES.items() if part in parts}
    options = _keywords(flags, cell, ids, projecting="projection" in parts)
    taken = {name for search in searches.values() for name in _accepted(search, options)}
    for flag in flags:
        if flag != "free_projection" and _KEYWORDS.get(flag, flag) not in taken:
            note(f"note: --{flag.replace('_', '-')} has no effect on the parts that run")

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
    document = {
        "format": "rnnscope.axioms",
        "version": 1,
        "model": {"path": model.source, "description": description},
        "data": {
            "description": chosen.description,
            "sentences": len(ids),
            "held_out": chosen.held_out,
            "coverage": chosen.coverage,
        },
        "notes": notes,
        **{
            part: {name: report.to_dict() for name, report in found.items()}
            for part, found in reports.items()
        },
        "seed": seed,
    }
    coverage = f"The vocabulary holds {chosen.coverage:.1%} of the tokens."
    opening = [f"Model: {description}", f"Text: {chosen.description}", coverage]
    return Findings(document, opening, reports)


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
