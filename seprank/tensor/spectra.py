"""A tensor laid out as a matrix, and that matrix's rank, singular values and Schmidt terms."""

import math
import numbers
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

import mpmath
import numpy as np

from rnnscope_core.results import Result

from ..errors import SeprankError, TooLargeError, check_int
from .chains import Chain, bonds, exact_ranks, multiply_out, read_chain, read_dense
from .entries import (
    FLOAT64_EPSILON,
    Array,
    Entries,
    TensorLike,
    as_array,
    check_size,
    integer_matrix,
    is_instance,
    read_entries,
    scaled_floats,
)

MAX_PRECISE_SIDE = 256
MAX_DIGITS = 10_000
_MAX_SHOWN = 8
_REFINED_SIDE = 64
_TRUSTED_MARGIN = 1e6  # An exact matrix's values this far above float64's noise have six digits.
_FLOAT_EXPONENTS = range(-1000, 1020)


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

    def sum_of_products(self, weights: Array, left: Array, right: Array) -> Array:
        """Return the tensor Σ weights[j] left[j] ⊗ right[j], with its axes put back in order."""
        height, width = self.matrix_shape
        return self.fold((left.reshape(-1, height).T * weights) @ right.reshape(-1, width))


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


@dataclass(frozen=True, eq=False)
class Spectrum(Result):
    """The singular values of a matricization, and the rank that they show.

    Attributes
    ----------
    singular_values
        In decreasing order. A tensor train or CP tensor lists no more than its bond can hold; the
        rest are zero. With ``digits`` they are mpmath numbers.
    rank
        The exact rank if ``exact``, or else the number of values above ``tolerance``.
    tolerance
        A computed value at or below this cannot be told from zero.
    exact
        Whether the rank was found in exact arithmetic.
    log10_scale
        0, unless the values lie outside float64's range, as a long tensor train's do. Then the true
        values and tolerance are these times ``10**log10_scale``.
    """

    singular_values: Array
    rank: int
    tolerance: float
    exact: bool = False
    log10_scale: float = 0.0

    @property
    def gap(self) -> float:
        """The last value counted over the first one not counted, or over the tolerance if all are.

        A gap of thousands makes the rank safe, and one near 1 makes it a matter of the tolerance.
        It is infinite for an exact rank.
        """
        values = self.singular_values
        below = values[self.rank] if self.rank < len(values) else self.tolerance
        if self.exact or not self.rank or not below:
            return math.inf
        with np.errstate(over="ignore"):
            return float(values[self.rank - 1] / below)

    @property
    def entropy(self) -> float:
        """The entanglement entropy in nats: -Σ p ln p, with p ∝ σ² over the values counted."""
        return entanglement_entropy(self.singular_values[: self.rank])

    def _blocks(self) -> Iterator[str]:
        basis = "exact" if self.exact else f"above a tolerance of {leading([self.tolerance])}"
        unit = f", in units of 10^{self.log10_scale:.12g}" if self.log10_scale else ""
        yield f"rank {self.rank:,}, {basis}; singular values {leading(self.singular_values)}{unit}"


def leading(values: Sequence[float] | Array) -> str:
    """Write the first few of some floats, fractions or mpmath numbers."""
    shown = [mpmath.nstr(mpmath.mpmathify(value), 3) for value in values[:_MAX_SHOWN]]
    more = f" … ({len(values):,} in all)" if len(values) > _MAX_SHOWN else ""
    return (" ".join(shown) or "none") + more


def entanglement_entropy(values: Array) -> float:
    """Return -Σ p ln p for p ∝ σ², given the σ in decreasing order."""
    if len(values) == 0 or not values[0]:
        return 0.0
    shares = (values / values[0]).astype(np.float64) ** 2
    shares = shares[shares > 0] / shares.sum()
    return abs(float(shares @ np.log(shares)))


def separation_rank(tensor: TensorLike, rows: Iterable[int]) -> int:
    """Return the least number of products f(left) g(right) that sum to the tensor.

    >>> from fractions import Fraction
    >>> hilbert = np.array([[Fraction(1, i + j + 1) for j in range(12)] for i in range(12)])
    >>> separation_rank(hilbert, rows=(0,)), separation_rank(hilbert.astype(float), rows=(0,))
    (12, 11)

    This is the rank of `matricize`. It is exact for integers, fractions and sympy rationals. For
    floats it is the rank of `spectrum`, whose ``gap`` says how far to trust it.
    """
    form, cut = _read(tensor, rows)
    return _ranks(form, [cut])[0]


def spectrum(
    tensor: TensorLike,
    rows: Iterable[int],
    *,
    tolerance: float | None = None,
    digits: int | None = None,
) -> Spectrum:
    """Return the singular values of a matricization, with its rank and the gap at that rank.

    >>> found = spectrum(np.outer(np.float32([0.1, 0.7]), np.float32([0.3, 0.9])), rows=(0,))
    >>> found.rank, found.gap > 1e6, found.entropy
    (1, True, 0.0)

    Parameters
    ----------
    tensor, rows
        As for `matricize`. A CP tensor is never made dense, nor is a tensor train whose rows are
        its first or its last axes.
    tolerance
        Count the values above this instead, in the units of ``singular_values``. By default it is
        the most that two roundings of each entry, in the dtype it arrived in, and the float64 SVD
        can move a singular value.
    digits
        Compute every singular value of the entries as stored to this many significant digits, with
        mpmath. :doc:`/how-to/tensors` says what that does to the tolerance.
    """
    if tolerance is not None and not (isinstance(tolerance, numbers.Real) and tolerance >= 0):
        raise SeprankError(f"tolerance must be a number of at least 0; got {tolerance!r}")
    if digits is not None:
        found = _precise_spectrum(read_matrix(tensor, rows)[0], check_int("digits", digits))
    else:
        form, cut = _read(tensor, rows)
        (found,) = _spectra(form, [cut])
    if tolerance is None:
        return found
    rank = int((found.singular_values > tolerance).sum())
    return replace(found, rank=rank, tolerance=tolerance, exact=False)


def rank_profile(tensor: TensorLike) -> tuple[int, ...]:
    """Return the separation rank with 1, 2, …, n - 1 axes on the left.

    >>> rank_profile(np.multiply.outer(np.eye(3, dtype=int), np.eye(3, dtype=int)))
    (3, 1, 3)
    """
    form = read_chain(tensor) or read_entries(tensor)
    return tuple(_ranks(form, range(1, len(form.shape))))


def cut_spectra(tensor: TensorLike) -> tuple[Spectrum, ...]:
    """Return the `spectrum` with 1, 2, …, n - 1 axes on the left.

    >>> [round(cut.entropy, 3) for cut in cut_spectra(np.multiply.outer(np.eye(2), np.eye(2)))]
    [0.693, 0.0, 0.693]

    For a tensor train or a CP tensor this takes two passes over the cores, whatever the length.
    """
    form = read_chain(tensor) or read_entries(tensor)
    return tuple(_spectra(form, range(1, len(form.shape))))


def _read(tensor: TensorLike, rows: Iterable[int]) -> tuple[Chain | Entries, int]:
    """Return a tensor and the cut in it that parts ``rows`` from the rest, as a chain if it can."""
    if chain := read_chain(tensor):
        rows = Partition.of(chain.shape, rows).rows
        if found := chain.cut_at(rows):
            return found
    return read_matrix(tensor, rows)[0], 1


def _ranks(form: Chain | Entries, cuts: Sequence[int]) -> list[int]:
    return [one.rank for one in _spectra(form, cuts)] if form.epsilon else exact_ranks(form, cuts)


def _spectra(form: Chain | Entries, cuts: Sequence[int]) -> list[Spectrum]:
    if isinstance(form, Entries):
        return [matrix_spectrum(form.matrix(cut)) for cut in cuts]
    ranks = [None] * len(cuts) if form.epsilon else exact_ranks(form, cuts)
    matrices, exponent, noise = bonds(form, cuts)
    return [
        _assemble(np.linalg.svdvals(matrix), noise, exponent, rank)
        for matrix, rank in zip(matrices, ranks, strict=True)
    ]


def matrix_spectrum(matrix: Entries) -> Spectrum:
    """Return the spectrum of a checked matrix."""
    floats, exponent = scaled_floats(matrix.values)
    values = np.linalg.svdvals(floats)
    noise = max(floats.shape) * FLOAT64_EPSILON * float(values[0])
    if not matrix.exact:
        return _assemble(values, noise + _rounding(matrix, floats, exponent), exponent, None)
    (rank,) = exact_ranks(matrix, [1])
    if rank and values[rank - 1] < _TRUSTED_MARGIN * noise and len(values) <= _REFINED_SIDE:
        precise = _precise_values(matrix.values, 17)
        values, noise = (precise / (precise[0] / values[0])).astype(np.float64), 0.0
    return _assemble(values, noise, exponent, rank)


def _rounding(matrix: Entries, floats: Array, exponent: int) -> float:
    """Bound the spectral norm of an error of 2ε|entry|, or an underflow, in every entry."""
    sizes = np.abs(floats)
    by_sums = math.sqrt(sizes.sum(axis=0).max() * sizes.sum(axis=1).max())
    underflow = math.ldexp(matrix.tiny, -exponent - 1) * math.sqrt(floats.size) if by_sums else 0
    rounding = 2 * matrix.epsilon * min(by_sums, float(np.linalg.norm(sizes))) + underflow
    return max(rounding, math.ldexp(matrix.noise, -exponent))


def _assemble(values: Array, noise: float, exponent: int, exact_rank: int | None) -> Spectrum:
    """Make the result from singular values and noise in units of ``2**exponent``."""
    rank = int((values > noise).sum()) if exact_rank is None else exact_rank
    if exact_rank is not None:
        values[rank:] = 0
    unit = max(float(values[0]), noise)
    if not unit or exponent + math.frexp(unit)[1] in _FLOAT_EXPONENTS:
        exponent = exponent if unit else 0
        values, noise, scale = np.ldexp(values, exponent), math.ldexp(noise, exponent), 0.0
    else:
        scale = exponent * math.log10(2) + math.log10(unit)
        values, noise = values / unit, noise / unit
    return Spectrum(values, rank, noise, exact_rank is not None, scale)


def _precise_spectrum(matrix: Entries, digits: int) -> Spectrum:
    if min(matrix.shape) > MAX_PRECISE_SIDE or digits > MAX_DIGITS:
        raise TooLargeError(
            f"mpmath's spectrum is limited to {MAX_DIGITS:,} digits and a shorter side of "
            f"{MAX_PRECISE_SIDE}; got {digits:,} digits and shape {matrix.shape}"
        )
    values = _precise_values(matrix.values, digits)
    floats, exponent = scaled_floats(matrix.values)
    tolerance = mpmath.ldexp(_rounding(matrix, floats, exponent), exponent)
    return Spectrum(values, int((values > tolerance).sum()), tolerance, matrix.exact)


def _precise_values(matrix: Array, digits: int) -> Array:
    """Return the singular values as the roots of the exact Gram matrix's eigenvalues.

    The exact rank says which are zero, and the precision doubles until the least of the others
    stands ``digits`` clear of the rounding.
    """
    integers, denominator = integer_matrix(matrix if len(matrix) <= matrix.shape[1] else matrix.T)
    gram = integers * integers.transpose()
    rank, rows = gram.rank(), [[int(entry) for entry in row] for row in gram.tolist()]
    working = 2 * digits + 30
    while True:
        with mpmath.workdps(working):
            squares = sorted(mpmath.eigsy(mpmath.matrix(rows), eigvals_only=True), reverse=True)
            least_trusted = squares[0] * mpmath.mpf(10) ** (digits + 8 - working)
            if not rank or squares[rank - 1] > least_trusted:
                roots = [mpmath.sqrt(square) / denominator for square in squares[:rank]]
                return np.array(roots + [mpmath.mpf(0)] * (len(rows) - rank), dtype=object)
        working *= 2


@dataclass(frozen=True, eq=False)
class Schmidt(Result):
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
    _partition: Partition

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
        rank = check_int("rank", rank, min=0)
        return replace(
            self,
            values=self.values[:rank],
            left=self.left[:rank],
            right=self.right[:rank],
            error=math.hypot(self.error, *self.values[rank:]),
        )

    def to_tensor(self) -> Array:
        """Sum the terms, giving a tensor with the axes of the original."""
        return self._partition.sum_of_products(self.values, self.left, self.right)

    def _blocks(self) -> Iterator[str]:
        yield f"Schmidt terms of values {leading(self.values)}; error {leading([self.error])}"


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
