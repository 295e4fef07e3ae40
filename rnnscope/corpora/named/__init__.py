"""The sets that go by a name: the built-in corpus and the public ones."""

from dataclasses import replace
from pathlib import Path

from rnnscope.errors import UserError
from rnnscope.progress import Progress

from ..corpus import Labelled, PlainText
from .catalogue import SETS
from .docstrings import BUILT_IN, docstring_corpus
from .storage import altered_files, has_files, locate

NAMES = (BUILT_IN, *SETS)


def is_copy(folder: Path) -> bool:
    """Whether a folder bears a public set's name and holds that set's files."""
    return folder.name in SETS and has_files(folder.name, folder)


def load_named(name: str, progress: Progress, folder: Path | None = None) -> Labelled | PlainText:
    """Read a set from ``folder``, or else find its files, downloading them if need be."""
    if name == BUILT_IN:
        return docstring_corpus(progress)
    named = SETS[name]
    if named.read is None:
        raise UserError(f"{name} holds {named.holds}, not texts to classify or model")
    folder = folder or locate(name, progress=progress)
    corpus = named.read(folder)
    return replace(corpus, name=name, notes=corpus.notes + alterations(name, folder))


def alterations(name: str, folder: Path) -> tuple[str, ...]:
    """Return a warning for each file of a set that is not the published one."""
    return tuple(
        f"{path} differs from the published file, so results may not compare with others'"
        for path in altered_files(name, folder)
    )
