"""From the value of ``--data`` to a corpus."""

import difflib
import os
from pathlib import Path

from rnnscope.errors import UserError
from rnnscope.progress import Progress, silent

from .corpus import Labelled, PlainText
from .formats import read_labelled, read_texts
from .named import BUILT_IN, NAMES, load_named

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
    source = resolve(data, text=text, label=label, format=format, encoding=encoding)
    if isinstance(source, Path):
        return read_labelled(source, text=text, label=label, format=format, encoding=encoding)
    corpus = load_named(source, progress)
    if not isinstance(corpus, Labelled):
        raise UserError(f"{source} has no labels; `rnnscope data list` shows the sets that do")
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
    source = resolve(data, text=text, format=format, encoding=encoding)
    if isinstance(source, Path):
        return read_texts(source, text=text, format=format, encoding=encoding)
    corpus = load_named(source, progress)
    if isinstance(corpus, PlainText):
        return corpus
    return PlainText(
        corpus.texts, name=source, remark=corpus.remark, notes=corpus.notes, parts=corpus.parts
    )


def resolve(data: Data, **options: object) -> str | Path:
    """Return the name of the set that ``data`` means, or else its path."""
    name = BUILT_IN if data is None else data
    if isinstance(name, str) and name in NAMES:
        for option, value in options.items():
            if value is not None:
                raise UserError(f"--{option} applies to your own files, not to the set {name}")
        return name
    if name == "":
        raise UserError("the data's name or path is empty")
    path = Path(os.path.expanduser(name))
    if not path.exists():
        near = difflib.get_close_matches(os.fspath(name).lower(), NAMES, n=1)
        hint = f"did you mean {near[0]}?" if near else "`rnnscope data list` shows the names"
        raise UserError(f"{os.fspath(name)} is neither a file nor a named set; {hint}")
    return path
