"""Calling a cell as it expects to be called, which is found by trying the usual ways.

A cell's state is a tensor of any shape, real or complex, or a nest of tuples, lists and dicts of
them. A flat real vector stands for it everywhere else.
"""

import copy
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rnnscope_core.borrowing import unwrapped
from rnnscope_core.copies import frozen_copy, untrained_copy
from rnnscope_core.errors import LiegroupError
from rnnscope_core.states import map_parts, named_parts

from .action import CELL_ERRORS, CallableAction, Direction


def parts_of(state: Any) -> list[Any]:
    """Return the arrays of a nest."""
    return list(named_parts(state).values())


def read_state(name: str, state: Any) -> Any:
    """Return the same nest, of tensors."""

    def read(_: str, part: Any) -> Tensor:
        try:
            return part.detach() if isinstance(part, Tensor) else torch.tensor(np.array(part))
        except (TypeError, ValueError, RuntimeError) as error:
            raise LiegroupError(
                f"{name} must be an array of numbers, or a tuple of them; got {part!r:.60}"
            ) from error

    if isinstance(state, Mapping) and not parts_of(state):
        raise LiegroupError(f"{name} must hold numbers; got {state!r:.60}")
    return map_parts(state, read)


def flatten(state: Any, leading: int = 0) -> Tensor:
    """Lay the parts end to end, after ``leading`` axes. A complex number takes two places."""
    parts = [_real(part)[..., None].flatten(leading) for part in parts_of(state)]
    return torch.cat(parts, -1)


def is_flat(state: Any) -> bool:
    """Whether a state, without a batch axis, is its own flat vector."""
    return isinstance(state, Tensor) and state.ndim <= 1 and not state.is_complex()


class Part(NamedTuple):
    """One tensor of a state: its shape without the batch axis, and where that axis goes."""

    shape: tuple[int, ...]
    axis: int
    complex: bool

    @property
    def size(self) -> int:
        return math.prod(self.shape) * (1 + self.complex)

    def build(self, flat: Tensor) -> Tensor:
        values = torch.complex(flat[:, 0::2], flat[:, 1::2]) if self.complex else flat
        return values.reshape(len(flat), *self.shape).movedim(0, self.axis).contiguous()

    def fits(self, values: Any, batch: int) -> bool:
        shape = (*self.shape[: self.axis], batch, *self.shape[self.axis :])
        return isinstance(values, Tensor) and (values.shape, values.is_complex()) == (
            shape,
            self.complex,
        )


@dataclass(frozen=True)
class StateLayout:
    """How a batch of flat states, shaped (batch, n), becomes what a cell takes."""

    nest: Any
    parts: tuple[Part, ...]

    @classmethod
    def of(cls, state: Any, axis: int | None = None) -> "StateLayout":
        """Describe a state whose batch axis is ``axis``. With None it has none, and gets axis 0."""
        parts = []
        for part in parts_of(state):
            shape = tuple(size for place, size in enumerate(part.shape) if place != axis)
            parts.append(Part(shape, axis or 0, part.is_complex()))
        return cls(map_parts(state, lambda *_: np.empty(0)), tuple(parts))

    @classmethod
    def readings(cls, state: Any) -> Iterator["StateLayout"]:
        """Yield what one state may be: a batch of one, a row for each layer, or without a batch."""
        for axis in (0, 1):
            if all(part.shape[axis : axis + 1] == (1,) for part in parts_of(state)):
                yield cls.of(state, axis)
        yield cls.of(state)

    @classmethod
    def between(cls, state: Any, larger: Any) -> "StateLayout":
        """Describe a state, given one of a larger batch."""
        parts: list[Part] = []
        for part, other in zip(parts_of(state), parts_of(larger), strict=True):
            (axis,) = np.flatnonzero(np.not_equal(part.shape, other.shape)).tolist()
            parts += cls.of(part, axis).parts
        return cls(cls.of(state).nest, tuple(parts))

    @property
    def size(self) -> int:
        """The size n of a flat state."""
        return sum(part.size for part in self.parts)

    def build(self, flat: Tensor) -> Any:
        """Return the cell's own form of flat states."""
        pieces = flat.split([part.size for part in self.parts], -1)
        built = map(Part.build, self.parts, pieces)
        return map_parts(self.nest, lambda *_: next(built))

    def fits(self, state: Any, batch: int) -> bool:
        """Whether this is a batch of such states."""
        found = parts_of(state)
        return len(found) == len(self.parts) and all(
            part.fits(values, batch) for part, values in zip(self.parts, found, strict=True)
        )

    def flatten(self, state: Any) -> Tensor:
        """Undo `build`."""
        pairs = zip(self.parts, parts_of(state), strict=True)
        return flatten([values.movedim(part.axis, 0) for part, values in pairs], 1)


def normal(like: Tensor, seed: int, *shape: int) -> Tensor:
    """Draw normal numbers without touching torch's random state."""
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(*shape, generator=generator, device="cpu").to(like)


def describe(state: Any) -> str:
    """Return the shapes in a nest, for a message."""

    def shape(part: Any) -> str:
        if not isinstance(part, Tensor):
            return type(part).__name__
        return f"{'complex ' * part.is_complex()}{tuple(part.shape)}"

    return " and ".join(map(shape, parts_of(state))) or "None"


def _real(values: Tensor) -> Tensor:
    return torch.view_as_real(values.resolve_conj()) if values.is_complex() else values


class _UnclearError(LiegroupError):
    """Either of two results could be the state."""


@dataclass(frozen=True)
class Call:
    """One way of calling. A layer reads sequences along ``time``; for a cell that is None."""

    layout: StateLayout
    time: int | None

    def step(self, cell: Any, words: Tensor, states: Tensor) -> Tensor:
        """Return flat states after one word each."""
        return self.run(cell, words if self.time is None else words.unsqueeze(self.time), states)

    def run(self, cell: Any, inputs: Tensor, states: Tensor) -> Tensor:
        """Return flat states after inputs that are shaped as the cell takes them."""
        state = self.layout.build(states)
        result = cell(inputs, state)
        pair = result if isinstance(result, tuple | list) and len(result) == 2 else ()
        # A layer returns (output, state). A cell returns its state, alone or beside an output.
        options = pair[1:] if self.time is not None else [result, *pair]
        found = [self.layout.flatten(one) for one in options if self.layout.fits(one, len(states))]
        if not all(one.allclose(found[0], 0, 0, True) for one in found[1:]):
            raise _UnclearError(
                "cell(x, h) returns two different things shaped like h, so its new state cannot "
                "be told; return the state alone"
            )
        if not found:
            raise LiegroupError(
                f"cell(x, h) must return one state shaped like h, {describe(state)}; "
                f"got {describe(result)}"
            )
        return found[0]


class CalledAction(CallableAction):
    """A module or a function that must be called, since its own code decides what it computes."""

    def __init__(self, cell: Any) -> None:
        inner = unwrapped(cell)
        super().__init__(self._step, getattr(inner, "__name__", type(inner).__name__))
        self.cell = cell
        self.call: Call | None = None
        weights = cell.parameters() if isinstance(cell, nn.Module) else ()
        for weight in weights:
            if weight.is_floating_point() or weight.is_complex():
                self.dtype, self.device = weight.dtype.to_real(), weight.device
                break
        if isinstance(size := getattr(cell, "input_size", None), int):
            self.input_size = size
            if isinstance(size := getattr(cell, "state_size", None), int):
                self.state_size = size

    def _step(self, words: Tensor, states: Tensor) -> Tensor:
        if self.call is None:
            return self.cell(words, states)
        if self.direction is None:
            return self.call.step(self.cell, words, states)
        places = torch.tensor(self.direction.places, device=states.device)
        whole = states.new_zeros(len(states), self.direction.size).index_copy(1, places, states)
        return self.call.step(self.cell, words, whole)[:, places]

    def untrained(self, seed: int = 0) -> "CalledAction | None":
        if self.dtype is None:
            return None
        twin = copy.copy(self)
        twin.cell = frozen_copy(untrained_copy(self.cell, seed)).to(self.device)
        twin._cell = twin._step
        return twin


def find_call(action: CalledAction, word: Tensor, state: Any) -> Call | None:
    """Return the first way of calling that gives back a state like the one that went in.

    None leaves a plain ``cell(x, h)`` on flat states, whose faults are reported where it is used.
    """
    failures, mixing = [], []
    for call in _calls(action, word, state):
        sizes = {size for part in call.layout.parts for size in part.shape} | {len(word)}
        batch = min(set(range(3, len(sizes) + 4)) - sizes)  # No other axis can pass for it.
        states = word.new_full((batch, call.layout.size), call.layout.size**-0.5)
        words = word.repeat(batch, 1)
        others = torch.cat([words[:1], normal(word, 0, batch - 1, len(word))])
        try:
            first, again = (call.step(action.cell, x, states.clone())[0] for x in (words, others))
        except (LiegroupError, *CELL_ERRORS) as error:
            failures.append(error)
        else:
            if torch.allclose(first, again, rtol=1e-4, atol=1e-6, equal_nan=True):
                return call
            mixing.append(call)  # Most likely it took the batch for a sequence.
    if failures and isinstance(failures[0], _UnclearError):
        raise failures[0]
    if mixing:
        return mixing[0]
    known = hasattr(action.cell, "batch_first") or isinstance(action.cell, nn.RNNCellBase)
    if failures and (known or not (state is None or is_flat(state))):
        raise LiegroupError(
            f"a cell must take words of size {len(word)} and a batch of states, and return such "
            f"states; {action.description} raised: {failures[0]}"
        ) from failures[0]
    return None


def _calls(action: CalledAction, word: Tensor, state: Any) -> Iterator[Call]:
    cell = unwrapped(action.cell)
    times: list[int | None] = [time for time in (1, 0) if _is_layer(action.cell, word, time)]
    times = times or [None, 1, 0]
    if hasattr(cell, "batch_first"):
        times = [int(cell.batch_first)] + [None] * (not isinstance(cell, nn.RNNBase))
    if isinstance(cell, nn.RNNBase | nn.RNNCellBase):
        yield Call(_torch_layout(cell), times[0])
    size = action.state_size if state is None else len(flatten(state))
    for time in times:
        if state is not None and not is_flat(state):
            yield from (Call(layout, time) for layout in StateLayout.readings(state))
        if size and time is None and not _is_complex(state):
            yield Call(StateLayout.of(torch.empty(size)), time)
        if isinstance(cell, nn.Module):
            yield from (Call(layout, time) for layout in _own_layouts(action.cell, word, time))
        if state is not None and is_flat(state) and time is not None:
            yield Call(StateLayout.of(state), time)


def _is_layer(cell: Any, word: Tensor, time: int) -> bool:
    """Whether it starts by itself, and returns outputs that grow along ``time`` beside a state."""
    with suppress(*CELL_ERRORS):
        inputs = (word.repeat(2, length, 1).transpose(0, 1 - time) for length in (3, 4))
        (output, state), (longer, later) = (cell(one, None) for one in inputs)
        return longer.shape != output.shape and describe(state) == describe(later)
    return False


def _is_complex(state: Any) -> bool:
    return state is not None and any(part.complex for part in StateLayout.of(state).parts)


def _torch_layout(module: nn.RNNBase | nn.RNNCellBase) -> StateLayout:
    widths = [getattr(module, "proj_size", 0) or module.hidden_size]
    if isinstance(module, nn.LSTM | nn.LSTMCell):
        widths.append(module.hidden_size)
    rows = []
    if isinstance(module, nn.RNNBase):
        rows = [module.num_layers * (1 + module.bidirectional)]
    parts = tuple(torch.empty(*rows, 1, width) for width in widths)
    return StateLayout.of(parts if len(parts) > 1 else parts[0], len(rows))


def _own_layouts(module: nn.Module, word: Tensor, time: int | None) -> list[StateLayout]:
    """Read the state's form off a module that makes its own start when it is given None."""
    layouts = []
    with suppress(*CELL_ERRORS):
        batches = (word.repeat(batch, 1) for batch in (2, 3))
        small, large = (module(x if time is None else x.unsqueeze(time), None) for x in batches)
        if time is None:
            layouts.append(StateLayout.between(small, large))
        if isinstance(small, tuple | list):
            layouts.append(StateLayout.between(small[-1], large[-1]))
    return layouts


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
