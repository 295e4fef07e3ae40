"""Reading users' files."""

import os
from pathlib import Path

from ..corpus import Labelled, PlainText
from .decoding import read_text


def read_labelled(
    path: str | os.PathLike[str],
    *,
    text: str | int | None = None,
    label: str | int | None = None,
    format: str | None = None,
    encoding: str | None = None,
) -> Labelled:
    """Read lines that each hold a label and then a text."""
    decoded = read_text(Path(path), encoding)
    rows = [[*line.split(None, 1), ""] for line in decoded.text.split("\n") if line.strip()]
    texts, labels = tuple(row[1].strip() for row in rows), tuple(row[0] for row in rows)
    return Labelled(texts, labels, name=Path(path).name, notes=decoded.notes)


def read_texts(
    path: str | os.PathLike[str],
    *,
    text: str | int | None = None,
    format: str | None = None,
    encoding: str | None = None,
) -> PlainText:
    """Read one text a line."""
    decoded = read_text(Path(path), encoding)
    texts = tuple(line.strip() for line in decoded.text.split("\n") if line.strip())
    return PlainText(texts, name=Path(path).name, notes=decoded.notes)
