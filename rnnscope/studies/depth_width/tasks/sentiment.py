"""The polarity of IMDB reviews."""

from rnnscope.corpora import Split, documents, load_labelled
from rnnscope.progress import Progress

from ..setup import Examples, Recipe, Setup, TaskData

_MOST_WORDS = 150


class _Reviews(Setup):
    def load(self, progress: Progress) -> TaskData:
        corpus = load_labelled(self.data, progress=progress)
        parts = self.split(corpus)
        examples = map(documents, (parts.train, parts.validation, parts.test))
        return TaskData(Split(*examples), corpus.notes)


def _short_reviews(parts: Examples) -> Examples:
    """Keep whole reviews, since one that is cut short may lose its verdict."""
    learning, test = (
        [review for review in part if len(review[0]) <= _MOST_WORDS]
        for part in ([*parts.validation, *parts.train], parts.test)
    )
    return Split(learning[300:1300], learning[:300], test[:1500])


SETUP = _Reviews(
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
)
