"""The jobs that set frozen pretrained vectors against embeddings trained end to end."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rnnscope.corpora import Labelled, locate
from rnnscope.errors import UserError
from rnnscope.runner.jobs import Data
from rnnscope_core.results import Progress

from .training import rounded, train_gru

if TYPE_CHECKING:
    from rnnscope.models import WordVectors

GLOVE, GLOVE_SIZE = "glove", 50
EMBEDDINGS = ("end_to_end", "frozen")
# With "covered", both networks read only the words that have a pretrained vector.
WORDS = ("all", "covered")
# With "pieces", both read a published model's word pieces, each of which has a vector.
PIECES, PIECES_SOURCE = "pieces", "google-bert/bert-base-uncased"
WORDS_IN_WORDS = {"all": "all words", "covered": "covered words", PIECES: "BERT's pieces"}

_GLOVE_FILE = "glove.6B.50d-relativized.txt"


@dataclass(frozen=True)
class WithVectors:
    """A corpus, and the pretrained vectors to read it with."""

    corpus: Labelled
    vectors: "WordVectors"

    @property
    def checksum(self) -> str:
        """The SHA-256 of both."""
        words = json.dumps([self.corpus.checksum, self.vectors.vocabulary.tokens])
        return hashlib.sha256(words.encode() + self.vectors.table.tobytes()).hexdigest()


def with_vectors(corpus: Data, source: str, progress: Progress) -> WithVectors:
    """Read the named set ``glove``, or a GloVe or word2vec file."""
    from rnnscope.models import ModelError, Tokenizer, load_vectors

    path = locate(GLOVE, progress=progress) / _GLOVE_FILE if source == GLOVE else Path(source)
    try:
        vectors = load_vectors(path, corpus.value.texts)
    except ModelError as error:
        raise UserError(str(error)) from error
    tokens = chain.from_iterable(map(vectors.tokenizer or Tokenizer(), corpus.value.texts))
    if not any(token in vectors.vocabulary for token in tokens):
        raise UserError(f"{path} holds none of the words of {corpus.value.name}")
    return WithVectors(corpus.value, vectors)


def is_published(source: str) -> bool:
    """Tell a Hugging Face model's name from a file's.

    >>> is_published("google-bert/bert-base-uncased"), is_published("glove/6B.txt")
    (True, False)
    """
    is_name = re.fullmatch(r"\w[\w.-]*/[\w.-]+", source)
    return (
        bool(is_name) and not Path(source).parent.exists() and not Path(source).suffix[1:].isalpha()
    )


def with_pieces(corpus: Data, source: str, progress: Progress) -> WithVectors:
    """Cut the texts into a model's word pieces, and reduce its table to GloVe's size by PCA."""
    from rnnscope.models import ModelError, Tokenizer, load_vectors

    progress(f"reading {source}", 0, 1)
    try:
        vectors = load_vectors(source)
        small = vectors.fitted(min(GLOVE_SIZE, vectors.table.shape[1]), 1.0)
    except ModelError as error:
        raise UserError(str(error)) from error
    texts = tuple(map(" ".join, map(vectors.tokenizer or Tokenizer(), corpus.value.texts)))
    spaces = Tokenizer("whitespace", lowercase=False)
    return WithVectors(replace(corpus.value, texts=texts), replace(small, tokenizer=spaces))


def train_and_compare(data: WithVectors, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the accuracy, the vectors' coverage, and a 0 or 1 for each test text."""
    from rnnscope.models import Tokenizer

    def covered(part: Labelled) -> Labelled:
        kept = (filter(known.__contains__, tokenize(text)) for text in part.texts)
        return replace(part, texts=tuple(map(" ".join, kept)))

    known, size = data.vectors.vocabulary, data.vectors.table.shape[1]
    tokenize = data.vectors.tokenizer or Tokenizer()
    # The runs on pieces need different test texts, so they set any published split aside.
    corpus = replace(data.corpus, parts=()) if settings["words"] == PIECES else data.corpus
    split = corpus.split(seed=settings["split"])
    tokens = [token for text in split.train.texts for token in tokenize(text)]
    kinds = {"tokens": tokens, "words": list(filter(str.isalpha, tokens)), "types": set(tokens)}
    if settings["words"] == "covered":
        split = replace(split, **{name: covered(part) for name, part in vars(split).items()})
    if settings["embeddings"] == "frozen":
        frozen: dict[str, Any] = {"embeddings": "pretrained", "freeze_embeddings": True}
        gru = train_gru(split, settings, data.vectors, **frozen)
    else:
        same = {"tokenizer": tokenize.kind, "lowercase": tokenize.lowercase}
        gru = train_gru(split, settings, None, None, embedding_size=size, **same)
    return {
        **gru.scores(),
        "m": size,
        "coverage": {
            kind: rounded(sum(one in known for one in found) / max(len(found), 1))
            for kind, found in kinds.items()
        },
        "right": "".join("01"[right] for right in gru.right),
    }
