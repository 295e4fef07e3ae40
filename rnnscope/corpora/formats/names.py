"""Telling texts from labels, by a column's name or by its values."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

# The first of each wins over the others when a file has several.
TEXT_NAMES = (
    *("text", "texts", "sentence", "sentences", "review", "review text", "tweet", "tweet text"),
    *("content", "body", "message", "comment", "comment text", "document", "phrase", "question"),
    *("utterance", "headline", "title", "description", "input"),
)
LABEL_NAMES = (
    *("label", "labels", "class", "category", "target", "sentiment", "polarity", "topic"),
    *("intent", "emotion", "tag", "gold label", "rating", "y"),
)
PART_NAMES = {
    "train": "train",
    "training": "train",
    "dev": "validation",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
}
ID_NAMES = ("", "id", "idx", "index", "unnamed: 0", "index level 0")

_NUMBER = re.compile(r"[-+]?\d+(?:[.,]\d+)?")


def folded(name: str) -> str:
    """Return a name as it is compared: whatever its case, spacing or underscores.

    >>> folded(" Review_Text ")
    'review text'
    """
    return " ".join(unicodedata.normalize("NFKC", name).replace("_", " ").casefold().split())


def is_number(value: str) -> bool:
    """Whether a cell is a plain decimal number."""
    return bool(_NUMBER.fullmatch(value))


def look_like_labels(values: Sequence[str]) -> bool:
    """Whether the values repeat as classes do, and not as words, texts or identifiers."""
    counts = Counter(values)
    alone = sum(count == 1 for count in counts.values())
    allowed = max(6, len(values) / 2 if len(values) < 100 else len(values) / 20)
    return alone <= allowed and len(counts) <= 1000


def look_like_texts(values: Sequence[str]) -> bool:
    """Whether most values are several words."""
    wordy = sum(len(value.split(None, 1)) > 1 and any(map(str.isalpha, value)) for value in values)
    return wordy > len(values) / 2
