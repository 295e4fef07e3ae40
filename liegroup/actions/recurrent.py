"""The action of torch's GRU, LSTM and RNN, computed from a copy of their weights.

A word enters these cells only through the first layer's gate inputs, W x + b. Keeping that step
apart lets the solver work out the rest of each state's share once, and fit the gates directly.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import linear

from .action import Action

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


class Layer(NamedTuple):
    """One layer's weights, under torch's names and in torch's order of gates."""

    weight_ih: Tensor
    weight_hh: Tensor
    bias_ih: Tensor | None
    bias_hh: Tensor | None
    weight_hr: Tensor | None


class RecurrentAction(Action):
    """A stack of layers of one of the ``UNITS``.

    The flat state is h of each layer from the bottom up, then for an LSTM c of each layer.
    """

    input_size: int
    state_size: int
    redraw: Callable[[int], Action | None] | None = None  # For a unit found inside another module.

    def __init__(self, unit: str, layers: Sequence[Layer]) -> None:
        self._name, self.layers = unit, tuple(layers)
        self.weight = layers[0].weight_ih
        self.gate_count = self.unit.gate_count
        self.hidden_size = len(self.weight) // self.gate_count
        self._sizes = [layer.weight_hh.shape[1] for layer in layers]
        if self.unit.has_memory:
            self._sizes += [self.hidden_size] * len(layers)
        self.input_size, self.state_size = self.weight.shape[1], sum(self._sizes)
        self.dtype, self.device = self.weight.dtype, self.weight.device
        self.description = (f"{len(layers)}-layer " if len(layers) > 1 else "") + self.unit.title

    @property
    def unit(self) -> Unit:
        # Kept by name, so that an action can be pickled for another process.
        return UNITS[self._name]

    @property
    def unitwise(self) -> bool:
        """Whether each unit of the new state depends on no gate inputs but its own."""
        return len(self.layers) == 1 and self.layers[0].weight_hr is None

    @cached_property
    def whitener(self) -> Tensor:
        """(WᵀW + εI)⁻¹, which turns a gradient into an even step of the gate inputs."""
        gram = self.weight.double().T @ self.weight.double()
        ridge = 1e-3 * gram.diagonal().mean() + 1e-30
        gram.diagonal().add_(ridge)
        return (ridge * torch.cholesky_inverse(torch.linalg.cholesky(gram))).to(self.weight)

    def __call__(self, words: Tensor, states: Tensor) -> Tensor:
        return self.step(self.gates(words), states, *self.recurrences(states))

    def gates(self, words: Tensor) -> Tensor:
        """Return the first layer's gate inputs, W x + b."""
        return linear(words, self.weight, self.layers[0].bias_ih)

    def recurrences(self, states: Tensor) -> tuple[Tensor, ...]:
        """Return U h + b for each layer, which no word changes."""
        parts = states.split(self._sizes, -1)
        return tuple(
            linear(part, layer.weight_hh, layer.bias_hh)
            for part, layer in zip(parts, self.layers, strict=False)
        )

    def step(self, gates: Tensor, states: Tensor, *recurrences: Tensor) -> Tensor:
        """Finish one step from its two halves."""
        parts = list(states.split(self._sizes, -1))
        carried = len(parts) - len(self.layers)
        for level, (layer, recurrence) in enumerate(zip(self.layers, recurrences, strict=True)):
            if level:
                gates = linear(parts[level - 1], layer.weight_ih, layer.bias_ih)
            output, parts[carried + level] = self.unit.step(
                gates, recurrence, parts[carried + level]
            )
            parts[level] = output if layer.weight_hr is None else linear(output, layer.weight_hr)
        return parts[0] if len(parts) == 1 else torch.cat(parts, -1)

    def reach(self, states: Tensor) -> tuple[Tensor, Tensor]:
        if not self.unit.has_memory:
            return self.unit.reach(states)
        boxes = list(map(self.unit.reach, states.split(self._sizes, -1)[len(self.layers) :]))
        outputs = []
        for layer, (low, high) in zip(self.layers, boxes, strict=True):
            low, high = low.tanh(), high.tanh()  # h′ = o tanh c′
            if layer.weight_hr is not None:
                centre = linear((low + high) / 2, layer.weight_hr)
                radius = linear((high - low) / 2, layer.weight_hr.abs())
                low, high = centre - radius, centre + radius
            outputs.append((low, high))
        lows, highs = zip(*outputs, *boxes, strict=True)
        return torch.cat(lows, -1), torch.cat(highs, -1)

    def untrained(self, seed: int = 0) -> Action | None:
        """Draw every weight as torch does: uniformly within 1/√hidden of zero."""
        if self.redraw is not None:
            return self.redraw(seed)
        # An offset, so that a model built after torch.manual_seed(seed) is not its own twin.
        generator = torch.Generator().manual_seed(seed + 0x7717)

        def fresh(weight: Tensor) -> Tensor:
            uniform = torch.rand(weight.shape, generator=generator, dtype=torch.float64)
            return ((2 * uniform - 1) / math.sqrt(self.hidden_size)).to(weight)

        layers = [
            Layer._make(None if weight is None else fresh(weight) for weight in layer)
            for layer in self.layers
        ]
        return RecurrentAction(self._name, layers)
