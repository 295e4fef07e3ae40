"""The one training of the paper's GRU that the checks share, and the probe's reports on it."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from rnnscope.corpora import Labelled, Split, load_labelled
from rnnscope.corpora.named.docstrings import BUILT_IN
from rnnscope.errors import UserError

from ..claim import Context, Finding, Verdict

if TYPE_CHECKING:
    from liegroup import AxiomReport
    from rnnscope.models import GRUClassifier

# At m = 2n, m is large against n, as the paper's claims ask. The epochs and the rate were
# chosen on the validation part of tweets10.
_RECIPE: dict[str, Any] = {
    "embedding_size": 64,
    "hidden_size": 32,
    "epochs": 3,
    "learning_rate": 0.01,
    "max_length": 64,
    "device": "cpu",
}
_FEWEST_TEXTS = 100
_MOST_TRAINING_TEXTS = 25_000
_MOST_HELD_OUT_TEXTS = 3_000
# A per_state problem is cheap, and the bracket's losses there have a long tail.
_PROBLEMS = {"per_state": 192, "all_states": 48}


@dataclass(frozen=True)
class Experiment:
    """A trained GRU, with its test texts as ids and their classes as numbers."""

    model: "GRUClassifier"
    sentences: list[list[int]]
    classes: list[int]
    corpus: str

    @property
    def inputs(self) -> tuple[Any, Any, list[list[int]]]:
        """The cell, the embeddings and the sentences, as liegroup's functions take them."""
        return self.model.gru, self.model.embedding.weight, self.sentences

    def right(self) -> list[bool]:
        """Whether each test text is classified correctly."""
        predicted = self.model.logits(self.sentences).argmax(1).tolist()
        return [one == truth for one, truth in zip(predicted, self.classes, strict=True)]


def trained(context: Context) -> Experiment:
    """Train from the paper's initial state."""
    return train(context, "uniform")


def train(context: Context, initial_state: str) -> Experiment:
    """Train on the run's corpus; the seed fixes the split, the first weights and the batches."""
    from rnnscope.models import GRUClassifier, TextClassifier

    name, split = context.shared(_corpus)
    training = split.train.sample(_MOST_TRAINING_TEXTS, seed=context.seed)
    validation, test = (
        part.sample(_MOST_HELD_OUT_TEXTS, seed=context.seed)
        for part in (split.validation, split.test)
    )
    fitted = TextClassifier("gru", initial_state=initial_state, seed=context.seed, **_RECIPE).fit(
        training.texts,
        training.labels,
        validation=(validation.texts, validation.labels),
        progress=lambda stage, done, total: context.progress(
            f"GRU from the {initial_state} state, {stage}", done, total
        ),
    )
    assert isinstance(fitted.model_, GRUClassifier)
    numbers = {label: number for number, label in enumerate(fitted.classes_.tolist())}
    classes = [numbers.get(label, -1) for label in test.labels]
    return Experiment(fitted.model_, fitted.encode(test.texts), classes, name)


def reports(context: Context) -> dict[str, "AxiomReport"]:
    """Run the seven tests with their controls, under each reading."""
    from liegroup import check_axioms

    inputs = context.shared(trained).inputs
    return {
        reading: check_axioms(
            *inputs, reading=reading, problems=count, seed=context.seed, progress=context.progress
        )
        for reading, count in _PROBLEMS.items()
    }


def on_corpus(context: Context, finding: Finding) -> Finding:
    """Say what the finding was measured on, and withhold it if the GRU has learned nothing."""
    setting = context.shared(_setting)
    where = f"On {setting['corpus']}, GRU ({setting['m']}, {setting['n']})"
    evidence = f"{where}, {setting['accuracy']:.0%} accurate: {finding.evidence}"
    finding = replace(finding, evidence=evidence, figures={**finding.figures, "model": setting})
    if setting["learned"]:
        return finding
    reason = (
        f"{where}: {setting['accuracy']:.0%} accurate on {setting['test_texts']:,} texts is not "
        f"clearly above guessing ({setting['guessing']:.0%}), so it has learned nothing to judge."
    )
    return Finding(Verdict.INCONCLUSIVE, reason, figures=finding.figures)


def _corpus(context: Context) -> tuple[str, Split[Labelled]]:
    corpus = load_labelled(context.data, progress=context.progress)
    if len(corpus) < _FEWEST_TEXTS:
        raise UserError(
            f"training and testing the paper's GRU takes at least {_FEWEST_TEXTS} labelled texts; "
            f"got {corpus.description}"
        )
    built_in = corpus.name == BUILT_IN
    return "the built-in corpus" if built_in else corpus.name, corpus.split(seed=context.seed)


def _setting(context: Context) -> dict[str, Any]:
    from scipy.stats import binomtest

    experiment = context.shared(trained)
    right, count = sum(experiment.right()), len(experiment.classes)
    guessing = max(map(experiment.classes.count, set(experiment.classes))) / count
    return {
        "corpus": experiment.corpus,
        "m": experiment.model.gru.input_size,
        "n": experiment.model.gru.hidden_size,
        "seed": context.seed,
        "test_texts": count,
        "accuracy": right / count,
        "guessing": guessing,
        "learned": bool(binomtest(right, count).proportion_ci().low > guessing),
    }
