"""What the recurrent layers share: torch's calling convention, and stacks of linear cells."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from ._limits import checked_depth
from .errors import ModelError, check_int

_RANGES = ((0, 1), (-1, 1))
_TRACERS = torch._C._TorchDispatchModeKey.FAKE, torch._C._TorchDispatchModeKey.PROXY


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
        self.unbatched, self._shape = not self._packed and data.dim() == 2, data.shape[:-1]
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

    def checked_resets(self, resets: Tensor | PackedSequence) -> Tensor:
        """Return a mask with an entry for each word, in the order of ``tokens``."""
        form = "a PackedSequence packed like the input" if self._packed else "a tensor"
        if not isinstance(resets, PackedSequence if self._packed else Tensor):
            raise ModelError(f"resets must be {form}; got a {type(resets).__name__}")
        marks = resets.data if isinstance(resets, PackedSequence) else resets
        wanted = torch.bool, tuple(self._shape), self.tokens.device
        if (found := (marks.dtype, tuple(marks.shape), marks.device)) != wanted:
            rule = "resets must be {} of shape {} on {}, an entry a word; got {} of shape {} on {}"
            raise ModelError(rule.format(*wanted, *found))
        if self._packed and _packing(resets) != _packing(self._packed):
            raise ModelError(f"resets must be {form}; got other lengths, or another order")
        return (marks.T if self._batch_first and marks.dim() == 2 else marks).flatten()

    def restore_state(self, state: Tensor) -> Tensor:
        if self._packed and self._packed.unsorted_indices is not None:
            return state.index_select(1, self._packed.unsorted_indices)
        return state[:, 0] if self.unbatched else state


def _packing(packed: Any) -> tuple[list[int], list[int]]:
    sizes, order = packed.batch_sizes.tolist(), packed.sorted_indices
    return sizes, list(range(sizes[0])) if order is None else order.tolist()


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
    its last state. It also gets a (time, batch) mask of resets or None, and ``parallel``.
    ``span`` is the length of the range in which A's eigenvalues lie.
    """

    parallel: bool | None = None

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
        self,
        input: Tensor | PackedSequence,
        hx: Tensor | None = None,
        *,
        resets: Tensor | PackedSequence | None = None,
    ) -> tuple[Any, Tensor]:
        """Return ``output, state`` as nn.GRU does. The state is (num_layers, batch, state_size).

        ``resets`` is a boolean mask, laid out like the input without its last axis. Where it is
        true a new document begins, so that word is read from the zero state.
        """
        layout = PackedBatch(input, self.input_size, self.batch_first)
        # Between the ends of two sentences, a packed batch is an ordinary one.
        runs = [(len(list(steps)), batch) for batch, steps in groupby(layout.batch_sizes)]

        def cut(tokens: Tensor) -> list[Tensor]:
            parts = tokens.split([time * batch for time, batch in runs]) if runs[1:] else [tokens]
            return [part.unflatten(0, run) for part, run in zip(parts, runs, strict=True)]

        blocks, last = cut(layout.tokens), []
        marks = [None] * len(runs) if resets is None else cut(layout.checked_resets(resets))
        first = self._first_state(layout, hx)
        parallel = self.parallel if runs_eagerly() and first.is_floating_point() else False
        for layer, state in zip(self.layers, first, strict=True):
            for place, (_, batch) in enumerate(runs):
                start = state[:batch] if place else state
                blocks[place], moved = layer(blocks[place], start, marks[place], parallel)
                state = torch.cat([moved, state[batch:]]) if place else moved
            last.append(state)
        with without_autocast(first.device):  # A CPU's autocast refuses the other half type.
            outputs = torch.cat([block.flatten(0, 1) for block in blocks])
        return layout.restore(outputs), layout.restore_state(torch.stack(last))

    def _first_state(self, layout: PackedBatch, hx: Tensor | None) -> Tensor:
        *_, weight = self.layers[0].parameters()  # This is of a linear map that reads the input.
        check_like(weight, layout.tokens, "input")
        if hx is None:
            return widen(weight.new_zeros(self.num_layers, layout.batch_sizes[0], self.state_size))
        hx = layout.checked_state(hx, self.num_layers, self.state_size, "a layer")
        return widen_state(weight, hx)


def runs_eagerly() -> bool:
    """Tell whether operators just run: not traced, compiled, or under torch.func or tangents."""
    return not (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or torch._C._are_functorch_transforms_active()
        or torch.autograd.forward_ad._current_level >= 0
        or any(map(torch._C._get_dispatch_mode, _TRACERS))
    )


def widen(values: Tensor) -> Tensor:
    """Take half precision to float32. A recurrence needs it, as its rounding errors add up."""
    return values.float() if values.dtype in (torch.float16, torch.bfloat16) else values


def widen_state(weight: Tensor, hx: Tensor) -> Tensor:
    """Return the caller's state in the precision of a recurrence with these weights."""
    dtype = torch.promote_types(weight.dtype, torch.float32)
    if hx.dtype != dtype or hx.device != weight.device:
        check_like(weight, hx, "hx")
    return hx.to(dtype)


def without_autocast(device: torch.device) -> AbstractContextManager[Any]:
    """Keep matrix products in their operands' dtype for a block."""
    return torch.autocast(device.type, enabled=False) if _autocasts(device) else nullcontext()


def _autocasts(device: torch.device) -> bool:
    return torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)


def check_like(weight: Tensor, given: Tensor, name: str) -> None:
    """Refuse a tensor that lacks the weights' device or, unless under autocast, their dtype."""
    if given.device != weight.device or not (
        given.dtype == weight.dtype or _autocasts(weight.device)
    ):
        raise ModelError(
            f"{name} must be {weight.dtype} on {weight.device}, like the weights; "
            f"got {given.dtype} on {given.device}"
        )
