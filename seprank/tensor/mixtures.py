"""The mixture of Eq. 4, with real probabilities, and bounds on its least size.

That least size is the non-negative rank of the matricization. It is NP-hard to find, and may
exceed the separation rank.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from .._checks import whole_number
from .._display import Shown, leading
from ..errors import SeprankError, TooLargeError
from . import nonnegative
from .entries import Array, Entries, TensorLike, as_fractions, scaled_floats
from .matricization import Partition, read_matrix
from .schmidt_terms import sum_of_products
from .spectra import matrix_spectrum

MAX_FITTED_ENTRIES = 2**20
MAX_BOUNDED_SIDE = 256
_MAX_EXPONENT = 1003


@dataclass(frozen=True, eq=False)
class Mixture(Shown):
    """A tensor as ``total`` times Σ_j p(y_j) p(left | y_j) p(right | y_j).

    Attributes
    ----------
    weights
        p(y_j), in decreasing order.
    left, right
        The conditional distributions, of shapes (K, sizes of the row axes) and (K, the others).
    total
        The sum of the tensor: 1 for a distribution.
    error
        The total variation distance from the normalised tensor.
    """

    weights: Array
    left: Array
    right: Array
    total: float | Fraction
    error: float
    _partition: Partition = field(repr=False)

    def to_tensor(self) -> Array:
        """Sum the components, giving a tensor with the axes and the total of the original."""
        return self.total * sum_of_products(self.weights, self.left, self.right, self._partition)

    def _summary(self) -> str:
        return f"a mixture with weights {leading(self.weights)}; error {leading([self.error])}"


@dataclass(frozen=True, eq=False)
class MixtureBounds(Shown):
    """Bounds on the least number of components, each with its witness.

    Attributes
    ----------
    lower
        The larger of ``rank`` and the size of ``fooling_set``.
    upper
        The size of ``mixture``.
    rank
        The separation rank.
    fooling_set
        Positive cells (row, column) of the matricization such that, for any two, one of the other
        corners of their rectangle is zero. No product of non-negative factors can serve two.
    mixture
        For exact entries it holds fractions and gives the tensor back exactly. For floats it gives
        each entry back to within rounding.
    """

    lower: int
    upper: int
    rank: int
    fooling_set: tuple[tuple[int, int], ...]
    mixture: Mixture

    @property
    def exact(self) -> bool:
        """Whether the bounds meet."""
        return self.lower == self.upper

    def _summary(self) -> str:
        size = self.lower if self.exact else f"{self.lower} to {self.upper}"
        return f"components of the least mixture: {size}; separation rank: {self.rank}"


def mixture(tensor: TensorLike, rows: Iterable[int], *, components: int, seed: int = 0) -> Mixture:
    """Fit Eq. 4 with at most that many components, by non-negative least squares.

    >>> fitted = mixture([[0.3, 0.0], [0.0, 0.7]], rows=(0,), components=2)
    >>> fitted.weights.round(6).tolist(), fitted.error < 1e-9
    ([0.7, 0.3], True)

    This is the best of a few local searches: a large ``error`` does not prove that more components
    are needed. `mixture_bounds` does.

    The tensor may have 2²⁰ entries at most.
    """
    components = whole_number("components", components)
    random = np.random.default_rng(whole_number("seed", seed, least=0))
    matrix, partition = _read_masses(tensor, rows)
    if matrix.values.size > MAX_FITTED_ENTRIES:
        raise TooLargeError(
            f"a mixture is fitted to {MAX_FITTED_ENTRIES:,} entries at most; "
            f"got shape {matrix.values.shape}"
        )
    floats, exponent = scaled_floats(matrix.values)
    if abs(exponent) > _MAX_EXPONENT:
        raise SeprankError(f"a mixture is fitted in float64; scale the entries, near 2^{exponent}")
    if components >= min(floats.shape):
        left, right = nonnegative.by_lines(floats)
    else:
        left, right = nonnegative.fit(floats, components, random)
    return _normalised(left, right, floats, 2.0 ** float(exponent), partition)


def mixture_bounds(tensor: TensorLike, rows: Iterable[int], *, seed: int = 0) -> MixtureBounds:
    """Bound the least number of components in Eq. 4 from both sides.

    >>> square = [[1, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 1], [0, 0, 1, 1]]
    >>> bounds = mixture_bounds(square, rows=(0,))
    >>> bounds.rank, bounds.lower, bounds.upper
    (3, 4, 4)

    The witnesses are searched for at random and then checked, so bad luck can only leave the
    bounds further apart.

    The upper witness comes from the rows or columns that are not combinations of others, or from a
    numerical fit that is then solved for exactly. The matricization may have 256 rows and 256
    columns at most.
    """
    random = np.random.default_rng(whole_number("seed", seed, least=0))
    matrix, partition = _read_masses(tensor, rows)
    if max(matrix.values.shape) > MAX_BOUNDED_SIDE:
        raise TooLargeError(
            f"mixture bounds take a matricization of {MAX_BOUNDED_SIDE} rows and columns at most; "
            f"got shape {matrix.values.shape}"
        )
    rank = matrix_spectrum(matrix).rank
    fooling_set = nonnegative.fooling_set(matrix.values > 0, random)
    lower = max(rank, len(fooling_set))
    values = as_fractions(matrix.values) if matrix.exact else matrix.values.astype(np.float64)
    left, right = nonnegative.by_lines(values)
    candidates = _factorisations(matrix.holding(values), rank if rank == lower else None, random)
    while len(right) > lower and (found := next(candidates, None)) is not None:
        if lower <= len(found[1]) < len(right):
            left, right = found
    witness = _normalised(left, right, values, 1, partition)
    return MixtureBounds(lower, len(witness.weights), rank, fooling_set, witness)


def _factorisations(
    matrix: Entries, rank: int | None, random: np.random.Generator
) -> Iterator[tuple[Array, Array]]:
    yield nonnegative.by_extreme_rows(matrix)
    right, left = nonnegative.by_extreme_rows(matrix.holding(matrix.values.T))
    yield left.T, right.T
    if rank is not None:
        yield from nonnegative.inside_the_cone(matrix, rank, random)


def _read_masses(tensor: TensorLike, rows: Iterable[int]) -> tuple[Entries, Partition]:
    matrix, partition = read_matrix(tensor, rows)
    if matrix.values.min() < 0:
        raise SeprankError(f"a mixture needs no negative entry; got {matrix.values.min()}")
    if not matrix.values.max() > 0:
        raise SeprankError("a mixture needs some positive entry; got only zeros")
    return matrix, partition


def _normalised(
    left: Array, right: Array, matrix: Array, scale: float, partition: Partition
) -> Mixture:
    """Turn ``left @ right``, an approximation of ``matrix``, into distributions."""
    masses = left.sum(axis=0) * right.sum(axis=1)
    order = [j for j in np.argsort(-masses, kind="stable") if masses[j] > 0]
    weights, left, right = masses[order] / masses.sum(), left.T[order], right[order]
    left, right = (side / side.sum(axis=1, keepdims=True) for side in (left, right))
    exact = matrix.dtype == object  # Exact factors were checked when they were made.
    error = 0 if exact else np.abs((left.T * weights) @ right - matrix / matrix.sum()).sum() / 2
    return Mixture(
        weights,
        left.reshape(-1, *partition.left_shape),
        right.reshape(-1, *partition.right_shape),
        matrix.sum() * scale,
        float(error),
        partition,
    )
