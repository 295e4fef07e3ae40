"""The page of `rnnscope discover`."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from liegroup import AutomatonReport, RepresentationReport
from rnnscope.text import ALGEBRA_TERMS, MACHINE, MATRICES, used_in
from rnnscope_core.results import Table

from ..discovery.cloud import Cloud
from ..discovery.labels import short
from ..discovery.layout import shortest_paths
from ..discovery.machine import draw_agreement, draw_machine
from ..discovery.representation import draw_brackets, draw_error, draw_spectrum
from ..figures import save_figure
from ..page import Block, Picture, Section, Terms, write_page

Drawn = Iterator[tuple[str, Figure, str]]
"""Figures, each between its name and its caption."""

_MOST_ROWS = 128
_MOST_COLUMNS = 8
_MOST_STEPS = 12
_NEXT = {
    "classes": "No machine was found within the limits, which does not prove that there is none. "
    "Fewer words (--words, --word) may have a small machine, and --max-states or --max-queries "
    "allow a larger one. If the points form no clusters, try --outputs numbers.",
    "numbers": "No matrices were found. Keep --length within the lengths on which the model is "
    "accurate, or raise --max-dimension. If the outputs are logits, try --outputs classes.",
}


def write_automaton(
    folder: Path,
    report: AutomatonReport,
    about: Sequence[Block],
    *,
    cloud: Cloud,
    words: Sequence[str],
    classes: Callable[[int], str],
    ending: str,
) -> None:
    """Write ``report.html`` for class outputs, and each of its figures as a file."""

    def figures() -> Drawn:
        yield "states", *draw_machine(report, cloud, words, classes)
        if report.agreement:
            caption = "How often the machine gives the model's class, on fresh sequences."
            yield "agreement", draw_agreement(report), caption

    ending_with: Block = _NEXT["classes"]
    if report.machine is not None:
        ending_with = Section("The machine", _states(report, words, classes))
    _write(folder, report, figures(), [ending_with], about, ending)


def write_representation(
    folder: Path, report: RepresentationReport, about: Sequence[Block], *, ending: str
) -> None:
    """Write ``report.html`` for numeric outputs, and each of its figures as a file."""

    def figures() -> Drawn:
        caption = "The singular values of the model's outputs, arranged as prefixes by suffixes."
        yield "spectrum", draw_spectrum(report), f"{caption} Those above a gap count."
        if report.error:
            caption = "How far the matrices' outputs lie from the model's, on fresh sequences."
            yield "error", draw_error(report.error, report.settings.get("length")), caption
        if report.structure_constants is not None and len(report.structure_constants) > 1:
            caption = (
                "The generators E are a basis of the Lie algebra. Each row writes the bracket "
                "[A, B] = AB − BA of two of them in that basis. Zero means that the pair commutes. "
                "The numbers depend on the basis, and the algebra's name does not."
            )
            yield "brackets", draw_brackets(report.structure_constants), caption

    advice = [] if report.dimension else [_NEXT["numbers"]]
    _write(folder, report, figures(), advice, about, ending)


def _write(
    folder: Path,
    report: AutomatonReport | RepresentationReport,
    figures: Drawn,
    more: Sequence[Block],
    about: Sequence[Block],
    ending: str,
) -> None:
    page: list[Block] = [
        MACHINE if isinstance(report, AutomatonReport) else MATRICES,
        Markup("<p><b>{}</b></p>").format(report.verdict),
        Terms(used_in(str(report), ALGEBRA_TERMS)),
    ]
    for name, figure, caption in figures:
        save_figure(figure, folder / f"{name}.{ending}")
        page.append(Picture(figure, caption))
    page += [*more, Section("The findings in full", [Markup(report._repr_html_())])]
    title = "What algebra has this model learned?"
    write_page(folder / "report.html", title, [*page, Section("What was asked", about)])


def _states(
    report: AutomatonReport, words: Sequence[str], classes: Callable[[int], str]
) -> list[Block]:
    """List each state with its class, a shortest way there, and where the first words send it."""
    machine = report.machine
    assert machine is not None
    transitions = np.asarray(machine.transitions)
    paths, shown = shortest_paths(transitions, machine.start), words[:_MOST_COLUMNS]

    def spelt(path: Sequence[int]) -> str:
        steps = [short(words[word]) for word in path[:_MOST_STEPS]]
        return " · ".join(steps + ["…"] * (len(path) > _MOST_STEPS)) or "(the start)"

    rows = [
        [state, short(classes(one), 40), spelt(paths[state]), *transitions[state, : len(shown)]]
        for state, one in enumerate(machine.outputs[:_MOST_ROWS])
    ]
    moves = [f"→\N{NO-BREAK SPACE}{short(word)}" for word in shown]
    text = "Each state has a class and a shortest sequence that reaches it. The other columns give "
    text += "the state that a word leads to."
    if len(rows) < len(paths) or len(shown) < len(words):
        text += " This table is cut short, and report.json holds all of it."
    return [text, Table(["state", "class", "reached by", *moves], rows, ["state", *moves])]
