"""The adaptive LSTMs, with nn.LSTM's calling convention."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence

from .._limits import checked_depth
from ..checkpoints import storable
from ..errors import ModelError, fraction, one_of
from ..layers import PackedBatch, RecurrentLayer, check_like
from .fast import choose_runner
from .halting import precise
from .recurrence import Halting, LoopOptions, LSTMState, Runner, Steps, run_layers

MODES = ("steps", "layers")
JOINS = ("concat", "product")


@dataclass(frozen=True)
class ACTOutput:
    """An adaptive LSTM's result, with the work that it took.

    Attributes
    ----------
    output, state
        What ``forward`` returns.
    depth, remainder
        Each token's N and the weight of that last step. They are laid out like ``output``, packed
        if it is, with an entry for each direction of each of the ``num_layers`` on the last axis.
    cost
        The ponder cost N + remainder, averaged over all those entries. Add a small multiple
        of it to a loss to favour early halting.
    """

    output: Any
    state: LSTMState
    depth: Any
    remainder: Any
    cost: Tensor


class _Adaptive(RecurrentLayer):
    _settings = ("max_depth", "mode", "epsilon", "batch_first", "dropout", "bias")

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        max_depth: int = 3,
        mode: str = "steps",
        epsilon: float = 0.001,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, batch_first)
        self.max_depth = checked_depth(max_depth, "max_depth")
        self.mode = one_of("mode", mode, MODES)
        self.epsilon = fraction("epsilon", epsilon)
        self.dropout = fraction("dropout", dropout)
        self.bias, self.bidirectional = bool(bias), bool(bidirectional)
        self._suffixes = ("", "_reverse") if bidirectional else ("",)
        self.output_size = self.hidden_size * len(self._suffixes)
        # A block is one adaptive layer. As in nn.LSTM, num_layers counts the state's rows.
        self._blocks = checked_depth(num_layers, "num_layers")
        self._cells_in_a_block = self.max_depth if mode == "layers" else 1
        cells = self._blocks * self._cells_in_a_block
        self.num_layers = checked_depth(cells, "num_layers × max_depth")
        for group in self._shapes():
            for suffix in self._suffixes:
                for name, shape in group.items():
                    weight = nn.Parameter(torch.empty(shape, device=device, dtype=dtype))
                    self.register_parameter(name + suffix, weight)
        self.reset_parameters()

    @property
    def config(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return super().config | {"num_layers": self._blocks}

    def reset_parameters(self) -> None:
        """Draw fresh weights, as nn.LSTM does."""
        bound = self.hidden_size**-0.5
        for name, weight in self.named_parameters():
            if name.startswith("halting_bias"):
                nn.init.constant_(weight, self._first_halting_bias())
            else:
                nn.init.uniform_(weight, -bound, bound)

    def forward(
        self, input: Tensor | PackedSequence, hx: LSTMState | None = None
    ) -> tuple[Any, LSTMState]:
        """Return ``output, (h, c)``, as nn.LSTM does."""
        result = self.ponder(input, hx)
        return result.output, result.state

    def ponder(self, input: Tensor | PackedSequence, hx: LSTMState | None = None) -> ACTOutput:
        """Run as ``forward`` does, and also return each token's depth and the ponder cost."""
        layout = PackedBatch(input, self.input_size, self.batch_first)
        mirror = layout.mirror() if self.bidirectional else None

        def in_reading_order(values: Tensor) -> list[Tensor]:
            if mirror is None:
                return [values[0]]
            ahead, behind = values.unbind()
            return [ahead, behind.index_select(0, mirror)]

        loop = LoopOptions(
            layout.batch_sizes,
            self.max_depth,
            self.epsilon,
            self.dropout if self.training else 0.0,
            masked=not layout.tokens.is_cpu or torch.compiler.is_compiling(),
        )
        h, c = self._initial_state(layout, hx)
        layered = self.mode == "layers" and self.max_depth > 1
        padded = not isinstance(input, PackedSequence)
        runner = choose_runner(loop, layout.tokens, h, layered=layered, padded=padded)
        runs: list[Steps] = []
        for block in range(self._blocks):
            tokens = layout.tokens[None]
            if runs:
                below = torch.cat(in_reading_order(runs[-1].output), dim=-1)
                tokens = functional.dropout(below, loop.dropout)[None]
            if mirror is not None:
                tokens = torch.cat([tokens, tokens.index_select(1, mirror)])
            runs.append(self._run(runner, block, loop, tokens, h, c))
        depth = torch.cat([one for run in runs for one in in_reading_order(run.depth)], -1)
        remainders = [one for run in runs for one in in_reading_order(run.remainder)]
        costs = torch.cat([run.depth + run.remainder for run in runs])
        weight: Any = self.weight_hh_l0
        return ACTOutput(
            output=layout.restore(self._join(in_reading_order(runs[-1].output)).to(weight.dtype)),
            state=(
                layout.restore_state(torch.cat([run.h for run in runs]).to(weight.dtype)),
                layout.restore_state(torch.cat([run.c for run in runs]).to(weight.dtype)),
            ),
            depth=layout.restore(depth),
            remainder=layout.restore(torch.cat(remainders, dim=-1)),
            cost=costs.sum() / max(costs.numel(), 1),
        )

    def _first_halting_bias(self) -> float:
        """Start steps at depth 2, as Graves does, and layers with an equal share each.

        A layer past a token's depth gets no gradient, so one that starts unused would stay so.
        """
        return 1.0 if self.mode == "steps" else -math.log(self.max_depth - 1)

    def _shapes(self) -> list[dict[str, tuple[int, ...]]]:
        """Return the weights' shapes in groups. Each group is drawn for each direction in turn."""
        hidden, gates = self.hidden_size, 4 * self.hidden_size
        groups: list[dict[str, tuple[int, ...]]] = []
        for cell in range(self.num_layers):
            inputs = hidden if cell % self._cells_in_a_block else hidden * len(self._suffixes)
            shapes = [(gates, inputs if cell else self.input_size), (gates, hidden), (gates,)]
            groups.append(dict(zip(self._names(cell), [*shapes, (gates,)], strict=False)))
        if self.max_depth > 1:
            # As in nn.Linear: loops that initialise an LSTM take every "weight" for a matrix.
            rows = self._blocks
            groups.append({"halting_weight": (rows, hidden), "halting_bias": (rows,)})
        return groups

    def _names(self, cell: int) -> list[str]:
        kinds = ("weight", "bias") if self.bias else ("weight",)
        return [f"{kind}_{side}_l{cell}" for kind in kinds for side in ("ih", "hh")]

    def _run(
        self, run: Runner, block: int, loop: LoopOptions, tokens: Tensor, h: Tensor, c: Tensor
    ) -> Steps:
        first, last = block * self._cells_in_a_block, (block + 1) * self._cells_in_a_block
        cells = [
            [[getattr(self, name + end) for name in self._names(cell)] for end in self._suffixes]
            for cell in range(first, last)
        ]
        if self.max_depth == 1:  # There is nothing to decide, and the weights are nn.LSTM's.
            return run(loop, tokens, h[first], c[first], cells[0], None)
        v, b = (
            torch.stack([getattr(self, name + end)[block] for end in self._suffixes])
            for name in ("halting_weight", "halting_bias")
        )
        halting = Halting(v[:, None], b[:, None, None])
        if self.mode == "layers":
            return run_layers(run, loop, tokens, h[first:last], c[first:last], cells, halting)
        return run(loop, tokens, h[first], c[first], cells[0], halting)

    def _initial_state(self, layout: PackedBatch, hx: LSTMState | None) -> LSTMState:
        """Return h and c as (cells, directions, batch, hidden), in packed order and not in half."""
        weight: Any = self.weight_hh_l0
        check_like(weight, layout.tokens, "input")
        mixed = weight.is_cpu and weight.dtype.itemsize == 2 and torch.is_autocast_enabled("cpu")
        if mixed and (half := torch.get_autocast_dtype("cpu")) != weight.dtype:
            raise ModelError(
                f"weights in {weight.dtype} cannot run under the CPU's autocast to {half}; "
                f"keep them in float32, or autocast to {weight.dtype}"
            )
        rows, dtype = (self.num_layers, len(self._suffixes)), precise(weight.dtype)
        if hx is None:
            zeros = weight.new_zeros(*rows, layout.batch_sizes[0], self.hidden_size, dtype=dtype)
            return zeros, zeros
        shape = layout.state_shape(math.prod(rows), self.hidden_size)
        parts = hx if isinstance(hx, Iterable) and not isinstance(hx, Tensor) else [hx]
        found = [tuple(getattr(part, "shape", ())) for part in parts]
        if found != [shape, shape]:
            given = f"one tensor of shape {tuple(hx.shape)}" if isinstance(hx, Tensor) else found
            raise ModelError(f"hx must be a pair (h, c), each of shape {shape}; got {given}")
        if others := [part.device for part in hx if part.device != weight.device]:
            raise ModelError(f"hx must be on {weight.device}, like the weights; got {others[0]}")
        h, c = (layout.sort_state(part.to(dtype)).unflatten(0, rows) for part in hx)
        return h, c

    def _join(self, directions: list[Tensor]) -> Tensor:
        return torch.cat(directions, dim=-1) if self.bidirectional else directions[0]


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
    num_layers, bias, bidirectional
        As in nn.LSTM. Each layer halts on its own, and reads both directions of the one below.
        The halting unit always has a bias. The attribute ``num_layers`` counts the state's rows
        in one direction, so in mode ``"layers"`` it is this argument times ``max_depth``.
    mode
        ``"steps"`` runs one cell up to ``max_depth`` times on a token, and hands on the
        weighted sum of both h and c. ``"layers"`` mixes the outputs of a stack of ``max_depth``
        cells. Each of those keeps its own state and advances at every token, so there halting
        saves no work.
    epsilon
        A token halts once its probabilities add up to 1 − ε.
    dropout
        Applied in training to what one step or layer passes to the next.

    Notes
    -----
    The input may be batched or not, packed, in any floating dtype, and under autocast. Pack a
    batch of unequal lengths, and neither padding nor batch mates change a result. At
    ``max_depth=1`` the outputs, states and gradients are nn.LSTM's. There is no ``proj_size``.

    In mode ``"steps"`` the state has one row for each layer and direction. ``AdaptiveLSTM(m, n,
    max_depth=3, mode="layers")`` has the state of ``nn.LSTM(m, n, num_layers=3)``.

    The halting units add ``halting_weight`` and ``halting_bias``, with a row for each layer. A
    loop that initialises every weight and bias by name resets those too. With steps the bias
    starts at 1, which puts tokens at depth 2. With layers it gives every layer an equal share,
    since a layer that no token reaches is never trained. Depth 1 needs p₁ ≥ 1 − ε.

    The paper prints p = vᵀS with no sigmoid, and halts at the first step where Σp ≤ 1 − ε. That is
    nearly always the first step, so Graves's rule is used instead. Graves's cell has an input that
    marks a token's first step. The paper's has none, and nor has this one.

    The state and the halting are computed in float32 at the least. The output and the last state
    are then rounded to the weights' dtype.

    On CUDA, up to a hidden size of 256, the whole loop is one Triton kernel for each pass. Its
    first use compiles it and compares it with the plain loop. If that fails, a warning says why
    and the plain loop runs. Wider ``"layers"`` go to cuDNN in float32, even under autocast.
    ``torch.backends.cudnn.enabled = False`` turns off both. The plain loop also serves float64,
    tracing, ``torch.func`` and second derivatives.

    On the CPU, mode ``"steps"`` skips the rows that have halted. Finding them would make the host
    wait for a GPU. So on other devices, and under ``torch.compile``, the plain loop takes all
    ``max_depth`` steps and the needless ones get no weight. Outputs and gradients are the same.

    ``torch.compile(lstm, fullgraph=True)`` takes either mode when the input is a tensor. It
    unrolls the loop over time, so each new length compiles again. A packed input compiles only
    without ``fullgraph``, because its lengths are data. ``torch.func.jacrev`` and second
    derivatives work. ``torch.vmap`` over inputs does not work in mode ``"steps"``.
    """

    @property
    def config(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return super().config | {"bidirectional": self.bidirectional}


@storable
class AdaptiveBiLSTM(_Adaptive):
    """Two :class:`AdaptiveLSTM`, one reading each way, whose outputs are joined.

    >>> output, (h, c) = AdaptiveBiLSTM(8, 16, join="product")(torch.ones(5, 2, 8))
    >>> output.shape, h.shape
    (torch.Size([5, 2, 16]), torch.Size([2, 2, 16]))

    ``join`` is ``"concat"`` or, as in the paper's §5.1, ``"product"``; ``output_size`` gives the
    width that results. Each of the ``num_layers`` reads both directions of the one below, as in
    nn.LSTM. The ``max_depth`` cells that mode ``"layers"`` mixes read their own direction alone.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        *,
        max_depth: int = 3,
        mode: str = "steps",
        epsilon: float = 0.001,
        join: str = "concat",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(
            input_size,
            hidden_size,
            num_layers,
            bias,
            batch_first,
            dropout,
            bidirectional=True,
            max_depth=max_depth,
            mode=mode,
            epsilon=epsilon,
            device=device,
            dtype=dtype,
        )
        self.join = one_of("join", join, JOINS)
        self.output_size = self.hidden_size * (2 if join == "concat" else 1)

    @property
    def config(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return super().config | {"join": self.join}

    def _shapes(self) -> list[dict[str, tuple[int, ...]]]:
        """Each weight is drawn next to its reverse, an order on which seeded results rest."""
        return [{name: shape} for group in super()._shapes() for name, shape in group.items()]

    def _join(self, directions: list[Tensor]) -> Tensor:
        ahead, behind = directions
        return torch.cat(directions, dim=-1) if self.join == "concat" else ahead * behind
