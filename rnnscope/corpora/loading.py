"""From the value of ``--data`` to a corpus."""

import difflib
import os
from dataclasses import replace
from pathlib import Path

from rnnscope.errors import UserError
from rnnscope_core.results import Progress, silent

from .corpus import Labelled, PlainText
from .formats import read_labelled, read_texts
from .named.catalogue import SETS, is_imdb
from .named.docstrings import BUILT_IN, docstring_corpus
from .named.storage import altered_files, has_files, locate

Data = str | os.PathLike[str] | None
NAMES = (BUILT_IN, *SETS)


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

    The path of a public set's folder gives that set.

    Notes
    -----
    The table gives each labelled set's size, and its own split into training, validation and test
    rows.

    =================== ====== ======= ==========================================
    Name                Rows   Classes Remarks
    =================== ====== ======= ==========================================
    ``tweets10``        28,502 10      From 30,000 tweets of July 2020
    ``health_tweets``   32,257 10      From 34,479 tweets
    ``mr``              10,662 2       0 is negative
    ``sst2``            9,613  2       Split 6,920 / 872 / 1,821
    ``sst2_phrases``    67,349 2       The phrases overlap
    ``cr``              3,775  2       4 empty texts
    ``subj``            10,000 2       0 is subjective
    ``mpqa``            10,606 2       3 empty texts and 2,365 repeats
    ``trec``            5,952  6       Split 5,452 / none / 500
    ``stackoverflow``   20,000 20
    ``search_snippets`` 12,295 8       Keywords, not sentences
    =================== ====== ======= ==========================================

    Tweets lose their links, which can give the account away. Empty and repeated tweets are then
    left out. The other sets keep every row.

    ``imdb`` is your own copy: ``imdb/aclImdb_v1.tar.gz`` or the folder ``imdb/aclImdb`` under
    ``RNNSCOPE_DATA``, or the path of either. Its split is kept, and its unlabelled reviews are
    left out. :func:`load_text` and :func:`load_annotated` describe the other sets.

    The built-in corpus, ``docstrings``, takes sentences of 5 to 40 words from matplotlib, mpmath,
    networkx, nltk, numpy, rich, scipy, sklearn, sympy and torch. Each gives at most 2,500. Their
    sources are parsed, not imported. That takes a few seconds once, and is then cached.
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

    ``wikitext2`` is the 4,026 paragraphs of WikiText-2's validation and test files, without
    headings. ``ptb_lm`` is the 7,131 sentences of your own ``ptb_lm/ptb.valid.txt`` and
    ``ptb_lm/ptb.test.txt``, under ``RNNSCOPE_DATA``.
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
        if not (_is_copy(folder) or is_imdb(folder)):
            return folder
        name = "imdb" if is_imdb(folder) else folder.name
    for option, value in options.items():
        if value is not None:
            raise UserError(f"--{option} applies to your own files, not to the set {name}")
    return _load_named(name, progress, folder)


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


def _is_copy(folder: Path) -> bool:
    """Whether a folder bears a public set's name and holds that set's files."""
    return folder.name in SETS and has_files(folder.name, folder)


def _load_named(name: str, progress: Progress, folder: Path | None = None) -> Labelled | PlainText:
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
