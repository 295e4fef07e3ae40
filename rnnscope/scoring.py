"""Opening a checkpoint or a Hugging Face model as something that `seprank.measure` can score."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

import seprank
from rnnscope import models
from rnnscope.errors import UserError


@dataclass(frozen=True)
class Subject:
    """A model to measure: its scorer, how it reads text, and the kind of score that it gives."""

    scorer: Any
    encode: Callable[[str], Sequence[int]]
    kind: str
    description: str
    unknown: int | None = None

    def sentences(self, texts: Iterable[str], count: int, length: int) -> list[tuple[int, ...]]:
        """Return the first ``length`` ids of texts that have them, until ``count`` differ."""
        found: dict[tuple[int, ...], None] = {}
        for ids in map(self.encode, texts):
            if len(found) == count:
                break
            if len(ids) >= length:
                found[tuple(ids[:length])] = None
        return list(found)


def open_subject(
    source: str, *, label: str | None, precision: str | None, device: str, memory: int
) -> Subject:
    """Open ``source``, in float64 if it is a checkpoint and ``precision`` does not say."""
    if precision not in (None, "float32", "float64"):
        raise UserError(f"--precision must be float32 or float64; got {precision!r}")
    place, path = models.choose_device(device), Path(source)
    if path.is_file() and path.name != "checkpoint.json":
        raise UserError(
            f"{source} is one file, and weights alone do not say how a model scores text. MODEL is "
            "a folder from rnnscope train or a Hugging Face model. Measure your own module in "
            "Python, with seprank.RecurrentScorer or ClassifierScorer (see docs/measure.md)"
        )
    is_local = path.exists() or source.startswith((".", "/", "~"))
    if is_local and not (path / "config.json").is_file():
        checkpoint = models.Checkpoint.load(path)
        checkpoint.model.to(place, getattr(torch, precision or "float64"))
        subject = _from_checkpoint(checkpoint, label, memory)
    else:
        scorer = seprank.CausalScorer(source, memory=memory)
        model = scorer.model.to(place, getattr(torch, precision or "float32"))
        scorer = seprank.CausalScorer(model, tokenizer=scorer.tokenizer, memory=memory)
        subject = Subject(scorer, scorer.encode, "probability", type(model).__name__)
    if label is not None and subject.kind == "probability":
        raise UserError(f"--class is for classifiers, and {source} is a language model")
    return subject


def _from_checkpoint(checkpoint: models.Checkpoint, label: str | None, memory: int) -> Subject:
    model, vocabulary = checkpoint.model, checkpoint.vocabulary
    name = type(model).__name__
    if vocabulary is None or (checkpoint.labels is None and not hasattr(model, "boundary")):
        raise UserError(f"this {name} is neither a language model nor a classifier of texts")
    unknown = None if vocabulary.unknown is None else vocabulary[vocabulary.unknown]
    if checkpoint.labels is None:
        scorer = seprank.RecurrentScorer(model, memory=memory)
        return Subject(scorer, checkpoint.encode, "probability", name, unknown)
    classes = [str(each) for each in checkpoint.labels]
    label = classes[0] if label is None else label
    if label not in classes:
        raise UserError(f"--class must be one of {', '.join(classes)}; got {label!r}")
    network = _Resumable(model) if isinstance(model, models.GRUClassifier) else model
    margin = seprank.ClassifierScorer(network, label=classes.index(label), memory=memory)
    return Subject(margin, checkpoint.encode, "logit", f"{name}, class {label}", unknown)


class _Resumable(nn.Module):
    """A GRU classifier that hands back its state, so that a prefix is read once."""

    def __init__(self, classifier: models.GRUClassifier) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, ids: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        if state is None:
            state = self.classifier.initial_state.repeat(1, len(ids), 1)
        _, last = self.classifier.gru(self.classifier.embedding(ids), state)
        return self.classifier.head(last[0]), last
