"""Reading the sets that were published as a zip archive, without unpacking them."""

import zipfile
import zlib
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from rnnscope.errors import UserError

from ...formats.decoding import MOST_BYTES, Decoded, decode
from ..base import files_in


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


def archived_texts(
    path: Path, pattern: str, encoding: str | None
) -> Iterator[tuple[Path, Decoded]]:
    """Yield the members whose names match the pattern, at most 1 GiB of them."""
    with zipfile.ZipFile(path) as archive:
        members = _members(archive, pattern)
        if sum(member.file_size for member in members) > MOST_BYTES:
            raise UserError(f"{path} unpacks to more than the limit of 1 GiB; take a part")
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
