"""Excel workbooks, through python-calamine."""

import io
import re
import zipfile
import zlib
from typing import Any

from rnnscope.errors import UserError

from ..columns import HEADER_WITHIN, named_cells
from ..decoding import MOST_BYTES, check_size
from ..delimited import Row
from ..names import folded
from ..options import Reading, excerpt
from ..records import Record
from ..tables import read_rows
from .cells import as_text

SIGNATURE = b"PK\x03\x04"
_LAST_CELL = re.compile(rb'dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')
_BYTES_A_CELL = 32
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


def read_workbook(content: bytes, reading: Reading) -> list[Record]:
    """Return the records of one sheet."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    reading.unit = "row"
    try:
        _check_archive(content, reading)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [one.name for one in book.sheets_metadata if one.typ == SheetTypeEnum.WorkSheet]
        rows = _rows(book.get_sheet_by_name(_choose(book, names, reading)))
    except UserError:
        raise
    except (CalamineError, *_ZIP_ERRORS) as error:
        raise reading.error(f"this Excel workbook or zip archive is damaged: {error}") from None
    check_size(reading.name, sum(len(cell) for row in rows for cell in row.cells))
    return read_rows(rows, None, reading)


def _check_archive(content: bytes, reading: Reading) -> None:
    """Refuse another kind of archive, and a workbook that would not fit the limit."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise reading.error("this zip archive is no .xlsx workbook; unpack it, or save as one")
        check_size(reading.name, sum(member.file_size for member in archive.infolist()))
        for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
            with archive.open(name) as sheet:
                last = _LAST_CELL.search(sheet.read(4096))
            if not last:
                continue
            # Every cell up to the last takes memory, filled or not.
            width = sum((letter - 64) * 26**place for place, letter in enumerate(last[1][::-1]))
            if width * int(last[2]) * _BYTES_A_CELL > MOST_BYTES:
                raise reading.error(
                    f"a sheet reaches to cell {(last[1] + last[2]).decode()}, which is over the "
                    "limit of 1 GiB in memory; copy the table to a new workbook"
                )


def _choose(book: Any, names: list[str], reading: Reading) -> str:
    """Return the sheet asked for, or else the longest of those that best name their columns."""
    listed = ", ".join(f"{at} {excerpt(name)}" for at, name in enumerate(names, 1))
    if reading.sheet is not None:
        asked = [name for name in names if folded(name) == folded(reading.sheet)]
        asked += [name for at, name in enumerate(names, 1) if str(at) == reading.sheet]
        if not asked:
            raise reading.error(f"there is no sheet {excerpt(reading.sheet)}. Sheets: {listed}")
        return asked[0]
    if len(names) == 1:
        return names[0]
    merits = {}
    for name in names:
        sheet = book.get_sheet_by_name(name)
        if top := _rows(sheet, HEADER_WITHIN + (sheet.start or (0, 0))[0]):
            merits[name] = (max(named_cells(row.cells, reading) for row in top), sheet.height)
    if not merits:
        raise reading.error("the workbook is empty")
    best = max(merits, key=merits.__getitem__)
    if len(merits) > 1:
        reading.notes.append(
            f"only the sheet {excerpt(best)} was read; --format sheet=NUMBER chooses among {listed}"
        )
    return best


def _rows(sheet: Any, count: int | None = None) -> list[Row]:
    rows = []
    for number, values in enumerate(sheet.to_python(skip_empty_area=False, nrows=count), 1):
        cells = [(as_text(value) or "").replace("\r\n", "\n") for value in values]
        if any(map(str.strip, cells)):
            rows.append(Row(number, cells, ""))
    return rows
