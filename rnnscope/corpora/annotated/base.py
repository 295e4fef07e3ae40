"""What the readers of annotated text share."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rnnscope.errors import UserError

from ..corpus import _Corpus
from ..formats.decoding import Decoded, check_total, decode, read_text
from ..formats.names import PART_NAMES
from ..formats.options import Reading, excerpt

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
    columns
        The options that those two also take, each with its value for the named sets.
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
    read: Callable[..., Annotated]
    count: Callable[[Sequence[Example]], dict[str, Any]]
    write: Callable[[Sequence[Example]], str]
    from_words: Callable[[Sequence[str]], Any] = tuple
    read_inputs: Callable[..., Annotated] | None = None
    columns: Mapping[str, int] = field(default_factory=dict, hash=False)
    is_unlabelled: Callable[[Path], bool] = lambda path: False


def read_files(
    path: Path,
    patterns: Sequence[str],
    parse: Parser,
    encoding: str | None = None,
    *,
    needs_labels: bool = True,
) -> Annotated:
    """Parse a file, or a folder's files that match a pattern, into (key, input, answer) rows."""
    files = files_in(path, patterns)
    if not files:
        raise UserError(f"{path} holds no file named like {' or '.join(patterns)}")
    check_total(path, files)
    texts = ((file, read_text(file, encoding)) for file in files)
    corpus = parse_files(path, texts, parse, needs_labels=needs_labels)
    alike = files_in(path, [f"*{end}" for end in {file.suffix for file in files} if end])
    if unread := sorted(file.name for file in {*alike} - {*files}):
        remark = f"{listed(unread)} went unread; a file must be named like {', '.join(patterns)}"
        return replace(corpus, notes=(*corpus.notes, remark))
    return corpus


def parse_files(
    path: Path, texts: Iterable[tuple[Path, Decoded]], parse: Parser, *, needs_labels: bool = True
) -> Annotated:
    """Parse and join the files of a folder or an archive.

    Where they, or else their folders, are named as training and held-out parts, that split is kept.
    """
    rows, parts, notes, strays, files = [], [], [], [], 0
    for file, decoded in texts:
        files += 1
        reading = Reading(str(file), needs_labels=needs_labels, notes=list(decoded.notes))
        found = list(parse(decoded.text, reading))
        if not found:
            raise reading.error("it holds no examples")
        name = file.relative_to(path)
        rows += found
        parts += [_part(name)] * len(found)
        strays += [] if parts[-1] else [name]
        notes += [(name, note) for note in reading.notes]
    is_split = "train" in parts and len(set(parts)) > 1
    uses = Counter(note for _, note in set(notes))
    remarks = [note if uses[note] == files else f"{name}: {note}" for name, note in notes]
    if is_split and strays:
        remarks.append(
            f"the files were pooled, since {strays[0]} is not named as train, dev or test"
        )
    return Annotated(
        tuple(key for key, _, _ in rows),
        tuple((given, answer) for _, given, answer in rows),
        name=str(path),
        notes=tuple(dict.fromkeys(remarks)),
        parts=tuple(parts) if is_split and not strays else (),
    )


def files_in(path: Path, patterns: Sequence[str]) -> list[Path]:
    """Return a file itself, or the visible files of a folder that match a pattern."""
    if not path.is_dir():
        return [path]
    found = {file for pattern in patterns for file in path.glob(pattern)}
    return sorted(file for file in found if file.is_file() and not file.name.startswith("."))


def head(path: Path, patterns: Sequence[str] = ()) -> list[str]:
    """Return the first whole lines of a file, or of a folder's first file that matches a pattern.

    A pipe has none, and nor has a file that is not text.
    """
    path = next(iter(files_in(path, patterns)), path)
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


def listed(names: Sequence[str]) -> str:
    """Quote the first few names for a message."""
    return ", ".join(map(excerpt, names[:5])) + (f" and {len(names) - 5:,} more" * (len(names) > 5))


def _part(name: Path) -> str:
    words = re.findall("[a-z]+", str(name).lower())
    return next((_PART_NAMES[word] for word in reversed(words) if word in _PART_NAMES), "")
