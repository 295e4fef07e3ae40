"""What every report shares: a plain table, HTML for a notebook, and versioned JSON."""

import dataclasses
import html
import json
import math
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, ClassVar, NamedTuple

_WIDTH = 100
_END_ROWS = 10


class Table(NamedTuple):
    """Rows of text under a header. The columns listed in ``left`` are not right-aligned."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: Sequence[int] = (0,)


Block = str | Table


class Shown(ABC):
    """A result that a notebook shows as paragraphs and tables. Its ``repr`` stays as it is."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # IPython prefers a class's own __repr__ to a _repr_pretty_ that it only inherits.
        cls._repr_pretty_ = Shown._repr_pretty_  # type: ignore[method-assign]

    @abstractmethod
    def _blocks(self) -> list[Block]:
        """Return the paragraphs and tables, the title first."""

    def _text(self) -> str:
        return "\n\n".join(map(_as_text, self._blocks()))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self._text())

    def _repr_html_(self) -> str:
        return "<div>" + "".join(map(_as_html, self._blocks())) + "</div>"


class Report(Shown):
    """A dataclass that prints, shows in a notebook and serialises."""

    format: ClassVar[str]
    version: ClassVar[int] = 1

    def __str__(self) -> str:
        return self._text()

    def __repr__(self) -> str:
        return str(self)

    def to_dict(self) -> dict[str, Any]:
        """Return the report in JSON's types, with None in place of NaN and the infinities."""
        return {"format": self.format, "version": self.version, **plain(self)}

    def to_json(self) -> str:
        """Return the report as strict JSON."""
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)


def abridged(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    """Make a table of numbers. A long one keeps only its first and last rows."""
    if len(rows) > 2 * _END_ROWS + 1:
        rows = [*rows[:_END_ROWS], ["…"] * len(header), *rows[-_END_ROWS:]]
    return Table(header, rows, ())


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


def _printable(text: str) -> str:
    """Spell out control characters, so that a token cannot steer a terminal."""
    return "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text)


def _as_text(block: Block) -> str:
    if isinstance(block, str):
        return textwrap.fill(_printable(block), _WIDTH, break_on_hyphens=False)
    rows = [[_printable(cell) for cell in row] for row in (block.header, *block.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "  ".join(
            cell.ljust(widths[column]) if column in block.left else cell.rjust(widths[column])
            for column, cell in enumerate(row)
        ).rstrip()
        for row in rows
    )


def _as_html(block: Block) -> str:
    def escape(text: str) -> str:
        # A notebook reads text between dollar signs as LaTeX unless they stand in separate nodes.
        return html.escape(_printable(text)).replace("$", "<span>$</span>")

    if isinstance(block, str):
        return f"<p>{escape(block)}</p>"

    def line(tag: str, row: Sequence[str]) -> str:
        sides = ["left" if column in block.left else "right" for column in range(len(row))]
        cells = [
            f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>'
            for side, cell in zip(sides, row, strict=True)
        ]
        return f"<tr>{''.join(cells)}</tr>"

    body = "".join(line("td", row) for row in block.rows)
    return f"<table><thead>{line('th', block.header)}</thead><tbody>{body}</tbody></table>"


def plain(value: Any) -> Any:
    """Turn dataclasses, arrays and mappings into JSON's types.

    A dataclass that holds many single values gives its summary instead, by ``to_dict``.
    """
    if hasattr(value, "to_dict") and not isinstance(value, Report):
        value = value.to_dict()
    if dataclasses.is_dataclass(value):
        return {one.name: plain(getattr(value, one.name)) for one in dataclasses.fields(value)}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, int) and value.bit_length() > 10_000:
        return str(Decimal(value))  # Python's JSON stops at 4,300 digits, and S1600 has more.
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, str) else value
