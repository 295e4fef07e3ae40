"""The tasks whose answer is a label for each word, or one for a whole document."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from ..checkpoints import storable
from ..errors import ModelError, check_int
from ..training import TrainingOptions
from .base import LABEL, Defaults, Example, TaskModel, Words, accuracy
from .encoder import UNKNOWN, within


@storable
class POSTagger(TaskModel):
    """A softmax over tags at each word, after Ling et al. (2015). An answer is a tag a word.

    The metric is accuracy over words.
    """

    task = "pos"
    metric = "accuracy"
    baseline_name = "most frequent tag"
    defaults: ClassVar[Defaults] = {"character_size": 64, "dropout": 0.2}
    training_options = TrainingOptions(epochs=15, batch_size=32, learning_rate=8e-3, patience=None)
    max_words = 10_000
    _answer = [LABEL], "a list of tags"

    def __init__(self, encoder: Mapping[str, Any], *, labels: Sequence[str]) -> None:
        super().__init__(encoder, labels=list(labels))
        self.output = nn.Linear(self.encoder.output_size, len(labels))

    @classmethod
    def inventory(cls, examples: Sequence[Example]) -> dict[str, Any]:
        return {"labels": sorted({tag for _, tags in examples for tag in tags})}

    def forward(self, sentences: Sequence[Words]) -> Tensor:
        """Return (words, tags) logits for the sentences' words, one after another."""
        states, lengths = self.encoder(sentences)
        return self.output(states)[within(lengths)]

    def loss(self, examples: Sequence[Example]) -> tuple[Tensor, int]:
        for words, tags in examples:
            _require_one_each(words, tags)
        gold = [tag for _, tags in examples for tag in tags]
        return cross_entropy(self([words for words, _ in examples]), gold, self.config["labels"])

    def _predict(self, inputs: Sequence[Words]) -> list[tuple[str, ...]]:
        best = torch.split(self(inputs).argmax(dim=1), [len(words) for words in inputs])
        return [tuple(self.config["labels"][tag] for tag in row.tolist()) for row in best]

    @staticmethod
    def tally(gold: Sequence[str], predicted: Sequence[str]) -> Sequence[float]:
        POSTagger._check_answers([gold, predicted])
        _require_one_each(gold, predicted)
        return sum(one == other for one, other in zip(gold, predicted, strict=True)), len(gold)

    metrics = staticmethod(accuracy)

    @classmethod
    def baseline(
        cls, examples: Sequence[Example], inputs: Sequence[Words]
    ) -> list[tuple[str, ...]]:
        """Give a word its commonest tag, and an unseen word the commonest tag of all."""
        seen: dict[str, Counter[str]] = defaultdict(Counter)
        for words, tags in examples:
            for word, tag in zip(words, tags, strict=True):
                seen[word][tag] += 1
        best = {word: tags.most_common(1)[0][0] for word, tags in seen.items()}
        ((usual, _),) = Counter(tag for _, tags in examples for tag in tags).most_common(1)
        return [tuple(best.get(word, usual) for word in words) for words in inputs]


def _require_one_each(words: Sequence[str], tags: Sequence[str]) -> None:
    if len(words) != len(tags):
        raise ModelError(f"each word needs one tag; got {len(tags)} for {len(words)} words")


@storable
class SentimentClassifier(TaskModel):
    """The maximum of the states over a document's words, then a softmax.

    An answer is a label, of which there may be any number.

    A document is read whole, unless ``max_length`` is set. ``rnnscope.corpora.documents`` turns
    labelled texts into examples.
    """

    task = "sentiment"
    metric = "accuracy"
    baseline_name = "majority class"
    defaults: ClassVar[Defaults] = {"width": 64, "min_count": 3, "word_dropout": 0.25}
    training_options = TrainingOptions(epochs=6, batch_size=32, learning_rate=5e-3, patience=None)
    _answer = LABEL, "one label"

    def __init__(
        self, encoder: Mapping[str, Any], *, labels: Sequence[str], max_length: int | None = None
    ) -> None:
        limit = None if max_length is None else check_int("max_length", max_length)
        super().__init__(encoder, labels=list(labels), max_length=limit)
        self.reads_whole = limit is None
        self.output = nn.Linear(self.encoder.output_size, len(labels))

    @classmethod
    def inventory(cls, examples: Sequence[Example]) -> dict[str, Any]:
        labels = sorted({label for _, label in examples})
        if len(labels) < 2:
            raise ModelError(f"a classifier needs two labels or more; got only {labels[0]!r}")
        return {"labels": labels}

    def forward(self, documents: Sequence[Words]) -> Tensor:
        """Return (documents, labels) logits. An empty document is read as one unknown word."""
        limit = self.config["max_length"]
        states, lengths = self.encoder([words[:limit] or [UNKNOWN] for words in documents])
        pooled = states.masked_fill(~within(lengths)[..., None], -torch.inf).max(dim=1).values
        return self.output(pooled)

    def loss(self, examples: Sequence[Example]) -> tuple[Tensor, int]:
        documents, gold = zip(*examples, strict=True)
        return cross_entropy(self(documents), gold, self.config["labels"])

    def _predict(self, inputs: Sequence[Words]) -> list[str]:
        return [self.config["labels"][best] for best in self(inputs).argmax(dim=1).tolist()]

    @staticmethod
    def tally(gold: str, predicted: str) -> Sequence[float]:
        SentimentClassifier._check_answers([gold, predicted])
        return gold == predicted, 1

    metrics = staticmethod(accuracy)

    @classmethod
    def baseline(cls, examples: Sequence[Example], inputs: Sequence[Words]) -> list[str]:
        """Give every document the commonest label."""
        return [Counter(label for _, label in examples).most_common(1)[0][0]] * len(inputs)


def cross_entropy(logits: Tensor, gold: Sequence[str], labels: Sequence[str]) -> tuple[Tensor, int]:
    """Return the mean loss and its count, leaving out rows whose label training never met."""
    ids = {label: number for number, label in enumerate(labels)}
    targets = [ids.get(label, -1) for label in gold]
    count = len(targets) - targets.count(-1)
    total = nn.functional.cross_entropy(
        logits, torch.tensor(targets, device=logits.device), ignore_index=-1, reduction="sum"
    )
    return total / max(count, 1), count
