"""A loaded model as a scorer of texts."""

import numpy as np
import torch

import seprank
from rnnscope import models
from rnnscope.errors import UserError
from rnnscope_core import hub
from rnnscope_core.model import SequenceModel
from seprank.measuring import scorers

from .records import LoadedModel

_STARTS = ("<s>", "<bos>", "<sos>", "<start>", "[bos]", "<eos>", "</s>", "[eos]", "<|endoftext|>")
_FAIRSEQ = ["<s>", "<pad>", "</s>", "<unk>"]
_TRIAL_SHAPE = (32, 8)


def scorer_of(
    model: LoadedModel, *, label: str | None, precision: str | None, device: str, memory: int
) -> tuple[scorers.Scorer, str]:
    """Return the model's scorer and its description.

    By default a checkpoint or a state dict runs in float64, and other code in float32 or above.
    """
    stored, classes = model.checkpoint, list(model.labels)
    if stored and not (model.ids and (classes or hasattr(model.module, "boundary"))):
        name = type(model.module).__name__
        raise UserError(f"this {name} is neither a language model nor a classifier of texts")
    model.tokenize("")  # Without a vocabulary, this says how to give one.
    opened, notes = model.open(), list(model.notes)
    name = getattr(opened.source, "__name__", type(opened.source).__name__)
    _move(opened.module, precision, device, precise=bool(stored) or model.module is None)
    examples = np.random.default_rng(0).choice(sorted(model.ids.values())[:16], _TRIAL_SHAPE)

    scorer: scorers.Scorer
    if not (classes or opened.role):
        if opened.examine(examples).layout.order == "b" and opened.is_function and label is None:
            return scorers.scorer_of(opened, "probability", examples), name
        classes = _classes_of(opened, model, label, notes)
    if classes:
        label = classes[0] if label is None else label
        if label not in classes:
            listed = ", ".join(classes[:20]) + ", …" * (len(classes) > 20)
            raise UserError(f"--class must be one of {listed}; got {label!r}")
        scorer = seprank.ClassifierScorer(opened, label=classes.index(label), memory=memory)
        name = f"{name}, class {label}"
    elif label is not None:
        raise UserError(f"--class is for classifiers, and {model.source} is a language model")
    else:
        knows = opened.tokenizer or hasattr(opened.source, "boundary")
        start = None if knows or hub.is_hugging_face(opened.source) else _start_of(model, notes)
        scorer = seprank.RecurrentScorer(opened, start=start, memory=memory)
    scorer.assumptions += notes
    return scorer, name


def _move(module: torch.nn.Module, precision: str | None, device: str, *, precise: bool) -> None:
    place = models.choose_device(device)
    if place.type == "mps" and precision == "float64":
        raise UserError("mps has no float64; give --precision float32, or --device cpu")
    precise = precise or any(weight.dtype == torch.float64 for weight in module.parameters())
    precision = precision or ("float64" if precise and place.type != "mps" else "float32")
    if precision == "float64" and (choose := getattr(module, "set_experts_implementation", None)):
        choose("eager")  # The grouped kernels have no float64.
    module.to(place, getattr(torch, precision))


def _classes_of(
    opened: SequenceModel, model: LoadedModel, label: str | None, notes: list[str]
) -> list[str]:
    """Number a classifier's outputs. A model with an output for each word has no classes."""
    count, every = opened.output_size, opened.every_position
    covers = count > max(model.ids.values()) and (every or opened.vocabulary_size in (count, None))
    if covers and label is None:
        notes.append(
            "taken for a language model, as it has an output for each word; --class K reads it "
            "as a classifier"
        )
        return []
    if every:
        notes.append(f"taken for a classifier, whose {count:,} outputs are read at the last word")
    return [str(number) for number in range(count)]


def _start_of(model: LoadedModel, notes: list[str]) -> int | None:
    folded = {token.lower(): token for token in model.ids}
    token = next((folded[name] for name in _STARTS if name in folded), None)
    if list(model.ids)[:4] == _FAIRSEQ:  # Its language models never read <s>.
        token = "</s>"
    notes.append(
        f"each sentence is read after {token}"
        if token
        else "the vocabulary has no start token such as <s>, so a sentence's first is not scored"
    )
    return model.ids[token] if token else None
