"""A loaded model as a scorer of texts."""

from typing import Any

import torch
from torch import Tensor, nn

import seprank
from rnnscope import models
from rnnscope.errors import UserError

from .records import LoadedModel
from .scripts import is_script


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
    place = models.choose_device(device)
    if place.type == "mps" and precision == "float64":
        raise UserError("mps has no float64; give --precision float32, or --device cpu")
    default = "float64" if stored and place.type != "mps" else "float32"
    module = model.module.to(place, getattr(torch, precision or default))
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
