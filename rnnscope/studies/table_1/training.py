"""One job of the table: train one model, and test it on one fold or with one seed."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rnnscope.corpora import Labelled
from rnnscope.errors import UserError

_ARCHITECTURES = {"adaptive-layers": "adaptive-bilstm"}


def train_and_test(
    corpus: Labelled, settings: Mapping[str, Any], vectors: Any = None
) -> dict[str, Any]:
    """Return the accuracy, and for each test row whether it was right and whether it was new.

    A row is new if its text is not among the training rows. Those two are strings of 0 and 1 in
    an order that is the same for every model, so that models can be compared row by row.
    """
    from . import baselines

    linear: dict[str, Any] = {"fasttext": baselines.fasttext, "nb-svm": baselines.nb_svm}
    train, test = divide(corpus, settings)
    seed = settings["seed"] + settings["run"]
    extras: dict[str, float] = {}
    if settings["model"] in linear:
        predict = linear[settings["model"]]
        predicted = predict(train, test.texts, seed=seed, **settings["options"])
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
    from rnnscope import models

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
