"""Constituency parsing on NLTK's sample of the Penn Treebank, split by article."""

from dataclasses import replace
from typing import Any

from rnnscope.corpora import Split

from ..setup import Examples, Recipe, Setup

_LONGEST = 25


def _by_article(corpus: Any) -> Split[Any]:
    """Keep each test article's trees side by side, since the intervals leave out blocks of them."""
    parts = corpus.split(seed=0)
    rows = sorted(range(len(parts.test)), key=parts.test.texts.__getitem__)
    return replace(parts, test=parts.test.select(rows))


def _short_sentences(parts: Examples) -> Examples:
    train, validation = (
        [example for example in part if len(example[0]) <= _LONGEST]
        for part in (parts.train, parts.validation)
    )
    return Split(train[:480], validation[:100], parts.test)


SETUP = Setup(
    task="constituency",
    title="Constituency parsing",
    data="ptb_sample",
    aim=0.70,
    split=_by_article,
    quick=Recipe(
        cut=_short_sentences,
        model={"embedding_size": 48, "character_size": 32, "span_size": 64, "dropout": 0.15},
        training={"epochs": 27, "batch_size": 16, "learning_rate": 8e-3},
        seconds=35,
    ),
    full=Recipe(
        model={"depth": 2, "width": 96},
        training={"epochs": 16, "batch_size": 16, "learning_rate": 4e-3},
        seconds=170,
    ),
)
