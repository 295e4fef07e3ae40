"""What the recurrent layers share: torch's calling convention, and stacks of linear cells."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from ._limits import checked_depth
from .errors import ModelError, check_int

_RANGES = ((0, 1), (-1, 1))


class PackedBatch:
    """A batch as ``tokens`` of shape (tokens, features): time first, longest sentence first.

    ``batch_sizes[t]`` counts the sentences that reach time t, so no padding is ever computed.
    """

    def __init__(self, given: Tensor | PackedSequence, input_size: int, batch_first: bool) -> None:
        self._packed = given if isinstance(given, PackedSequence) else None
        self._batch_first = batch_first
        data = given.data if isinstance(given, PackedSequence) else given
        if not isinstance(data, Tensor):
            raise ModelError(f"input must be a tensor or PackedSequence; got {type(data).__name__}")
        if data.dim() not in ((2,) if self._packed else (2, 3)) or data.shape[-1] != input_size:
            raise ModelError(
                f"input must have 2 or 3 axes, the last of size {input_size}; "
                f"got shape {tuple(data.shape)}"
            )
        self.unbatched = not self._packed and data.dim() == 2
        self.batch_sizes: list[int]
        if self._packed:
            self.tokens, self.batch_sizes = data, self._packed.batch_sizes.tolist()
            return
        if self.unbatched:
            data = data[:, None]
        elif batch_first:
            data = data.transpose(0, 1)
        if len(data) == 0:
            raise ModelError("input must hold at least one time step; got none")
        self.tokens, self.batch_sizes = data.flatten(0, 1), [data.shape[1]] * len(data)

    def mirror(self) -> Tensor:
        """Return the order of tokens that reverses every sentence. It is its own inverse."""
        if not self._packed:
            order = torch.arange(len(self.tokens), device=self.tokens.device)
            return order.view(len(self.batch_sizes), self.batch_sizes[0]).flip(0).flatten()
        sizes = np.array(self.batch_sizes)
        starts = np.cumsum(sizes) - sizes
        time = np.repeat(np.arange(len(sizes)), sizes)
        row = np.arange(len(time)) - starts[time]
        lengths = np.bincount(row)
        order = torch.from_numpy(starts[lengths[row] - 1 - time] + row)
        return order.to(self.tokens.device, non_blocking=self.tokens.is_cuda)

    def restore(self, values: Tensor) -> Tensor | PackedSequence:
        """Give (tokens, features) values the form that the input had."""
        if self._packed:
            return PackedSequence(values, *self._packed[1:])
        if self.unbatched:
            return values
        values = values.unflatten(0, (len(self.batch_sizes), self.batch_sizes[0]))
        return values.transpose(0, 1) if self._batch_first else values

    def state_shape(self, rows: int, size: int) -> tuple[int, ...]:
        return (rows, size) if self.unbatched else (rows, self.batch_sizes[0], size)

    def sort_state(self, state: Tensor) -> Tensor:
        """Put the caller's state in packed order, as (cells × directions, batch, hidden)."""
        if self._packed and self._packed.sorted_indices is not None:
            return state.index_select(1, self._packed.sorted_indices)
        return state[:, None] if self.unbatched else state

    def checked_state(self, hx: Tensor, rows: int, size: int, row: str) -> Tensor:
        """Do so for a state like nn.GRU's, having checked its shape. ``row`` says what a row is."""
        shape = self.state_shape(rows, size)
        found = tuple(hx.shape) if isinstance(hx, Tensor) else f"a {type(hx).__name__}"
        if found != shape:
            raise ModelError(f"hx must be a tensor of shape {shape}, a row {row}; got {found}")
        return self.sort_state(hx)

    def restore_state(self, state: Tensor) -> Tensor:
        if self._packed and self._packed.unsorted_indices is not None:
            return state.index_select(1, self._packed.unsorted_indices)
        return state[:, 0] if self.unbatched else state


class RecurrentLayer(nn.Module):
    """A layer that is called like torch's own. Its config follows the attributes in `_settings`."""

    _settings: tuple[str, ...]

    def __init__(self, input_size: int, hidden_size: int, batch_first: bool) -> None:
        super().__init__()
        self.input_size = check_int("input_size", input_size)
        self.hidden_size = self.output_size = check_int("hidden_size", hidden_size)
        self.batch_first = bool(batch_first)

    @property
    def config(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return {
            name: getattr(self, name) for name in ("input_size", "hidden_size", *self._settings)
        }

    def extra_repr(self) -> str:
        """Give the settings that ``print(module)`` shows."""
        return ", ".join(f"{name}={value!r}" for name, value in self.config.items())

    def flatten_parameters(self) -> None:
        """Do nothing; code written for torch's layers calls this."""


class LinearStack(RecurrentLayer):
    """Layers of the form h ← A(x) h + b(x), each reading the outputs of the one below.

    A layer maps (time, batch, features) inputs and a (batch, state_size) state to its outputs and
    its last state. ``span`` is the length of the range in which A's eigenvalues lie.
    """

    _settings: tuple[str, ...] = ("num_layers", "eigenvalues", "batch_first")

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int,
        eigenvalues: Sequence[int],
        batch_first: bool,
    ) -> None:
        super().__init__(input_size, hidden_size, batch_first)
        self.num_layers = checked_depth(num_layers, "num_layers")
        if not isinstance(eigenvalues, Sequence) or tuple(eigenvalues) not in _RANGES:
            raise ModelError(f"eigenvalues must be (0, 1) or (-1, 1); got {eigenvalues!r}")
        self.eigenvalues = (int(eigenvalues[0]), 1)
        self.span = 1 - self.eigenvalues[0]

    def _stack(self, layer: Callable[[int], nn.Module], state_size: int) -> None:
        """Build the layers, each from the size of its input."""
        sizes = [self.input_size] + [self.hidden_size] * (self.num_layers - 1)
        self.layers, self.state_size = nn.ModuleList(map(layer, sizes)), state_size

    def forward(
        self, input: Tensor | PackedSequence, hx: Tensor | None = None
    ) -> tuple[Any, Tensor]:
        """Return ``output, state`` as nn.GRU does. The state is (num_layers, batch, state_size)."""
        layout = PackedBatch(input, self.input_size, self.batch_first)
        # Between the ends of two sentences, a packed batch is an ordinary one.
        runs = [(len(list(steps)), batch) for batch, steps in groupby(layout.batch_sizes)]
        blocks = layout.tokens.split([steps * batch for steps, batch in runs])
        blocks = [block.unflatten(0, run) for block, run in zip(blocks, runs, strict=True)]
        last = []
        for layer, state in zip(self.layers, self._first_state(layout, hx), strict=True):
            for place, (_, batch) in enumerate(runs):
                blocks[place], moved = layer(blocks[place], state[:batch])
                state = torch.cat([moved, state[batch:]])
            last.append(state)
        outputs = torch.cat([block.flatten(0, 1) for block in blocks])
        return layout.restore(outputs), layout.restore_state(torch.stack(last))

    def _first_state(self, layout: PackedBatch, hx: Tensor | None) -> Tensor:
        if hx is not None:
            return layout.checked_state(hx, self.num_layers, self.state_size, "a layer")
        # Under autocast the state keeps the weights' precision, as rounding errors add up.
        weight = next(self.parameters())
        return weight.new_zeros(self.num_layers, layout.batch_sizes[0], self.state_size)


def check_like(weight: Tensor, given: Tensor, name: str) -> None:
    """Refuse a tensor that lacks the weights' device or, unless under autocast, their dtype."""
    if given.device != weight.device or not (
        given.dtype == weight.dtype or torch.is_autocast_enabled(weight.device.type)
    ):
        raise ModelError(
            f"{name} must be {weight.dtype} on {weight.device}, like the weights; "
            f"got {given.dtype} on {given.device}"
        )
