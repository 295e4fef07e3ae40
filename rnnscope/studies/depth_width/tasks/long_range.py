"""The senses of four words, the polarity of IMDB reviews, and coreference on LitBank."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

from rnnscope.corpora import Split, documents, load_labelled
from rnnscope_core.results import Progress

from ..setup import Examples, Recipe, Setup, TaskData, first

_PASSAGE_WORDS = 220
_MOST_WORDS = 150


class _Reviews(Setup):
    def load(self, progress: Progress) -> TaskData:
        corpus = load_labelled(self.data, progress=progress)
        parts = self.split(corpus)
        examples = map(documents, (parts.train, parts.validation, parts.test))
        return TaskData(Split(*examples), corpus.notes)


def _short_reviews(parts: Examples, train: int | None = 1000, test: int | None = 1500) -> Examples:
    """Keep whole reviews, since one that is cut short may lose its verdict."""
    learning, testing = (
        [review for review in part if len(review[0]) <= _MOST_WORDS]
        for part in ([*parts.validation, *parts.train], parts.test)
    )
    return Split(learning[300:][:train], learning[:300], testing[:test])


def _passages(example: Any) -> Iterator[Any]:
    """Cut a document into runs of whole sentences, each a document with the mentions it holds."""
    (sentences, _, name, _), entities = example
    opening = start = stop = 0
    for last, words in enumerate(sentences, start=1):
        stop += len(words)
        if stop - start >= _PASSAGE_WORDS:
            held = (
                tuple((a - start, b - start) for a, b in entity if start <= a and b <= stop)
                for entity in entities
            )
            inside = tuple(filter(None, held))
            mentions = tuple(span for entity in inside for span in entity)
            yield (sentences[opening:last], mentions, name, str(opening)), inside
            opening, start = last, stop


def _short_documents(parts: Examples) -> Examples:
    def taken(part: Sequence[Any], count: int) -> list[Any]:
        # A novel's first lines are often headings, so the passages start with the second.
        return [one for example in part for one in islice(_passages(example), 1, 1 + count)]

    return Split(taken(parts.train, 1), taken(parts.validation, 2), taken(parts.test, 5))


WORD_SENSE = Setup(
    task="word-sense",
    title="Word sense",
    data="senseval_4words",
    quick=Recipe(
        cut=first(1500, 400),
        model={"embedding_size": 48, "window": 12, "dropout": 0.15, "word_dropout": 0.1},
        training={"epochs": 15, "batch_size": 32, "learning_rate": 8e-3},
        seconds=30,
    ),
    full=Recipe(
        model={"depth": 1, "width": 96},
        training={"epochs": 8, "batch_size": 32, "learning_rate": 5e-3},
        seconds=130,
    ),
    converged=Recipe(
        cut=first(4500, 800),
        model={"window": 12},
        training={"batch_size": 64, "learning_rates": [3e-3, 9e-3]},
        seconds=40,
    ),
)
SENTIMENT = _Reviews(
    task="sentiment",
    title="Sentiment",
    data="imdb",
    aim=0.82,
    quick=Recipe(
        cut=_short_reviews,
        model={"embedding_size": 32, "dropout": 0.05, "word_dropout": 0.05},
        training={"epochs": 9, "batch_size": 25, "learning_rate": 8e-3},
        seconds=35,
    ),
    full=Recipe(
        model={"depth": 1, "width": 64},
        training={"epochs": 6, "batch_size": 32, "learning_rate": 5e-3},
        seconds=150,
    ),
    converged=Recipe(
        cut=partial(_short_reviews, train=None, test=None),
        training={"batch_size": 32, "learning_rates": [3e-3, 9e-3]},
        seconds=35,
    ),
)
COREFERENCE = Setup(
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
    converged=Recipe(
        cut=first(20, 6), training={"batch_size": 1, "learning_rates": [2e-3, 6e-3]}, seconds=45
    ),
)
