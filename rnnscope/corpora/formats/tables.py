"""CSV and its kin: every row is read, or the reason is given."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from .columns import check_first_row, choose_columns, find_header, named_cells, note_header
from .delimited import Row, cut_table
from .options import Reading, Record, excerpt, folded, is_number

_UNQUOTED = "quote its text, or give --format unquoted if the file never quotes"
_OTHER_SEPARATOR = (
    "give --format lines if each line is a text, or the true separator, as in --format semicolon"
)
_BACKSLASH = 'write a quote inside quotes as "" and not as \\"'


@dataclass(frozen=True)
class _Shape:
    """A table's width without trailing empty columns, and where things are in it."""

    separator: str
    width: int
    text: int
    label: int | None
    part: int | None

    def label_in(self, cells: Sequence[str]) -> str | None:
        """Return the label of a row with enough cells, taking any surplus to be in its text."""
        if self.label is None or len(cells) < self.width:
            return None
        return self.rejoined(cells)[self.label].strip()

    def rejoined(self, cells: Sequence[str]) -> list[str]:
        """Return the cells with the surplus ones put back into the text."""
        end = self.text + 1 + max(0, _used(cells) - self.width)
        return [*cells[: self.text], self.separator.join(cells[self.text : end]), *cells[end:]]

    def record(self, line: int, cells: Sequence[str]) -> Record:
        """Pick a row's text, label and part."""
        padded = [*cells, *[""] * self.width]
        places = (self.text, self.label, self.part)
        return Record(line, *("" if at is None else padded[at].strip() for at in places))


def read_table(text: str, separator: str, reading: Reading) -> list[Record]:
    """Return the records of delimited text."""
    rows = cut_table(text, separator, reading)
    if '\\"' in text and any(row.stray for row in rows):  # R writes a quote inside quotes so.
        escaped = cut_table(text.replace('\\"', '""'), separator, replace(reading, notes=[]))
        if separator == " " or _have_names(escaped, reading):
            rows = escaped
    if _have_names(rows, reading):
        reading.notes.append(
            "the header is one cell short, so each row's first cell was taken as its name, as R "
            "writes it, and left out; see --format unquoted"
        )
        rows[1:] = [replace(row, cells=row.cells[1:] or row.cells) for row in rows[1:]]
        reading.header = True
    return read_rows(rows, separator, reading)


def read_rows(rows: list[Row], separator: str | None, reading: Reading) -> list[Record]:
    """Return the records of rows that a separator has cut, or that a sheet holds as cells."""
    if not rows:
        return []
    header = find_header(rows, reading)
    start = header.line if header else 0
    body = _without_repeats(header, [row for row in rows if row.line > start], reading)
    if not body:
        return []
    shape = _shape(header, body, separator or "", reading)
    labels = {shape.label_in(row.cells) for row in body if _used(row.cells) <= shape.width}
    labels -= {None, ""}

    # Sorting a file moves its header down among the rows.
    above = [row for row in rows if row.line < start]
    titles = [row.line for row in above if shape.label_in(row.cells) not in labels]
    if header and len(titles) < len(above):
        titles = [row.line for row in above if not shape.label_in(row.cells)]
        note_header(header, reading)
    reading.remark("title rows above the header were skipped", titles)
    body = [row for row in above if row.line not in titles] + body
    room = len(header.cells) if header else min(len(row.cells) for row in body)
    body = _without_spills(body, room, shape, labels, reading)

    records = [record for row in body if (record := _record(row, shape, labels, reading))]
    if records and header is None and reading.header is None:
        if reading.needs_labels:
            check_first_row([record[:3] for record in records], reading)
        reading.notes.append("no header was found, so the first row is data; see --format header")
    reading.remark("rows that span lines", [row.line for row in body if "\n" in row.source])
    stray = [row.line for row in body if row.stray]
    if separator != "\t":
        reading.remark("rows with stray quotes, which were kept as text", stray)
    return records


def _have_names(rows: Sequence[Row], reading: Reading) -> bool:
    """Whether the first row is a header, and the others start with a name that it does not head."""
    if len(rows) < 3 or reading.header is False or reading.quoted is False:
        return False
    header, width = rows[0], len(rows[0].cells)
    longer = [row for row in rows[1:] if len(row.cells) == width + 1]
    if len(longer) < 0.9 * (len(rows) - 1) or not any(row.cells[-1].strip() for row in longer):
        return False
    named = named_cells(header.cells, reading)
    bare = all(len(cell.split()) == 1 and not is_number(cell) for cell in header.cells)
    # Texts that all hold a comma make longer rows too, but a space follows their commas.
    cut_texts = any(
        not row.source.startswith('"') and (" " in row.cells[0] or row.cells[1].startswith(" "))
        for row in longer
    )
    return (
        bool(named or (width > 1 and (bare or header.quoted == width or reading.header)))
        and (width > 1 or not reading.needs_labels)
        and named_cells(rows[1].cells, reading) < min(width, 2)
        and len({row.cells[0] for row in longer}) == len(longer)
        and not cut_texts
    )


def _without_spills(
    body: list[Row], room: int, shape: _Shape, labels: set[str | None], reading: Reading
) -> list[Row]:
    """Empty the unnamed columns that end a table. In a few rows they hold the rest of a text."""
    spilled = [row for row in body if shape.width < _used(row.cells) <= len(row.cells) <= room]
    joined, cut = {}, {}
    for row in spilled:
        fits = (
            shape.label is None or shape.label < shape.text or shape.label_in(row.cells) in labels
        )
        if shape.separator and fits and len(spilled) <= len(body) / 2:
            joined[row.line] = replace(row, cells=shape.rejoined(row.cells))
        elif (
            shape.label_in(row.cells[: shape.width]) in labels or not shape.separator or not labels
        ):
            cut[row.line] = replace(row, cells=row.cells[: shape.width])
    reading.remark("cells that spill into unnamed columns were joined to the text", list(joined))
    reading.remark("cells that spill into unnamed columns were left out", list(cut))
    mended = joined | cut
    return [mended.get(row.line, row) for row in body]


def _without_repeats(header: Row | None, rows: list[Row], reading: Reading) -> list[Row]:
    """Leave out the further headers that joining files leaves behind."""
    if header is None or _used(header.cells) < 2:
        return rows
    names = [cell.strip().lower() for cell in header.cells]
    repeats = {row.line for row in rows if [cell.strip().lower() for cell in row.cells] == names}
    reading.remark("repeats of the header were skipped", sorted(repeats))
    return [row for row in rows if row.line not in repeats]


def _shape(header: Row | None, body: Sequence[Row], separator: str, reading: Reading) -> _Shape:
    widths = Counter(_used(row.cells) for row in body)
    if header:
        width = _used(header.cells)
    elif reading.quoted is False:
        width = min([width for width in widths if width > 1] or [1])
    else:
        width = max(widths, key=lambda width: (widths[width], width > 1, -width))
    if width < 2 and reading.needs_labels:
        raise reading.error(
            "there is one column, and texts and labels need two; if the separator was "
            "mistaken, give --format csv, semicolon, tsv, pipe or lines"
        )
    names = [cell.strip() for cell in header.cells[:width]] if header else None
    fitting = [row.cells for row in body if _used(row.cells) <= width]
    text, label = choose_columns(names, fitting or [row.cells for row in body], width, reading)
    parts = [at for at, name in enumerate(names or ()) if folded(name) == "split"]
    part = next((at for at in parts if at not in (text, label)), None)
    return _Shape(separator, width, text, label, part)


def _record(row: Row, shape: _Shape, labels: set[str | None], reading: Reading) -> Record | None:
    if reading.quoted is None and "\n" in row.source:
        lines = [line.split(shape.separator) for line in row.source.split("\n") if line.strip()]
        if sum(shape.label_in(cells) in labels for cells in lines) > max(1, len(lines) / 2):
            raise reading.error(
                f"a quote here joins {len(lines)} lines that look like separate rows; give "
                "--format unquoted if they are, or --format quoted if they are one text",
                row.line,
            )
    if reading.quoted is False and len(row.cells) >= shape.width:
        return shape.record(row.line, shape.rejoined(row.cells))
    record, count = shape.record(row.line, row.cells), _used(row.cells)
    if count > shape.width:
        cure = _UNQUOTED if shape.width > 1 else _OTHER_SEPARATOR
        cure = _BACKSLASH if '\\"' in row.source else cure
        reading.reject(row.line, _miscount(row, count, shape), cure)
        return None
    # A short row may only lack columns that are not needed, and must not look shifted.
    if len(row.cells) < shape.width and (
        len(row.cells) <= shape.text or (shape.label is not None and record.label not in labels)
    ):
        reading.reject(row.line, _miscount(row, len(row.cells), shape))
        return None
    return record


def _miscount(row: Row, count: int, shape: _Shape) -> str:
    cells = f"{count} cell{'s' * (count > 1)}"
    return f"{excerpt(row.source)} has {cells} where the table has {shape.width}"


def _used(cells: Sequence[str]) -> int:
    count = len(cells)
    while count and not cells[count - 1].strip():
        count -= 1
    return count
