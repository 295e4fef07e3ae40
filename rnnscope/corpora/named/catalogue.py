"""The public sets: what each holds, whom to credit, and how it is read."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..corpus import Labelled, PlainText
from . import layouts


@dataclass(frozen=True)
class NamedSet:
    """A public set. ``read`` is None for one that is only fetched.

    A set that is never downloaded has ``own_copy``: the names, any one of which shows that the
    user's folder holds it.
    """

    holds: str
    credit: str
    read: Callable[[Path], Labelled | PlainText] | None = None
    own_copy: tuple[str, ...] = ()


def _label_first(**files: str) -> Callable[[Path], Labelled]:
    return partial(layouts.label_first, files=files)


SETS = {
    "tweets10": NamedSet(
        "tweets of ten organisations",
        "the accounts; collected by JaimeZamoranoUSM",
        layouts.tweets10,
    ),
    "health_tweets": NamedSet(
        "tweets of ten health news accounts", "Karami et al. 2018", layouts.health_tweets
    ),
    "mr": NamedSet(
        "film review polarity", "Pang & Lee 2005", _label_first(train="rt-polarity.all")
    ),
    "sst2": NamedSet(
        "film review polarity",
        "Socher et al. 2013",
        _label_first(
            train="stsa.binary.train", validation="stsa.binary.dev", test="stsa.binary.test"
        ),
    ),
    "sst2_phrases": NamedSet(
        "polarity of the phrases in sst2's training part",
        "Socher et al. 2013; Wang et al. 2018",
        layouts.sst2_phrases,
    ),
    "cr": NamedSet("product review polarity", "Hu & Liu 2004", _label_first(train="custrev.all")),
    "subj": NamedSet("subjectivity", "Pang & Lee 2004", _label_first(train="subj.all")),
    "mpqa": NamedSet("opinion polarity", "Wiebe et al. 2005", _label_first(train="mpqa.all")),
    "trec": NamedSet(
        "question types",
        "Li & Roth 2002",
        _label_first(train="TREC.train.all", test="TREC.test.all"),
    ),
    "stackoverflow": NamedSet("question titles by tag", "Xu et al. 2015; Kaggle", layouts.titles),
    "search_snippets": NamedSet("search snippets by topic", "Phan et al. 2008", layouts.snippets),
    "imdb": NamedSet(
        "long film reviews",
        "Maas et al. 2011",
        layouts.imdb,
        own_copy=("aclImdb_v1.tar.gz", "aclImdb*.tar.gz", "aclImdb"),
    ),
    "wikitext2": NamedSet(
        "language-model text",
        "Merity et al. 2016",
        partial(layouts.running_text, files=("valid.txt", "test.txt")),
    ),
    "ptb_lm": NamedSet(
        "language-model text",
        "Marcus et al. 1993; Mikolov et al. 2010",
        partial(layouts.running_text, files=("ptb.valid.txt", "ptb.test.txt")),
        own_copy=("ptb.valid.txt",),
    ),
    "glove": NamedSet("word vectors", "Pennington et al. 2014"),
    "word_eval": NamedSet(
        "word similarities and analogies",
        "Finkelstein et al. 2002; Hill et al. 2015; Mikolov et al. 2013",
    ),
    "ud_lines": NamedSet("part-of-speech tags", "Ahrenberg; Universal Dependencies"),
    "conll2003": NamedSet(
        "named entities", "Tjong Kim Sang & De Meulder 2003", own_copy=("eng.train",)
    ),
    "ptb_sample": NamedSet("parse trees", "Marcus et al. 1993", own_copy=("treebank.zip",)),
    "senseval2_lexsample": NamedSet("word senses", "Edmonds & Cotton 2001; Kilgarriff 2001"),
    "senseval_4words": NamedSet("word senses", "Leacock et al. 1993, 1998; Bruce & Wiebe 1994"),
    "gap": NamedSet("pronoun coreference", "Webster et al. 2018"),
    "litbank": NamedSet("coreference", "Bamman et al. 2020"),
}
