"""Keeping two runs out of one folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from rnnscope.errors import UserError

_LOCK_FILE = ".training.lock"


@contextmanager
def reserved(folder: Path) -> Iterator[None]:
    """Hold the folder, or refuse at once. Folders made for a run that saves nothing are removed.

    The system holds the lock for this process, so the file that a killed run leaves locks nothing.
    """
    from filelock import FileLock, Timeout

    made = list(takewhile(lambda place: not place.exists(), (folder, *folder.parents)))
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / _LOCK_FILE
    try:
        held = FileLock(path, timeout=0).acquire()
    except Timeout:
        raise UserError(
            f"another run is training into {folder}; wait for it, or choose another --out"
        ) from None
    try:
        with held:
            try:
                yield
            finally:
                # Only the holder may remove it. Windows refuses, and filelock then does it.
                with suppress(OSError):
                    path.unlink()
    finally:
        with suppress(OSError):
            for place in made:
                place.rmdir()
