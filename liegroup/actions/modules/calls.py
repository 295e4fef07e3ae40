"""Calling a cell as it expects to be called, which is found by trying the usual ways."""

import copy
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from rnnscope_core.borrowing import unwrapped
from rnnscope_core.copies import frozen_copy, untrained_copy

from ...errors import LiegroupError
from ..action import CELL_ERRORS, CallableAction
from .states import Layout, describe, flatten, is_flat, normal


class _UnclearError(LiegroupError):
    """Either of two results could be the state."""


@dataclass(frozen=True)
class Call:
    """One way of calling. A layer reads sequences along ``time``; for a cell that is None."""

    layout: Layout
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
            yield from (Call(layout, time) for layout in Layout.readings(state))
        if size and time is None and not _is_complex(state):
            yield Call(Layout.of(torch.empty(size)), time)
        if isinstance(cell, nn.Module):
            yield from (Call(layout, time) for layout in _own_layouts(action.cell, word, time))
        if state is not None and is_flat(state) and time is not None:
            yield Call(Layout.of(state), time)


def _is_layer(cell: Any, word: Tensor, time: int) -> bool:
    """Whether it starts by itself, and returns outputs that grow along ``time`` beside a state."""
    with suppress(*CELL_ERRORS):
        inputs = (word.repeat(2, length, 1).transpose(0, 1 - time) for length in (3, 4))
        (output, state), (longer, later) = (cell(one, None) for one in inputs)
        return longer.shape != output.shape and describe(state) == describe(later)
    return False


def _is_complex(state: Any) -> bool:
    return state is not None and any(part.complex for part in Layout.of(state).parts)


def _torch_layout(module: nn.RNNBase | nn.RNNCellBase) -> Layout:
    widths = [getattr(module, "proj_size", 0) or module.hidden_size]
    if isinstance(module, nn.LSTM | nn.LSTMCell):
        widths.append(module.hidden_size)
    rows = []
    if isinstance(module, nn.RNNBase):
        rows = [module.num_layers * (1 + module.bidirectional)]
    parts = tuple(torch.empty(*rows, 1, width) for width in widths)
    return Layout.of(parts if len(parts) > 1 else parts[0], len(rows))


def _own_layouts(module: nn.Module, word: Tensor, time: int | None) -> list[Layout]:
    """Read the state's form off a module that makes its own start when it is given None."""
    layouts = []
    with suppress(*CELL_ERRORS):
        batches = (word.repeat(batch, 1) for batch in (2, 3))
        small, large = (module(x if time is None else x.unsqueeze(time), None) for x in batches)
        if time is None:
            layouts.append(Layout.between(small, large))
        if isinstance(small, tuple | list):
            layouts.append(Layout.between(small[-1], large[-1]))
    return layouts
