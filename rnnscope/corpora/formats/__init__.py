"""Reading users' files. Each row is read, or an error or a note says why not."""

import os
import re
from pathlib import Path

from ..corpus import Labelled, PlainText
from . import options
from .binary import PARQUET, WORKBOOK, read_parquet, read_workbook
from .decoding import PACKED_ENDINGS, check_size, decode, read_bytes
from .json_lines import read_json
from .lines import detect, read_bare, read_fasttext, read_label_first, read_label_last, read_trees
from .options import PART_NAMES, SEPARATORS, FileReader, Record, folded, listed
from .tables import read_table

_EXCEL_SEPARATOR = re.compile(r'"?sep=([,;|\t])"?[ ,;\t]*(?=\n)', re.IGNORECASE)
_LINE_READERS = {"trees": read_trees, "fasttext": read_fasttext, "label-last": read_label_last}
_CLUTTER = {"__macosx", "__pycache__", "desktop.ini", "thumbs.db"}


def read_labelled(
    path: str | os.PathLike[str],
    *,
    text: str | int | None = None,
    label: str | int | None = None,
    format: str | None = None,
    encoding: str | None = None,
) -> Labelled:
    """Read a table, JSON, labelled lines or trees, or a folder for each class.

    :doc:`/how-to/data` shows each layout, and how workbooks and encodings are read.

    Parameters
    ----------
    text, label
        The columns or keys, by name in any letter case or by number from 1. They are inferred
        where only one reading makes sense.
    format
        Words joined by commas: a layout (csv, semicolon, tsv, pipe, space, jsonl, lines,
        label-last, fasttext, trees), header or no-header, quoted or unquoted, skip-bad-rows,
        whole-labels and sheet=NAME. The rest is inferred.
    encoding
        As in ``cp1252``. By default the library chardet finds it.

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
    ``sheet=`` also takes a number from 1. The default sheet is the longest visible one of those
    that best name their columns.

    Empty texts are kept. Labels such as ``Pos`` and ``pos`` stay apart, and ``NA`` or ``NULL``
    stays a class, each with a note. A label that looks like leftover syntax, such as ``(3``, also
    gets a note.
    """
    reader = FileReader(os.fspath(path), text, label, format)
    records = options.without_hidden(_read(Path(path), encoding, reader), reader)
    records = _finish(options.with_labels(records, reader), reader)
    parts = options.parts_of(records, reader)
    _, texts, labels, _ = zip(*records, strict=True)
    name = Path(os.path.abspath(path)).name
    return Labelled(texts, labels, name=name, notes=tuple(reader.notes), parts=parts)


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
    reader = FileReader(os.fspath(path), text, None, format, needs_labels=False)
    records = _finish(_read(Path(path), encoding, reader), reader)
    texts = tuple(record.text for record in records)
    return PlainText(texts, name=Path(os.path.abspath(path)).name, notes=tuple(reader.notes))


def _read(path: Path, encoding: str | None, reader: FileReader) -> list[Record]:
    if not path.exists():
        raise reader.error("no such file or folder")
    if path.is_dir():
        _refuse_columns("a folder for each class", reader)
        return _read_folders(path, encoding, reader)
    content = read_bytes(path)
    if content.startswith(WORKBOOK):
        return read_workbook(content, reader)
    if reader.sheet is not None:
        raise reader.error("this is not a workbook, so it has no sheets")
    if content.startswith(PARQUET):
        return read_parquet(content, reader)
    decoded = decode(content, str(path), encoding, notes=reader.notes)
    del content
    unpacked = Path(path.stem) if path.suffix.lower() in PACKED_ENDINGS else path
    return _read_layout(decoded, unpacked.suffix.lower(), reader)


def _read_layout(content: str, ending: str, reader: FileReader) -> list[Record]:
    layout = reader.layout
    if declared := _EXCEL_SEPARATOR.match(content):
        content = content[declared.end() :]
        layout = layout or next(name for name, mark in SEPARATORS.items() if mark == declared[1])
    if not content.strip():
        raise reader.error("the file is empty")
    layout = layout or detect(content, ending, reader)
    if layout in SEPARATORS or layout == "space":
        return read_table(content, SEPARATORS.get(layout, " "), reader)
    if layout == "jsonl":
        return read_json(content, reader)
    _refuse_columns("one text a line", reader)
    if layout in _LINE_READERS:
        return _LINE_READERS[layout](content, reader)
    return (read_label_first if reader.needs_labels else read_bare)(content, reader)


def _refuse_columns(layout: str, reader: FileReader) -> None:
    if reader.text is not None or reader.label is not None:
        raise reader.error(f"this is read as {layout}, so it has no columns for --text or --label")


def _finish(records: list[Record], reader: FileReader) -> list[Record]:
    if not records:
        raise reader.error("there are no rows of data")
    if not any(record.text for record in records):
        raise reader.error("every text is empty; if the wrong column was read, give --text")
    reader.remark("bad rows were dropped", sorted(reader.skipped))
    if all(record.text.startswith(("b'", 'b"')) for record in records):
        reader.notes.append("the texts look like Python bytes literals, and were not decoded")
    empty = [record.line for record in records if not record.text]
    if all(empty):
        reader.remark("rows with an empty text, which were kept", empty)
    else:
        reader.notes.append(f"empty files, which were kept ({len(empty):,})")
    return records


def _read_folders(root: Path, encoding: str | None, reader: FileReader) -> list[Record]:
    """Read ``class/file``, or ``part/class/file`` where the parts are train, test and the like.

    Texts that need no labels may also lie in the folder itself.
    """
    flat = not reader.needs_labels and not any(
        path.is_dir() and _counts(path, root) for path in root.iterdir()
    )
    tops = [root] if flat else _class_folders(root, reader)
    if not tops:
        raise reader.error("a folder of data needs one subfolder for each class; or name a file")
    classes = [("", top) for top in tops]
    if not flat and all(folded(top.name) in PART_NAMES for top in tops):
        classes = [(top.name, one) for top in tops for one in _class_folders(top, reader)]
        if not classes:
            raise reader.error(f"{tops[0].name} needs one subfolder for each class")
    files = {}
    for _, folder in classes:
        found = sorted(folder.rglob("*"))
        files[folder] = [path for path in found if _counts(path, folder) and not path.is_dir()]
    check_size(root, sum(path.stat().st_size for paths in files.values() for path in paths))
    records, size = [], 0
    for part, folder in classes:
        if not files[folder]:
            reader.notes.append(f"the folder {folder.relative_to(root)} holds no files")
        for path in files[folder]:
            content = read_bytes(path)
            size += len(content)
            check_size(root, size)
            text = decode(content, str(path), encoding, notes=reader.notes)
            records.append(Record(0, text.strip(), folder.name, part))
    return records


def _class_folders(folder: Path, reader: FileReader) -> list[Path]:
    paths = [path for path in sorted(folder.iterdir()) if _counts(path, folder)]
    if loose := [path.name for path in paths if not path.is_dir()]:
        reader.notes.append(f"files outside any class's folder were skipped: {listed(loose)}")
    return [path for path in paths if path.is_dir()]


def _counts(path: Path, folder: Path) -> bool:
    """Whether the path is the user's own, and not hidden or left by a file manager."""
    names = path.relative_to(folder).parts
    return not any(name.startswith(".") or name.lower() in _CLUTTER for name in names)
