"""Coreference on LitBank, with the mentions given."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from rnnscope.corpora import Split

from ..setup import Examples, Recipe, Setup

_PASSAGE_WORDS = 220


def _passages(example: Any) -> Iterator[Any]:
    """Cut a document into runs of whole sentences, each a document with the mentions it holds."""
    (sentences, _, name, _), entities = example
    first = start = stop = 0
    for last, words in enumerate(sentences, start=1):
        stop += len(words)
        if stop - start >= _PASSAGE_WORDS:
            held = (
                tuple((a - start, b - start) for a, b in entity if start <= a and b <= stop)
                for entity in entities
            )
            inside = tuple(filter(None, held))
            mentions = tuple(span for entity in inside for span in entity)
            yield (sentences[first:last], mentions, name, str(first)), inside
            first, start = last, stop


def _short_documents(parts: Examples) -> Examples:
    def taken(part: Sequence[Any], count: int) -> list[Any]:
        # A novel's first lines are often headings, so the passages start with the second.
        return [one for example in part for one in islice(_passages(example), 1, 1 + count)]

    return Split(taken(parts.train, 1), taken(parts.validation, 2), taken(parts.test, 5))


SETUP = Setup(
    task="coreference",
    title="Coreference, mentions given",
    data="litbank",
    # Twenty novels to test on make each of the intervals' blocks one novel.
    split=lambda corpus: corpus.split(seed=0, test=0.2),
    quick=Recipe(
        cut=_short_documents,
        model={"embedding_size": 32, "character_size": 16, "span_size": 32, "min_count": 8},
        training={"epochs": 12, "batch_size": 1, "learning_rate": 4e-3},
        seconds=35,
    ),
    full=Recipe(
        model={"depth": 1, "width": 96},
        training={"epochs": 12, "batch_size": 1, "learning_rate": 4e-3},
        seconds=220,
    ),
)
