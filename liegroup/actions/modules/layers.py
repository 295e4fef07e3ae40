"""Modules that read whole sequences: one of their directions, and whether they go word by word."""

import torch
from torch import Tensor, nn

from rnnscope_core.borrowing import unwrapped

from ...errors import LiegroupError
from ..action import CELL_ERRORS, Direction
from .calls import CalledAction
from .states import normal


def one_direction(action: CalledAction, word: Tensor, backward: bool) -> Direction:
    """Find the layers that read one way only. The state has torch's rows: layer, then direction."""
    call = action.call
    if call is None or any(not part.shape or part.shape[0] % 2 for part in call.layout.parts):
        raise LiegroupError(
            "a bidirectional module's state must have a row for each layer and direction, as "
            f"torch's has; that of {action.description} does not"
        )
    size, parts = call.layout.size, call.layout.parts
    pieces = torch.arange(size).split([part.size for part in parts])
    rows = torch.cat(
        [one.view(part.shape[0] // 2, 2, -1) for one, part in zip(pieces, parts, strict=True)], -1
    )
    own, other = rows[:, int(backward)], rows[:, int(not backward)].flatten()
    depth = 1
    if not isinstance(unwrapped(action.cell), nn.RNNBase):
        words, states = normal(word, 0, 8, len(word)), normal(word, 1, 8, size)
        changed = states.index_fill(1, other.to(word.device), 0)
        first, second = (call.step(action.cell, words, one.clone()) for one in (states, changed))
        depth = max(1, int((first == second).all(0).cpu()[own].all(1).cumprod(0).sum()))
    places = tuple(own[:depth].flatten().sort().values.tolist())
    return Direction(backward, places, size, whole=depth == len(rows))


def check_stepwise(action: CalledAction, word: Tensor) -> None:
    """Refuse a layer whose state after a sentence is not that after its words, one at a time."""
    call, direction = action.call, action.direction
    if call is None or call.time is None:
        return
    words, start = normal(word, 0, 3, 5, len(word)), normal(word, 1, 5, call.layout.size) / 2
    places = list(direction.places if direction else range(call.layout.size))
    try:
        whole = call.run(action.cell, words.transpose(0, call.time).clone(), start.clone())
    except CELL_ERRORS:  # It takes one word a call, so there is nothing to disagree with.
        return
    whole = whole[:, places]
    states = start[:, places]
    for step in words.flip(0) if action.backward else words:
        states = action(step, states)
    if (whole - states).abs().max() > 1e-3 * whole.abs().max():
        raise LiegroupError(
            f"a layer must read one word at a time, and keep all that it remembers in the state "
            f"that it takes and returns; {action.description} ends elsewhere when it reads a "
            "sentence whole. Does it ignore its state, read both ways, or keep its dropout on?"
        )
