"""Finding how a module takes its ids and gives its outputs, by trying each way."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import LiegroupError

TRIAL_SHAPE = (16, 3)
"""Read as positions by mistake, this many sequences show even a long lag."""
_MASK = 1e8  # Outputs beyond this stand for -inf, and set no scale.


def outputs_in(output: Any) -> Tensor:
    """Take the outputs from what a model returns: ``(outputs, state)``, say, or ``.logits``."""
    output = getattr(output, "logits", output)
    if isinstance(output, Mapping):
        output = output.get("logits", output.get("output"))
    if isinstance(output, tuple | list) and output:
        output = output[0]
    if not isinstance(output, Tensor | np.ndarray):
        raise LiegroupError(f"the model must return a tensor; got {type(output).__name__}")
    return torch.as_tensor(output).detach()


def batch_first(module: nn.Module, ids: Tensor, others: Tensor) -> Callable[[Tensor], Tensor]:
    """Return the module as a function of (batch, length) ids, with the batch first in its outputs.

    The right way to call it is the one in which the outputs for half of the sequences ``ids`` stay
    as they are when the other half is replaced by ``others``.
    """
    ways = [
        partial(_ask, module, takes, gives) for takes in (False, True) for gives in (False, True)
    ]
    mixed, moved = ids.clone(), {}
    mixed[::2] = others[::2]
    for way in ways:
        with suppress(Exception):  # A module may fail in any way on a layout that is not its own.
            first, again, changed = (way(each)[1::2].cpu() + 0.0 for each in (ids, ids, mixed))
            if first.shape[:-1] not in (ids[1::2].shape, ids[1::2].shape[:1]):
                continue
            size, noise, gap = (
                float(each.abs().where(each.abs() < _MASK, 0).max())
                for each in (first, again - first, changed - first)
            )
            if gap <= 4 * noise:
                return way
            moved[way] = gap / max(size * torch.finfo(first.dtype).eps ** 0.5, 1e-30)
    if not moved:
        return ways[0]  # Its first call will show what is wrong.
    if min(moved.values()) > 1:
        raise LiegroupError(
            "the model mixes the sequences of a batch, both as (batch, length) ids and as "
            "(length, batch) ids: check its batch_first"
        )
    return min(moved, key=moved.__getitem__)


def _ask(module: nn.Module, takes_time_first: bool, gives_time_first: bool, ids: Tensor) -> Tensor:
    found = outputs_in(module(ids.T.contiguous() if takes_time_first else ids, *_rest(module, ids)))
    if found.ndim == 2 and len(found) == ids.numel() > len(ids):
        found = found.unflatten(0, ids.T.shape if gives_time_first else ids.shape)
    return found.transpose(0, 1) if gives_time_first and found.ndim == 3 else found


def _rest(module: Any, ids: Tensor) -> list[Any]:
    """Return the other arguments that ``forward`` needs: lengths, a mask, or the first state."""
    module = getattr(module, "_orig_mod", module)  # torch.compile hides the signature.
    if isinstance(module, torch.jit.ScriptModule):
        return []
    values: list[Any] = []
    for name, argument in list(inspect.signature(module.forward).parameters.items())[1:]:
        if argument.kind > argument.POSITIONAL_OR_KEYWORD or argument.default is not argument.empty:
            break
        if "len" in name:
            values.append(torch.full(ids.shape[:1], ids.shape[1]))
        elif name == "attention_mask":
            values.append(torch.ones_like(ids))
        else:
            starts = hasattr(module, "init_hidden") and "mask" not in name
            values.append(module.init_hidden(len(ids)) if starts else None)
    return values
