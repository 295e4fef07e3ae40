"""Which trainings make up the grid, and with what settings."""

import os
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

from rnnscope.corpora import load_labelled
from rnnscope.errors import UserError
from rnnscope.runner.jobs import Data, Job, Plan

from .pretrained import (
    EMBEDDINGS,
    GLOVE,
    GLOVE_SIZE,
    WORDS,
    is_published,
    train_and_compare,
    with_pieces,
    with_vectors,
)
from .training import recipe, train_and_probe, training_seconds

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
_SCALES["converged"] = _SCALES["paper"]._replace(vector_epochs=20)
_PIECE_EPOCHS = 12


def plan(scale: str = "quick", *, seed: int = 0, data: str = DATA, embeddings: str = GLOVE) -> Plan:
    """List the grid's jobs, then those that compare embeddings.

    ``seed`` fixes the split, which all jobs share. ``embeddings`` is ``"glove"``, a file, or a
    Hugging Face model, whose word pieces cover any text.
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
    return Plan(NAME, {"scale": scale, "seed": seed, "data": data, "embeddings": embeddings}, jobs)


def labelled(data: str) -> Data:
    """Return the corpus that ``--data`` names, yet to be loaded."""
    return Data(lambda progress: load_labelled(data, progress=progress))


def _grid(scale: str, corpus: Data, seed: int) -> Iterator[Job]:
    readings = _SCALES[scale].readings
    for m, n in product(_SCALES[scale].sizes, repeat=2):
        training = recipe(scale, m, n)
        # With a seed of its own, a job shares no luck with its neighbours.
        settings = {
            "revision": _REVISION,
            "part": "grid",
            "m": m,
            "n": n,
            "split": seed,
            "seed": seed + 1000 * m + n,
            "training": training,
            "readings": readings,
        }
        seconds = training_seconds(m, n, training)
        seconds += readings["all_states"]["problems"] * (0.9 + n * (m + n) / 40_000)
        tags = ("grid", f"m{m}", f"n{n}")
        yield Job(f"m{m}-n{n}", settings, corpus, train_and_probe, seconds, tags)


def _comparison(scale: str, vectors: Data, seed: int, pieces: bool) -> Iterator[Job]:
    *_, sizes, epochs, runs = _SCALES[scale]
    choices: tuple[str, ...] = WORDS
    if pieces:
        choices, epochs = WORDS[:1], max(epochs, _PIECE_EPOCHS)
    for run, n, words, embeddings in product(range(runs), sizes, choices, EMBEDDINGS):
        training = recipe(scale, GLOVE_SIZE, n) | {"epochs": epochs}
        settings = {
            "revision": _REVISION,
            "part": "vectors",
            "embeddings": embeddings,
            "words": words,
            "n": n,
            "split": seed,
            "seed": seed + run,
            "training": training,
        }
        seconds = training_seconds(GLOVE_SIZE, n, training)
        name, tags = f"{embeddings}-{words}-n{n}-{run}", ("vectors", embeddings, f"n{n}")
        yield Job(name, settings, vectors, train_and_compare, seconds, tags)
