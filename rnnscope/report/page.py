"""One self-contained HTML page from plain blocks. Every string is shown as text.

A page holds its own figures, runs no script and loads nothing. On a phone, wide tables and figures
scroll sideways. ``verify``, ``axioms`` and ``measure`` all write such pages.
"""

import base64
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from importlib.resources import files

import jinja2
from markupsafe import Markup, escape
from matplotlib.figure import Figure

from rnnscope.files import write_atomically
from rnnscope_core.results import Table, printable

from .figures import rendered

_PIXELS_PER_INCH = 96
_FEWEST_PIXELS_PER_INCH = 60  # Below this a figure's labels cannot be read, so it scrolls instead.
_FITS_A_PHONE = 7  # Inches. A figure this narrow loses more by scrolling than by shrinking.


@dataclass(frozen=True)
class Picture:
    """A figure, with a caption that also stands in for it."""

    figure: Figure
    caption: str

    @property
    def address(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(rendered(self.figure, 'png')).decode()}"

    @property
    def widths(self) -> list[int]:
        """The least width in pixels, and the natural one."""
        inches = self.figure.get_figwidth()
        least = round(inches * _FEWEST_PIXELS_PER_INCH) if inches > _FITS_A_PHONE else 0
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


Block = str | Markup | Table | Picture | Formula | Command | Terms | list[Item] | Section
"""A string is a paragraph. ``Markup`` is HTML whose maker has escaped it."""


def write_page(path: str | os.PathLike[str], title: str, blocks: Iterable[Block]) -> None:
    """Write the page atomically. It holds its figures, runs no script and needs no network."""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"kind": lambda block: type(block).__name__, "scripts": with_scripts}
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    page = template.render(title=title, blocks=blocks, version=version("rnnscope"))
    write_atomically(path, printable(page))


def as_notes(remarks: Iterable[str]) -> list[str]:
    """Turn the remarks that a terminal shows after "note:" into sentences."""
    return [f"Note: {remark.removesuffix('.')}." for remark in remarks]


def with_scripts(text: str) -> Markup:
    """Escape a text, and set its superscripts and subscripts.

    >>> print(with_scripts("m^{k} < R_{w}"))
    m<sup>k</sup> &lt; R<sub>w</sub>
    """
    raised = re.sub(r"\^\{(.*?)\}", r"<sup>\1</sup>", str(escape(text)))
    return Markup(re.sub(r"_\{(.*?)\}", r"<sub>\1</sub>", raised))
