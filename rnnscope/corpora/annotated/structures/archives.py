"""Reading the sets that were published as a zip archive, without unpacking them."""

import zipfile
import zlib
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import Any

from rnnscope.errors import UserError

from ...formats.decoding import MOST_BYTES, decode
from ...formats.options import Reading
from ..base import Annotated, Parser, files_in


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


def read_archive(
    path: Path,
    pattern: str,
    parse: Parser,
    encoding: str | None,
    *,
    needs_labels: bool = True,
) -> Annotated:
    """Parse the members whose names match the pattern, at most 1 GiB of them, and pool them."""
    rows: list[tuple[str, Any, Any]] = []
    notes = []
    with zipfile.ZipFile(path) as archive:
        members = _members(archive, pattern)
        if sum(member.file_size for member in members) > MOST_BYTES:
            raise UserError(f"{path} unpacks to more than the limit of 1 GiB; take a part")
        for member in members:
            name = f"{path}/{member.filename}"
            try:
                with archive.open(member) as stream:
                    decoded = decode(stream.read(member.file_size), name, encoding)
            except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
                raise UserError(f"{name} cannot be unpacked: {error}") from None
            reading = Reading(name, needs_labels=needs_labels, notes=list(decoded.notes))
            rows += parse(decoded.text, reading)
            notes += [f"{member.filename}: {note}" for note in reading.notes]
    if not rows:
        raise UserError(f"{path} holds no examples")
    keys, examples = tuple(row[0] for row in rows), tuple(row[1:] for row in rows)
    return Annotated(keys, examples, name=str(path), notes=tuple(notes))


def _members(archive: zipfile.ZipFile, pattern: str) -> list[zipfile.ZipInfo]:
    return [
        member
        for member in sorted(archive.infolist(), key=lambda member: member.filename)
        if not (name := PurePosixPath(member.filename).name).startswith(".")
        and fnmatch(name, pattern)
    ]
