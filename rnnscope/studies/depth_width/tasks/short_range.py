"""Tagging on English LinES, named entities on CoNLL-2003, and parsing on NLTK's Penn Treebank."""

from dataclasses import replace
from typing import Any

from rnnscope.corpora import Split

from ..setup import Examples, Recipe, Setup, first

_LONGEST = 25
_QUICK_TAGGER = Recipe(
    model={"embedding_size": 48, "character_size": 48, "dropout": 0.05, "word_dropout": 0.05},
    training={"epochs": 12, "batch_size": 24, "learning_rate": 8e-3},
    seconds=35,
)


def _as_published(corpus: Any) -> Split[Any]:
    """Keep the published test part in its order, so that a block of it holds whole documents."""
    rows = [row for row, part in enumerate(corpus.parts) if part == "test"]
    parts = corpus.split(seed=0)
    return replace(parts, test=corpus.select(rows)) if rows else parts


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


POS = Setup(
    task="pos",
    title="POS tagging",
    data="ud_lines",
    aim=0.93,
    split=_as_published,
    quick=replace(_QUICK_TAGGER, cut=first(1500, 400)),
    full=Recipe(
        model={"depth": 1, "width": 96},
        training={"epochs": 15, "batch_size": 32, "learning_rate": 8e-3},
        seconds=65,
    ),
    converged=Recipe(training={"batch_size": 32, "learning_rates": [2e-3, 4e-3, 8e-3]}, seconds=60),
)
NER = Setup(
    task="ner",
    title="Named entities",
    data="conll2003",
    aim=0.80,
    split=_as_published,
    quick=replace(_QUICK_TAGGER, cut=first(1500, 600)),
    full=Recipe(
        model={"depth": 1, "width": 96},
        training={"epochs": 12, "batch_size": 32, "learning_rate": 6e-3},
        seconds=200,
    ),
    converged=Recipe(
        cut=first(3000, 700),
        training={"batch_size": 32, "learning_rates": [3e-3, 9e-3]},
        seconds=40,
    ),
)
CONSTITUENCY = Setup(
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
    converged=Recipe(
        cut=first(1000, 250),
        training={"batch_size": 16, "learning_rates": [2e-3, 6e-3]},
        seconds=45,
    ),
)
