"""The page of `rnnscope axioms`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from markupsafe import Markup

from ..axioms import CAPTIONS, draw_part
from ..figures import save_figure
from .page import Block, Command, Picture, Section, write_page

_PARTS = {
    "axioms": "The tests and their controls",
    "structure": "The strongest structure",
    "projection": "After a projection",
    "geometry": "The words' geometry",
}


def write_axioms(
    folder: Path,
    about: Sequence[str],
    findings: Mapping[str, Mapping[str, Any]],
    command: str,
    ending: str,
) -> None:
    """Write ``report.html``, with the verdicts first, and each of its figures as a file."""

    def blocks(part: str) -> Iterator[Block]:
        for name, figure in draw_part(part, findings[part]):
            save_figure(figure, folder / f"{name}.{ending}")
            yield Picture(figure, CAPTIONS[name])
        for name, report in findings[part].items():
            yield Section(name, [Markup(report._repr_html_())])

    verdicts = [f"{name}: {one.verdict}" for name, one in findings.get("axioms", {}).items()]
    parts = [Section(_PARTS[part], blocks(part)) for part in findings]
    page: list[Block] = [*about, *verdicts, Command(command), *parts]
    write_page(folder / "report.html", "Do the group axioms hold on the whole state?", page)
