"""Reading users' files. Each row is read, or an error or a note says why not."""

import os
import re
from pathlib import Path

from ..corpus import Labelled, PlainText
from .binary import parquet, workbook
from .decoding import PACKED_ENDINGS, decode, read_bytes
from .detection import detect
from .folders import read_folders
from .json_lines import read_json
from .lines import read_bare, read_fasttext, read_label_first, read_label_last
from .options import SEPARATORS, Reading
from .records import Record, parts_of, with_labels, without_hidden
from .tables import read_table
from .trees import read_trees

_EXCEL_SEPARATOR = re.compile(r'"?sep=([,;|\t])"?[ ,;\t]*(?=\n)', re.IGNORECASE)


def read_labelled(
    path: str | os.PathLike[str],
    *,
    text: str | int | None = None,
    label: str | int | None = None,
    format: str | None = None,
    encoding: str | None = None,
) -> Labelled:
    """Read a table, JSON, labelled lines or trees, or a folder for each class.

    A table is delimited text, an .xlsx workbook or a Parquet file. A file may be compressed with
    gzip, bzip2 or xz.

    Parameters
    ----------
    text, label
        The columns or keys, by name in any letter case or by number from 1. They are inferred
        where only one reading makes sense.
    format
        Words joined by commas: a layout (csv, semicolon, tsv, pipe, space, jsonl, lines,
        label-last, fasttext, trees), header or no-header, quoted or unquoted, skip-bad-rows, and
        sheet=NAME. The rest is inferred.
    encoding
        By default it is detected, and a note names it unless it is UTF-8.

    Returns
    -------
    Labelled
        The rows in the file's order, without padding. Labels are strings. Its ``notes`` list
        whatever was inferred or skipped.

    Notes
    -----
    These need no option:

    - LF, CRLF and CR line ends. No other character ends a line.
    - Blank rows, title rows above a header, a header repeated by joining files, trailing
      separators, and Excel's ``sep=;`` line.
    - A header that is one cell short because each row starts with its name, as R writes it.
    - Cells in unnamed last columns, as under the header ``v1,v2,,,``. If at most half of the rows
      have them, they are joined to the text. Otherwise, and always in a workbook, they are left
      out.
    - Line breaks inside quotes. A quote that no other closes is kept as text.
    - The usual column names, such as text, sentence, review, tweet or content, and label, class,
      category, target or sentiment.
    - The JSON that pandas' ``to_json()`` writes.

    ``unquoted`` reads one row a line, and joins surplus cells to the text. ``skip-bad-rows`` drops
    and counts rows with no label, several labels, the wrong number of cells or broken JSON.
    ``sheet=`` also takes a number from 1. The default sheet is the longest of those that best name
    their columns.

    Empty texts are kept. Labels such as ``Pos`` and ``pos`` stay apart, and ``NA`` or ``NULL``
    stays a class, each with a note. A label that looks like leftover syntax, such as ``(3``, also
    gets a note. A whole number in a workbook or Parquet file reads as ``1``, not ``1.0``.

    The library chardet detects the encoding. It chooses among Unicode, cp1250 to cp1257, cp874,
    KOI8-R, ISO 8859-2, Mac Roman, Shift-JIS, EUC-JP, EUC-KR, GB18030 and Big5. It can miss when
    few words have accents: "café … déjà vu" alone is taken for Cyrillic. A file has one encoding,
    so convert one that mixes two. Each file of a folder is detected alone.

    The file is held in memory, and may unpack to at most 1 GiB.
    """
    reading = Reading(os.fspath(path), text, label, format)
    records = without_hidden(_read(Path(path), encoding, reading), reading)
    records = _finish(with_labels(records, reading), reading)
    parts = parts_of(records, reading)
    return Labelled(
        tuple(record.text for record in records),
        tuple(record.label for record in records),
        name=Path(os.path.abspath(path)).name,
        notes=tuple(reading.notes),
        parts=parts,
    )


def read_texts(
    path: str | os.PathLike[str],
    *,
    text: str | int | None = None,
    format: str | None = None,
    encoding: str | None = None,
) -> PlainText:
    """Read one text a line, or the texts of a table, JSON, fastText file, trees or folders.

    A text file is taken for a table only if its name ends in .csv or .tsv, or ``text`` or
    ``format`` says so. The options are those of :func:`read_labelled`.

    In a table, any row of words over a column of numbers or dates also counts as a header.
    """
    reading = Reading(os.fspath(path), text, None, format, needs_labels=False)
    records = _finish(_read(Path(path), encoding, reading), reading)
    texts = tuple(record.text for record in records)
    return PlainText(texts, name=Path(os.path.abspath(path)).name, notes=tuple(reading.notes))


def _read(path: Path, encoding: str | None, reading: Reading) -> list[Record]:
    if not path.exists():
        raise reading.error("no such file or folder")
    if path.is_dir():
        _refuse_columns("a folder for each class", reading)
        return read_folders(path, encoding, reading)
    content = read_bytes(path)
    if content.startswith(workbook.SIGNATURE):
        return workbook.read_workbook(content, reading)
    if reading.sheet is not None:
        raise reading.error("this is not a workbook, so it has no sheets")
    if content.startswith(parquet.SIGNATURE):
        return parquet.read_parquet(content, reading)
    decoded = decode(content, str(path), encoding)
    del content
    reading.notes += decoded.notes
    unpacked = Path(path.stem) if path.suffix.lower() in PACKED_ENDINGS else path
    return _read_layout(decoded.text, unpacked.suffix.lower(), reading)


def _read_layout(content: str, ending: str, reading: Reading) -> list[Record]:
    layout = reading.layout
    if declared := _EXCEL_SEPARATOR.match(content):
        content = content[declared.end() :]
        layout = layout or next(name for name, mark in SEPARATORS.items() if mark == declared[1])
    if not content.strip():
        raise reading.error("the file is empty")
    layout = layout or detect(content, ending, reading)
    if layout in SEPARATORS or layout == "space":
        return read_table(content, SEPARATORS.get(layout, " "), reading)
    if layout == "jsonl":
        return read_json(content, reading)
    _refuse_columns("one text a line", reading)
    if layout == "trees":
        return read_trees(content, reading)
    if layout == "fasttext":
        return read_fasttext(content, reading)
    if layout == "label-last":
        return read_label_last(content, reading)
    return (read_label_first if reading.needs_labels else read_bare)(content, reading)


def _refuse_columns(layout: str, reading: Reading) -> None:
    if reading.text is not None or reading.label is not None:
        raise reading.error(f"this is read as {layout}, so it has no columns for --text or --label")


def _finish(records: list[Record], reading: Reading) -> list[Record]:
    if not records:
        raise reading.error("there are no rows of data")
    if not any(record.text for record in records):
        raise reading.error("every text is empty; if the wrong column was read, give --text")
    reading.remark("bad rows were dropped", sorted(reading.skipped))
    if all(record.text.startswith(("b'", 'b"')) for record in records):
        reading.notes.append("the texts look like Python bytes literals, and were not decoded")
    empty = [record.line for record in records if not record.text]
    if all(empty):
        reading.remark("rows with an empty text, which were kept", empty)
    else:
        reading.notes.append(f"empty files, which were kept ({len(empty):,})")
    return records
