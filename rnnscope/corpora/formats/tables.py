"""CSV and its kin: every row is read, or the reason is given.

The ``csv`` module is not used: after a stray quote it either fails or swallows the following rows.
Here a quote opens a cell only if a matching quote closes that cell, and is otherwise text.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from .columns import Row, check_first_row, choose_columns, find_header, named_cells, note_header
from .options import FileReader, Record, excerpt, folded, is_number

_UNQUOTED = "quote its text, or give --format unquoted if the file never quotes"
_OTHER_SEPARATOR = (
    "give --format lines if each line is a text, or the true separator, as in --format semicolon"
)
_BACKSLASH = 'write a quote inside quotes as "" and not as \\"'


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


def _cut_table(text: str, separator: str, reader: FileReader) -> list[Row]:
    """Return all rows. Unless told, decide whether a tab-separated file uses quoting at all."""
    rows = list(cut_rows(text, separator, quotes=reader.quoted is not False))
    if reader.quoted is not None or separator != "\t" or not any(row.quoted for row in rows):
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
        reader.notes.append("quotes were read as text, one row a line; --format quoted pairs them")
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


def read_table(text: str, separator: str, reader: FileReader) -> list[Record]:
    """Return the records of delimited text."""
    rows = _cut_table(text, separator, reader)
    if '\\"' in text and any(row.stray for row in rows):  # R writes a quote inside quotes so.
        escaped = _cut_table(text.replace('\\"', '""'), separator, replace(reader, notes=[]))
        if separator == " " or _have_names(escaped, reader):
            rows = escaped
    if _have_names(rows, reader):
        reader.notes.append(
            "the header is one cell short, so each row's first cell was taken as its name, as R "
            "writes it, and left out; see --format unquoted"
        )
        rows[1:] = [replace(row, cells=row.cells[1:] or row.cells) for row in rows[1:]]
        reader.header = True
    return read_rows(rows, separator, reader)


def _have_names(rows: Sequence[Row], reader: FileReader) -> bool:
    """Whether the first row is a header, and the others start with a name that it does not head."""
    if len(rows) < 3 or reader.header is False or reader.quoted is False:
        return False
    header, width = rows[0], len(rows[0].cells)
    longer = [row for row in rows[1:] if len(row.cells) == width + 1]
    if len(longer) < 0.9 * (len(rows) - 1) or not any(row.cells[-1].strip() for row in longer):
        return False
    named = named_cells(header.cells, reader)
    bare = all(len(cell.split()) == 1 and not is_number(cell) for cell in header.cells)
    # Texts that all hold a comma make longer rows too, but a space follows their commas.
    cut_texts = any(
        not row.source.startswith('"') and (" " in row.cells[0] or row.cells[1].startswith(" "))
        for row in longer
    )
    return (
        bool(named or (width > 1 and (bare or header.quoted == width or reader.header)))
        and (width > 1 or not reader.needs_labels)
        and named_cells(rows[1].cells, reader) < min(width, 2)
        and len({row.cells[0] for row in longer}) == len(longer)
        and not cut_texts
    )


def read_rows(rows: list[Row], separator: str, reader: FileReader) -> list[Record]:
    """Return the records of rows that a separator has cut. A sheet's separator is empty."""
    if not rows:
        return []
    header = find_header(rows, reader)
    start = header.line if header else 0
    body = [row for row in rows if row.line > start]
    if header and _used(header.cells) > 1:  # Joining files leaves further headers behind.
        names = [cell.strip().lower() for cell in header.cells]
        again = {row.line for row in body if [cell.strip().lower() for cell in row.cells] == names}
        reader.remark("repeats of the header were skipped", sorted(again))
        body = [row for row in body if row.line not in again]
    if not body:
        return []
    table = _Table(header, body, separator, reader)

    # Sorting a file moves its header down among the rows.
    above = [row for row in rows if row.line < start]
    titles = [row.line for row in above if table.label_in(row.cells) not in table.labels]
    if header and len(titles) < len(above):
        titles = [row.line for row in above if not table.label_in(row.cells)]
        note_header(header, reader)
    reader.remark("title rows above the header were skipped", titles)
    body = [row for row in above if row.line not in titles] + body
    room = len(header.cells) if header else min(len(row.cells) for row in body)
    body = table.without_spills(body, room)

    records = [record for row in body if (record := table.record(row))]
    if records and header is None and reader.header is None:
        if reader.needs_labels:
            check_first_row(records, reader)
        reader.notes.append("no header was found, so the first row is data; see --format header")
    reader.remark("rows that span lines", [row.line for row in body if "\n" in row.source])
    stray = [row.line for row in body if row.stray]
    if separator != "\t":
        reader.remark("rows with stray quotes, which were kept as text", stray)
    return records


class _Table:
    """A table's width without trailing empty columns, where things are in it, and its labels."""

    def __init__(
        self, header: Row | None, body: list[Row], separator: str, reader: FileReader
    ) -> None:
        widths = Counter(_used(row.cells) for row in body)
        if header:
            width = _used(header.cells)
        elif reader.quoted is False:
            width = min([width for width in widths if width > 1] or [1])
        else:
            width = max(widths, key=lambda width: (widths[width], width > 1, -width))
        if width < 2 and reader.needs_labels:
            raise reader.error(
                "there is one column, and texts and labels need two; if the separator was "
                "mistaken, give --format csv, semicolon, tsv, pipe or lines"
            )
        self.width, self.separator, self.reader = width, separator, reader
        names = [cell.strip() for cell in header.cells[:width]] if header else []
        fitting = [row.cells for row in body if _used(row.cells) <= width]
        sample = fitting or [row.cells for row in body]
        self.text, self.label = choose_columns(names, sample, width, reader)
        parts = [at for at, name in enumerate(names) if folded(name) == "split"]
        self.part = next((at for at in parts if at not in (self.text, self.label)), None)
        self.labels = set(filter(None, map(self.label_in, fitting)))

    def label_in(self, cells: Sequence[str]) -> str:
        """Return the label of a row with enough cells, taking any surplus to be in its text."""
        if self.label is None or len(cells) < self.width:
            return ""
        return self.rejoined(cells)[self.label].strip()

    def rejoined(self, cells: Sequence[str]) -> list[str]:
        """Return the cells with the surplus ones put back into the text."""
        end = self.text + 1 + max(0, _used(cells) - self.width)
        return [*cells[: self.text], self.separator.join(cells[self.text : end]), *cells[end:]]

    def without_spills(self, body: list[Row], room: int) -> list[Row]:
        """Empty the unnamed columns at the end. In a few rows they hold the rest of a text."""
        spilled = [row for row in body if self.width < _used(row.cells) <= len(row.cells) <= room]
        may_join = self.separator and len(spilled) <= len(body) / 2
        ends_in_text = self.label is None or self.label < self.text
        joined, cut = {}, {}
        for row in spilled:
            named = row.cells[: self.width]
            if may_join and (ends_in_text or self.label_in(row.cells) in self.labels):
                joined[row.line] = replace(row, cells=self.rejoined(row.cells))
            elif self.label_in(named) in self.labels or not self.separator or not self.labels:
                cut[row.line] = replace(row, cells=named)
        for fate, rows in (("joined to the text", joined), ("left out", cut)):
            self.reader.remark(f"cells that spill into unnamed columns were {fate}", list(rows))
        mended = joined | cut
        return [mended.get(row.line, row) for row in body]

    def record(self, row: Row) -> Record | None:
        """Pick a row's text, label and part, or reject the row."""
        if self.reader.quoted is None and "\n" in row.source:
            lines = [line.split(self.separator) for line in row.source.split("\n") if line.strip()]
            if sum(self.label_in(cells) in self.labels for cells in lines) > max(1, len(lines) / 2):
                raise self.reader.error(
                    f"a quote here joins {len(lines)} lines that look like separate rows; give "
                    "--format unquoted if they are, or --format quoted if they are one text",
                    row.line,
                )
        cells = self.rejoined(row.cells) if self.reader.quoted is False else row.cells
        padded, places = [*cells, *[""] * self.width], (self.text, self.label, self.part)
        record = Record(row.line, *("" if at is None else padded[at].strip() for at in places))
        # A short row may only lack columns that are not needed, and must not look shifted.
        is_shifted = self.label is not None and record.label not in self.labels
        if (count := _used(cells)) > self.width:
            cure = _UNQUOTED if self.width > 1 else _OTHER_SEPARATOR
            cure = _BACKSLASH if '\\"' in row.source else cure
        elif (count := len(row.cells)) < self.width and (count <= self.text or is_shifted):
            cure = "mend it"
        else:
            return record
        cause = f"has {count} cell{'s' * (count > 1)} where the table has {self.width}"
        self.reader.reject(row.line, f"{excerpt(row.source)} {cause}", cure)
        return None


def _used(cells: Sequence[str]) -> int:
    count = len(cells)
    while count and not cells[count - 1].strip():
        count -= 1
    return count
