"""The one rule for what a command may write over, and the record of what it has written.

An input is never written over. Any other file needs ``--overwrite``, unless it is our own earlier
output. To tell those, the cache keeps a checksum of each output under its path. So a file that was
edited since counts as the user's.
"""

import hashlib
import os
import shlex
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .errors import UserError
from .files import cache_folder, require_writable, write_atomically


class Output:
    """A file that a command will write. Making one checks it, so make it before the work.

    ``inputs`` may be any of the command's arguments. Those that name no file are passed over.
    """

    kind, known = "output", False

    def __init__(self, path: Path, inputs: Iterable[object], overwrite: bool) -> None:
        self.path, self.overwrite = path, overwrite
        self._inputs = [found for one in inputs if (found := _named_path(one))]
        self.check()

    def check(self) -> None:
        """Refuse now what could not be written later."""
        if self.path.is_dir():
            raise UserError(f"a file's name is needed; {self.path} is a folder")
        self._allow(self.path)
        require_writable(self.path.parent)

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Give the path to write."""
        self._allow(self.path)
        yield self.path
        self.record([self.path])

    def record(self, paths: Iterable[Path]) -> None:
        """Note that these files are ours. Without the note, the next run asks for --overwrite."""
        for path in paths:
            with suppress(OSError):
                write_atomically(_record_of(path), f"{self.kind} {_checksum(path)}")

    def _allow(self, path: Path) -> None:
        if not os.path.lexists(path):
            return
        writer = self._writer_of(path)
        for given in self._inputs:
            inside = writer != self.kind and path.resolve().is_relative_to(given.resolve())
            if inside or (path.exists() and path.samefile(given)):
                raise UserError(f"{path} would overwrite the input {given}; give another name")
        adopted = self.known and not _record_of(path).exists()
        if writer != self.kind and not (self.overwrite or adopted):
            raise UserError(
                f"{path} exists, and is no earlier {self.kind} of rnnscope's as it was written; "
                "give another name, or pass --overwrite"
            )

    def _writer_of(self, path: Path) -> str | None:
        """Return the kind of our output that a file is, if it is still as we wrote it."""
        with suppress(OSError, ValueError):
            kind, checksum = _record_of(path).read_text(encoding="ascii").split()
            return kind if path.is_file() and checksum == _checksum(path) else None
        return None


class Folder(Output):
    """A folder that a command will write in. ``names`` has a pattern for each file it may write.

    In a folder that is ``known`` to be ours, so is a file of which there is no record.
    """

    def __init__(
        self,
        path: Path,
        inputs: Iterable[object],
        overwrite: bool,
        names: Sequence[str],
        kind: str,
        *,
        known: bool = False,
    ) -> None:
        self.names, self.kind, self.known = names, kind, known
        super().__init__(path, inputs, overwrite)

    def check(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"--out must be a folder; {self.path} is a file")
        for name in self.names:
            for path in self.path.glob(name):
                self._allow(path)
        require_writable(self.path)

    def keep_only(self, written: Sequence[Path]) -> None:
        """Record these files, and remove our earlier ones of this kind, which are now stale."""
        self.record(written)
        for path in self.path.iterdir():
            is_input = any(path.exists() and path.samefile(given) for given in self._inputs)
            if path not in written and self._writer_of(path) == self.kind and not is_input:
                path.unlink()

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Give an empty folder. Its files then replace our earlier ones of this kind, whole."""
        draft = self.path / f".{uuid.uuid4().hex}.part"
        try:
            yield draft
            written = [self.path / one.name for one in draft.iterdir()]
            for path in written:
                self._allow(path)
            for path in written:
                (draft / path.name).replace(path)
            self.keep_only(written)
        except OSError as error:  # Name the user's file, not the draft.
            name = str(error.filename or self.path).replace(str(draft), str(self.path))
            raise OSError(error.errno, error.strerror, name) from None
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def report_folder(
    out: Path | None, inputs: Iterable[object], overwrite: bool, *others: str
) -> Folder | None:
    """Check the folder of a report, which has a page, its JSON, its text and some ``others``."""
    names = "report.html", "report.json", "report.txt", *others
    return Folder(out, inputs, overwrite, names, "report") if out else None


def shown(source: Any) -> str:
    """Return a path as a report may give it, since an absolute one tells of the user's machine.

    >>> shown(Path.cwd() / "mine.py:build"), shown("runs/lm.pt")
    ('mine.py:build', 'runs/lm.pt')
    """
    return Path(source).name if os.path.isabs(source) else str(source)


def command_line(command: str, options: Mapping[str, object]) -> str:
    """Write a command for a report, with a flag for each option that is not None."""
    given = {name.replace("_", "-"): str(one) for name, one in options.items() if one is not None}
    return command + "".join(f" --{name} {shlex.quote(shown(one))}" for name, one in given.items())


def _named_path(argument: object) -> Path | None:
    """Return the file or folder that an argument names, with the whole of a checkpoint."""
    if not isinstance(argument, str | Path):
        return None
    names = (str(argument), str(argument).rpartition(":")[0])  # FILE.py:FUNCTION
    path = next((Path(name) for name in names if os.path.exists(name)), None)
    in_checkpoint = path and (path.match("checkpoint.json") or path.match("weights-*.safetensors"))
    return path.parent if path and in_checkpoint else path


def _record_of(path: Path) -> Path:
    place = os.fsencode(path.parent.resolve() / path.name)
    return cache_folder() / "outputs" / hashlib.sha256(place).hexdigest()


def _checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
