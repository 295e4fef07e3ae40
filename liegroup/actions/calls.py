"""Calling a cell as it expects to be called, which is found by trying the usual ways."""

import copy
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import torch
from torch import Tensor, nn

from rnnscope_core.borrowing import unwrapped
from rnnscope_core.copies import frozen_copy, untrained_copy
from rnnscope_core.errors import LiegroupError
from rnnscope_core.precision import distance, without_tf32
from rnnscope_core.states import State, batch_axes, map_parts, named_parts

from .action import Action, Cell, Direction, Nest, flatten, is_flat, parts_of

# What a cell raises when it is called in a way that it does not expect.
CELL_ERRORS = (RuntimeError, TypeError, LookupError, ValueError, AssertionError, AttributeError)


def normal(like: Tensor, seed: int, *shape: int) -> Tensor:
    """Draw normal numbers without touching torch's random state."""
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(*shape, generator=generator, device="cpu").to(like)


def describe(state: object) -> str:
    """Return the shapes in a nest, for a message."""

    def shape(part: object) -> str:
        if not isinstance(part, Tensor):
            return type(part).__name__
        return f"{'complex ' * part.is_complex()}{tuple(part.shape)}"

    return " and ".join(map(shape, parts_of(state))) or "None"


class _UnclearError(LiegroupError):
    """Either of two results could be the state."""


@dataclass(frozen=True)
class Call:
    """One way of calling: with states like ``example``, and with sequences along ``time``.

    For a cell, which takes one word and no sequence, ``time`` is None.
    """

    example: State
    time: int | None

    @cached_property
    def parts(self) -> dict[str, Tensor]:
        """The tensors of one state, without the batch axis."""
        return {name: part[0] for name, part in self.example.parts.items()}

    @cached_property
    def sizes(self) -> list[int]:
        """How many places each part takes in a flat state."""
        return [len(flatten(part)) for part in self.parts.values()]

    def step(self, cell: Cell, words: Tensor, states: Tensor) -> Tensor:
        """Return flat states after one word each."""
        return self.run(cell, words if self.time is None else words.unsqueeze(self.time), states)

    def run(self, cell: Cell, inputs: Tensor, states: Tensor) -> Tensor:
        """Return flat states after inputs that are shaped as the cell takes them."""
        state = self._unflatten(states)
        form = describe(state)
        result = cell(inputs, state)
        pair = result if isinstance(result, tuple | list) and len(result) == 2 else ()
        # A layer returns (output, state). A cell returns its state, alone or beside an output.
        options = pair[1:] if self.time is not None else [result, *pair]
        found = [self._flatten(one) for one in options if describe(one) == form]
        if not all(one.allclose(found[0], 0, 0, True) for one in found[1:]):
            raise _UnclearError(
                "cell(x, h) returns two different things shaped like h, so its new state cannot "
                "be told; return the state alone"
            )
        if not found:
            raise LiegroupError(
                f"cell(x, h) must return one state shaped like h, {form}; got {describe(result)}"
            )
        return found[0]

    def _unflatten(self, states: Tensor) -> Nest:
        parts = {}
        for (name, like), flat in zip(self.parts.items(), states.split(self.sizes, 1), strict=True):
            values = torch.complex(flat[:, 0::2], flat[:, 1::2]) if like.is_complex() else flat
            parts[name] = values.reshape(len(states), *like.shape)
        return cast(Nest, self.example.with_parts(parts).value)

    def _flatten(self, state: Nest) -> Tensor:
        pairs = zip(parts_of(state), self.example.axes.values(), strict=True)
        return flatten([part.movedim(axis, 0) for part, axis in pairs], 1)


class CalledAction(Action):
    """A module or a function that must be called, since its own code decides what it computes."""

    def __init__(self, cell: Cell) -> None:
        inner = unwrapped(cell)
        self.description = getattr(inner, "__name__", type(inner).__name__)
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

    def __call__(self, words: Tensor, states: Tensor) -> Tensor:
        leading = torch.broadcast_tensors(words[..., 0], states[..., 0])[0].shape
        words = words.expand(*leading, -1).reshape(-1, words.shape[-1])
        # The copy protects the solver's states from a cell that writes in place.
        states = states.expand(*leading, -1).reshape(-1, states.shape[-1]).clone()
        with without_tf32():
            moved = self._step(words, states)
        if not isinstance(moved, Tensor) or moved.shape != states.shape:
            got = tuple(moved.shape) if isinstance(moved, Tensor) else type(moved).__name__
            raise LiegroupError(
                f"cell(x, h) must return one tensor shaped like h, {tuple(states.shape)}; got {got}"
            )
        if moved.is_complex():
            raise LiegroupError("a cell that returns complex states needs a complex initial_state")
        return moved.reshape(*leading, states.shape[-1])

    def _step(self, words: Tensor, states: Tensor) -> Tensor:
        if self.call is None:
            return self.cell(words, states)
        if self.direction is None:
            return self.call.step(self.cell, words, states)
        places = torch.tensor(self.direction.places, device=states.device)
        whole = states.new_zeros(len(states), self.direction.size).index_copy(1, places, states)
        return self.call.step(self.cell, words, whole)[:, places]

    def untrained(self, seed: int = 0) -> "CalledAction | None":
        if self.dtype is None or not isinstance(self.cell, nn.Module):
            return None
        twin = copy.copy(self)
        twin.cell = frozen_copy(untrained_copy(self.cell, seed)).to(self.device)
        return twin


def find_call(action: CalledAction, word: Tensor, state: Nest | None) -> Call | None:
    """Return the first way of calling that gives back a state like the one that went in.

    None leaves a plain ``cell(x, h)`` on flat states, whose faults are reported where it is used.
    """
    failures, mixing = [], []
    for call in _calls(action, word, state):
        sizes = {size for part in call.parts.values() for size in part.shape} | {len(word)}
        batch = min(set(range(3, len(sizes) + 4)) - sizes)  # No other axis can pass for it.
        states = word.new_full((batch, sum(call.sizes)), sum(call.sizes) ** -0.5)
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


def _calls(action: CalledAction, word: Tensor, state: Nest | None) -> Iterator[Call]:
    cell = unwrapped(action.cell)
    times: list[int | None] = [time for time in (1, 0) if _is_layer(action.cell, word, time)]
    times = times or [None, 1, 0]
    if hasattr(cell, "batch_first"):
        times = [int(cell.batch_first)] + [None] * (not isinstance(cell, nn.RNNBase))
    if isinstance(cell, nn.RNNBase | nn.RNNCellBase):
        yield Call(_torch_state(cell), times[0])
    size = action.state_size if state is None else len(flatten(state))
    for time in times:
        if state is not None and not is_flat(state):
            for axis in (0, 1):  # It may be a batch of one, with or without a row for each layer.
                if all(part.shape[axis : axis + 1] == (1,) for part in parts_of(state)):
                    yield Call(_with_axis(state, axis), time)
            yield Call(_batch_of_one(state), time)
        if size and time is None and not any(part.is_complex() for part in parts_of(state)):
            yield Call(_batch_of_one(torch.empty(size)), time)
        if isinstance(cell, nn.Module):
            yield from (Call(own, time) for own in _own_states(action.cell, word, time))
        if state is not None and is_flat(state) and time is not None:
            yield Call(_batch_of_one(state), time)


def _is_layer(cell: Cell, word: Tensor, time: int) -> bool:
    """Whether it starts by itself, and returns outputs that grow along ``time`` beside a state."""
    with suppress(*CELL_ERRORS):
        inputs = (word.repeat(2, length, 1).transpose(0, 1 - time) for length in (3, 4))
        (output, state), (longer, later) = (cell(one, None) for one in inputs)
        return longer.shape != output.shape and describe(state) == describe(later)
    return False


def _with_axis(state: Nest, axis: int) -> State:
    return State(state, dict.fromkeys(named_parts(state), axis), length=0)


def _batch_of_one(state: Nest) -> State:
    return _with_axis(map_parts(state, lambda _, part: part[None]), 0)


def _torch_state(module: nn.RNNBase | nn.RNNCellBase) -> State:
    rows = []
    if isinstance(module, nn.RNNBase):
        rows = [module.num_layers * (1 + module.bidirectional)]
    hidden = torch.empty(*rows, 1, getattr(module, "proj_size", 0) or module.hidden_size)
    memory = torch.empty(*rows, 1, module.hidden_size)
    has_memory = isinstance(module, nn.LSTM | nn.LSTMCell)
    return _with_axis((hidden, memory) if has_memory else hidden, len(rows))


def _own_states(module: Cell, word: Tensor, time: int | None) -> Iterator[State]:
    """Read the state's form off a module that makes its own start when it is given None."""
    with suppress(*CELL_ERRORS):
        batches = (word.repeat(batch, 1) for batch in (2, 3))
        small, large = (module(x if time is None else x.unsqueeze(time), None) for x in batches)
        pairs = [(small, large)] if time is None else []
        if isinstance(small, tuple | list):
            pairs.append((small[-1], large[-1]))
        for state, wider in pairs:
            axes = batch_axes(state, wider)
            if len(axes) < len(parts_of(state)):
                return  # A part without a batch axis has no place in a flat state.
            yield State(state, axes, length=0)


def one_direction(action: CalledAction, word: Tensor, backward: bool) -> Direction:
    """Find the layers that read one way only. The state has torch's rows: layer, then direction."""
    call = action.call
    if call is None or any(not part.ndim or len(part) % 2 for part in call.parts.values()):
        raise LiegroupError(
            "a bidirectional module's state must have a row for each layer and direction, as "
            f"torch's has; that of {action.description} does not"
        )
    size = sum(call.sizes)
    pieces = zip(torch.arange(size).split(call.sizes), call.parts.values(), strict=True)
    rows = torch.cat([piece.view(len(part) // 2, 2, -1) for piece, part in pieces], -1)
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
    words, start = normal(word, 0, 3, 5, len(word)), normal(word, 1, 5, sum(call.sizes)) / 2
    places = list(direction.places if direction else range(sum(call.sizes)))
    try:
        whole = call.run(action.cell, words.transpose(0, call.time).clone(), start.clone())
    except CELL_ERRORS:  # It takes one word a call, so there is nothing to disagree with.
        return
    whole = whole[:, places]
    states = start[:, places]
    for step in words.flip(0) if action.backward else words:
        states = action(step, states)
    if distance(states, whole) > 1e-3:
        raise LiegroupError(
            f"a layer must read one word at a time, and keep all that it remembers in the state "
            f"that it takes and returns; {action.description} ends elsewhere when it reads a "
            "sentence whole. Does it ignore its state, read both ways, or keep its dropout on?"
        )
