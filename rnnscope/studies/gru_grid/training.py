"""Training the paper's GRU for a cell, and the cell that runs the seven tests on it."""

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rnnscope.corpora import Labelled, Split

if TYPE_CHECKING:
    from torch import Tensor, nn

    from rnnscope.models import TextClassifier, WordVectors


def train_and_probe(corpus: Labelled, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the accuracy, and each test's mean loss for the GRU and for its untrained twins."""
    from liegroup import check_axioms

    split = corpus.split(seed=settings["split"])
    classifier = train_gru(split, settings, embedding_size=settings["m"])
    inputs, losses = probe_inputs(classifier, split), {}
    for reading, sizes in settings["readings"].items():
        report = check_axioms(
            *inputs, reading=reading, controls=["untrained"], seed=settings["seed"], **sizes
        )
        losses[reading] = {
            "trained": {test: rounded(one.loss) for test, one in report.items()},
            "untrained": {
                test: rounded(one.controls["untrained"].loss) for test, one in report.items()
            },
        }
    return {**scores(classifier, split), "losses": losses}


def recipe(scale: str, m: int, n: int) -> dict[str, Any]:
    """Return the paper's ten epochs at one rate, or at the quick scale two at a rate to suit.

    In two epochs no one rate serves: small networks stay far from trained, or large ones saturate.

    >>> recipe("quick", 280, 220)
    {'epochs': 2, 'learning_rate': 0.0045}
    """
    if scale == "paper":
        return {"epochs": 10, "learning_rate": 0.003}
    return {"epochs": 2, "learning_rate": round(0.1 / (m + n) ** 0.5, 4)}


def train_gru(
    split: Split[Labelled],
    settings: Mapping[str, Any],
    vectors: "WordVectors | None" = None,
    **options: Any,
) -> "TextClassifier":
    """Train for all the epochs, and keep the one that is best on the validation texts."""
    from rnnscope.models import TextClassifier

    classifier = TextClassifier(
        "gru",
        hidden_size=settings["n"],
        patience=None,
        seed=settings["seed"],
        **settings["training"],
        **options,
    )
    validation = (split.validation.texts, split.validation.labels)
    return classifier.fit(
        split.train.texts, split.train.labels, validation=validation, vectors=vectors
    )


def probe_inputs(
    classifier: "TextClassifier", split: Split[Labelled]
) -> tuple["nn.Module", "Tensor", list[list[int]]]:
    """Return the cell, the embeddings and the test texts, as liegroup's functions take them."""
    network: Any = classifier.model_
    return network.gru, network.embedding.weight, classifier.encode(split.test.texts)


def scores(classifier: "TextClassifier", split: Split[Labelled]) -> dict[str, Any]:
    """Return the test accuracy, and whether it is clearly above always naming one class."""
    from scipy.stats import binomtest

    count = len(split.test)
    right = round(count * classifier.score(split.test.texts, split.test.labels))
    guessing = max(Counter(split.test.labels).values()) / count
    return {
        "accuracy": rounded(right / count),
        "learned": bool(binomtest(right, count).proportion_ci().low > guessing),
        "validation": [rounded(epoch.score) for epoch in classifier.history_.epochs],
    }


def training_seconds(m: int, n: int, epochs: int) -> float:
    """Return a rough time on one core for a corpus the size of tweets10."""
    return epochs * (3 + m / 140 + n * (m + n) / 5000)


def rounded(value: Any) -> float:
    """Keep five figures, so that stored results stay small.

    >>> rounded(0.000123456789)
    0.00012346
    """
    return float(f"{value:.5g}")
