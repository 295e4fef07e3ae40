"""The application's files: the user's cache, bounded reads, and folders that can be written."""

import json
import os
import uuid
from pathlib import Path
from typing import Any

import platformdirs

from rnnscope_core.files import write_atomically as write_atomically
from rnnscope_core.results import strict_json

from .errors import UserError

_MAX_BYTES = 2**28


def cache_folder() -> Path:
    """Return ``RNNSCOPE_CACHE`` if it is set, or else the platform's cache folder for rnnscope."""
    return Path(os.environ.get("RNNSCOPE_CACHE") or platformdirs.user_cache_dir("rnnscope"))


def read_bounded(path: Path) -> bytes:
    """Return the bytes of a study's or a vocabulary's file, which may have at most 256 MiB."""
    if path.stat().st_size <= _MAX_BYTES:
        with path.open("rb") as stream:  # A pipe has no size to ask for.
            content = stream.read() if path.is_file() else stream.read(_MAX_BYTES + 1)
        if len(content) <= _MAX_BYTES:
            return content
    raise UserError(f"{path} is over the limit of 256 MiB for such a file; is it the right one?")


def require_writable(folder: Path) -> None:
    """Fail now, and not after long work, if no file could be saved there. Nothing is left."""
    nearest = next(place for place in (folder, *folder.parents) if os.path.lexists(place))
    # Not tempfile: on Windows before Python 3.13, it tries a denied folder two billion times.
    trial = nearest / f".{uuid.uuid4().hex}.part"
    try:
        stream = trial.open("xb", buffering=0)
        try:
            with stream:
                stream.write(b"\0")
        finally:
            trial.unlink()
    except OSError as error:
        raise OSError(error.errno, f"cannot write there: {error.strerror}", str(folder)) from None


def as_stored(value: Any) -> Any:
    """Return a value as it comes back from a file: tuples as lists, NaN as None, and so on."""
    return json.loads(strict_json(value))
