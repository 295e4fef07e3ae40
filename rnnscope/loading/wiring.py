"""Finding the recurrent part of a user's model, and watching what the model hands to it."""

import copy
import inspect
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from liegroup.actions.modules.copies import frozen_copy
from liegroup.actions.modules.words import look_up
from rnnscope.errors import UserError
from rnnscope.models import probed_layers

from .scripts import users_code

_STATE_NAMES = {"h", "hx", "h0", "h_0", "h_prev", "hidden", "state", "states", "s", "carry"}


class _Seen(Exception):
    """Stops a model once its cell has been handed every word."""


def recurrent_parts(model: nn.Module) -> list[str]:
    """Name the outermost parts that are a known layer or cell, or take an input and a state."""
    known = probed_layers(model)
    found = [
        name
        for name, part in model.named_modules()
        if name in known or (name and (isinstance(part, nn.RNNCellBase) or _takes_state(part)))
    ]
    return [name for name in found if not any(name.startswith(f"{outer}.") for outer in found)]


def _takes_state(part: nn.Module) -> bool:
    if any(isinstance(inner, nn.Embedding) for inner in part.modules()):
        return False
    try:
        names = list(inspect.signature(part.forward).parameters)
    except ValueError:  # A traced module shows no signature.
        return False
    return len(names) > 1 and names[1].lower() in _STATE_NAMES


def watch(model: nn.Module, name: str, count: int) -> tuple[Tensor, Any] | None:
    """Return the vector that the part ``name`` is given for each id, and its first state.

    The answer is None for a model that cannot be run on ids alone.
    """
    model = frozen_copy(model)
    inputs: list[Tensor] = []
    starts: list[Any] = []
    wanted = 0

    def keep(_: nn.Module, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        given: list[Any] = [*arguments, *keywords.values(), None]
        words, state = given[:2]
        words = words.data if isinstance(words, PackedSequence) else words
        inputs.append(words.reshape(-1, words.shape[-1]).clone())
        starts.append(copy.deepcopy(state))
        if sum(map(len, inputs)) >= wanted:
            raise _Seen

    def embed(ids: Tensor) -> Tensor:
        nonlocal wanted
        wanted, inputs[:], starts[:] = ids.numel(), [], []
        with users_code("the model"), suppress(_Seen), torch.no_grad():
            model(ids)
        if (seen := sum(map(len, inputs))) != wanted:
            raise UserError(f"{name} must be given one vector for each id; got {seen} for {wanted}")
        return torch.cat(inputs)

    model.get_submodule(name).register_forward_pre_hook(keep, prepend=True, with_kwargs=True)
    try:
        embed(torch.zeros(1, 1, dtype=torch.long))
    except UserError:
        return None
    start = starts[0]
    return look_up(embed, count), start
