"""The trainings of the grid, and their work. The ledger and the study projection share its GRU."""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, product
from pathlib import Path
from typing import Any, NamedTuple

from rnnscope import models
from rnnscope.corpora import Labelled, Split, load_labelled, locate
from rnnscope.errors import UserError
from rnnscope.lazy import liegroup, stats, torch
from rnnscope.runner.jobs import Data, Job, Plan
from rnnscope_core.results import Progress

NAME = "gru-grid"
DATA = "tweets10"
GLOVE, GLOVE_SIZE = "glove", 50
EMBEDDINGS = ("end_to_end", "frozen")
# With "covered", both networks read only the words that have a pretrained vector.
WORDS = ("all", "covered")
# With "pieces", both read a published model's word pieces, each of which has a vector.
PIECES, PIECES_SOURCE = "pieces", "google-bert/bert-base-uncased"
WORDS_IN_WORDS = {"all": "all words", "covered": "covered words", PIECES: "BERT's pieces"}

_GLOVE_FILE = "glove.6B.50d-relativized.txt"

_REVISION = 1


class _Scale(NamedTuple):
    sizes: tuple[int, ...]
    readings: dict[str, dict[str, int]]
    vector_sizes: tuple[int, ...] = (80,)
    vector_epochs: int = 4  # Frozen vectors learn more slowly than the grid's networks.
    vector_runs: int = 3


def _problems(per_state: int, all_states: int) -> dict[str, dict[str, int]]:
    return {"per_state": {"problems": per_state}, "all_states": {"problems": all_states}}


_PAPER_SIZES = tuple(range(20, 281, 20))
_SCALES = {
    "quick": _Scale((20, 40, 80, 160), _problems(24, 8)),
    "paper": _Scale(_PAPER_SIZES, _problems(96, 32), (100, 220), vector_epochs=10, vector_runs=5),
    "converged": _Scale(_PAPER_SIZES, _problems(12, 4)),
}
_PIECE_EPOCHS, _PIECE_SPLITS = 12, 10
# In this order, a run that is cut short leaves a whole grid of fewer sizes.
_COARSE_TO_FINE = (20, 80, 280, 40, 160, 220, 120, 60, 200, 100, 240, 140, 180, 260)
_RETRAINED_SIZES = _COARSE_TO_FINE[:3]
_RETRAININGS = {"longer": (2, 0.5), "faster": (1, 2.0)}  # Multiples of the epochs and the rate.


def plan(scale: str = "quick", *, seed: int = 0, data: str = DATA, embeddings: str = GLOVE) -> Plan:
    """List the grid's jobs, then those that compare embeddings.

    ``seed`` fixes the split, which all jobs share. ``embeddings`` is ``"glove"``, a file, or a
    Hugging Face model, whose word pieces cover any text. The converged scale also retrains a
    few sizes in other ways, and adds a comparison on BERT's word pieces.
    """
    pieces = is_published(embeddings)
    if embeddings != GLOVE and not pieces:
        embeddings = os.path.abspath(os.path.expanduser(embeddings))
        if not os.path.isfile(embeddings):
            raise UserError(
                f"--embeddings is {GLOVE}, a GloVe or word2vec file, or a Hugging Face model as "
                f"owner/name; {embeddings} is no file"
            )
    corpus = labelled(data)
    vectors = Data(partial(with_pieces if pieces else with_vectors, corpus, embeddings))
    jobs = (*_grid(scale, corpus, seed), *_comparison(scale, vectors, seed, pieces))
    if scale == "converged":
        jobs = (*jobs, *_retrainings(corpus, seed), *_on_pieces(corpus, seed))
    return Plan(NAME, {"scale": scale, "seed": seed, "data": data, "embeddings": embeddings}, jobs)


def labelled(data: str) -> Data:
    """Return the corpus that ``--data`` names, yet to be loaded."""
    return Data(lambda progress: load_labelled(data, progress=progress))


def _grid(scale: str, corpus: Data, seed: int) -> Iterator[Job]:
    readings = _SCALES[scale].readings
    pairs = list(product(_SCALES[scale].sizes, repeat=2))
    if scale == "converged":
        pairs.sort(key=lambda pair: max(map(_COARSE_TO_FINE.index, pair)))
    for m, n in pairs:
        training = recipe(scale, m, n)
        settings = _network("grid", m, n, seed, training) | {"readings": readings}
        seconds = training_seconds(m, n, training)
        seconds += readings["all_states"]["problems"] * (0.9 + n * (m + n) / 40_000)
        tags = ("grid", f"m{m}", f"n{n}")
        yield Job(f"m{m}-n{n}", settings, corpus, train_and_probe, seconds, tags)


def _retrainings(corpus: Data, seed: int) -> Iterator[Job]:
    for way, m, n in product(_RETRAININGS, _RETRAINED_SIZES, _RETRAINED_SIZES):
        usual = recipe("converged", m, n)
        longer, faster = _RETRAININGS[way]
        training = {
            "epochs": longer * usual["epochs"],
            "learning_rate": faster * usual["learning_rate"],
        }
        settings = _network("retrained", m, n, seed, training) | {"way": way}
        seconds, tags = training_seconds(m, n, training), ("retrained", f"m{m}", f"n{n}")
        yield Job(f"{way}-m{m}-n{n}", settings, corpus, train_and_score, seconds, tags)


def _network(part: str, m: int, n: int, seed: int, training: dict[str, Any]) -> dict[str, Any]:
    # With a seed of its own, a size shares no luck with its neighbours.
    seeds = {"split": seed, "seed": seed + 1000 * m + n}
    return {"revision": _REVISION, "part": part, "m": m, "n": n, **seeds, "training": training}


def _comparison(scale: str, vectors: Data, seed: int, pieces: bool) -> Iterator[Job]:
    *_, sizes, epochs, runs = _SCALES[scale]
    choices: tuple[str, ...] = WORDS
    if pieces:
        choices, epochs = WORDS[:1], max(epochs, _PIECE_EPOCHS)
    for run, n, words in product(range(runs), sizes, choices):
        training = recipe(scale, GLOVE_SIZE, n) | {"epochs": epochs}
        seeds = {"split": seed, "seed": seed + run}
        yield from _pair(vectors, run, words=words, n=n, **seeds, training=training)


def _on_pieces(corpus: Data, seed: int) -> Iterator[Job]:
    """Give each run a split of its own, since one test set leaves the gap too uncertain."""
    vectors = Data(partial(with_pieces, corpus, PIECES_SOURCE))
    (n,) = _SCALES["converged"].vector_sizes
    training = recipe("converged", GLOVE_SIZE, n) | {"epochs": _PIECE_EPOCHS}
    for run in range(_PIECE_SPLITS):
        own = seed + 1 + run
        yield from _pair(vectors, run, words=PIECES, n=n, split=own, seed=own, training=training)


def _pair(vectors: Data, run: int, **shared: Any) -> Iterator[Job]:
    n = shared["n"]
    seconds = training_seconds(GLOVE_SIZE, n, shared["training"])
    for embeddings in EMBEDDINGS:
        settings = {"revision": _REVISION, "part": "vectors", "embeddings": embeddings, **shared}
        name, tags = f"{embeddings}-{shared['words']}-n{n}-{run}", ("vectors", embeddings, f"n{n}")
        yield Job(name, settings, vectors, train_and_compare, seconds, tags)


@dataclass(frozen=True)
class ScoredGRU:
    """A GRU and its classes, with its test texts as ids and each epoch's validation accuracy."""

    model: "models.GRUClassifier"
    classes: Sequence[Any]
    sentences: list[list[int]]
    labels: Sequence[Any]
    validation: Sequence[Any] = ()

    @property
    def inputs(self) -> tuple["torch.nn.GRU", "torch.Tensor", list[list[int]]]:
        """The cell, the embeddings and the sentences, as liegroup's functions take them."""
        return self.model.gru, self.model.embedding.weight, self.sentences

    @cached_property
    def right(self) -> list[bool]:
        """Whether each test text is classified correctly."""
        guesses = self.model.logits(self.sentences).argmax(1).tolist()
        return [self.classes[one] == label for one, label in zip(guesses, self.labels, strict=True)]

    @property
    def guessing(self) -> float:
        """The accuracy of always naming the commonest class."""
        return max(Counter(self.labels).values()) / len(self.labels)

    def scores(self) -> dict[str, Any]:
        """Return the test accuracy, and whether it is clearly above guessing."""
        test = stats.binomtest(sum(self.right), len(self.right))
        return {
            "accuracy": rounded(test.statistic),
            "learned": bool(test.proportion_ci().low > self.guessing),
            "validation": list(map(rounded, self.validation)),
        }


def train_and_probe(corpus: Labelled, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the accuracy, and each test's mean loss for the GRU and for its untrained twins."""
    gru = train_for_probes(corpus, settings)
    losses = {}
    for reading, sizes in settings["readings"].items():
        report = liegroup.check_axioms(
            *gru.inputs, reading=reading, controls=["untrained"], seed=settings["seed"], **sizes
        )
        twins = {test: rounded(one.controls["untrained"].loss) for test, one in report.items()}
        own = {test: rounded(one.loss) for test, one in report.items()}
        losses[reading] = {"trained": own, "untrained": twins}
    return {**gru.scores(), "losses": losses}


def train_and_score(corpus: Labelled, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the accuracy alone."""
    return train_for_probes(corpus, settings).scores()


def train_for_probes(corpus: Labelled, settings: Mapping[str, Any]) -> ScoredGRU:
    """Train a job's GRU. Test texts of which it reads too little would fail every job alike."""
    from liegroup.axioms.sampling import Corpus

    gru = train_gru(corpus.split(seed=settings["split"]), settings, embedding_size=settings["m"])
    try:
        Corpus.of(list(map(tuple, gru.sentences)), 0).checked(parts=2)
    except liegroup.LiegroupError:
        readable = len({tuple(ids) for ids in gru.sentences if len(ids) > 1})
        raise UserError(
            f"{corpus.name} is too small for the axioms' tests. The GRU drops the words that are "
            f"rare in training, which leaves {readable} different sentences of two words or more "
            f"among the {len(gru.sentences):,} test texts. Give --data more texts, or longer ones"
        ) from None
    return gru


def recipe(scale: str, m: int, n: int) -> dict[str, Any]:
    """Return the paper's ten epochs at one rate, or a few epochs at a rate that suits the size.

    No one rate serves: small networks stay far from trained, or large ones saturate. At this
    rate, most networks gain little on tweets10 from the third epoch.

    >>> recipe("quick", 280, 220)
    {'epochs': 2, 'learning_rate': 0.0045}
    """
    if scale == "paper":
        return {"epochs": 10, "learning_rate": 0.003}
    epochs = 3 if scale == "converged" else 2
    return {"epochs": epochs, "learning_rate": round(0.1 / (m + n) ** 0.5, 4)}


def train_gru(
    split: Split[Labelled],
    settings: Mapping[str, Any],
    vectors: "models.WordVectors | None" = None,
    progress: Progress | None = None,
    **options: Any,
) -> ScoredGRU:
    """Train for all the epochs, and keep the one that is best on the validation texts."""
    options |= settings["training"] | {"hidden_size": settings["n"], "seed": settings["seed"]}
    fitted: Any = models.TextClassifier("gru", patience=None, **options).fit(
        split.train.texts,
        split.train.labels,
        validation=(split.validation.texts, split.validation.labels),
        vectors=vectors,
        progress=progress,
    )
    sentences, classes = fitted.encode(split.test.texts), fitted.classes_.tolist()
    validation = [epoch.score for epoch in fitted.history_.epochs]
    return ScoredGRU(fitted.model_, classes, sentences, split.test.labels, validation)


def training_seconds(m: int, n: int, training: Mapping[str, Any]) -> float:
    """Return a rough time on one core for a corpus the size of tweets10."""
    return training["epochs"] * (3 + m / 140 + n * (m + n) / 5000)


def rounded(value: Any) -> float:
    """Keep five figures, so that stored results stay small.

    >>> rounded(0.000123456789)
    0.00012346
    """
    return float(f"{value:.5g}")


@dataclass(frozen=True)
class WithVectors:
    """A corpus, and the pretrained vectors to read it with."""

    corpus: Labelled
    vectors: "models.WordVectors"

    @property
    def checksum(self) -> str:
        """The SHA-256 of both."""
        words = json.dumps([self.corpus.checksum, self.vectors.vocabulary.tokens])
        return hashlib.sha256(words.encode() + self.vectors.table.tobytes()).hexdigest()


def with_vectors(corpus: Data, source: str, progress: Progress) -> WithVectors:
    """Read the named set ``glove``, or a GloVe or word2vec file."""
    path = locate(GLOVE, progress=progress) / _GLOVE_FILE if source == GLOVE else Path(source)
    vectors = models.load_vectors(path, corpus.value.texts)
    tokens = chain.from_iterable(map(vectors.tokenizer or models.Tokenizer(), corpus.value.texts))
    if not any(token in vectors.vocabulary for token in tokens):
        raise UserError(f"{path} holds none of the words of {corpus.value.name}")
    return WithVectors(corpus.value, vectors)


def is_published(source: str) -> bool:
    """Tell a Hugging Face model's name from a file's.

    >>> is_published("google-bert/bert-base-uncased"), is_published("glove/6B.txt")
    (True, False)
    """
    path, is_name = Path(source), bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", source))
    return is_name and not path.parent.exists() and not path.suffix[1:].isalpha()


def with_pieces(corpus: Data, source: str, progress: Progress) -> WithVectors:
    """Cut the texts into a model's word pieces, and reduce its table to GloVe's size by PCA."""
    progress(f"reading {source}", 0, 1)
    vectors = models.load_vectors(source)
    small = vectors.fitted(min(GLOVE_SIZE, vectors.table.shape[1]), 1.0)
    texts = tuple(map(" ".join, map(vectors.tokenizer or models.Tokenizer(), corpus.value.texts)))
    spaces = models.Tokenizer("whitespace", lowercase=False)
    return WithVectors(replace(corpus.value, texts=texts), replace(small, tokenizer=spaces))


def train_and_compare(data: WithVectors, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the accuracy, the vectors' coverage, and a 0 or 1 for each test text."""

    def covered(part: Labelled) -> Labelled:
        kept = (filter(known.__contains__, tokenize(text)) for text in part.texts)
        return replace(part, texts=tuple(map(" ".join, kept)))

    known, size = data.vectors.vocabulary, data.vectors.table.shape[1]
    tokenize = data.vectors.tokenizer or models.Tokenizer()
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
