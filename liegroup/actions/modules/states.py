"""A state as a cell takes it, and the flat real vector that stands for it.

A state is a tensor of any shape, real or complex, or a nest of tuples, lists and dicts of them.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rnnscope_core.states import map_parts, named_parts

from ...errors import LiegroupError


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
class Layout:
    """How a batch of flat states, shaped (batch, n), becomes what a cell takes."""

    nest: Any
    parts: tuple[Part, ...]

    @classmethod
    def of(cls, state: Any, axis: int | None = None) -> "Layout":
        """Describe a state whose batch axis is ``axis``. With None it has none, and gets axis 0."""
        parts = []
        for part in parts_of(state):
            shape = tuple(size for place, size in enumerate(part.shape) if place != axis)
            parts.append(Part(shape, axis or 0, part.is_complex()))
        return cls(map_parts(state, lambda *_: np.empty(0)), tuple(parts))

    @classmethod
    def readings(cls, state: Any) -> Iterator["Layout"]:
        """Yield what one state may be: a batch of one, a row for each layer, or without a batch."""
        for axis in (0, 1):
            if all(part.shape[axis : axis + 1] == (1,) for part in parts_of(state)):
                yield cls.of(state, axis)
        yield cls.of(state)

    @classmethod
    def between(cls, state: Any, larger: Any) -> "Layout":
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
