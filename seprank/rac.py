"""The weights of one recurrent arithmetic circuit."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from .errors import SeprankError


@dataclass(frozen=True, eq=False)
class RAC:
    """A bias-free recurrent arithmetic circuit of any depth.

    >>> network = RAC(recurrent=[[[1, 0], [1, 1]]], input=[[[1, 2], [3, 4]]],
    ...               initial=[[1, 1]], output=[1, -1])
    >>> network([[1, 0], [0, 1]])
    -26

    Layer l updates as h[t,l] = (W_l h[t−1,l]) ⊙ (U_l h[t,l−1]), where h[t,0] is word t, and the
    output is v·h[n,L]. Arrays, nested lists and torch tensors are copied. Floats are kept as
    float64, and integers and fractions as exact Python numbers.

    Parameters
    ----------
    recurrent
        W_l for each layer, (width, width).
    input
        U_l for each layer: (width, dim) for the first, and (width, width) above it.
    initial
        h[0,l] for each layer, (width,).
    output
        v, (width,).
    """

    recurrent: Sequence[Any]
    input: Sequence[Any]
    initial: Sequence[Any]
    output: Any

    def __post_init__(self) -> None:
        for name in ("recurrent", "input", "initial"):
            layers = getattr(self, name)
            if not hasattr(layers, "__iter__"):
                raise SeprankError(f"{name} must hold one array for each layer; got {layers!r}")
            object.__setattr__(self, name, tuple(_numbers(name, layer) for layer in layers))
        object.__setattr__(self, "output", _numbers("output", self.output))
        self._check_shapes()

    @property
    def width(self) -> int:
        """R, the size of each layer's state."""
        return len(self.output)

    @property
    def depth(self) -> int:
        """L, the number of layers."""
        return len(self.recurrent)

    @property
    def dim(self) -> int:
        """m, the size of a word vector."""
        return self.input[0].shape[1]

    def __call__(self, words: Any) -> Any:
        """Return the outputs for word vectors (..., length, dim), exact if all entries are."""
        vectors = _numbers("words", words)
        if vectors.ndim < 2 or vectors.shape[-1] != self.dim or vectors.shape[-2] == 0:
            raise SeprankError(
                f"words must have shape (..., length, {self.dim}); got {vectors.shape}"
            )
        weights = (*self.recurrent, *self.input, *self.initial, self.output)
        if vectors.dtype == object and all(array.dtype != object for array in weights):
            vectors = vectors.astype(np.float64)
        states = list(self.initial)
        for below in np.moveaxis(vectors, -2, 0):
            for layer, state in enumerate(states):
                below = (state @ self.recurrent[layer].T) * (below @ self.input[layer].T)
                states[layer] = below
        return states[-1] @ self.output

    def __repr__(self) -> str:
        return f"RAC(width={self.width}, depth={self.depth}, dim={self.dim})"

    def _check_shapes(self) -> None:
        counts = (len(self.recurrent), len(self.input), len(self.initial))
        if len(set(counts)) != 1 or not self.recurrent:
            raise SeprankError(
                f"recurrent, input and initial must hold one array for each layer; got {counts}"
            )
        if self.output.ndim != 1 or self.input[0].ndim != 2 or 0 in self.input[0].shape:
            raise SeprankError(
                "output must have shape (width,) and the first input (width, dim); "
                f"got {self.output.shape} and {self.input[0].shape}"
            )
        for layer in range(self.depth):
            for name, shape in (
                ("recurrent", (self.width, self.width)),
                ("input", (self.width, self.width if layer else self.dim)),
                ("initial", (self.width,)),
            ):
                found = getattr(self, name)[layer].shape
                if found != shape:
                    raise SeprankError(f"{name}[{layer}] must have shape {shape}; got {found}")


def _numbers(name: str, values: Any) -> np.ndarray:
    """Copy ``values`` into a read-only array without rounding any of them."""
    if hasattr(values, "detach"):  # A torch tensor; NumPy has no bfloat16.
        values = values.detach().cpu()
        values = (values.double() if values.is_floating_point() else values).numpy()
    if isinstance(values, np.ndarray) and values.dtype in (np.float16, np.float32, np.float64):
        array = values.astype(np.float64)
        if not np.isfinite(array).all():
            raise SeprankError(f"{name} must be finite; got NaN or infinity")
    else:
        given = np.array(values, dtype=object)
        entries = [_number(name, entry) for entry in given.flat]
        floats = all(isinstance(entry, float) for entry in entries)
        array = np.array(entries, dtype=np.float64 if floats else object).reshape(given.shape)
    array.flags.writeable = False
    return array


def _number(name: str, entry: object) -> int | float | Fraction:
    if isinstance(entry, numbers.Integral):
        return int(entry)
    if isinstance(entry, numbers.Rational):
        return Fraction(int(entry.numerator), int(entry.denominator))
    if isinstance(entry, float | np.float16 | np.float32) and np.isfinite(entry):
        return float(entry)
    raise SeprankError(
        f"{name} must be a regular array of finite floats, integers or fractions; got {entry!r:.60}"
    )
