"""A copy of a model that keeps only the rows of its word tables that a question needs."""

import copy
from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from rnnscope import models
from rnnscope_core.model import SequenceModel, open_model
from rnnscope_core.precision import distance, tolerance

from .networks import Network


def trimmed(model: SequenceModel, ids: Sequence[int], output: int) -> nn.Module:
    """Return one output as a module of the words ``ids``, from as few weights as give the same.

    Somebody else's code may use a table in any way, so such a model is kept whole.
    """
    whole, ours = model.one_output(output, ids), type(model.source).__module__
    if not (isinstance(model.source, Network) or ours.startswith(f"{models.__name__}.")):
        return whole
    small: Any = copy.deepcopy(model.source)
    if isinstance(small, Network):
        small.words = _table(small.words, ids)
        for name, weight in list(small.readout.named_parameters()):
            setattr(small.readout, name, _rows(weight, [output]))
        output = 0
    elif model.role == "language model" and hasattr(small, "words"):
        # One table reads and predicts, so a word in two roles keeps one row.
        kept = list(dict.fromkeys([*ids, small.boundary, output]))
        small.words.embedding = _table(small.words.embedding, kept)
        small.words.bias = _rows(small.words.bias, kept)
        small.boundary, output = kept.index(small.boundary), kept.index(output)
    elif isinstance(getattr(small, "embedding", None), nn.Embedding):
        small.embedding = _table(small.embedding, ids)
    else:
        return whole
    trial = model.examine()
    with model.running(), (opened := open_model(small)).running():
        part, rows = opened.one_output(output), trial.rows % len(ids)
        same = distance(part(rows), whole(rows)) <= tolerance(trial.epsilon)
    return part if same else whole


def _rows(weight: Tensor, rows: Sequence[int]) -> nn.Parameter:
    return nn.Parameter(weight.detach()[list(rows)])


def _table(table: nn.Embedding, rows: Sequence[int]) -> nn.Embedding:
    return nn.Embedding.from_pretrained(_rows(table.weight, rows), freeze=False)
