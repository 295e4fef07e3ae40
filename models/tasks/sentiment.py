"""Classifying whole documents."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from .._checks import whole
from ..checkpoints import storable
from ..errors import ModelError
from ..training import TrainingOptions
from .base import Example, TaskModel, accuracy, cross_entropy
from .encoder import UNKNOWN, within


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
    defaults: ClassVar[Mapping[str, Any]] = {"width": 64, "min_count": 3, "word_dropout": 0.25}
    training_options = TrainingOptions(epochs=6, batch_size=32, learning_rate=5e-3, patience=None)

    def __init__(
        self, encoder: Mapping[str, Any], *, labels: Sequence[str], max_length: int | None = None
    ) -> None:
        limit = None if max_length is None else whole("max_length", max_length)
        super().__init__(encoder, labels=list(labels), max_length=limit)
        self.reads_whole = limit is None
        self.output = nn.Linear(self.encoder.output_size, len(labels))

    @classmethod
    def inventory(cls, examples: Sequence[Example]) -> dict[str, Any]:
        labels = sorted({label for _, label in examples})
        if len(labels) < 2:
            raise ModelError(f"a classifier needs two labels or more; got only {labels[0]!r}")
        return {"labels": labels}

    def forward(self, documents: Sequence[Sequence[str]]) -> Tensor:
        """Return (documents, labels) logits. An empty document is read as one unknown word."""
        limit = self.config["max_length"]
        states, lengths = self.encoder([words[:limit] or [UNKNOWN] for words in documents])
        pooled = states.masked_fill(~within(lengths)[..., None], -torch.inf).max(dim=1).values
        return self.output(pooled)

    def loss(self, examples: Sequence[Example]) -> tuple[Tensor, int]:
        documents, gold = zip(*examples, strict=True)
        return cross_entropy(self(documents), gold, self.config["labels"])

    def _predict(self, inputs: Sequence[Any]) -> list[Any]:
        return [self.config["labels"][best] for best in self(inputs).argmax(dim=1).tolist()]

    @staticmethod
    def tally(gold: Any, predicted: Any) -> Sequence[float]:
        return gold == predicted, 1

    metrics = staticmethod(accuracy)

    @classmethod
    def baseline(cls, examples: Sequence[Example], inputs: Sequence[Any]) -> list[Any]:
        """Give every document the commonest label."""
        return [Counter(label for _, label in examples).most_common(1)[0][0]] * len(inputs)
