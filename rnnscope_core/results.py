"""The one type of result, and its renderer.

A result declares its fields, and its sentences and tables, once. The text for a terminal, the HTML
for a notebook or a page, and the JSON all follow from those. Users' text stays text in each.
"""

import dataclasses
import html
import json
import math
import numbers
import os
import re
import textwrap
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, ClassVar, NamedTuple

Progress = Callable[[str, int, int], None]
"""Called as ``progress(stage, done, total)``."""

_WIDTH = 100
_END_ROWS = 10
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Table(NamedTuple):
    """Rows under headers. The columns named in ``right`` align right."""

    headers: Sequence[str]
    rows: Sequence[Sequence[object]]
    right: Sequence[str] = ()

    @classmethod
    def of_numbers(
        cls, headers: Sequence[str], rows: Sequence[Sequence[object]], left: Sequence[int] = (0,)
    ) -> "Table":
        """Make a table in which only the columns numbered in ``left`` hold words."""
        return cls(headers, rows, [name for at, name in enumerate(headers) if at not in left])

    @classmethod
    def abridged(cls, headers: Sequence[str], rows: Sequence[Sequence[object]]) -> "Table":
        """Make a table of numbers. A long one keeps only its first and last rows."""
        if len(rows) > 2 * _END_ROWS + 1:
            rows = [*rows[:_END_ROWS], ["…"] * len(headers), *rows[-_END_ROWS:]]
        return cls(headers, rows, headers)


Block = str | Table
"""A string is a paragraph."""


class Result:
    """A dataclass that prints, shows in a notebook and becomes JSON.

    A subclass gives ``_blocks``. Its JSON holds its ``format`` and ``version`` if it has a format,
    its fields but for those named in ``_omitted``, and the properties named in ``_derived``.
    """

    format: ClassVar[str | None] = None
    version: ClassVar[int] = 1
    _derived: ClassVar[tuple[str, ...]] = ()
    _omitted: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.__repr__ = Result.__repr__  # type: ignore[method-assign]  # Or dataclass adds its own.

    def _blocks(self) -> Iterable[Block]:
        """Give the paragraphs and tables. The first is the answer."""
        raise NotImplementedError

    def __str__(self) -> str:
        return "\n\n".join(map(as_text, self._blocks()))

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<div>{''.join(map(as_html, self._blocks()))}</div>"

    def to_dict(self) -> dict[str, Any]:
        """Return the result in JSON's types, with None in place of NaN and the infinities."""
        head = {"format": self.format, "version": self.version} if self.format else {}
        names = [name for name in (*_fields(self), *self._derived) if name not in self._omitted]
        return head | {name: plain(getattr(self, name)) for name in names}

    def to_json(self) -> str:
        """Return the result as strict JSON."""
        return strict_json(self)


def plain(value: Any) -> Any:
    """Turn results, dataclasses, arrays, mappings and paths into JSON's types."""
    if hasattr(value, "to_dict"):
        value = value.to_dict()
    elif dataclasses.is_dataclass(value):
        value = {name: getattr(value, name) for name in _fields(value)}
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, int) and value.bit_length() > 10_000:
        return str(Decimal(value))  # Python's JSON stops at 4,300 digits, and S1600 has more.
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, numbers.Real) and not isinstance(value, int | float):
        return str(value)  # A fraction or an mpmath number.
    return str(value) if isinstance(value, str | os.PathLike) else value


def strict_json(document: Any, indent: int = 2) -> str:
    """Serialise for any JSON parser.

    >>> strict_json(float("nan"))
    'null'
    """
    return json.dumps(plain(document), indent=indent, allow_nan=False)


def as_text(block: Block) -> str:
    """Write a paragraph or a table for a terminal."""
    if isinstance(block, str):
        return textwrap.fill(printable(block), _WIDTH, break_on_hyphens=False)
    rows = [[_one_line(cell) for cell in row] for row in (block.headers, *block.rows)]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])

    def padded(cell: str, width: int, header: str) -> str:
        space = " " * (width - _width(cell))
        return space + cell if header in block.right else cell + space

    return "\n".join("  ".join(map(padded, row, widths, block.headers)).rstrip() for row in rows)


def as_html(block: Block) -> str:
    """Write a paragraph or a table for a notebook or a page."""

    def escaped(text: object) -> str:
        # A notebook reads text between dollar signs as LaTeX unless they stand in separate nodes.
        return html.escape(printable(str(text))).replace("$", "<span>$</span>")

    if isinstance(block, str):
        return f"<p>{escaped(block)}</p>"
    sides = ["right" if header in block.right else "left" for header in block.headers]

    def line(tag: str, row: Sequence[object]) -> str:
        pairs = zip(sides, map(escaped, row), strict=True)
        cells = (f'<{tag} style="text-align:{side}">{cell}</{tag}>' for side, cell in pairs)
        return f"<tr>{''.join(cells)}</tr>"

    body = "".join(line("td", row) for row in block.rows)
    return f"<table><thead>{line('th', block.headers)}</thead><tbody>{body}</tbody></table>"


def printable(text: str) -> str:
    r"""Spell out the characters that would steer a terminal or reverse a page's text.

    >>> print(printable("red\x1b[31m"))
    red\x1b[31m
    """
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def about(subject: str | None, verdict: str) -> str:
    """Name the subject in a verdict's own sentence, if it is not the user's own model.

    >>> about("the network rebuilt from m.pt", "The words generate C3.")
    'For the network rebuilt from m.pt, the words generate C3.'
    """
    return f"For {subject}, {verdict[0].lower()}{verdict[1:]}" if subject else verdict


def percent(fraction: float) -> str:
    """Write a loss in per cent, to about three figures.

    >>> [percent(value) for value in (0.000012, 0.00996, 0.0654, 1.8, math.nan)]
    ['<0.01%', '0.996%', '6.54%', '180%', 'n/a']
    """
    value = 100 * fraction
    if math.isnan(value):
        return "n/a"
    if 0 < value < 0.00995:
        return "<0.01%"
    return f"{value:.2f}%" if 0 < value < 0.99 else f"{value:.{3 if value < 999 else 4}g}%"


def span(interval: tuple[float, float]) -> str:
    """Write an interval of losses."""
    low, high = map(percent, interval)
    return low if low == high else f"{low.removesuffix('%')} to {high}"


def listed(names: Sequence[str]) -> str:
    """Join names as a sentence would.

    >>> listed(["a", "b", "c"])
    'a, b and c'
    """
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def silent(stage: str, done: int, total: int) -> None:
    """Ignore a report of progress."""


def _fields(value: Any) -> list[str]:
    return [one.name for one in dataclasses.fields(value) if not one.name.startswith("_")]


def _one_line(cell: object) -> str:
    return printable(str(cell)).replace("\n", r"\n").replace("\t", r"\t")


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(one) in "WF" for one in text)
    return len(text) + wide - sum(unicodedata.combining(one) > 0 for one in text)
