"""Laying a tensor out as a matrix, and back."""

import math
import numbers
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import SeprankError, check_int
from .chains import multiply_out, read_chain, read_dense
from .entries import Entries, TensorLike, as_array, check_size, is_instance


@dataclass(frozen=True)
class Partition:
    """A tensor's axes, parted into rows and columns, with the sizes of those on each side."""

    rows: tuple[int, ...]
    columns: tuple[int, ...]
    left_shape: tuple[int, ...]
    right_shape: tuple[int, ...]

    @classmethod
    def of(cls, shape: Sequence[int], rows: Iterable[int]) -> "Partition":
        """Check a caller's choice of rows."""
        try:
            listed = list(rows.tolist() if hasattr(rows, "tolist") else rows)
        except TypeError:
            raise SeprankError(
                f"rows must list the axes on the left side, as (0, 1) or range(2); got {rows!r}"
            ) from None
        for axis in listed:
            if isinstance(axis, bool) or not isinstance(axis, numbers.Integral):
                raise SeprankError(f"each axis in rows must be an integer; got {axis!r}")
            if not 0 <= int(axis) < len(shape):
                raise SeprankError(
                    f"axis {axis} in rows is out of range: the tensor has {len(shape)} axes, "
                    "counted from 0"
                )
        chosen = set(listed)
        if len(chosen) < len(listed):
            raise SeprankError(f"no axis may be repeated in rows; got {tuple(listed)}")
        ordered = tuple(map(int, sorted(listed) if isinstance(rows, Set) else listed))
        others = tuple(axis for axis in range(len(shape)) if axis not in chosen)
        left, right = (tuple(shape[axis] for axis in side) for side in (ordered, others))
        return cls(ordered, others, left, right)

    @property
    def matrix_shape(self) -> tuple[int, int]:
        return math.prod(self.left_shape), math.prod(self.right_shape)

    def unfold(self, array: Any) -> Any:
        return _permuted(array, self.rows + self.columns).reshape(self.matrix_shape)

    def fold(self, matrix: Any) -> Any:
        order = tuple(np.argsort(self.rows + self.columns).tolist())
        return _permuted(matrix.reshape(self.left_shape + self.right_shape), order)


def matricize(tensor: TensorLike, rows: Iterable[int]) -> Any:
    """Lay a tensor out as a matrix, with the axes in ``rows`` on the left (Definition 1).

    >>> matricize(np.arange(8).reshape(2, 2, 2), rows=(0,))
    array([[0, 1, 2, 3],
           [4, 5, 6, 7]])

    Both sides are row-major: the rows run over ``rows`` in the order given, and the columns over
    the other axes in increasing order. A torch tensor stays one, with its device and gradient;
    anything else gives a NumPy array, which may share the input's memory.

    A tensor is a NumPy array, nested lists, a torch tensor, a sympy or mpmath matrix, or tensorly's
    ``TTTensor`` or ``CPTensor``. tensorly's backend may be anything, and is left as it was.
    """
    chain = read_chain(tensor)
    array = _as_it_is(tensor) if chain is None else multiply_out(chain).values
    return Partition.of(array.shape, rows).unfold(array)


def unmatricize(matrix: TensorLike, rows: Iterable[int], shape: Sequence[int]) -> Any:
    """Undo `matricize`, giving back the tensor of that ``shape``.

    >>> unmatricize([[0, 2], [1, 3]], rows=(1,), shape=(2, 2)).tolist()
    [[0, 1], [2, 3]]
    """
    array = _as_it_is(matrix)
    if not np.iterable(shape):
        raise SeprankError(f"shape must list the size of each axis; got {shape!r}")
    shape = tuple(check_int("each size in shape", size) for size in shape)
    partition = Partition.of(shape, rows)
    if tuple(array.shape) != partition.matrix_shape:
        raise SeprankError(
            f"shape {shape} with rows {partition.rows} matricizes to "
            f"{partition.matrix_shape}; got a matrix of shape {tuple(array.shape)}"
        )
    return partition.fold(array)


def read_matrix(tensor: TensorLike, rows: Iterable[int]) -> tuple[Entries, Partition]:
    """Check a tensor and its rows, and return the dense matricization."""
    entries = read_dense(tensor)
    partition = Partition.of(entries.shape, rows)
    return replace(entries, values=partition.unfold(entries.values)), partition


def _as_it_is(tensor: TensorLike) -> Any:
    array = tensor if is_instance(tensor, "torch", "Tensor") else as_array(tensor)
    check_size(tuple(array.shape))
    return array


def _permuted(array: Any, order: tuple[int, ...]) -> Any:
    return array.transpose(order) if isinstance(array, np.ndarray) else array.permute(order)
