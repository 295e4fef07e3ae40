"""A command's result as a page, and the one writer of reports. Every string is shown as text.

A page holds its own figures, runs no script and loads nothing. On a phone, wide tables and figures
scroll sideways.
"""

import base64
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import ClassVar

import jinja2
from markupsafe import Markup, escape
from matplotlib.figure import Figure

from rnnscope.files import write_atomically
from rnnscope.text import flat
from rnnscope_core.results import Result, Table, as_html, printable

from .figures import rendered, save_figure

_PIXELS_PER_INCH = 96
_MIN_PIXELS_PER_INCH = 60  # Below this a figure's labels cannot be read, so it scrolls instead.
_FITS_A_PHONE = 7  # Inches. A figure this narrow loses more by scrolling than by shrinking.


@dataclass(frozen=True)
class Picture:
    """A figure, with a caption that also stands in for it. One with a name gets a file too."""

    figure: Figure
    caption: str
    name: str = ""

    @property
    def address(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(rendered(self.figure, 'png')).decode()}"

    @property
    def widths(self) -> list[int]:
        """The least width in pixels, and the natural one."""
        inches = self.figure.get_figwidth()
        least = round(inches * _MIN_PIXELS_PER_INCH) if inches > _FITS_A_PHONE else 0
        return [least, round(inches * _PIXELS_PER_INCH)]


@dataclass(frozen=True)
class Formula:
    """A line of mathematics, in which ``^{…}`` is a superscript and ``_{…}`` a subscript."""

    text: str


@dataclass(frozen=True)
class Command:
    """What to type in a shell."""

    text: str


@dataclass(frozen=True)
class Terms:
    """Terms with their meanings."""

    meanings: Mapping[str, str]


@dataclass(frozen=True)
class Shaded:
    """A text in pieces, after a ``lead``. Each is shaded by its value, fully from ``most`` on."""

    lead: str
    pieces: Sequence[tuple[str, float]]
    most: float


@dataclass(frozen=True)
class Item:
    """A name with a verdict, the verdict's marks and a remark. ``anchor`` links to a section."""

    name: str
    verdict: str
    text: str
    anchor: str = ""
    marks: Sequence[str] = ()


@dataclass(frozen=True)
class Section:
    """A heading over blocks, which may be sections themselves."""

    title: str
    blocks: Iterable["Block"]
    anchor: str = ""
    verdict: str = ""
    marks: Sequence[str] = ()


Deferred = Callable[[], Iterable["Block"]]
Block = str | Table | Picture | Formula | Command | Terms | Shaded | list[Item] | Section | Deferred
"""A string is a paragraph. A function gives what only a saved report has, such as figures."""


class CommandResult(Result):
    """A result that can be saved. A subclass gives ``_page``, and the terminal shows its text."""

    title: ClassVar[str]
    notes: Sequence[str]

    def _page(self) -> Iterator[Block]:
        """Give the answer, and then its evidence and the meaning of its terms."""
        raise NotImplementedError

    def _blocks(self) -> Iterator[str | Table]:
        return _without_figures(self._page())

    def save(
        self, folder: Path, command: str, figure_format: str = "png", *, text: bool = True
    ) -> None:
        """Write each named figure and each document: by default a page, its JSON and its text."""

        def drawn(blocks: Iterable[Block]) -> Iterator[Block]:
            for block in blocks:
                if isinstance(block, Picture) and block.name:
                    save_figure(block.figure, folder / f"{block.name}.{figure_format}")
                if isinstance(block, Section):
                    block = replace(block, blocks=list(drawn(block.blocks)))
                yield from drawn(block()) if callable(block) else [block]

        page = list(drawn(self._page()))
        if notes := [f"Note: {note.removesuffix('.')}." for note in self.notes]:
            page.append(Section("Notes", notes))
        if command:
            page.append(Section("To repeat this run", [Command(command)]))
        for name, document in self._documents(page).items():
            if text or name != "report.txt":
                write_atomically(folder / name, document)

    def _documents(self, blocks: list[Block]) -> dict[str, str]:
        """Give the text of each file that is no figure, by its name."""
        texts = {"report.json": self.to_json() + "\n", "report.txt": f"{self}\n"}
        return texts | {"report.html": as_page(self.title, blocks)}


def _without_figures(blocks: Iterable[Block]) -> Iterator[str | Table]:
    for block in blocks:
        if isinstance(block, str | Table):
            yield block
        elif isinstance(block, Terms):
            yield from (flat(f"{term}: {meaning}") for term, meaning in block.meanings.items())
        elif isinstance(block, Section):
            yield f"## {block.title}" + (f": {block.verdict}" if block.verdict else "")
            yield from _without_figures(block.blocks)


def as_page(title: str, blocks: Iterable[Block]) -> str:
    """Write the blocks as a whole HTML page."""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"kind": lambda block: type(block).__name__, "scripts": with_scripts}
    environment.filters["table"] = lambda table: Markup(as_html(table))
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    return printable(template.render(title=title, blocks=blocks, version=version("rnnscope")))


def with_scripts(text: str) -> Markup:
    """Escape a text, and set its superscripts and subscripts.

    >>> print(with_scripts("m^{k} < R_{w}"))
    m<sup>k</sup> &lt; R<sub>w</sub>
    """
    raised = re.sub(r"\^\{(.*?)\}", r"<sup>\1</sup>", str(escape(text)))
    return Markup(re.sub(r"_\{(.*?)\}", r"<sub>\1</sub>", raised))
