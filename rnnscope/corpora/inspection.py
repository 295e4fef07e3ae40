"""What is in a corpus, and what in it would mislead an evaluation."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import Any

from .annotated.base import Annotated, Format
from .corpus import Labelled

# One text each to train, validate and test on.
_MIN_TO_SPLIT = 3


def inspect(corpora: Sequence[Labelled]) -> dict[str, Any]:
    """Count over one corpus with its own split, or over several, each taken as a split.

    The help of ``rnnscope data inspect`` says what each key means.
    """
    texts = [text for corpus in corpora for text in corpus.texts]
    labels = [label for corpus in corpora for label in corpus.labels]
    pairs = set(zip(texts, labels, strict=True))
    labels_of_text = Counter(text for text, _ in pairs)
    texts_of_label = Counter(label for _, label in pairs)
    words = [len(text.split()) for text in texts]
    return {
        "rows": len(texts),
        "labels": dict(sorted(Counter(labels).items())),
        "median_words": statistics.median(words or [0]),
        "most_words": max(words, default=0),
        "empty_texts": words.count(0),
        "repeated_rows": len(texts) - len(labels_of_text),
        "conflicting_texts": sum(count > 1 for count in labels_of_text.values()),
        "small_classes": sorted(x for x, count in texts_of_label.items() if count < _MIN_TO_SPLIT),
        **_shared_counts(corpora, texts),
    }


def inspect_annotated(corpora: Sequence[Annotated], form: Format) -> dict[str, Any]:
    """Count the examples, their tokens and their labels, likewise."""
    examples = [example for corpus in corpora for example in corpus.examples]
    counts = form.count(examples)
    return {
        "format": form.title,
        "task": form.task,
        "rows": len(examples),
        **counts,
        "labels": dict(sorted(counts["labels"].items())),
        **_shared_counts(corpora, [repr(given) for given, _ in examples]),
    }


def _shared_counts(corpora: Sequence[Labelled | Annotated], texts: Sequence[str]) -> dict[str, Any]:
    several = len(corpora) > 1
    parts = [one.name for one in corpora for _ in one.texts] if several else corpora[0].parts
    texts_of_part = defaultdict(set)
    for text, part in zip(texts, parts, strict=False):
        texts_of_part[part].add(text)
    return {
        "splits": dict(Counter(parts)),
        "repeats_across_splits": {
            f"{one} and {other}": len(texts_of_part[one] & texts_of_part[other])
            for one, other in combinations(texts_of_part, 2)
        },
        "notes": [
            f"{one.name}: {note}" if several else note for one in corpora for note in one.notes
        ],
        "checksums": [corpus.checksum for corpus in corpora],
    }
