"""A model's state: a tensor, a nest of tuples, lists and dicts of them, or a cache."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, is_dataclass, replace
from numbers import Number
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
from torch import Tensor

Nest: TypeAlias = Tensor | Sequence["Nest"] | Mapping[str, "Nest"]
"""A state in the model's own form. A cache counts as the dict of its attributes."""
NestLike = Tensor | np.ndarray | Sequence | Mapping
FirstState = NestLike | Callable[..., Nest]


def map_parts(state: Any, change: Callable[[str, Any], Any], name: str = "state") -> Any:
    """Rebuild a nest from ``change(name, part)``. A dict's parts go in the order of its keys.

    A list of numbers is one part, and None is no part.
    """
    if isinstance(state, Mapping):
        return {key: map_parts(state[key], change, f"{name}.{key}") for key in sorted(state)}
    if isinstance(state, tuple | list) and not _only_numbers(state):
        parts = [map_parts(part, change, f"{name}.{at}") for at, part in enumerate(state)]
        return getattr(state, "_make", type(state))(parts)
    if _is_record(state):
        record = copy.copy(state)
        vars(record).update(map_parts(vars(state), change, name))
        return record
    return None if state is None else change(name, state)


def named_parts(state: object) -> dict[str, Any]:
    """Return the parts of a nest by name, as ``state.0`` and ``state.1`` for an LSTM's h and c."""
    parts: dict[str, Any] = {}
    map_parts(state, parts.setdefault)
    return parts


def batch_axes(state: object, wider: object) -> dict[str, int]:
    """Return the batch axis of each tensor that has one, given the state of a wider batch."""
    others = named_parts(wider)
    return {
        name: axis
        for name, part in named_parts(state).items()
        if isinstance(part, Tensor)
        for axis in range(part.ndim)
        if part.shape[axis] != others[name].shape[axis]
    }


@dataclass(frozen=True)
class State:
    """What a model remembers of a batch of sequences, after ``length`` ids of each.

    ``value`` is in the model's own form, and ``axes`` gives the batch axis of its parts. Running
    the model on from a state leaves that state as it is.
    """

    value: Nest | None
    axes: Mapping[str, int]
    length: int

    @property
    def parts(self) -> dict[str, Tensor]:
        """Its tensors by name, each with the batch first."""
        found = named_parts(self.value)
        return {name: found[name].movedim(axis, 0) for name, axis in self.axes.items()}

    def with_parts(self, parts: Mapping[str, Tensor]) -> "State":
        """Return a copy in which some of the `parts` are replaced."""

        def choose(name: str, part: object) -> object:
            if name in parts:
                return parts[name].movedim(0, self.axes[name]).contiguous()
            return part.clone() if isinstance(part, Tensor) else copy.copy(part)

        return replace(self, value=map_parts(self.value, choose))

    def select(self, rows: Tensor) -> "State":
        """Return the state of some rows of the batch, which may repeat."""
        return self.with_parts({name: part[rows] for name, part in self.parts.items()})


def _only_numbers(values: object) -> bool:
    if isinstance(values, tuple | list):
        return all(map(_only_numbers, values))
    return isinstance(values, Number | str)


def _is_record(value: object) -> bool:
    is_cache = "cache" in f"{type(value).__module__}.{type(value).__name__}".lower()
    known = is_cache or is_dataclass(value) or isinstance(value, SimpleNamespace)
    return known and hasattr(value, "__dict__") and not callable(value)
