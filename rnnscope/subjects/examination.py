"""Running the chosen parts of the probe on a subject."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import liegroup
from liegroup.display import Report
from liegroup.inputs import read_choice, read_choices
from rnnscope.errors import UserError
from rnnscope.progress import Progress

from .subject import Sentences, Subject

Findings = dict[str, dict[str, Any]]
"""Each part's reports: by reading for a search, and by name for the geometry."""

_SEARCHES: dict[str, Callable[..., Report]] = {
    "axioms": liegroup.check_axioms,
    "structure": liegroup.find_structure,
    "projection": liegroup.search_projection,
}


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The parts to run: some of axioms, structure, projection and geometry.

    ``options`` holds the keywords that the user chose. Each goes to every search that takes it.
    """

    parts: tuple[str, ...]
    readings: tuple[str, ...]
    seed: int
    options: Mapping[str, Any]

    def __post_init__(self) -> None:
        """Refuse now what the projection search would refuse only after the other parts."""
        if "projection" in self.parts:
            read_choices("--test", self.options.get("tests", ()), liegroup.TESTS)
            if "fit_on" in self.options:
                read_choice("--fit-on", self.options["fit_on"], liegroup.TESTS)

    @property
    def unused(self) -> list[str]:
        """The options that none of the parts takes."""
        searches = [_SEARCHES[part] for part in self.parts if part in _SEARCHES]
        taken = {name for search in searches for name in _accepted(search, self.options)}
        return [name for name in self.options if name not in taken]


def examine(subject: Subject, sentences: Sentences, plan: Plan, progress: Progress) -> Findings:
    """Run the plan."""
    size = len(subject.initial_state)
    if too_large := [one for one in plan.options.get("dimensions", ()) if one > size]:
        raise UserError(f"--dimension must be at most the state's size {size}; got {too_large[0]}")
    inputs = subject.action, subject.embeddings, sentences.ids
    common: dict[str, Any] = {"initial_state": subject.initial_state, "seed": plan.seed}
    options = {**plan.options, **common, "vocabulary": subject.vocabulary, "progress": progress}
    findings: Findings = {}
    for part, search in _SEARCHES.items():
        if part in plan.parts:
            taken = _accepted(search, options)
            findings[part] = {one: search(*inputs, reading=one, **taken) for one in plan.readings}
    if "geometry" in plan.parts:
        progress("geometry", 0, 1)
        findings["geometry"] = {
            "words": liegroup.word_geometry(*inputs[1:], seed=plan.seed),
            "actions": liegroup.action_similarity(*inputs, **common),
            "initial_state": liegroup.initial_state_effect(
                *inputs, readout=subject.readout, **common
            ),
        }
    return findings


def _accepted(search: Callable[..., Report], options: Mapping[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(search).parameters
    return {name: value for name, value in options.items() if name in parameters}
