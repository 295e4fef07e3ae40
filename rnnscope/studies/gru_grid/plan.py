"""Which trainings make up the grid, and with what settings."""

import os
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from rnnscope.corpora import load_labelled
from rnnscope.errors import UserError
from rnnscope.runner.jobs import Data, Job, Plan

from .pretrained import (
    EMBEDDINGS,
    GLOVE,
    GLOVE_SIZE,
    PIECES,
    PIECES_SOURCE,
    WORDS,
    is_published,
    train_and_compare,
    with_pieces,
    with_vectors,
)
from .training import recipe, train_and_probe, train_and_score, training_seconds

NAME = "gru-grid"
DATA = "tweets10"

# Raise this when a change of code makes stored results stale although no setting has changed.
_REVISION = 1


class _Scale(NamedTuple):
    sizes: tuple[int, ...]
    readings: dict[str, dict[str, int]]
    vector_sizes: tuple[int, ...]
    vector_epochs: int  # Frozen vectors learn more slowly than the grid's networks.
    vector_runs: int


_SCALES = {
    "quick": _Scale(
        (20, 40, 80, 160),
        {"per_state": {"problems": 24}, "all_states": {"problems": 8}},
        (80,),
        4,
        3,
    ),
    "paper": _Scale(
        tuple(range(20, 281, 20)),
        {"per_state": {"problems": 96}, "all_states": {"problems": 32}},
        (100, 220),
        10,
        5,
    ),
}
_SCALES["converged"] = _SCALES["quick"]._replace(
    sizes=_SCALES["paper"].sizes,
    readings={"per_state": {"problems": 12}, "all_states": {"problems": 4}},
)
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
        yield from _pair(
            vectors, run, words=words, n=n, split=seed, seed=seed + run, training=training
        )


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
