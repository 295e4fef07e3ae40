"""The action of torch's GRU, LSTM and RNN, computed from a copy of their weights.

A word enters these cells only through the first layer's gate inputs, W x + b. Keeping that step
apart lets the solver work out the rest of each state's share once, and fit the gates directly.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from .action import Action

STOCK = (nn.GRU, nn.GRUCell, nn.LSTM, nn.LSTMCell, nn.RNN, nn.RNNCell)
_GATE_COUNTS = {"GRU": 3, "LSTM": 4, "tanh RNN": 1, "ReLU RNN": 1}


class Layer(NamedTuple):
    """One layer's weights, under torch's names and in torch's order of gates."""

    weight_ih: Tensor
    weight_hh: Tensor
    bias_ih: Tensor | None
    bias_hh: Tensor | None
    weight_hr: Tensor | None


class RecurrentAction(Action):
    """A stack of layers of one ``kind``, with the flat state that `as_action` describes."""

    input_size: int
    state_size: int
    redraw: Callable[[int], Action | None] | None = None  # For a unit found inside another module.

    def __init__(self, kind: str, layers: Sequence[Layer]) -> None:
        self.kind, self.layers = kind, tuple(layers)
        self.weight = layers[0].weight_ih
        self.gate_count = _GATE_COUNTS[kind]
        self.hidden_size = len(self.weight) // self.gate_count
        self._sizes = [layer.weight_hh.shape[1] for layer in layers]
        if kind == "LSTM":
            self._sizes += [self.hidden_size] * len(layers)
        self.input_size, self.state_size = self.weight.shape[1], sum(self._sizes)
        self.dtype, self.device = self.weight.dtype, self.weight.device
        self.description = f"{len(layers)}-layer {kind}" if len(layers) > 1 else kind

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
            output, parts[carried + level] = self._unit(gates, recurrence, parts[carried + level])
            parts[level] = output if layer.weight_hr is None else linear(output, layer.weight_hr)
        return parts[0] if len(parts) == 1 else torch.cat(parts, -1)

    def _unit(self, gates: Tensor, recurrence: Tensor, carried: Tensor) -> tuple[Tensor, Tensor]:
        """Return one layer's new h, and what it carries on: an LSTM's c, and otherwise h itself."""
        if self.kind == "LSTM":
            input, forget, cell, output = (gates + recurrence).chunk(4, -1)
            memory = forget.sigmoid() * carried + input.sigmoid() * cell.contiguous().tanh()
            return output.sigmoid() * memory.tanh(), memory
        if self.kind == "GRU":
            reset_x, update_x, candidate_x = gates.chunk(3, -1)
            reset_h, update_h, candidate_h = recurrence.chunk(3, -1)
            candidate = torch.tanh(candidate_x + torch.sigmoid(reset_x + reset_h) * candidate_h)
            state = torch.lerp(candidate, carried, torch.sigmoid(update_x + update_h))
        else:
            activation = torch.tanh if self.kind == "tanh RNN" else torch.relu
            state = activation(gates + recurrence)
        return state, state

    def reach(self, states: Tensor) -> tuple[Tensor, Tensor]:
        if self.kind == "GRU":  # h′ is a mix of h and a candidate in (−1, 1).
            return states.clamp(max=-1), states.clamp(min=1)
        if self.kind != "LSTM":
            least, most = (-1, 1) if self.kind == "tanh RNN" else (0, math.inf)
            return torch.full_like(states, least), torch.full_like(states, most)
        # c′ = f c + i g, with f and i in (0, 1) and g in (−1, 1).
        memories = states.split(self._sizes, -1)[len(self.layers) :]
        boxes = [(memory.clamp(max=0) - 1, memory.clamp(min=0) + 1) for memory in memories]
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
        return RecurrentAction(self.kind, layers)


def from_weights(module: nn.Module, backward: bool = False) -> RecurrentAction:
    """Return what torch's ``forward`` computes; of a bidirectional module, the first layer."""
    if isinstance(module, nn.RNN | nn.RNNCell):
        kind = {"tanh": "tanh RNN", "relu": "ReLU RNN"}[module.nonlinearity]
    else:
        kind = "GRU" if isinstance(module, nn.GRU | nn.GRUCell) else "LSTM"
    suffixes = [""]
    if isinstance(module, nn.RNNBase):
        depth = 1 if module.bidirectional else module.num_layers
        suffixes = [f"_l{level}{'_reverse' * backward}" for level in range(depth)]
    layers = [
        Layer._make(getattr(module, name + suffix, None) for name in Layer._fields)
        for suffix in suffixes
    ]
    return RecurrentAction(kind, layers)
