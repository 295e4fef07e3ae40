"""The adaptive LSTMs, with nn.LSTM's calling convention."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from .._checks import fraction, one_of, whole
from .._limits import checked_depth
from ..checkpoints import storable
from ..errors import ModelError
from .cell import Cell, State, Trace
from .layers import run_layers
from .layout import Layout
from .steps import Plan, run_steps

MODES = ("steps", "layers")
JOINS = ("concat", "product")
# Graves's value. p ≈ 0.73 starts every token at depth 2, where the halting unit has a gradient.
_HALTING_BIAS = 1.0


@dataclass(frozen=True)
class Pondered:
    """An adaptive LSTM's result, with the work that it took.

    Attributes
    ----------
    output, state
        What ``forward`` returns.
    depth, remainder
        Each token's N and the weight of that last step. They are laid out like ``output``, packed
        if it is, with one entry for each direction on the last axis.
    cost
        The ponder cost N + remainder, averaged over tokens and directions. Add a small multiple
        of it to a loss to favour early halting.
    """

    output: Any
    state: State
    depth: Any
    remainder: Any
    cost: Tensor


class _Adaptive(nn.Module):
    _suffixes: ClassVar[tuple[str, ...]]

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        *,
        max_depth: int = 3,
        mode: str = "steps",
        epsilon: float = 0.001,
        batch_first: bool = False,
        dropout: float = 0.0,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.input_size = whole("input_size", input_size)
        self.hidden_size = self.output_size = whole("hidden_size", hidden_size)
        self.max_depth = checked_depth(max_depth, "max_depth")
        self.mode = one_of("mode", mode, MODES)
        self.epsilon = fraction("epsilon", epsilon)
        self.batch_first = bool(batch_first)
        self.dropout = fraction("dropout", dropout)
        self.num_layers = self.max_depth if mode == "layers" else 1
        self.bidirectional = len(self._suffixes) == 2
        for name, shape in self._shapes().items():
            for suffix in self._suffixes:
                weight = nn.Parameter(torch.empty(shape, device=device, dtype=dtype))
                self.register_parameter(name + suffix, weight)
        self.reset_parameters()

    @property
    def config(self) -> dict[str, Any]:
        """The constructor's arguments."""
        names = ("input_size", "hidden_size", "max_depth", "mode", "epsilon", "batch_first")
        return {name: getattr(self, name) for name in (*names, "dropout")}

    def reset_parameters(self) -> None:
        """Draw fresh weights, as nn.LSTM does."""
        bound = self.hidden_size**-0.5
        for name, weight in self.named_parameters():
            if name.startswith("halting_bias"):
                nn.init.constant_(weight, _HALTING_BIAS)
            else:
                nn.init.uniform_(weight, -bound, bound)

    def flatten_parameters(self) -> None:
        """Do nothing; code written for nn.LSTM calls this."""

    def forward(self, input: Tensor | PackedSequence, hx: State | None = None) -> tuple[Any, State]:
        """Return ``output, (h, c)``, as nn.LSTM does."""
        result = self.ponder(input, hx)
        return result.output, result.state

    def ponder(self, input: Tensor | PackedSequence, hx: State | None = None) -> Pondered:
        """Run as ``forward`` does, and also return each token's depth and the ponder cost."""
        layout = Layout(input, self.input_size, self.batch_first)
        mirror = layout.mirror() if self.bidirectional else None

        def in_reading_order(values: Tensor) -> list[Tensor]:
            if mirror is None:
                return [values[0]]
            ahead, behind = values.unbind()
            return [ahead, behind.index_select(0, mirror)]

        tokens = layout.tokens[None]
        if mirror is not None:
            tokens = torch.cat([tokens, tokens.index_select(1, mirror)])
        trace = self._run(tokens, layout.batch_sizes, self._initial_state(layout, hx))
        return Pondered(
            output=layout.restore(self._join(in_reading_order(trace.output))),
            state=(layout.restore_state(trace.h), layout.restore_state(trace.c)),
            depth=layout.restore(torch.cat(in_reading_order(trace.depth), dim=-1)),
            remainder=layout.restore(torch.cat(in_reading_order(trace.remainder), dim=-1)),
            cost=(trace.depth + trace.remainder).sum() / max(trace.depth.numel(), 1),
        )

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.config.items())

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        gates = 4 * self.hidden_size
        shapes: dict[str, tuple[int, ...]] = {}
        for layer in range(self.num_layers):
            shapes[f"weight_ih_l{layer}"] = (gates, self.hidden_size if layer else self.input_size)
            shapes[f"weight_hh_l{layer}"] = (gates, self.hidden_size)
            shapes[f"bias_ih_l{layer}"] = shapes[f"bias_hh_l{layer}"] = (gates,)
        if self.max_depth > 1:
            # As in nn.Linear: loops that initialise an LSTM take every "weight" for a matrix.
            shapes |= {"halting_weight": (1, self.hidden_size), "halting_bias": (1,)}
        return shapes

    def _stacked(self, name: str) -> Tensor:
        return torch.stack([getattr(self, name + suffix) for suffix in self._suffixes])

    def _cells(self) -> list[Cell]:
        if self.max_depth > 1:
            halting = self._stacked("halting_weight")[:, 0], self._stacked("halting_bias")[:, 0]
        else:  # There is nothing to decide, and the weights are exactly nn.LSTM's.
            unused = self._stacked("bias_hh_l0").new_zeros(len(self._suffixes), self.hidden_size)
            halting = unused, unused[:, 0]
        return [
            Cell.prepare(
                self._stacked(f"weight_ih_l{layer}"),
                self._stacked(f"weight_hh_l{layer}"),
                self._stacked(f"bias_ih_l{layer}") + self._stacked(f"bias_hh_l{layer}"),
                *halting,
            )
            for layer in range(self.num_layers)
        ]

    def _run(self, tokens: Tensor, batch_sizes: list[int], state: State) -> Trace:
        plan = Plan(batch_sizes, self.max_depth, self.epsilon, self.dropout * self.training)
        (h, c), cells = state, self._cells()
        if len(cells) > 1:
            return run_layers(plan, tokens, h, c, cells)
        return run_steps(plan, tokens, h[0], c[0], cells[0])

    def _initial_state(self, layout: Layout, hx: State | None) -> State:
        """Return h and c as (cells, directions, batch, hidden), in packed order."""
        weight: Any = self.weight_hh_l0
        tokens, batch = layout.tokens, layout.batch_sizes[0]
        if tokens.device != weight.device or not (
            tokens.dtype == weight.dtype or torch.is_autocast_enabled(tokens.device.type)
        ):
            raise ModelError(
                f"input must be {weight.dtype} on {weight.device}, like the weights; "
                f"got {tokens.dtype} on {tokens.device}"
            )
        rows = (self.num_layers, len(self._suffixes))
        if hx is None:
            zeros = weight.new_zeros(*rows, batch, self.hidden_size)
            return zeros, zeros
        shape = (rows[0] * rows[1], *(() if layout.unbatched else (batch,)), self.hidden_size)
        parts = hx if isinstance(hx, Iterable) and not isinstance(hx, Tensor) else [hx]
        found = [tuple(getattr(part, "shape", ())) for part in parts]
        if found != [shape, shape]:
            given = f"one tensor of shape {tuple(hx.shape)}" if isinstance(hx, Tensor) else found
            raise ModelError(f"hx must be a pair (h, c), each of shape {shape}; got {given}")
        h, c = (layout.sort_state(part.to(weight.dtype)).unflatten(0, rows) for part in hx)
        return h, c

    def _join(self, directions: list[Tensor]) -> Tensor:
        return directions[0]


@storable
class AdaptiveLSTM(_Adaptive):
    """An LSTM that chooses a depth for each token, and is called like nn.LSTM.

    >>> lstm = AdaptiveLSTM(8, 16, batch_first=True)
    >>> result = lstm.ponder(torch.ones(2, 5, 8))
    >>> result.output.shape, result.depth.shape
    (torch.Size([2, 5, 16]), torch.Size([2, 5, 1]))

    This is §5 of "Interpretable Network Structure for Modeling Contextual Dependency", with the
    halting rule of Graves (2016): the states S₁, S₂, … of a token get the probabilities
    σ(vᵀS_l + b), and its output is their sum under :func:`halting_weights`. The cells' weights
    have nn.LSTM's names, and at ``max_depth=1`` the two load each other's state dicts.

    Parameters
    ----------
    mode
        ``"steps"`` runs one cell up to ``max_depth`` times on a token, and hands on the
        weighted sum of both h and c. ``"layers"`` mixes the outputs of a stack of ``max_depth``
        cells. Each of those keeps its own state and advances at every token, so there halting
        saves no work.
    epsilon
        A token halts once its probabilities add up to 1 − ε.
    dropout
        Applied in training to what one step or layer passes to the next.
    """

    _suffixes = ("",)


@storable
class AdaptiveBiLSTM(_Adaptive):
    """Two :class:`AdaptiveLSTM`, one reading each way, whose outputs are joined.

    >>> output, (h, c) = AdaptiveBiLSTM(8, 16, join="product")(torch.ones(5, 2, 8))
    >>> output.shape, h.shape
    (torch.Size([5, 2, 16]), torch.Size([2, 2, 16]))

    ``join`` is ``"concat"`` or, as in the paper's §5.1, ``"product"``; ``output_size`` gives the
    width that results. The directions meet only there: unlike in a stacked nn.LSTM, a layer reads
    the layer below it in its own direction alone.
    """

    _suffixes = ("", "_reverse")

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        *,
        max_depth: int = 3,
        mode: str = "steps",
        epsilon: float = 0.001,
        batch_first: bool = False,
        dropout: float = 0.0,
        join: str = "concat",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(
            input_size,
            hidden_size,
            max_depth=max_depth,
            mode=mode,
            epsilon=epsilon,
            batch_first=batch_first,
            dropout=dropout,
            device=device,
            dtype=dtype,
        )
        self.join = one_of("join", join, JOINS)
        self.output_size = self.hidden_size * (2 if join == "concat" else 1)

    @property
    def config(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return super().config | {"join": self.join}

    def _join(self, directions: list[Tensor]) -> Tensor:
        ahead, behind = directions
        return torch.cat(directions, dim=-1) if self.join == "concat" else ahead * behind
