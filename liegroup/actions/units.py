"""Torch's recurrent units, as one record each."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

Box = tuple[Tensor, Tensor]


class Unit(NamedTuple):
    """One layer's arithmetic.

    Attributes
    ----------
    step
        From W x + b, U h + b′ and the carried state to the new h and the new carried state.
    reach
        From the carried state to a box (low, high) that holds the next one, whatever the word.
    has_memory
        Whether what it carries is a memory c beside h. Otherwise it is h itself.
    preactivation
        For a unit without gates, the input that comes nearest to giving a state.
    """

    title: str
    gate_count: int
    step: Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]
    reach: Callable[[Tensor], Box]
    has_memory: bool = False
    preactivation: Callable[[Tensor], Tensor] = torch.clone


def _gru(gates: Tensor, recurrence: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
    reset_x, update_x, candidate_x = gates.chunk(3, -1)
    reset_h, update_h, candidate_h = recurrence.chunk(3, -1)
    candidate = torch.tanh(candidate_x + torch.sigmoid(reset_x + reset_h) * candidate_h)
    state = torch.lerp(candidate, state, torch.sigmoid(update_x + update_h))
    return state, state


def _lstm(gates: Tensor, recurrence: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
    input, forget, cell, output = (gates + recurrence).chunk(4, -1)
    memory = forget.sigmoid() * memory + input.sigmoid() * cell.contiguous().tanh()
    return output.sigmoid() * memory.tanh(), memory


def _plain(title: str, activation: Callable[[Tensor], Tensor], low: float, high: float) -> Unit:
    return Unit(
        title,
        1,
        lambda gates, recurrence, _: (activation(gates + recurrence),) * 2,
        lambda h: (torch.full_like(h, low), torch.full_like(h, high)),
    )


# h′ is a mix of h and a candidate in (−1, 1).
GRU = Unit("GRU", 3, _gru, lambda h: (h.clamp(max=-1), h.clamp(min=1)))
# c′ = f c + i g, with f and i in (0, 1) and g in (−1, 1).
LSTM = Unit("LSTM", 4, _lstm, lambda c: (c.clamp(max=0) - 1, c.clamp(min=0) + 1), has_memory=True)
UNITS = {
    "gru": GRU,
    "lstm": LSTM,
    "tanh": _plain("tanh RNN", torch.tanh, -1, 1)._replace(
        preactivation=lambda h: h.clamp(-0.99, 0.99).atanh()
    ),
    "relu": _plain("ReLU RNN", torch.relu, 0, math.inf),
}
