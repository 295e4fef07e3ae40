"""The Schmidt decomposition of Claim 1."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from .._checks import whole_number
from .._display import Shown, leading
from ..errors import SeprankError
from .entries import Array, TensorLike, scaled_floats
from .matricization import Partition, read_matrix
from .spectra import entanglement_entropy, matrix_spectrum


@dataclass(frozen=True, eq=False)
class Schmidt(Shown):
    """A tensor as the sum over j of ``values[j] * left[j] ⊗ right[j]`` (Eq. 5).

    Attributes
    ----------
    values
        The K singular values, in decreasing order.
    left, right
        Orthonormal factors, of shapes (K, sizes of the row axes) and (K, sizes of the others).
    error
        The Frobenius norm of the terms left out.
    """

    values: Array
    left: Array
    right: Array
    error: float
    _partition: Partition = field(repr=False)

    @property
    def rank(self) -> int:
        """The number of terms."""
        return len(self.values)

    @property
    def entropy(self) -> float:
        """The entanglement entropy of these terms, in nats."""
        return entanglement_entropy(self.values)

    @property
    def relative_error(self) -> float:
        """``error`` over the Frobenius norm of the whole tensor."""
        return self.error / math.hypot(self.error, *self.values) if self.error else 0.0

    def truncate(self, rank: int) -> "Schmidt":
        """Return the best approximation of at most that rank (Eckart and Young), with its error."""
        rank = whole_number("rank", rank, least=0)
        return replace(
            self,
            values=self.values[:rank],
            left=self.left[:rank],
            right=self.right[:rank],
            error=math.hypot(self.error, *self.values[rank:]),
        )

    def to_tensor(self) -> Array:
        """Sum the terms, giving a tensor with the axes of the original."""
        return sum_of_products(self.values, self.left, self.right, self._partition)

    def _summary(self) -> str:
        return f"Schmidt terms of values {leading(self.values)}; error {leading([self.error])}"


def schmidt(tensor: TensorLike, rows: Iterable[int]) -> Schmidt:
    """Write a tensor as a sum of as few products of a left and a right factor as it allows.

    >>> terms = schmidt([[3, 0], [0, 4]], rows=(0,))
    >>> terms.values.tolist(), terms.truncate(1).error, terms.truncate(1).relative_error
    ([4.0, 3.0], 3.0, 0.6)

    The factors are dense float64 arrays and have entries of both signs, so they are not the
    probabilities of Eq. 4: see `mixture` for those.
    """
    matrix, partition = read_matrix(tensor, rows)
    found = matrix_spectrum(matrix)
    if found.log10_scale:
        raise SeprankError(
            "Schmidt values must lie in float64's range, so scale the tensor first; got about "
            f"10^{found.log10_scale:.0f}"
        )
    left, _, right = np.linalg.svd(scaled_floats(matrix.values)[0], full_matrices=False)
    return Schmidt(
        found.singular_values,
        left.T.reshape(-1, *partition.left_shape),
        right.reshape(-1, *partition.right_shape),
        0.0,
        partition,
    ).truncate(found.rank)


def sum_of_products(weights: Array, left: Array, right: Array, partition: Partition) -> Array:
    """Return the tensor Σ weights[j] left[j] ⊗ right[j], with its axes put back in order."""
    height, width = partition.matrix_shape
    return partition.fold((left.reshape(-1, height).T * weights) @ right.reshape(-1, width))
