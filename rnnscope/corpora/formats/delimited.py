"""Cutting delimited text into rows.

The ``csv`` module is not used: after a stray quote it either fails or swallows the following rows.
Here a quote opens a cell only if a matching quote closes that cell, and is otherwise text.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from .options import Reading


@dataclass(frozen=True)
class Row:
    """A row from its first line, with counts of its cells that are quoted or hold stray quotes."""

    line: int
    cells: list[str]
    source: str
    quoted: int = 0
    stray: int = 0


def cut_rows(text: str, separator: str, *, quotes: bool = True) -> Iterator[Row]:
    r"""Yield the rows that are not blank. Cells keep their padding.

    >>> [row.cells for row in cut_rows('a,"b, ""c"" "\n\nd,"e', ",")]
    [['a', 'b, "c" '], ['d', '"e']]
    """
    mark = re.escape(separator)
    pad = "" if separator == " " else " *+"
    cell = re.compile(rf'{pad}"((?:[^"]++|"")*+)"{pad}(?={mark}|\n|\Z)|[^{mark}\n]*+')
    start, line = 0, 1
    while start < len(text):
        end = text.find("\n", start)
        source = text[start:] if end < 0 else text[start:end]
        if quotes and '"' in source:
            row = _cut_quoted(text, start, line, cell, separator)
        else:
            row = Row(line, source.split(separator), source)
        if any(map(str.strip, row.cells)):
            yield row
        start += len(row.source) + 1
        line += row.source.count("\n") + 1


def cut_table(text: str, separator: str, reading: Reading) -> list[Row]:
    """Return all rows. Unless told, decide whether a tab-separated file uses quoting at all."""
    rows = list(cut_rows(text, separator, quotes=reading.quoted is not False))
    if reading.quoted is not None or separator != "\t" or not any(row.quoted for row in rows):
        return rows
    if any(row.quoted == len(row.cells) > 1 for row in rows):
        return rows
    lines = list(cut_rows(text, separator, quotes=False))
    spanning = [row for row in rows if "\n" in row.source]
    if spanning:
        literal = all(_spans_whole_rows(row) for row in spanning)
    else:
        literal = (
            any(row.stray for row in rows)
            and not any(row.quoted and '""' in row.source for row in rows)
            and [len(row.cells) for row in rows] == [len(row.cells) for row in lines]
        )
    if literal:
        reading.notes.append("quotes were read as text, one row a line; --format quoted pairs them")
    return lines if literal else rows


def _spans_whole_rows(row: Row) -> bool:
    lines = filter(str.strip, row.source.split("\n"))
    return len(row.cells) > 1 and all(line.count("\t") == len(row.cells) - 1 for line in lines)


def _cut_quoted(text: str, start: int, line: int, cell: re.Pattern[str], separator: str) -> Row:
    cells, quoted, stray, position = [], 0, 0, start
    while match := cell.match(text, position):
        if match[1] is None:
            cells.append(match[0])
            stray += '"' in match[0]
        else:
            cells.append(match[1].replace('""', '"'))
            quoted += 1
        position = match.end() + 1
        if not text.startswith(separator, match.end()):
            break
    return Row(line, cells, text[start : position - 1], quoted, stray)
