"""Tables that are not stored as text: workbooks, by python-calamine, and Parquet, by pyarrow."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from datetime import date, time, timedelta
from decimal import Decimal
from math import isnan
from typing import TYPE_CHECKING, Any

from rnnscope.errors import UserError

from .columns import HEADER_WITHIN, SAMPLE_ROWS, Row, choose_columns, named_cells, named_columns
from .decoding import MAX_BYTES, check_size
from .json_lines import Cell, as_cell, read_cells
from .options import FileReader, Record, excerpt, folded
from .tables import read_rows

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

WORKBOOK = b"PK\x03\x04"
PARQUET = b"PAR1\x15"
_LAST_CELL = re.compile(rb'dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')
_BYTES_A_CELL = 32
_BYTES_A_ROW = 256
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError)
_PLAIN_TYPE = re.compile(r"(dictionary<values=)?((large_)?string|u?int|bool|float|double|decimal)")


def _shown(value: Any) -> Any:
    """Write a number, date or truth value as text, to a spreadsheet's 15 digits. NaN becomes None.

    >>> _shown(1.0), _shown(0.1 + 0.2), _shown(True), _shown([3])
    ('1', '0.3', 'true', ['3'])
    """
    if isinstance(value, float):
        return None if isnan(value) else repr(float(f"{value:.15g}") + 0).removesuffix(".0")
    if isinstance(value, int | Decimal | date | time | timedelta):
        return str(value).lower()
    return list(map(_shown, value)) if isinstance(value, list) else value


def read_workbook(content: bytes, reader: FileReader) -> list[Record]:
    """Return the records of one sheet."""
    from python_calamine import CalamineError, CalamineWorkbook

    reader.unit = "row"
    try:
        _check_archive(content, reader)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheet = book.get_sheet_by_name(_choose(book, reader))
        rows = _rows(sheet)
        _fill_merged(rows, sheet, reader)
    except UserError:
        raise
    except (CalamineError, *_ZIP_ERRORS) as error:
        raise reader.error(f"this Excel workbook or zip archive is damaged: {error}") from None
    check_size(reader.name, sum(len(cell) for row in rows for cell in row.cells))
    return read_rows(rows, "", reader)


def _check_archive(content: bytes, reader: FileReader) -> None:
    """Refuse another kind of archive, and a workbook that would not fit the limit."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise reader.error("this zip archive is no .xlsx workbook; unpack it, or save as one")
        check_size(reader.name, sum(member.file_size for member in archive.infolist()))
        for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
            with archive.open(name) as sheet:
                last = _LAST_CELL.search(sheet.read(4096))
            if not last:
                continue
            # Every cell up to the last takes memory, filled or not.
            width = sum((letter - 64) * 26**place for place, letter in enumerate(last[1][::-1]))
            if width * int(last[2]) * _BYTES_A_CELL > MAX_BYTES:
                raise reader.error(
                    f"a sheet reaches to cell {(last[1] + last[2]).decode()}, which is over the "
                    "limit of 1 GiB in memory; copy the table to a new workbook"
                )


def _choose(book: "CalamineWorkbook", reader: FileReader) -> str:
    """Return the sheet asked for, or the longest visible one of those that best name columns."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    sheets = [one for one in book.sheets_metadata if one.typ == SheetTypeEnum.WorkSheet]
    visible = [one.name for one in sheets if one.visible == SheetVisibleEnum.Visible]
    names = visible + [one.name for one in sheets if one.name not in visible]
    listed = ", ".join(
        f"{at} {excerpt(name)}" + " (hidden)" * (name not in visible)
        for at, name in enumerate(names, 1)
    )
    if reader.sheet is not None:
        asked = [name for name in names if folded(name) == folded(reader.sheet)]
        asked += [name for at, name in enumerate(names, 1) if str(at) == reader.sheet]
        if not asked:
            raise reader.error(f"there is no sheet {excerpt(reader.sheet)}. Sheets: {listed}")
        return asked[0]
    if len(names) == len(visible) == 1:
        return names[0]
    merits = {}
    for name in visible:
        sheet = book.get_sheet_by_name(name)
        if top := _rows(sheet, HEADER_WITHIN + (sheet.start or (0, 0))[0]):
            merits[name] = (max(named_cells(row.cells, reader) for row in top), sheet.height)
    if not merits:
        raise reader.error(f"every visible sheet is empty; --format sheet=NUMBER takes {listed}")
    best = max(merits, key=merits.__getitem__)
    if len(merits) > 1 or names != visible:
        reader.notes.append(
            f"only the sheet {excerpt(best)} was read; --format sheet=NUMBER chooses among {listed}"
        )
    return best


def _rows(sheet: "CalamineSheet", count: int | None = None) -> list[Row]:
    rows = []
    for number, values in enumerate(sheet.to_python(skip_empty_area=False, nrows=count), 1):
        cells = [(_shown(value) or "").replace("\r\n", "\n") for value in values]
        if any(map(str.strip, cells)):
            rows.append(Row(number, cells, ""))
    return rows


def _fill_merged(rows: list[Row], sheet: "CalamineSheet", reader: FileReader) -> None:
    """Give a cell that is merged downwards to each row beside it. A header's stays in its row."""
    cells = {row.line - 1: row.cells for row in rows}
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
        if left < len(cells.get(top, ())) and named_cells(cells[top], reader) < 2:
            for below in filter(cells.__contains__, range(top + 1, min(bottom + 1, rows[-1].line))):
                cells[below][left] = cells[top][left]


def read_parquet(content: bytes, reader: FileReader) -> list[Record]:
    """Return one record for each row. Only the columns that are used are read whole."""
    try:
        import pyarrow
        from pyarrow.parquet import ParquetFile
    except ImportError:
        raise reader.error("a Parquet file needs pip install 'rnnscope[parquet]'") from None
    reader.unit = "row"
    try:
        file = ParquetFile(pyarrow.BufferReader(content))
        fields = list(file.schema_arrow)
        names = [folded(field.name) for field in fields]
        if not (count := file.metadata.num_rows):
            return []
        text, label = named_columns(names, len(names), reader)
        is_named = text is not None and (label is not None or not reader.needs_labels)
        # Only words and numbers can be chosen by their values, or be noted as another choice.
        plain = {at: one.name for at, one in enumerate(fields) if _PLAIN_TYPE.match(str(one.type))}
        others = {at: name for at, name in plain.items() if at not in (text, label)}
        sample = (others, min(count, SAMPLE_ROWS)) if is_named else (plain, count)
        body = [
            [cell if isinstance(cell := row.get(at), str) else "" for at in range(len(names))]
            for row in _columns(content, *sample, reader)
        ]
        text, label = choose_columns(names, body, len(names), reader)
        used = {at: one.name for at, one in enumerate(fields) if at in (text, label)}
        used |= {at: name for at, name in plain.items() if names[at] == "split"}
        rows = enumerate(_columns(content, used, count, reader), 1)
        return read_cells(rows, names, text, label, reader)
    except UserError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise reader.error(f"this Parquet file cannot be read: {error}") from None


def _columns(
    content: bytes, names: dict[int, str], count: int, reader: FileReader
) -> Iterator[dict[int, Cell]]:
    """Yield the first rows of some columns, once it is clear that they fit the limit."""
    size = count * (_BYTES_A_ROW + _BYTES_A_CELL * len(names))
    check_size(reader.name, size)
    for name in names.values():
        for batch in _batches(content, name, count, reader):
            size += _unpacked_size(batch)
            check_size(reader.name, size)
    columns = [_cells(_batches(content, name, count, reader)) for name in names.values()]
    for cells in zip(*columns, strict=True) if columns else [()]:
        yield dict(zip(names, cells, strict=True))


def _batches(content: bytes, name: str, count: int, reader: FileReader) -> Iterator[Any]:
    """Yield a column's first rows in pieces, in which a repeated value is still held only once."""
    from pyarrow import BufferReader
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(BufferReader(content))
    if file.schema_arrow.names.count(name) > 1:
        raise reader.error(f"several columns are named {excerpt(name)}")
    about = file.metadata
    paths = [about.schema.column(at).path for at in range(about.num_columns)]
    leaves = [at for at, path in enumerate(paths) if f"{path}.".startswith(f"{name}.")]
    groups = map(about.row_group, range(about.num_row_groups))
    chunks = [group.column(at) for group in groups for at in leaves]
    for chunk in chunks:
        surplus = max(0, chunk.num_values - about.num_rows)  # In lists.
        check_size(reader.name, chunk.total_uncompressed_size + surplus * _BYTES_A_CELL)
    # pyarrow expands values that are stored as differences, so few are taken at once.
    expands = any("DELTA" in "".join(chunk.encodings) for chunk in chunks)
    file = ParquetFile(BufferReader(content), read_dictionary=None if expands else leaves)
    # Older pyarrow cannot join a list's dictionaries from two groups of rows.
    for group in range(about.num_row_groups):
        for batch in file.iter_batches(16 if expands else min(count, 4096), [group], [name]):
            yield batch.column(name)[:count]
            if (count := count - len(batch)) <= 0:
                return


def _unpacked_size(column: Any) -> int:
    from pyarrow import compute

    if hasattr(column.type, "value_field"):
        return _unpacked_size(column.flatten())
    if not re.match(r"dictionary<values=(large_)?(string|binary)", str(column.type)):
        return int(column.nbytes)
    return compute.sum(compute.binary_length(column.dictionary).take(column.indices)).as_py() or 0


def _cells(batches: Iterator[Any]) -> Iterator[Cell]:
    for batch in batches:
        if batch.type == "float32":  # Widened as it is, 0.1 would become 0.100000001490116.
            batch = batch.cast("string").cast("float64")
        yield from (as_cell(_shown(value)) for value in batch.to_pylist())
