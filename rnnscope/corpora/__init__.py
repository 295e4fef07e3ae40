"""Text to train and test on: users' files, named public sets, and a built-in corpus.

Every corpus has ``texts``, ``notes``, a one-line ``description`` and a ``checksum`` of its rows.
Its methods are ``split``, ``sample`` and ``select``. Bad input raises
``rnnscope.errors.UserError``, which is a ``ValueError``.
"""

from .corpus import Annotated, Labelled, PlainText, Split
from .formats import read_labelled, read_texts
from .loading import documents, load_annotated, load_labelled, load_text
from .named.public import locate

__all__ = [
    "Annotated",
    "Labelled",
    "PlainText",
    "Split",
    "documents",
    "load_annotated",
    "load_labelled",
    "load_text",
    "locate",
    "read_labelled",
    "read_texts",
]
