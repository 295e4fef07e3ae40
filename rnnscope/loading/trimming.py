"""A copy of a model that keeps only the rows of its word tables that a question needs."""

import copy
from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from rnnscope import models

from .functions import Function, NextWord
from .networks import Network


def trimmed(function: Function, ids: Sequence[int], output: int) -> tuple[Function, list[int], int]:
    """Return a function, ids and an output that give the same numbers from fewer weights.

    Somebody else's code may use a table in any way, so such a model is returned whole.
    """
    model, places = function.model, list(range(len(ids)))
    ours = type(model).__module__.startswith(f"{models.__name__}.")
    if isinstance(model, Network):
        network = copy.deepcopy(model)
        network.words, network.weight = _rows(model.words, ids), _rows(model.weight, [output])
        network.bias = None if model.bias is None else _rows(model.bias, [output])
        return Function(network, len(ids)), places, 0
    if not (ours and isinstance(model, nn.Module)):
        return function, list(ids), output
    if isinstance(function, NextWord) and hasattr(model, "words"):
        # One table reads and predicts, so a word in two roles keeps one row.
        small: Any = copy.deepcopy(model)
        kept = list(dict.fromkeys([*ids, small.boundary, output]))
        small.words.embedding = _table(small.words.embedding, kept)
        small.words.bias = _rows(small.words.bias, kept)
        return NextWord(small, len(kept), kept.index(small.boundary)), places, kept.index(output)
    if isinstance(table := getattr(model, "embedding", None), nn.Embedding):
        small = copy.deepcopy(model)
        small.embedding = _table(table, ids)
        return Function(small, len(ids)), places, output
    return function, list(ids), output


def _rows(weight: Tensor, rows: Sequence[int]) -> nn.Parameter:
    return nn.Parameter(weight.detach()[list(rows)])


def _table(table: nn.Embedding, rows: Sequence[int]) -> nn.Embedding:
    return nn.Embedding.from_pretrained(_rows(table.weight, rows), freeze=False)
