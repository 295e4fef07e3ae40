"""The page of `rnnscope axioms`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from markupsafe import Markup

from liegroup.axioms.results import SCOPE
from rnnscope.text import AXIOM_TERMS, AXIOMS, READINGS

from ..axioms import CAPTIONS, draw_part
from ..figures import save_figure
from ..page import Block, Command, Picture, Section, Terms, write_page

_PARTS = {
    "axioms": (
        "The tests and their controls",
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


def write_axioms(
    folder: Path,
    about: Sequence[str],
    findings: Mapping[str, Mapping[str, Any]],
    command: str,
    ending: str,
) -> None:
    """Write ``report.html``, with the terms and verdicts first, and each figure as a file."""

    def blocks(part: str) -> Iterator[Block]:
        yield _PARTS[part][1]
        for name, figure in draw_part(part, findings[part]):
            save_figure(figure, folder / f"{name}.{ending}")
            yield Picture(figure, CAPTIONS[name])
        for name, report in findings[part].items():
            yield Section(_HEADINGS[name], [Markup(report._repr_html_())])

    page: list[Block] = [AXIOMS, Terms(AXIOM_TERMS)]
    if verdicts := [
        Markup("<p><b>{}.</b> {}</p>").format(_HEADINGS[name], one.verdict.removesuffix(SCOPE))
        for name, one in findings.get("axioms", {}).items()
    ]:
        page.append(Section("The answer", [*verdicts, SCOPE]))
    page.append(Section("What was asked", [*about, Command(command)]))
    page += [Section(_PARTS[part][0], blocks(part)) for part in findings]
    write_page(folder / "report.html", "Do the group axioms hold on the whole state?", page)
