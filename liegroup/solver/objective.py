"""Eq. 3.1's loss, the mean over states of |R_x h − t| / |t|, and its slopes.

The unknown word vectors ``x`` are (problems, m), and outputs (problems, states, n). Each tensor in
``context`` has a row for each problem, so the solver can drop problems without knowing the tensors.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.linalg import vector_norm

from ..actions import Action
from ..actions.recurrent import RecurrentAction

Context = tuple[Tensor, ...]
Pullback = Callable[[Tensor], Tensor]


class WordMap:
    """Any differentiable ``function(x, *context)``, differentiated in reverse mode."""

    whitener: Tensor | None = None
    random_scale: float | None = None  # The deviation of a random word that moves the state.

    def __init__(self, function: Callable[..., Tensor], size: int) -> None:
        self._function = function
        self.size = size

    def prepare(self, context: Context) -> Context:
        """Add to the context whatever can be computed without the word."""
        return context

    def outputs(self, x: Tensor, context: Context) -> Tensor:
        """Return the states that the words give."""
        with torch.no_grad():
            return self._function(x[:, None], *context)

    def pullback(self, x: Tensor, context: Context) -> tuple[Tensor, Pullback]:
        """Return the outputs, and the function from a gradient in them to one in the words."""
        x = x.detach().requires_grad_()
        with torch.enable_grad():
            outputs = self._function(x[:, None], *context)
        return outputs.detach(), lambda cotangent: _gradient(outputs, x, cotangent)

    def jacobian(self, x: Tensor, context: Context) -> Tensor:
        """Return the derivative of the outputs, shaped (problems, states, n, m)."""
        # With a copy of the word for each state, one pass for each unit serves all the states.
        copies = x[:, None].repeat(1, context[0].shape[1], 1).requires_grad_()
        with torch.enable_grad():
            outputs = self._function(copies, *context)
        units = torch.eye(outputs.shape[-1], dtype=x.dtype, device=x.device)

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
        self.action, self.free = action, free
        super().__init__(self._step, len(action.weight) if free else action.input_size)
        row_norm = float(action.weight.norm(dim=1).mean())
        self.random_scale = 1.0 if free or not row_norm else 1 / row_norm

    def gates(self, x: Tensor) -> Tensor:
        """Return the first layer's gate inputs."""
        return x if self.free else self.action.gates(x)

    @property
    def whitener(self) -> Tensor | None:  # type: ignore[override]
        return None if self.free else self.action.whitener

    def _step(self, x: Tensor, *context: Tensor) -> Tensor:
        return self.action.step(self.gates(x), *context)

    def prepare(self, context: Context) -> Context:
        return (context[0], *self.action.recurrences(context[0]))


class UnitwiseMap(GatedMap):
    """A single layer, whose Jacobian is a few slopes for each unit times the input weights."""

    def slopes(self, x: Tensor, context: Context) -> Tensor:
        """Return each output's derivative in its own unit's gate inputs.

        The shape is (problems, states, parts, gates, hidden), where an LSTM has two parts.
        """
        action, states = self.action, context[0]
        gates = self.gates(x)[:, None].repeat(1, states.shape[1], 1).requires_grad_()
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

    def jacobian(self, x: Tensor, context: Context) -> Tensor:
        slopes, weights = self.slopes(x, context)[..., None].unbind(3), self.weights
        jacobian = slopes[0] * weights[0]
        for slope, weight in zip(slopes[1:], weights[1:], strict=True):
            jacobian.addcmul_(slope, weight)
        return jacobian.flatten(2, 3)


class GRUMap(UnitwiseMap):
    """A single GRU layer, with its derivatives written out."""

    def prepare(self, context: Context) -> Context:
        (recurrence,) = self.action.recurrences(context[0])
        return (context[0], *(part.contiguous() for part in recurrence.chunk(3, -1)))

    def outputs(self, x: Tensor, context: Context) -> Tensor:
        return self._linearised(x, context)[0]

    def slopes(self, x: Tensor, context: Context) -> Tensor:
        outputs, to_gates = self._linearised(x, context)
        return torch.stack(to_gates(torch.ones_like(outputs)), 2)[:, :, None]

    def pullback(self, x: Tensor, context: Context) -> tuple[Tensor, Pullback]:
        outputs, to_gates = self._linearised(x, context)

        def pull(cotangent: Tensor) -> Tensor:
            gradient = torch.cat([part.sum(1) for part in to_gates(cotangent)], -1)
            return gradient if self.free else gradient @ self.action.weight

        return outputs, pull

    def _linearised(
        self, x: Tensor, context: Context
    ) -> tuple[Tensor, Callable[[Tensor], list[Tensor]]]:
        """Return h′, and what turns a gradient in h′ into ones in a_r, a_z and a_c, state by state.

        With gate inputs a = W x + b and the context (h, u_r, u_z, u_c), where u = U h + b′,

            r = σ(a_r + u_r),   z = σ(a_z + u_z),   c = tanh(a_c + r u_c),   h′ = (1 − z) c + z h.
        """
        states, reset_h, update_h, candidate_h = context
        reset_x, update_x, candidate_x = self.gates(x)[:, None].chunk(3, -1)
        reset = (reset_x + reset_h).sigmoid_()
        update = (update_x + update_h).sigmoid_()
        # tanh a = 2σ(2a) − 1, and on a CPU torch's σ is the quicker by far.
        doubled = torch.addcmul(2 * candidate_x, reset, candidate_h, value=2)
        candidate = doubled.sigmoid_().mul_(2).sub_(1)
        gap = states - candidate

        def to_gates(cotangent: Tensor) -> list[Tensor]:
            opened = torch.addcmul(cotangent, cotangent, update, value=-1)
            by_update = (opened * gap).mul_(update)
            by_candidate = opened.addcmul_(opened * candidate, candidate, value=-1)
            by_reset = (by_candidate * candidate_h).mul_(reset)
            return [by_reset.addcmul_(by_reset, reset, value=-1), by_update, by_candidate]

        return torch.addcmul(candidate, update, gap), to_gates


def word_map(action: Action, input_size: int, *, free: bool = False) -> WordMap:
    """Return the quickest map that the action allows. Only torch's own modules can be ``free``."""
    if not isinstance(action, RecurrentAction):
        return WordMap(action, input_size)
    if not action.unitwise:
        return GatedMap(action, free=free)
    return (GRUMap if action.kind == "GRU" else UnitwiseMap)(action, free=free)


def _gradient(outputs: Tensor, inputs: Tensor, cotangent: Tensor) -> Tensor:
    (gradient,) = torch.autograd.grad(
        outputs, inputs, cotangent, retain_graph=True, materialize_grads=True
    )
    return gradient


@dataclass(frozen=True)
class Objective:
    """A batch of problems.

    ``weights`` is 1 / (|t| × states counted) for each state, and 0 for a state left out. Under a
    ``projection`` P, both the miss and the target are multiplied by P first (Eq. 3.2). No word has
    a loss below ``floor``.
    """

    map: WordMap
    context: Context
    targets: Tensor
    weights: Tensor
    floor: Tensor
    projection: Tensor | None = None

    @classmethod
    def of(
        cls, action: Action, size: int, states: Tensor, targets: Tensor, min_norm: float = 0.0
    ) -> "Objective":
        """Pose R_x h = t, for words of that size. Targets under ``min_norm`` are left out."""
        weights = _weights(targets, min_norm)
        if (box := action.reach(states)) is None:
            floor = weights.new_zeros(len(weights))
        else:
            # A margin for rounding, so that the floor is never above a loss that can be reached.
            slack = 8 * torch.finfo(targets.dtype).eps * targets.abs()
            outside = ((targets - targets.clamp(*box)).abs() - slack).clamp(min=0)
            floor = (vector_norm(outside, dim=-1) * weights).sum(1)
        return cls(word_map(action, size), (states,), targets, weights, floor)

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def posed(self) -> Tensor:
        """Which problems have a target that counts."""
        return (self.weights > 0).any(1)

    @property
    def still(self) -> Tensor:
        """Which problems ask for the states to stay as they are."""
        moves = self.targets - self.context[0]
        return moves.norm(dim=(1, 2)) < 0.01 * self.targets.norm(dim=(1, 2))

    def prepared(self) -> "Objective":
        """Return the objective ready to be evaluated; this takes several times the memory."""
        return replace(self, context=self.map.prepare(self.context))

    def projected(self, projection: Tensor, min_norm: float = 0.0) -> "Objective":
        """Return the same problems under a projection, where the floor no longer holds."""
        weights = _weights((self.targets * (self.weights > 0)[..., None]) @ projection, min_norm)
        return replace(self, weights=weights, floor=0 * self.floor, projection=projection)

    def take(self, rows: Tensor) -> "Objective":
        """Return some of the problems."""
        return replace(
            self,
            context=tuple(part[rows] for part in self.context),
            targets=self.targets[rows],
            weights=self.weights[rows],
            floor=self.floor[rows],
        )

    def misses(self, outputs: Tensor) -> Tensor:
        """Return (R_x h − t) P."""
        misses = outputs - self.targets
        return misses if self.projection is None else misses @ self.projection

    def total(self, norms: Tensor) -> Tensor:
        """Return each problem's loss from the norms of its misses; infinity in place of NaN."""
        return (norms * self.weights).sum(1).nan_to_num(torch.inf, torch.inf)

    def loss(self, x: Tensor) -> Tensor:
        """Return each problem's loss."""
        return self.total(vector_norm(self.misses(self.map.outputs(x, self.context)), dim=-1))

    def loss_and_gradient(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return each problem's loss, and its gradient in the word."""
        outputs, pull = self.map.pullback(x, self.context)
        misses = self.misses(outputs)
        norms = vector_norm(misses, dim=-1)
        cotangent = misses.mul_(torch.where(norms > 0, self.weights / norms, 0)[..., None])
        if self.projection is not None:
            cotangent = cotangent @ self.projection.T
        return self.total(norms), pull(cotangent).nan_to_num(0, 0, 0)

    def score(self, x: Tensor) -> Tensor:
        """Return the loss of an objective that is not yet prepared; NaN where none is posed."""
        return torch.where(self.posed, self.prepared().loss(x), torch.nan)


def _weights(targets: Tensor, min_norm: float) -> Tensor:
    """Return each state's weight in its problem's loss."""
    norms = vector_norm(targets, dim=-1)
    counted = (norms >= min_norm) & (norms > torch.finfo(norms.dtype).tiny ** 0.5)
    return torch.where(counted, 1 / (norms * counted.sum(1, keepdim=True)), 0)
