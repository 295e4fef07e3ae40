"""A loaded model as a scorer of texts."""

from typing import Any

import torch
from torch import Tensor, nn

import seprank
from rnnscope import models
from rnnscope.errors import UserError
from seprank.measuring.calling import hub
from seprank.measuring.calling.convention import trial_inputs, unwrapped

from .functions import Function
from .records import LoadedModel

_STARTS = ("<s>", "<bos>", "<sos>", "<start>", "[bos]", "<eos>", "</s>", "[eos]", "<|endoftext|>")
_TRIAL_LENGTH = 8


def scorer_of(
    model: LoadedModel, *, label: str | None, precision: str | None, device: str, memory: int
) -> tuple[Any, str]:
    """Return the model's scorer and its description.

    By default a checkpoint or a state dict runs in float64, and other code in float32 or above.
    """
    stored, own = model.checkpoint, model.module
    classes = [str(each) for each in (stored and stored.labels) or model.labels]
    if stored and not (model.ids and (classes or hasattr(own, "boundary"))):
        name = type(own).__name__
        raise UserError(f"this {name} is neither a language model nor a classifier of texts")
    model.tokenize("")  # Without a vocabulary, this says how to give one.
    foreign = None if stored or hub.is_hugging_face(own) else model.find_function()
    module = foreign.model if foreign else own
    if not isinstance(module, nn.Module):
        raise UserError(f"{model.source} must return a torch module to be measured")
    name, notes = type(unwrapped(module)).__name__, list(foreign.notes if foreign else ())
    if foreign:
        classes = _classes_of(foreign, model, label, notes)
    _move(module, precision, device, precise=bool(stored) or own is None)

    scorer: Any
    if classes:
        label = classes[0] if label is None else label
        if label not in classes:
            listed = ", ".join(classes[:20]) + ", …" * (len(classes) > 20)
            raise UserError(f"--class must be one of {listed}; got {label!r}")
        network = _Resumable(module) if isinstance(module, models.GRUClassifier) else module
        scorer = seprank.ClassifierScorer(
            network, label=classes.index(label), memory=memory, tokenizer=model.hub_tokenizer
        )
        name = f"{name}, class {label}"
    elif label is not None:
        raise UserError(f"--class is for classifiers, and {model.source} is a language model")
    elif hub.is_hugging_face(module):
        scorer = seprank.CausalScorer(module, tokenizer=model.hub_tokenizer, memory=memory)
    else:
        start = None if hasattr(module, "boundary") else _start_of(model, notes)
        scorer = seprank.RecurrentScorer(module, start=start, memory=memory)
    scorer.assumptions += [*model.notes, *notes]
    return scorer, name


def _move(module: Any, precision: str | None, device: str, *, precise: bool) -> None:
    place = models.choose_device(device)
    if place.type == "mps" and precision == "float64":
        raise UserError("mps has no float64; give --precision float32, or --device cpu")
    precise = precise or any(weight.dtype == torch.float64 for weight in module.parameters())
    precision = precision or ("float64" if precise and place.type != "mps" else "float32")
    if precision == "float64" and hasattr(module, "set_experts_implementation"):
        module.set_experts_implementation("eager")  # The grouped kernels have no float64.
    module.to(place, getattr(torch, precision))


@torch.no_grad()
def _classes_of(
    function: Function, model: LoadedModel, label: str | None, notes: list[str]
) -> list[str]:
    """Number a classifier's outputs. A model with an output for each word has no classes."""
    outputs = function(trial_inputs(function, 3, _TRIAL_LENGTH, torch.tensor(0)))
    count = outputs.shape[-1] if outputs.ndim > 1 else 1
    covers = count > max(model.ids.values()) and (outputs.ndim == 3 or count == function.words)
    if covers and label is None:
        notes.append(
            "taken for a language model, as it has an output for each word; --class K reads it "
            "as a classifier"
        )
        return []
    if outputs.ndim == 3:
        notes.append(f"taken for a classifier, whose {count:,} outputs are read at the last word")
    return [str(number) for number in range(count)]


def _start_of(model: LoadedModel, notes: list[str]) -> int | None:
    folded = {token.lower(): token for token in model.ids}
    token = next((folded[name] for name in _STARTS if name in folded), None)
    notes.append(
        f"each sentence is read after {token}"
        if token
        else "the vocabulary has no start token such as <s>, so a sentence's first is not scored"
    )
    return model.ids[token] if token else None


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
