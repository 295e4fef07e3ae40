"""Reading a caller's array: its numbers, and how precisely they are known."""

import math
import numbers
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, TypeVar

import flint
import numpy as np
from numpy.typing import NDArray

from ..errors import SeprankError, TooLargeError

Array = NDArray[Any]
_T = TypeVar("_T")
TensorLike = Any
"""A NumPy array, nested lists, a torch tensor, a sympy array, or tensorly's TT or CP form."""

FLOAT64_EPSILON = float(np.finfo(np.float64).eps)
MAX_DENSE_ENTRIES = 2**27
MAX_EXACT_ENTRIES = 2**24


@dataclass(frozen=True)
class Entries:
    """Finite real numbers, with the spacing of the type they arrived in (0 for exact ones).

    ``noise`` is the norm of any error that they carry from the sums that made them.
    """

    values: Array
    epsilon: float = 0.0
    tiny: float = 0.0
    noise: float = 0.0

    @property
    def exact(self) -> bool:
        return self.epsilon == 0

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def matrix(self, cut: int) -> "Entries":
        """Return the matricization with the first ``cut`` axes on the left."""
        return replace(self, values=self.values.reshape(math.prod(self.shape[:cut]), -1))


def is_instance(value: object, module: str, name: str) -> bool:
    """Test for a class of a slow library without loading it: unloaded, it has made nothing."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def check_size(shape: tuple[int, ...], *, exact: bool = False) -> None:
    """Refuse a shape that is too large to hold as a dense array."""
    limit = MAX_EXACT_ENTRIES if exact else MAX_DENSE_ENTRIES
    count = math.prod(shape)
    if count > limit:
        raise TooLargeError(
            f"a dense tensor may have {limit:,} {'exact ' if exact else ''}entries; this one, with "
            f"{len(shape)} axes, is too large at 10^{math.log10(count):.1f}. A tensor train's "
            "spectra need no dense form when the rows are its first or its last axes"
        )


def as_array(tensor: TensorLike) -> Array:
    """Return a NumPy view of nested lists or an array, with no integer rounded to a float."""
    if isinstance(tensor, np.ndarray):
        if np.ma.is_masked(tensor):
            raise SeprankError("every entry must be known; got an array with masked entries")
        return np.asarray(tensor)
    if hasattr(tensor, "tolist") and type(tensor).__module__.startswith(("sympy", "mpmath")):
        return np.array(tensor.tolist(), dtype=object)
    try:
        array = np.asarray(tensor)
    except (ValueError, TypeError, RuntimeError) as error:
        raise SeprankError(f"a tensor must be a regular array, not ragged: {error}") from None
    if array.dtype == np.float64 and np.abs(array).max(initial=0) >= 2.0**63:
        return np.array(tensor, dtype=object)  # NumPy makes floats of [2**63, -1].
    return array


def read_entries(tensor: TensorLike) -> Entries:
    """Check a dense tensor, sharing its memory where possible."""
    if is_instance(tensor, "torch", "Tensor"):
        return _read_torch(tensor)
    array = as_array(tensor)
    if array.size == 0:
        raise SeprankError(f"a tensor must not be empty; got shape {array.shape}")
    check_size(array.shape, exact=array.dtype.kind != "f")
    if array.dtype.kind in "biu":
        return Entries(array)
    if array.dtype.kind == "O":
        return _read_objects(array)
    if array.dtype.kind != "f":
        raise SeprankError(f"a tensor must hold real numbers; got dtype {array.dtype}")
    if array.dtype.itemsize > 8:
        with np.errstate(over="ignore"):
            array = array.astype(np.float64)
    if not (np.isfinite(array.min()) and np.isfinite(array.max())):
        where = tuple(np.argwhere(~np.isfinite(array))[0].tolist())
        raise SeprankError(f"a tensor must hold no NaN or infinity; got {array[where]} at {where}")
    spacing = np.finfo(array.dtype)
    return Entries(array, float(spacing.eps), float(spacing.smallest_subnormal))


def _read_torch(tensor: TensorLike) -> Entries:
    torch = sys.modules["torch"]
    check_size(tuple(tensor.shape))
    tensor = tensor.detach().to_dense().cpu()
    if tensor.is_floating_point() and tensor.element_size() < 4:  # NumPy has no bfloat16.
        spacing = torch.finfo(tensor.dtype)
        values = read_entries(tensor.float().numpy()).values
        return Entries(values, spacing.eps, spacing.smallest_normal * spacing.eps)
    return read_entries(tensor.numpy(force=True))


def _read_objects(array: Array) -> Entries:
    read = [_read_number(entry) for entry in array.flat]
    values = np.array([value for value, _ in read], dtype=object).reshape(array.shape)
    return Entries(values, max(epsilon for _, epsilon in read))


def _read_number(entry: Any) -> tuple[int | Fraction, float]:
    if isinstance(entry, numbers.Integral | np.bool_):
        return int(entry), 0.0
    if isinstance(entry, numbers.Rational):
        return Fraction(int(entry.numerator), int(entry.denominator)), 0.0
    if isinstance(entry, float | np.floating) and np.isfinite(entry):
        return Fraction(*entry.as_integer_ratio()), float(np.finfo(type(entry)).eps)
    if hasattr(entry, "_mpf_") and (entry._mpf_[1] or entry == 0):  # mpmath's and sympy's floats
        sign, mantissa, exponent, _ = entry._mpf_
        bits = entry.context.prec if hasattr(entry, "context") else getattr(entry, "_prec", 53)
        value = (-1) ** sign * int(mantissa) * Fraction(2) ** int(exponent)
        return value, max(2.0 ** (1 - bits), sys.float_info.min)
    raise SeprankError(
        f"a tensor must be a regular array of real numbers, with no NaN or infinity; got {entry!r}"
    )


def scaled_floats(values: Array) -> tuple[Array, int]:
    """Return float64 values below 2 in size and e, such that the input is them times 2**e."""
    if values.dtype != object:
        floats = values.astype(np.float64)
        exponent = math.frexp(max(floats.max(), -floats.min()))[1]
        return np.ldexp(floats, -exponent, out=floats), exponent
    largest = Fraction(np.abs(values).max())
    exponent = largest.numerator.bit_length() - largest.denominator.bit_length()
    return (values * Fraction(2) ** -exponent).astype(np.float64), exponent


def integer_matrix(matrix: Array) -> tuple[flint.fmpz_mat, int]:
    """Return a flint matrix and d, such that the input, exactly as stored, is it over d."""
    check_size(matrix.shape, exact=True)
    if matrix.dtype.kind in "biu":
        return flint.fmpz_mat(*matrix.shape, list(map(int, matrix.ravel().tolist()))), 1
    ratios = [entry.as_integer_ratio() for entry in matrix.ravel().tolist()]
    common = math.lcm(*{denominator for _, denominator in ratios})
    numerators = [numerator * (common // denominator) for numerator, denominator in ratios]
    return flint.fmpz_mat(*matrix.shape, numerators), common


def solve_exactly(rows: Array, target: Array) -> Array | None:
    """Return some w with ``w @ rows == target``, if there is one."""
    echelon, _, rank = integer_matrix(np.vstack([rows, target]).T)[0].rref()
    solved = np.full(len(rows), Fraction(0))
    for line in echelon.tolist()[:rank]:
        pivot = next(index for index, entry in enumerate(line) if entry)
        if pivot == len(rows):
            return None
        solved[pivot] = Fraction(int(line[-1]), int(line[pivot]))
    return solved


def as_fractions(values: Array) -> Array:
    """Return the same numbers as fractions, which divide exactly."""
    return np.frompyfunc(Fraction, 1, 1)(values.astype(object))


def with_numpy_backend(function: Callable[..., _T], *arguments: object) -> _T:
    """Call tensorly on NumPy arrays, in a thread whose backend is not the caller's."""
    import tensorly

    with ThreadPoolExecutor(
        1, initializer=tensorly.set_backend, initargs=("numpy", True)
    ) as thread:
        return thread.submit(function, *arguments).result()
