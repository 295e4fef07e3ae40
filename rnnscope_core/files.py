"""Writing a file so that a failure midway leaves the old one whole."""

import os
import uuid
from collections.abc import Iterable
from pathlib import Path


def write_atomically(
    path: str | os.PathLike[str], content: bytes | Iterable[str], draft_prefix: str = "."
) -> None:
    """Replace ``path`` with bytes, or a text or its pieces as UTF-8. Its folder is made."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.parent / f"{draft_prefix}{uuid.uuid4().hex}.part"
    try:
        with draft.open("xb") as stream:
            for piece in [content] if isinstance(content, str | bytes) else content:
                stream.write(piece.encode() if isinstance(piece, str) else piece)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except OSError as error:  # Name the caller's file, not the draft.
        raise OSError(error.errno, error.strerror, str(target)) from None
    finally:
        draft.unlink(missing_ok=True)
