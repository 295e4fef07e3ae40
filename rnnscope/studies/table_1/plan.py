"""The trainings that make up the table, their settings, and their work."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse, special

from rnnscope import models
from rnnscope.corpora import Labelled, load_labelled
from rnnscope.errors import UserError
from rnnscope.runner.jobs import Data, Job, Plan
from rnnscope_core.results import Progress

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
# Pretraining on every word piece, in place of a shortlist, takes twice as long for little gain.
_AS_IN_5_1 = {"mode": "layers", "join": "product", "pretraining_epochs": 1, "shortlist": 1000}
# Chosen from 0.003 and 0.006 on SST-2's validation set.
_LAYERS_RATE = {"learning_rate": 6e-3}
OPTIONS: dict[str, dict[str, Any]] = {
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
# Chosen with the plain BiLSTM, on that tenth and on SST-2's validation set.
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


class Vectors:
    """What ``--embeddings`` names. A file or folder is identified by its content too."""

    def __init__(self, source: str) -> None:
        if not source:
            raise UserError("--embeddings is empty; give a model, a file of vectors, or random")
        path = Path(os.path.expanduser(source))
        on_disk = source != "random" and os.path.exists(path)
        self.source = str(path.resolve()) if on_disk else source
        self.settings = {"embeddings": self.source}
        if on_disk:
            self.settings["embeddings_sha256"] = _digest(path)
        self._is_file = on_disk and not path.is_dir()
        self._read: dict[Data | None, Data] = {}

    def read_for(self, corpus: Data) -> tuple[Data, ...]:
        """Return a job's extras: a model's whole table, or the rows of a file that a set needs."""
        if self.source == "random":
            return ()
        key = corpus if self._is_file else None
        return (self._read.setdefault(key, Data(partial(self._load, corpus))),)

    def _load(self, corpus: Data, progress: Progress) -> "models.WordVectors":
        progress(f"reading {self.source}", 0, 1)
        try:
            return models.load_vectors(self.source, corpus.value.texts)
        except models.ModelError as error:
            raise UserError(f"{error} (--embeddings random needs no download)") from error


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    for file in filter(Path.is_file, sorted(path.iterdir()) if path.is_dir() else [path]):
        with file.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()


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
) -> Iterator[Job]:
    folds, seeds = _RUNS[scale]
    is_network = "embedding_size" in OPTIONS[model]
    changes = _TREC_LSTM if name == "trec" and model.endswith("lstm") else {}
    seconds = _MILLION_WORDS[name] * _SECONDS_PER_MILLION_WORDS[model]
    if large:
        changes = changes | _LARGE | (_ON_PHRASES if name == "sst2" else {})
        seconds *= 3.5 if name == "sst2" else 1.5
    settings = {
        "revision": _LAYERS_REVISION if model == READINGS["layers"] else _REVISION,
        "set": name,
        "model": model,
        "options": OPTIONS[model] | changes,
        "folds": None if name in _WITH_A_TEST_SET else FOLDS,
        "seed": seed,
        **(vectors.settings if is_network else {}),
    }
    tags, extras = (name, model), vectors.read_for(corpus) if is_network else ()
    for run in range(seeds if name in _WITH_A_TEST_SET else folds):
        own = settings | {"run": run}
        yield Job(f"{name}-{model}-{run}", own, corpus, train_and_test, seconds, tags, extras)


_ARCHITECTURES = {"adaptive-layers": "adaptive-bilstm"}
_FASTTEXT_BATCH = 16
_Options = Mapping[str, Any]


def train_and_test(
    corpus: Labelled, settings: Mapping[str, Any], vectors: "models.WordVectors | None" = None
) -> dict[str, Any]:
    """Return the accuracy, and for each test row whether it was right and whether it was new.

    A row is new if its text is not among the training rows. Those two are strings of 0 and 1 in
    an order that is the same for every model, so that models can be compared row by row.
    """
    train, test = divide(corpus, settings)
    seed = settings["seed"] + settings["run"]
    extras: dict[str, float] = {}
    if linear := {"fasttext": fasttext, "nb-svm": nb_svm}.get(settings["model"]):
        predicted = linear(train, test.texts, seed, settings["options"])
    else:
        predicted, extras = _neural(train, test, settings, vectors, seed)
    right = [guess == label for guess, label in zip(predicted, test.labels, strict=True)]
    known = set(train.texts)
    return {
        "accuracy": sum(right) / len(right),
        **extras,
        "right": "".join("01"[flag] for flag in right),
        "new": "".join("01"[text not in known] for text in test.texts),
    }


def divide(corpus: Labelled, settings: Mapping[str, Any]) -> tuple[Labelled, Labelled]:
    """Return the training and test rows: the standard split's, or one stratified random fold's.

    The folds are drawn over rows, as is usual for these sets, so a repeated text can fall on both
    sides.
    """
    from sklearn.model_selection import StratifiedKFold

    if settings["folds"] is None:
        split = corpus.split(validation=0, test=0)
        return split.train, split.test
    folds = StratifiedKFold(settings["folds"], shuffle=True, random_state=settings["seed"])
    train, test = list(folds.split(corpus.texts, corpus.labels))[settings["run"]]
    return corpus.select(train.tolist()), corpus.select(test.tolist())


def _neural(
    train: Labelled, test: Labelled, settings: Mapping[str, Any], vectors: Any, seed: int
) -> tuple[list[str], dict[str, float]]:
    embeddings = None if settings["embeddings"] == "random" else settings["embeddings"]
    options = dict(settings["options"])
    if embeddings is None:
        options["tokenizer"] = "tweet"  # That of the stored jobs, whose settings name none.
    architecture = _ARCHITECTURES.get(settings["model"], settings["model"])
    classifier = models.TextClassifier(architecture, embeddings=embeddings, seed=seed, **options)
    try:
        classifier.fit(train.texts, train.labels, vectors=vectors)
    except models.DivergedError:
        raise
    except models.ModelError as error:
        raise UserError(str(error)) from error
    extras = {}
    if settings["model"].startswith("adaptive"):
        depths = np.concatenate([depth.ravel() for _, depth in classifier.depths(test.texts)])
        extras["mean_depth"] = float(depths.mean())
    return classifier.predict(test.texts).tolist(), extras


def nb_svm(train: Labelled, texts: Sequence[str], seed: int, options: _Options) -> list[str]:
    """Predict by NB-SVM (Wang and Manning 2012), one class against the rest, with their defaults.

    Each n-gram's presence is scaled by its naive Bayes log-count ratio, a linear SVM is fitted,
    and its weights w become (1 − β) mean|w| + β w, where β is the option ``interpolation``.
    """
    from sklearn.svm import LinearSVC

    seen, unseen = _ngrams(train.texts, texts, binary=True)
    labels, classes = np.array(train.labels), train.classes
    scores, interpolation = [], options["interpolation"]
    for label in classes[1:] if len(classes) == 2 else classes:
        inside = labels == label
        p, q = (options["smoothing"] + seen[rows].sum(axis=0) for rows in (inside, ~inside))
        ratio = np.log(p / p.sum()) - np.log(q / q.sum())
        svm = LinearSVC(C=options["penalty"], max_iter=20_000, random_state=seed)
        weights = svm.fit(sparse.csr_matrix(seen * ratio), inside).coef_[0]
        weights = (1 - interpolation) * np.abs(weights).mean() + interpolation * weights
        scores.append(unseen @ (ratio * weights) + interpolation * svm.intercept_[0])
    if len(classes) == 2:
        scores.insert(0, -scores[0])
    return [classes[best] for best in np.argmax(scores, axis=0)]


def fasttext(train: Labelled, texts: Sequence[str], seed: int, options: _Options) -> list[str]:
    """Predict as fastText does (Joulin et al. 2017): a softmax over the mean n-gram vector.

    The vectors start at random, and plain gradient descent runs with a rate that falls to zero.
    """
    seen, unseen = (
        sparse.csr_array(counts / np.maximum(counts.sum(axis=1), 1)[:, None])
        for counts in _ngrams(train.texts, texts, binary=False)
    )
    classes, size, epochs = np.array(train.classes), options["size"], options["epochs"]
    targets = np.array(train.labels)[:, None] == classes
    random = np.random.default_rng(seed)
    vectors = random.uniform(-1 / size, 1 / size, (seen.shape[1], size))
    output = np.zeros((size, len(classes)))
    for epoch in range(epochs):
        order = random.permutation(len(train))
        for start in range(0, len(order), _FASTTEXT_BATCH):
            rows = order[start : start + _FASTTEXT_BATCH]
            batch = seen[rows]
            hidden = batch @ vectors
            rate = options["learning_rate"] * (1 - (epoch + start / len(order)) / epochs)
            step = rate * (targets[rows] - special.softmax(hidden @ output, axis=1))
            pulls = np.repeat(step @ output.T, np.diff(batch.indptr), axis=0)
            np.add.at(vectors, batch.indices, batch.data[:, None] * pulls)
            output += hidden.T @ step
    return classes[np.argmax(unseen @ vectors @ output, axis=1)].tolist()


def _ngrams(
    train: Sequence[str], others: Sequence[str], *, binary: bool
) -> tuple[sparse.csr_array, sparse.csr_array]:
    from sklearn.feature_extraction.text import CountVectorizer

    counter = CountVectorizer(token_pattern=r"\S+", ngram_range=(1, 2), binary=binary, dtype=float)
    seen = counter.fit_transform(train)
    return sparse.csr_array(seen), sparse.csr_array(counter.transform(others))
