"""From the value of ``--data`` to a corpus."""

import difflib
import os
from pathlib import Path

from rnnscope.errors import UserError
from rnnscope.progress import Progress, silent

from .corpus import Labelled, PlainText
from .formats import read_labelled, read_texts
from .named import BUILT_IN, NAMES, is_copy, load_named
from .named.layouts import is_imdb

Data = str | os.PathLike[str] | None


def load_labelled(
    data: Data = None,
    *,
    text: str | int | None = None,
    label: str | int | None = None,
    format: str | None = None,
    encoding: str | None = None,
    progress: Progress = silent,
) -> Labelled:
    """Return a named set, a user's file or folder, or for None the built-in corpus.

    The options are those of :func:`read_labelled`, and apply to a user's file alone. A set's name
    wins over a file of that name: write ``./mr`` for the file.
    """
    corpus = _named(data, progress, text=text, label=label, format=format, encoding=encoding)
    if isinstance(corpus, Path):
        return read_labelled(corpus, text=text, label=label, format=format, encoding=encoding)
    if not isinstance(corpus, Labelled):
        raise UserError(f"{corpus.name} has no labels; `rnnscope data list` shows the sets that do")
    return corpus


def load_text(
    data: Data = None,
    *,
    text: str | int | None = None,
    format: str | None = None,
    encoding: str | None = None,
    progress: Progress = silent,
) -> PlainText:
    """Return text for a language model: a named set, a user's file, or the built-in corpus.

    A labelled set gives its texts. A file is read by :func:`read_texts`.
    """
    corpus = _named(data, progress, text=text, format=format, encoding=encoding)
    if isinstance(corpus, Path):
        return read_texts(corpus, text=text, format=format, encoding=encoding)
    if isinstance(corpus, PlainText):
        return corpus
    return PlainText(
        corpus.texts, name=corpus.name, remark=corpus.remark, notes=corpus.notes, parts=corpus.parts
    )


def _named(data: Data, progress: Progress, **options: object) -> Labelled | PlainText | Path:
    """Return the set that ``data`` names or is the folder of, or else the user's path."""
    name, folder = BUILT_IN if data is None else data, None
    if not (isinstance(name, str) and name in NAMES):
        folder = existing(name)
        if not (is_copy(folder) or is_imdb(folder)):
            return folder
        name = "imdb" if is_imdb(folder) else folder.name
    for option, value in options.items():
        if value is not None:
            raise UserError(f"--{option} applies to your own files, not to the set {name}")
    return load_named(name, progress, folder)


def existing(name: str | os.PathLike[str]) -> Path:
    """Return the user's path, or say which set's name it may be a slip for."""
    if name == "":
        raise UserError("the data's name or path is empty")
    path = Path(os.path.expanduser(name))
    if not path.exists():
        near = difflib.get_close_matches(os.fspath(name).lower(), NAMES, n=1)
        hint = f"did you mean {near[0]}?" if near else "`rnnscope data list` shows the names"
        raise UserError(f"{os.fspath(name)} is neither a file nor a named set; {hint}")
    return path
