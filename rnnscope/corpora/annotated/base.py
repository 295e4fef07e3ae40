"""What the readers of annotated text share."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rnnscope.errors import UserError

from ..corpus import _Corpus
from ..formats.decoding import check_total, decode, read_text
from ..formats.names import PART_NAMES
from ..formats.options import Reading

Example = tuple[Any, Any]
"""A task model's input, and its answer."""

Parser = Callable[[str, Reading], Iterable[tuple[str, Any, Any]]]

_PART_NAMES = PART_NAMES | {"testa": "validation", "testb": "test"}
_HEAD_BYTES = 2**14


@dataclass(frozen=True)
class Annotated(_Corpus):
    """A task's examples. ``texts`` has a key for each; a split keeps equal keys together."""

    examples: tuple[Example, ...] = field(repr=False)

    @property
    def checksum(self) -> str:
        """The SHA-256 of the examples in order, with their keys and parts."""
        rows = json.dumps([self.texts, self.examples, self.parts], default=repr)
        return hashlib.sha256(rows.encode()).hexdigest()

    def _size(self) -> str:
        return f"{len(self):,} examples"

    def _columns(self, rows: Sequence[int]) -> dict[str, Any]:
        return super()._columns(rows) | {"examples": tuple(self.examples[row] for row in rows)}


@dataclass(frozen=True, kw_only=True)
class Format:
    """One task's standard format.

    Attributes
    ----------
    rows, sets
        What an example is, in the plural; and the named sets in this format.
    recognises
        Whether a file or folder looks like this format, judged cheaply.
    read, read_inputs
        Take a file or folder and an encoding. The second serves a file to predict for, which
        need not hold answers; without it, ``read`` serves.
    is_unlabelled
        Tells a file to predict for, where ``recognises`` would need its answers.
    count
        What ``rnnscope data inspect`` tells of examples: at least ``tokens`` and ``labels``.
    write
        Gives examples as the text of a file.
    from_words
        Makes a model's input of a plain text's words.
    """

    task: str
    title: str
    rows: str
    sets: tuple[str, ...]
    recognises: Callable[[Path], bool]
    read: Callable[[Path, str | None], Annotated]
    count: Callable[[Sequence[Example]], dict[str, Any]]
    write: Callable[[Sequence[Example]], str]
    from_words: Callable[[Sequence[str]], Any] = tuple
    read_inputs: Callable[[Path, str | None], Annotated] | None = None
    is_unlabelled: Callable[[Path], bool] = lambda path: False


def read_files(
    path: Path,
    patterns: Sequence[str],
    parse: Parser,
    encoding: str | None = None,
    *,
    needs_labels: bool = True,
) -> Annotated:
    """Parse a file, or a folder's files that match a pattern, into (key, input, answer) rows.

    Where a folder's files are named as training and held-out parts, that split is kept.
    """
    files = files_in(path, patterns)
    if not files:
        raise UserError(f"{path} holds no file named like {' or '.join(patterns)}")
    check_total(path, files)
    rows, parts, notes = [], [], []
    for file in files:
        decoded = read_text(file, encoding)
        reading = Reading(str(file), needs_labels=needs_labels, notes=list(decoded.notes))
        found = list(parse(decoded.text, reading))
        if not found:
            raise reading.error("it holds no examples")
        rows += found
        parts += [_part(file)] * len(found)
        notes += [f"{file.name}: {note}" if len(files) > 1 else note for note in reading.notes]
    is_split = "train" in parts and len(set(parts)) > 1
    if is_split and "" in parts:
        stray = files[[_part(file) for file in files].index("")].name
        notes.append(f"the files were pooled, since {stray} is not named as train, dev or test")
    return Annotated(
        tuple(key for key, _, _ in rows),
        tuple((given, answer) for _, given, answer in rows),
        name=str(path),
        notes=tuple(notes),
        parts=tuple(parts) if is_split and "" not in parts else (),
    )


def files_in(path: Path, patterns: Sequence[str]) -> list[Path]:
    """Return a file itself, or the visible files of a folder that match a pattern."""
    if not path.is_dir():
        return [path]
    found = {file for pattern in patterns for file in path.glob(pattern)}
    return sorted(file for file in found if file.is_file() and not file.name.startswith("."))


def head(path: Path) -> list[str]:
    """Return a file's first whole lines; none if it is a folder, a pipe or not text."""
    if not path.is_file():
        return []
    with path.open("rb") as stream:
        content = stream.read(_HEAD_BYTES)
    is_cut = len(content) == _HEAD_BYTES
    for trimmed in range(4 if is_cut else 1):  # The cut may fall inside a character.
        try:
            lines = decode(content[: len(content) - trimmed], str(path)).text.split("\n")
        except UserError:
            continue
        return lines[:-1] if is_cut else lines
    return []


def blocks(text: str) -> Iterator[list[tuple[int, str]]]:
    """Yield each run of lines that are not blank, as (line number, line)."""
    block: list[tuple[int, str]] = []
    for number, line in enumerate([*text.split("\n"), ""], start=1):
        if line.strip():
            block.append((number, line))
        elif block:
            yield block
            block = []


def _part(file: Path) -> str:
    words = re.findall("[a-z]+", file.name.lower())
    return next((_PART_NAMES[word] for word in reversed(words) if word in _PART_NAMES), "")
