"""Training the paper's GRU, for the ledger and both studies, and the job that runs its tests."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from rnnscope.corpora import Labelled, Split
from rnnscope.errors import UserError
from rnnscope_core.results import Progress

if TYPE_CHECKING:
    from rnnscope.models import GRUClassifier, WordVectors


@dataclass(frozen=True)
class ScoredGRU:
    """A GRU and its classes, with its test texts as ids and each epoch's validation accuracy."""

    model: "GRUClassifier"
    classes: Sequence[Any]
    sentences: list[list[int]]
    labels: Sequence[Any]
    validation: Sequence[Any] = ()

    @property
    def inputs(self) -> tuple[Any, Any, list[list[int]]]:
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
        from scipy.stats import binomtest

        test = binomtest(sum(self.right), len(self.right))
        return {
            "accuracy": rounded(test.statistic),
            "learned": bool(test.proportion_ci().low > self.guessing),
            "validation": list(map(rounded, self.validation)),
        }


def train_and_probe(corpus: Labelled, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the accuracy, and each test's mean loss for the GRU and for its untrained twins."""
    from liegroup import check_axioms

    gru = train_for_probes(corpus, settings)
    losses = {}
    for reading, sizes in settings["readings"].items():
        report = check_axioms(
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
    from liegroup import LiegroupError
    from liegroup.axioms.sampling import Corpus

    gru = train_gru(corpus.split(seed=settings["split"]), settings, embedding_size=settings["m"])
    try:
        Corpus.of(list(map(tuple, gru.sentences)), 0).checked(parts=2)
    except LiegroupError:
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
    vectors: "WordVectors | None" = None,
    progress: Progress | None = None,
    **options: Any,
) -> ScoredGRU:
    """Train for all the epochs, and keep the one that is best on the validation texts."""
    from rnnscope.models import TextClassifier

    options = (
        options | settings["training"] | {"hidden_size": settings["n"], "seed": settings["seed"]}
    )
    fitted: Any = TextClassifier("gru", patience=None, **options).fit(
        split.train.texts,
        split.train.labels,
        validation=(split.validation.texts, split.validation.labels),
        vectors=vectors,
        progress=progress,
    )
    sentences = fitted.encode(split.test.texts)
    validation = [epoch.score for epoch in fitted.history_.epochs]
    return ScoredGRU(
        fitted.model_, fitted.classes_.tolist(), sentences, split.test.labels, validation
    )


def training_seconds(m: int, n: int, training: Mapping[str, Any]) -> float:
    """Return a rough time on one core for a corpus the size of tweets10."""
    return training["epochs"] * (3 + m / 140 + n * (m + n) / 5000)


def rounded(value: Any) -> float:
    """Keep five figures, so that stored results stay small.

    >>> rounded(0.000123456789)
    0.00012346
    """
    return float(f"{value:.5g}")
