"""Text to train and test on: users' files, named public sets, and a built-in corpus."""

from .corpus import Labelled, PlainText, Split
from .formats import read_labelled, read_texts
from .loading import load_labelled, load_text
from .named.storage import locate

__all__ = [
    "Labelled",
    "PlainText",
    "Split",
    "load_labelled",
    "load_text",
    "locate",
    "read_labelled",
    "read_texts",
]
