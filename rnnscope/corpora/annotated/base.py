"""What the readers of annotated text share."""

import re
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar

from rnnscope.errors import UserError

from ..corpus import Annotated, Example
from ..formats.decoding import check_size, decode, read_text
from ..formats.options import PART_NAMES, FileReader, listed

Keyed = tuple[str, Any, Any]
"""The key that keeps examples together in a split, and an example's input and answer."""
Counts = dict[str, Any]
"""Some examples' sizes, from ``tokens`` on, and under ``labels`` how often each label comes."""

_PART_NAMES = PART_NAMES | {"testa": "validation", "testb": "test"}
_HEAD_BYTES = 2**14


class Format(ABC):
    """One task's standard format.

    Attributes
    ----------
    rows, sets
        What an example is, in the plural; and the named sets in this format.
    patterns, archived
        The names of the files to read in a folder, and in a zip archive if one may hold them.
    columns
        The options that choose a column, each with its value for the named sets.
    """

    task: str
    title: str
    rows: str
    sets: tuple[str, ...]
    patterns: tuple[str, ...]
    archived = ""
    columns: ClassVar[Mapping[str, int]] = {}

    @abstractmethod
    def recognises(self, path: Path) -> bool:
        """Whether a file or folder looks like this format, judged cheaply."""

    @abstractmethod
    def parse(self, text: str, reader: FileReader) -> Iterator[Keyed]:
        """Yield the examples of one file."""

    @abstractmethod
    def count(self, examples: Sequence[Example]) -> Counts:
        """Return what ``rnnscope data inspect`` tells of examples."""

    @abstractmethod
    def lines(self, examples: Sequence[Example]) -> Iterator[str]:
        """Yield the lines of a file that holds the examples."""

    def write(self, examples: Sequence[Example]) -> str:
        """Return the text of that file."""
        return "".join(f"{line}\n" for line in self.lines(examples))

    def from_words(self, words: Sequence[str]) -> tuple[object, ...]:
        """Make a model's input of a plain text's words."""
        return tuple(words)

    def is_unlabelled(self, path: Path) -> bool:
        """Tell a file to predict for, where ``recognises`` would need its answers."""
        return False

    def declared_encoding(self, file: Path) -> str | None:
        """Return the encoding that a file declares, unless it is one that is recognised anyway."""
        return None

    def read(self, path: Path, encoding: str | None, **options: Any) -> Annotated:
        """Read and join the files at ``path``. The options are those of a ``Reading``.

        Where the files, or else their folders, are named as a split's parts, that split is kept.
        """
        path = self._archive_at(path) or path
        rows, parts, notes, files = [], [], [], []
        for file, text in self._texts(path, encoding):
            reader, name = FileReader(str(file), **options), file.relative_to(path)
            if not (found := list(self.parse(text, reader))):
                raise reader.error("it holds no examples")
            rows += found
            parts += [_part(name)] * len(found)
            notes += [(name, note) for note in reader.notes]
            files.append(name)
        uses = Counter(note for _, note in set(notes))
        remarks = [note if uses[note] == len(files) else f"{name}: {note}" for name, note in notes]
        is_split = "train" in parts and len(set(parts)) > 1
        if is_split and (stray := next((name for name in files if not _part(name)), None)):
            remarks += [f"the files were pooled, since {stray} is not named as train, dev or test"]
        return Annotated(
            tuple(key for key, _, _ in rows),
            tuple((given, answer) for _, given, answer in rows),
            name=str(path),
            notes=(*dict.fromkeys(remarks), *self._unread(path)),
            parts=tuple(parts) if is_split and all(parts) else (),
        )

    def _texts(self, path: Path, encoding: str | None) -> Iterator[tuple[Path, str]]:
        """Yield the files of a folder or an archive with their texts, at most 1 GiB of them."""
        if not self._archive_at(path):
            if not (files := files_in(path, self.patterns)):
                raise UserError(f"{path} holds no file named like {' or '.join(self.patterns)}")
            check_size(path, sum(file.stat().st_size for file in files))
            for file in files:
                yield file, read_text(file, encoding or self.declared_encoding(file))
            return
        with zipfile.ZipFile(path) as archive:
            members = self._members(archive)
            check_size(path, sum(member.file_size for member in members))
            for member in members:
                name = Path(f"{path}/{member.filename}")
                try:
                    with archive.open(member) as stream:
                        content = stream.read(member.file_size)
                except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
                    raise UserError(f"{name} cannot be unpacked: {error}") from None
                yield name, decode(content, str(name), encoding)

    def _unread(self, path: Path) -> Iterator[str]:
        """Note a folder's files that end as those which were read do."""
        files, patterns = files_in(path, self.patterns), ", ".join(self.patterns)
        alike = files_in(path, [f"*{end}" for end in {file.suffix for file in files} if end])
        if unread := sorted(file.name for file in {*alike} - {*files}):
            yield f"{listed(unread)} went unread; a file must be named like {patterns}"

    def _archive_at(self, path: Path) -> Path | None:
        """Return the zip archive that ``path`` is, or is the folder of, if it has files to read."""
        if not self.archived or (path.is_dir() and files_in(path, [self.archived])):
            return None
        archives = [file for file in files_in(path, ["*.zip"]) if file.suffix.lower() == ".zip"]
        if len(archives) != 1:
            return None
        try:
            with zipfile.ZipFile(archives[0]) as archive:
                return archives[0] if self._members(archive) else None
        except zipfile.BadZipFile as error:
            raise UserError(f"{archives[0]} is damaged or cut short: {error}") from None

    def _members(self, archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
        return [
            member
            for member in sorted(archive.infolist(), key=lambda member: member.filename)
            if not (name := PurePosixPath(member.filename).name).startswith(".")
            and fnmatch(name, self.archived)
        ]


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


def _part(name: Path) -> str:
    words = re.findall("[a-z]+", str(name).lower())
    return next((_PART_NAMES[word] for word in reversed(words) if word in _PART_NAMES), "")
