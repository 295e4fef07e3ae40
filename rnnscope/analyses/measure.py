"""The separation rank that a model shows on a sample of some text."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

import seprank
from rnnscope import models
from rnnscope.corpora import PlainText
from rnnscope.errors import UserError
from rnnscope.loading import LoadedModel
from rnnscope.loading.scripts import is_script
from rnnscope.progress import Progress

UNUSABLE = {
    "state dict": "weights alone do not say how a model scores text. MODEL is a folder from "
    "rnnscope train or a Hugging Face model. Measure your own module in Python, with "
    "seprank.RecurrentScorer or ClassifierScorer (see docs/measure.md)"
}
_MANY_UNKNOWN = 0.3


def measure(
    model: LoadedModel,
    corpus: PlainText,
    *,
    size: int,
    length: int,
    cuts: list[int] | None,
    kind: str | None,
    seed: int,
    progress: Progress,
    **scoring: Any,
) -> tuple[list[seprank.Measurement], dict[str, Any]]:
    """Return a measurement for each cut, and what was measured on what, for the report's JSON.

    ``scoring`` holds the options of :func:`scorer_of`.
    """
    scorer, description = scorer_of(model, **scoring)
    sentences = _openings(model, corpus.sample(len(corpus), seed=seed).texts, 2 * size, length)
    kind = kind or ("logit" if isinstance(scorer, seprank.ClassifierScorer) else "probability")
    found = seprank.measure_cuts(
        scorer,
        sentences,
        size=size,
        length=length,
        cuts=cuts,
        kind=kind,
        seed=seed,
        progress=progress,
    )
    notes = list(corpus.notes)
    unknown = sum(ids.count(model.unknown) for ids in sentences) / (len(sentences) * length)
    if unknown > _MANY_UNKNOWN:
        notes.append(f"{unknown:.0%} of the sample's tokens are unknown to the model")
    names = {"model": model.source, "architecture": description, "data": corpus.description}
    return list(found), {**names, "seed": seed, "notes": notes}


def scorer_of(
    model: LoadedModel, *, label: str | None, precision: str | None, device: str, memory: int
) -> tuple[Any, str]:
    """Return the model's scorer and its description. By default a checkpoint runs in float64."""
    stored, name = model.checkpoint, type(model.module).__name__
    classes = [str(each) for each in (stored and stored.labels) or ()]
    readable = model.ids and (classes or not stored or hasattr(model.module, "boundary"))
    if model.module is None or not readable:
        raise UserError(
            f"this {name} is neither a language model nor a classifier of texts"
            + "; a function of yours must return a models.Checkpoint" * is_script(model.source)
        )
    dtype = getattr(torch, precision or ("float64" if stored else "float32"))
    module = model.module.to(models.choose_device(device), dtype)
    if not classes:
        if label is not None:
            raise UserError(f"--class is for classifiers, and {model.source} is a language model")
        scorer = seprank.RecurrentScorer if stored else seprank.CausalScorer
        return scorer(module, memory=memory), name
    label = classes[0] if label is None else label
    if label not in classes:
        raise UserError(f"--class must be one of {', '.join(classes)}; got {label!r}")
    network = _Resumable(module) if isinstance(module, models.GRUClassifier) else module
    margin = seprank.ClassifierScorer(network, label=classes.index(label), memory=memory)
    return margin, f"{name}, class {label}"


def _openings(
    model: LoadedModel, texts: Iterable[str], count: int, length: int
) -> list[tuple[int, ...]]:
    """Return the first ``length`` ids of texts that have them, until ``count`` differ."""
    found: dict[tuple[int, ...], None] = {}
    for text in texts:
        if len(found) == count:
            break
        if len(ids := model.encode(model.tokenize(text))) >= length:
            found[tuple(ids[:length])] = None
    return list(found)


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
