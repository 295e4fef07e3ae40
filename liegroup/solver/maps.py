"""The map from a word to the states that it gives, with its derivatives.

Words are shaped (problems, m) and outputs (problems, states, n). The ``context`` is a tuple of
tensors with a row for each problem, so the solver can drop problems without knowing what it holds.
"""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor

from ..actions import Action
from ..actions.recurrent import RecurrentAction
from ..actions.units import GRU
from . import gru
from .starts import Unknowns, gru_starts, lstm_starts, plain_starts

Context = tuple[Tensor, ...]
Pullback = Callable[[Tensor], Tensor]


class WordMap:
    """Any differentiable ``function(words, *context)``, differentiated in reverse mode."""

    whitener: Tensor | None = None

    def __init__(self, function: Callable[..., Tensor], size: int) -> None:
        self._function = function
        self.size = size

    def prepare(self, context: Context) -> Context:
        """Add to the context whatever can be computed without the word."""
        return context

    def starts(self, context: Context, targets: Tensor) -> list[Tensor]:
        """Return words from which a search for the targets is likely to go well."""
        return []

    def random_scale(self) -> float | None:
        """Return the deviation of a random word that moves the state, if it is known."""
        return None

    def outputs(self, words: Tensor, context: Context) -> Tensor:
        """Return the states that the words give."""
        with torch.no_grad():
            return self._function(words[:, None], *context)

    def pullback(self, words: Tensor, context: Context) -> tuple[Tensor, Pullback]:
        """Return the outputs, and the function from a gradient in them to one in the words."""
        words = words.detach().requires_grad_()
        with torch.enable_grad():
            outputs = self._function(words[:, None], *context)
        return outputs.detach(), lambda cotangent: _gradient(outputs, words, cotangent)

    def jacobian(self, words: Tensor, context: Context) -> Tensor:
        """Return the derivative of the outputs, shaped (problems, states, n, m)."""
        # With a copy of the word for each state, one pass for each unit serves all the states.
        copies = words[:, None].repeat(1, context[0].shape[1], 1).requires_grad_()
        with torch.enable_grad():
            outputs = self._function(copies, *context)
        units = torch.eye(outputs.shape[-1], dtype=words.dtype, device=words.device)

        def row(unit: Tensor) -> Tensor:
            return _gradient(outputs, copies, unit.expand_as(outputs))

        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "There is a performance drop")
                return torch.func.vmap(row, out_dims=2)(units)
        except RuntimeError:  # the cell holds an operation that vmap cannot batch
            return torch.stack([row(unit) for unit in units], 2)


class GatedMap(WordMap):
    """A torch recurrent module. With ``free``, the unknowns are its gate inputs, not a word."""

    def __init__(self, action: RecurrentAction, *, free: bool = False) -> None:
        self.action, self.free, self._unknowns = action, free, Unknowns(action, free)
        self.gates = self._unknowns.gates
        super().__init__(self._step, self._unknowns.size)

    @property
    def whitener(self) -> Tensor | None:  # type: ignore[override]
        return None if self.free else self.action.whitener

    def _step(self, words: Tensor, *context: Tensor) -> Tensor:
        return self.action.step(self.gates(words), *context)

    def prepare(self, context: Context) -> Context:
        return (context[0], *self.action.recurrences(context[0]))

    def random_scale(self) -> float | None:
        row_norm = float(self.action.weight.norm(dim=1).mean())
        return 1.0 if self.free or not row_norm else 1 / row_norm


class UnitwiseMap(GatedMap):
    """A single layer, whose Jacobian is a few slopes for each unit times the input weights."""

    def starts(self, context: Context, targets: Tensor) -> list[Tensor]:
        starts = lstm_starts if self.action.unit.has_memory else plain_starts
        return starts(self._unknowns, context, targets)

    def slopes(self, words: Tensor, context: Context) -> Tensor:
        """Return each output's derivative in its own unit's gate inputs.

        The shape is (problems, states, parts, gates, hidden), where an LSTM has two parts.
        """
        action, states = self.action, context[0]
        gates = self.gates(words)[:, None].repeat(1, states.shape[1], 1).requires_grad_()
        with torch.enable_grad():
            parts = action.step(gates, *context).split(action.hidden_size, -1)
        slopes = [_gradient(part, gates, torch.ones_like(part)) for part in parts]
        return torch.stack(slopes, 2).unflatten(-1, (action.gate_count, -1))

    @property
    def weights(self) -> Tensor:
        """The input weights, shaped (gates, hidden, m)."""
        weight = self.action.weight
        if self.free:
            weight = torch.eye(len(weight), dtype=weight.dtype, device=weight.device)
        return weight.unflatten(0, (self.action.gate_count, -1))

    def jacobian(self, words: Tensor, context: Context) -> Tensor:
        slopes, weights = self.slopes(words, context)[..., None].unbind(3), self.weights
        jacobian = slopes[0] * weights[0]
        for slope, weight in zip(slopes[1:], weights[1:], strict=True):
            jacobian.addcmul_(slope, weight)
        return jacobian.flatten(2, 3)


class GRUMap(UnitwiseMap):
    """A single GRU layer, with its derivatives and warm starts written out."""

    def prepare(self, context: Context) -> Context:
        (recurrence,) = self.action.recurrences(context[0])
        return (context[0], *(part.contiguous() for part in recurrence.chunk(3, -1)))

    def starts(self, context: Context, targets: Tensor) -> list[Tensor]:
        return gru_starts(self._unknowns, context, targets)

    def outputs(self, words: Tensor, context: Context) -> Tensor:
        return gru.step(self.gates(words), context).outputs

    def slopes(self, words: Tensor, context: Context) -> Tensor:
        step = gru.step(self.gates(words), context)
        return torch.stack(gru.pull_back(step, torch.ones_like(step.outputs)), 2)[:, :, None]

    def pullback(self, words: Tensor, context: Context) -> tuple[Tensor, Pullback]:
        step = gru.step(self.gates(words), context)

        def pull(cotangent: Tensor) -> Tensor:
            gradient = torch.cat([part.sum(1) for part in gru.pull_back(step, cotangent)], -1)
            return gradient if self.free else gradient @ self.action.weight

        return step.outputs, pull


def word_map(action: Action, input_size: int) -> WordMap:
    """Return the quickest map that the action allows."""
    if isinstance(action, RecurrentAction):
        return gate_map(action, free=False)
    return WordMap(action, input_size)


def gate_map(action: RecurrentAction, *, free: bool) -> GatedMap:
    """Return the map of a torch recurrent module, from words or from free gate inputs."""
    if not action.unitwise:
        return GatedMap(action, free=free)
    return (GRUMap if action.unit is GRU else UnitwiseMap)(action, free=free)


def _gradient(outputs: Tensor, inputs: Tensor, cotangent: Tensor) -> Tensor:
    (gradient,) = torch.autograd.grad(
        outputs, inputs, cotangent, retain_graph=True, materialize_grads=True
    )
    return gradient
