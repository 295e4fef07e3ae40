"""Which trainings make up the table, and with what settings."""

from functools import partial
from typing import Any

from rnnscope.corpora import Labelled, load_labelled
from rnnscope.errors import UserError
from rnnscope.runner.jobs import Data, Job, Plan
from rnnscope_core.results import Progress

from .training import train_and_test
from .vectors import Vectors

NAME = "table-1"
SETS = ("mr", "sst2", "cr", "subj", "mpqa", "trec")
COMPARED = ("adaptive-bilstm", "bilstm")
READINGS = {"steps": "adaptive-bilstm", "layers": "adaptive-layers"}
"""The model for each reading of adaptive depth. The second is all of §5.1's network."""
MODELS = (*COMPARED, "adaptive-layers", "adaptive-lstm", "transformer", "fasttext", "nb-svm")
RECIPES = {
    "small": "sentence-transformers/all-MiniLM-L6-v2",
    "large": "google-bert/bert-base-uncased",
}
"""Each recipe's input table."""
FOLDS = 10

# Raise one when a change of code makes stored results stale although no setting has changed.
_REVISION, _LAYERS_REVISION = 1, 2
# For each scale: how many of the folds to run, and how many seeds on a standard split.
_RUNS = {"quick": (3, 3), "paper": (FOLDS, 5)}
_NEURAL = {
    "embedding_size": 128,
    "hidden_size": 64,
    "pooling": "max",
    "embedding_dropout": 0.3,
    "word_dropout": 0.1,
    "dropout": 0.5,
    "epochs": 4,
    "batch_size": 64,
    "learning_rate": 3e-3,
    "validation_fraction": 0,
}
_ADAPTIVE = {"mode": "steps", "depth": 3, "ponder_weight": 0.001}
_AS_IN_5_1 = {"mode": "layers", "join": "product", "pretraining_epochs": 1, "shortlist": 1000}
# Chosen from 0.003 and 0.006 on SST-2's validation set. There, pretraining on every word piece
# in place of the shortlist gained under a point, and took over twice as long.
_LAYERS_RATE = {"learning_rate": 6e-3}
_OPTIONS: dict[str, dict[str, Any]] = {
    "adaptive-bilstm": _NEURAL | _ADAPTIVE,
    "bilstm": _NEURAL,
    "adaptive-layers": _NEURAL | _ADAPTIVE | _AS_IN_5_1 | _LAYERS_RATE,
    "adaptive-lstm": _NEURAL | _ADAPTIVE,
    "transformer": _NEURAL | {"depth": 2},
    "fasttext": {"size": 10, "epochs": 5, "learning_rate": 1.0},
    "nb-svm": {"smoothing": 1.0, "penalty": 1.0, "interpolation": 0.25},
}
# Chosen on a tenth of TREC's training questions, with the plain BiLSTM.
_TREC_LSTM = {"learning_rate": 6e-3}
# Chosen with the plain BiLSTM, on that tenth and on SST-2's validation set. Single runs scored
# 89.2 and 82.9 (83.4 on phrases), where the small recipe had 87.9 and 81.4.
_LARGE, _ON_PHRASES = {"embedding_size": 300}, {"epochs": 2}
_WITH_A_TEST_SET = ("sst2", "trec")
_MILLION_WORDS = {"mr": 0.22, "sst2": 0.19, "cr": 0.08, "subj": 0.24, "mpqa": 0.03, "trec": 0.06}
_SECONDS_PER_MILLION_WORDS = {
    "adaptive-bilstm": 210,
    "bilstm": 135,
    "adaptive-layers": 400,
    "adaptive-lstm": 150,
    "transformer": 135,
    "fasttext": 6,
    "nb-svm": 5,
}


def plan(
    scale: str = "quick", *, seed: int = 0, embeddings: str | None = None, recipe: str = "small"
) -> Plan:
    """List the jobs, the adaptive BiLSTM's and the BiLSTM's first.

    ``embeddings`` is a Hugging Face model, a file of word vectors, or ``"random"``. The quick
    scale's jobs are among the paper scale's, so a quick run can be continued. The large
    recipe trains only the two BiLSTMs.
    """
    if recipe not in RECIPES:
        raise UserError(f"--recipe is {' or '.join(RECIPES)}; got {recipe}")
    large = recipe == "large"
    corpora = {name: Data(partial(load_labelled, name)) for name in SETS}
    if large:
        corpora["sst2"] = Data(with_phrases)
    vectors = Vectors(RECIPES[recipe] if embeddings is None else embeddings)
    jobs = [
        job
        for model in (COMPARED if large else MODELS)
        for name, corpus in corpora.items()
        for job in _jobs(model, name, corpus, scale, vectors, seed, large)
    ]
    jobs.sort(key=lambda job: (job.settings["model"] not in COMPARED, job.settings["run"]))
    options = {"scale": scale, "embeddings": vectors.source, "seed": seed}
    return Plan(NAME, options | ({"recipe": recipe} if large else {}), tuple(jobs))


def with_phrases(progress: Progress) -> Labelled:
    """Return SST-2 with its training sentences' phrases to train on, as in Kim (2014).

    A phrase that is also a test sentence is left out.
    """
    phrases, sentences = (load_labelled(one, progress=progress) for one in ("sst2_phrases", "sst2"))
    test = sentences.split(validation=0, test=0).test
    tested = set(test.texts)
    train = phrases.select([row for row, text in enumerate(phrases.texts) if text not in tested])
    return Labelled(
        train.texts + test.texts,
        train.labels + test.labels,
        name="sst2 with phrases",
        parts=("train",) * len(train) + ("test",) * len(test),
    )


def _jobs(
    model: str, name: str, corpus: Data, scale: str, vectors: Vectors, seed: int, large: bool
) -> list[Job]:
    folds, seeds = _RUNS[scale]
    is_network = "embedding_size" in _OPTIONS[model]
    changes = _TREC_LSTM if name == "trec" and model.endswith("lstm") else {}
    seconds = _MILLION_WORDS[name] * _SECONDS_PER_MILLION_WORDS[model]
    if large:
        changes = changes | _LARGE | (_ON_PHRASES if name == "sst2" else {})
        seconds *= 3.5 if name == "sst2" else 1.5
    settings = {
        "revision": _LAYERS_REVISION if model == READINGS["layers"] else _REVISION,
        "set": name,
        "model": model,
        "options": _OPTIONS[model] | changes,
        "folds": None if name in _WITH_A_TEST_SET else FOLDS,
        "seed": seed,
        **(vectors.settings if is_network else {}),
    }
    return [
        Job(
            f"{name}-{model}-{run}",
            settings | {"run": run},
            corpus,
            train_and_test,
            seconds=seconds,
            tags=(name, model),
            extras=vectors.read_for(corpus) if is_network else (),
        )
        for run in range(seeds if name in _WITH_A_TEST_SET else folds)
    ]
