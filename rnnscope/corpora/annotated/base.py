"""What the readers of annotated text share."""

import hashlib
import json
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from rnnscope.errors import UserError

from ..corpus import _Corpus
from ..formats.decoding import check_size, decode, read_text
from ..formats.options import PART_NAMES, Reading, listed

Example = tuple[Any, Any]
"""A task model's input, and its answer."""
Parse = Callable[..., Iterable[tuple[str, Any, Any]]]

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
    patterns, archived
        The names of the files to read in a folder, and in a zip archive if one may hold them.
    parse
        Yields a (key, input, answer) for each example of a file's text.
    declared, finish
        Give the encoding that a file declares, if any; and amend the corpus once it is read.
    columns
        The options that ``parse`` also takes, each with its value for the named sets.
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
    patterns: tuple[str, ...]
    parse: Parse
    count: Callable[[Sequence[Example]], dict[str, Any]]
    write: Callable[[Sequence[Example]], str]
    from_words: Callable[[Sequence[str]], Any] = tuple
    archived: str | None = None
    declared: Callable[[Path], str | None] = lambda file: None
    finish: Callable[[Annotated], Annotated] = lambda corpus: corpus
    columns: Mapping[str, int] = field(default_factory=dict, hash=False)
    is_unlabelled: Callable[[Path], bool] = lambda path: False

    def read(
        self, path: Path, encoding: str | None, needs_labels: bool = True, **options: int
    ) -> Annotated:
        """Read a file, folder or zip archive. The options are those of ``columns``.

        A file to predict for needs no labels.
        """
        parse, patterns = partial(self.parse, **options), self.patterns
        if self.archived and (archive := archive_at(path, self.archived)):
            members = _archived(archive, self.archived, encoding)
            return self.finish(_joined(archive, members, parse, needs_labels))
        if not (files := files_in(path, patterns)):
            raise UserError(f"{path} holds no file named like {' or '.join(patterns)}")
        check_size(path, sum(file.stat().st_size for file in files))
        texts = ((file, read_text(file, encoding or self.declared(file))) for file in files)
        corpus = self.finish(_joined(path, texts, parse, needs_labels))
        alike = files_in(path, [f"*{end}" for end in {file.suffix for file in files} if end])
        if unread := sorted(file.name for file in {*alike} - {*files}):
            note = f"{listed(unread)} went unread; a file must be named like {', '.join(patterns)}"
            return replace(corpus, notes=(*corpus.notes, note))
        return corpus


def _joined(
    path: Path, texts: Iterable[tuple[Path, str]], parse: Parse, needs_labels: bool
) -> Annotated:
    """Parse and join the files of a folder or an archive.

    Where they, or else their folders, are named as training and held-out parts, that split is kept.
    """
    rows, parts, notes, strays, files = [], [], [], [], 0
    for file, text in texts:
        files += 1
        reading = Reading(str(file), needs_labels=needs_labels)
        found = list(parse(text, reading))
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
        remarks += [f"the files were pooled, since {strays[0]} is not named as train, dev or test"]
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
    try:  # The cut may fall inside a character, and the reader will name any other bad byte.
        lines = decode(content, str(path), errors="replace").split("\n")
    except UserError:
        return []
    return (lines[:-1] or lines) if len(content) == _HEAD_BYTES else lines


def blocks(text: str) -> Iterator[list[tuple[int, str]]]:
    """Yield each run of lines that are not blank, as (line number, line)."""
    block: list[tuple[int, str]] = []
    for number, line in enumerate([*text.split("\n"), ""], start=1):
        if line.strip():
            block.append((number, line))
        elif block:
            yield block
            block = []


def _part(name: Path) -> str:
    words = re.findall("[a-z]+", str(name).lower())
    return next((_PART_NAMES[word] for word in reversed(words) if word in _PART_NAMES), "")


def archive_at(path: Path, pattern: str) -> Path | None:
    """Return the zip archive that ``path`` is, or is the folder of, if it has files to read."""
    archives = [file for file in files_in(path, ["*.zip"]) if file.suffix.lower() == ".zip"]
    if len(archives) != 1 or (path.is_dir() and files_in(path, [pattern])):
        return None
    try:
        with zipfile.ZipFile(archives[0]) as archive:
            return archives[0] if _members(archive, pattern) else None
    except zipfile.BadZipFile as error:
        raise UserError(f"{archives[0]} is damaged or cut short: {error}") from None


def _archived(path: Path, pattern: str, encoding: str | None) -> Iterator[tuple[Path, str]]:
    """Yield the members whose names match the pattern, at most 1 GiB of them."""
    with zipfile.ZipFile(path) as archive:
        members = _members(archive, pattern)
        check_size(path, sum(member.file_size for member in members))
        for member in members:
            name = Path(f"{path}/{member.filename}")
            try:
                with archive.open(member) as stream:
                    content = stream.read(member.file_size)
            except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
                raise UserError(f"{name} cannot be unpacked: {error}") from None
            yield name, decode(content, str(name), encoding)


def _members(archive: zipfile.ZipFile, pattern: str) -> list[zipfile.ZipInfo]:
    return [
        member
        for member in sorted(archive.infolist(), key=lambda member: member.filename)
        if not (name := PurePosixPath(member.filename).name).startswith(".")
        and fnmatch(name, pattern)
    ]
