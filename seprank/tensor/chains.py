"""Tensor trains and CP tensors, reduced at a cut to a small matrix with the same spectrum.

Both are chains: an entry is ``first @ core_0[:, w_0, :] @ ... @ last``, and a CP tensor's cores are
diagonal. A cut splits the matricization as A Bᵀ, with one column of A and B for each index of the
bond. Only the triangular factors of A and B matter to its singular values, and each follows from
the one before, so no array larger than a core is ever made.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import flint
import numpy as np

from ..errors import SeprankError
from .entries import (
    FLOAT64_EPSILON,
    Array,
    Entries,
    TensorLike,
    check_size,
    integer_matrix,
    is_instance,
    read_entries,
    scaled_floats,
)

_NO_EXPONENT = -(2**40)  # Stands for log2(0), and is safe to add to itself.
_QR_BLOCK = 16


@dataclass(frozen=True)
class Chain:
    """Cores of shape (bond, words, next bond), or (words, bond) for a diagonal one."""

    first: Array
    cores: tuple[Array, ...]
    last: Array
    epsilon: float

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(core.shape[-2] for core in self.cores)

    def mirrored(self) -> "Chain":
        """Return the chain of the tensor with its axes in reverse order."""
        cores = tuple(core.T if core.ndim == 3 else core for core in reversed(self.cores))
        return Chain(self.last, cores, self.first, self.epsilon)

    def cut_at(self, rows: Sequence[int]) -> "tuple[Chain, int] | None":
        """Return a chain and the cut in it that parts ``rows`` from the rest, if there is one."""
        length, chosen = len(self.cores), set(rows)
        if self.cores[0].ndim == 2:
            order = sorted(range(length), key=lambda axis: axis not in chosen)
            return replace(self, cores=tuple(self.cores[axis] for axis in order)), len(rows)
        if chosen == set(range(len(rows))):
            return self, len(rows)
        if chosen == set(range(length - len(rows), length)):
            return self, length - len(rows)
        return None


def read_chain(tensor: TensorLike) -> Chain | None:
    """Check tensorly's TT or CP form without copying it. Anything else gives ``None``."""
    if is_instance(tensor, "tensorly.tt_tensor", "TTTensor"):
        weights = Entries(np.ones(1, dtype=int))
    elif is_instance(tensor, "tensorly.cp_tensor", "CPTensor"):
        weights = read_entries(tensor.weights)
        if (weights.values == 1).all():  # tensorly's stand-in for no weights may be a float.
            weights = Entries(np.ones(weights.values.shape, dtype=int))
    elif type(tensor).__module__.startswith("tensorly"):
        raise SeprankError(
            f"of tensorly's forms only TTTensor and CPTensor are read; got {type(tensor).__name__}."
            " Pass its .to_tensor()"
        )
    else:
        return None
    distinct = {id(factor): factor for factor in tensor.factors}
    read = {key: read_entries(factor) for key, factor in distinct.items()}
    cores = tuple(read[id(factor)].values for factor in tensor.factors)
    if not cores:
        raise SeprankError("a tensor must not be empty; got one with no factors")
    cores = tuple(core[:, None] if core.ndim == 1 else core for core in cores)
    epsilon = max(part.epsilon for part in (weights, *read.values()))
    return Chain(weights.values, cores, np.ones(len(weights.values), dtype=int), epsilon)


def read_dense(tensor: TensorLike) -> Entries:
    """Check any kind of tensor, and multiply it out if it is a chain."""
    chain = read_chain(tensor)
    if chain is None:
        return read_entries(tensor)
    entries = multiply_out(chain)
    if entries.exact:
        return entries
    _, exponent, noise = bonds(chain, [0])
    return replace(entries, noise=math.ldexp(noise, exponent))


def multiply_out(chain: Chain) -> Entries:
    """Return a chain's dense tensor, with Python's integers and fractions if it is exact."""
    exact = chain.epsilon == 0
    check_size(chain.shape, exact=exact)
    cut = min(
        range(len(chain.cores) + 1),
        key=lambda cut: math.prod(chain.shape[:cut]) + math.prod(chain.shape[cut:]),
    )
    dtype: type = object if exact else np.float64
    with np.errstate(over="ignore", invalid="ignore"):
        left = _dense_side(chain, cut, dtype)
        right = _dense_side(chain.mirrored(), len(chain.cores) - cut, dtype)
        right = right.reshape(*chain.shape[cut:][::-1], -1).T.reshape(left.shape[1], -1)
        dense = (left @ right).reshape(chain.shape)
    if not exact and not np.isfinite(dense).all():
        raise SeprankError("this tensor's entries overflow float64, so it has no dense form")
    return Entries(dense, chain.epsilon * math.sqrt(len(chain.cores)))


def _dense_side(chain: Chain, count: int, dtype: type) -> Array:
    side: Array = chain.first.astype(dtype)[None]
    for core in chain.cores[:count]:
        check_size((len(side), *core.shape[-2:]), exact=dtype is object)
        side = _extend(side, core.astype(dtype))
    return side


def _extend(side: Array, core: Array) -> Array:
    """Append one word to every row of a side: (rows, bond) -> (rows × words, next bond)."""
    if core.ndim == 2:
        return (side[:, None, :] * core).reshape(-1, core.shape[-1])
    return (side @ core.reshape(len(core), -1)).reshape(-1, core.shape[-1])


def bonds(chain: Chain, cuts: Sequence[int]) -> tuple[list[Array], int, float]:
    """Return a small matrix for each of the increasing ``cuts``, an exponent and the noise.

    Between two isometries, each matricization is its matrix times ``2**exponent``.
    Terms that cancel leave noise in proportion to themselves, not to their sum, and it spreads
    through the whole tensor. So the largest terms at any bond set the noise at every cut.
    """
    length, wanted = len(chain.cores), set(cuts)
    rights = [
        (side if length - count in wanted else np.linalg.norm(side, axis=0)[None], exponents)
        for count, (side, exponents) in enumerate(_sweep(chain.mirrored()))
    ]
    matrices, sizes = [], []
    for cut, (left, left_exponents) in enumerate(_sweep(chain)):
        right, right_exponents = rights.pop()
        exponents = left_exponents + right_exponents
        exponent = int(exponents.max())
        left = left * np.exp2(exponents - exponent)
        size = np.linalg.norm(np.linalg.norm(left, axis=0) * np.linalg.norm(right, axis=0))
        if cut in wanted:
            matrices.append((left @ right.T, exponent))
            size = max(size, np.linalg.norm(matrices[-1][0]))
        if size:
            fraction, shift = math.frexp(size)
            sizes.append((exponent + shift, fraction))
    unit, fraction = max(sizes, default=(0, 0.0))
    widest = max(math.prod(core.shape[-2:]) for core in chain.cores)
    spacing = 2 * chain.epsilon * math.sqrt(length) + FLOAT64_EPSILON * (widest + length)
    for matrix, exponent in matrices:
        matrix *= math.ldexp(1, exponent - unit)
    return [matrix for matrix, _ in matrices], unit, spacing * fraction


def _sweep(chain: Chain) -> Iterator[tuple[Array, Array]]:
    """Yield the left side's triangular factor at cuts 0 to n, and a power of 2 for each column.

    Columns are scaled apart, because a term that is negligible on one side of the cut may be made
    up for on the other.
    """
    from scipy.linalg.lapack import dgeqrt

    first, shift = scaled_floats(chain.first)
    side, exponents = _unit_columns(first[None], np.full(len(first), shift))
    yield side, exponents
    for given in chain.cores:
        core, exponents = _balanced(given, exponents)
        if core.ndim == 2:
            tall = _extend(side, core)
        else:  # Laid out by columns, as LAPACK wants it.
            tall = (core.reshape(-1, side.shape[1]) @ side.T).reshape(len(core), -1).T
        size = min(tall.shape)
        packed = dgeqrt(min(_QR_BLOCK, size), tall, overwrite_a=True)[0]
        side, exponents = _unit_columns(np.triu(packed[:size]), exponents)
        yield side, exponents


def _balanced(core: Array, exponents: Array) -> tuple[Array, Array]:
    """Move the scales of a side's columns through a core, which comes back transposed if 3-D."""
    floats, shift = scaled_floats(core) if core.dtype == object else (core, 0)
    floats = np.array(floats.T if core.ndim == 3 else floats, dtype=np.float64, order="C")
    if core.ndim == 2:
        return _unit_columns(floats, exponents + shift)
    sizes = np.maximum(floats.max(axis=1), -floats.min(axis=1))
    reach = np.where(sizes > 0, np.frexp(sizes)[1] + exponents, _NO_EXPONENT).max(axis=1)
    floats *= np.exp2(np.minimum(exponents - reach[:, None], 1023))[:, None, :]
    return floats, reach + shift


def _unit_columns(side: Array, exponents: Array) -> tuple[Array, Array]:
    sizes = np.abs(side).max(axis=0)
    shifts = np.frexp(sizes)[1]
    return np.ldexp(side, -shifts), np.where(sizes > 0, exponents + shifts, _NO_EXPONENT)


def exact_ranks(form: Chain | Entries, cuts: Sequence[int]) -> list[int]:
    """Return the rank over the rationals at each of the increasing ``cuts``."""
    if isinstance(form, Entries):
        return [integer_matrix(form.matrix(cut).values)[0].rank() for cut in cuts]
    length = len(form.cores)
    rights = dict(_exact_sweep(form.mirrored(), {length - cut for cut in cuts}))
    lefts = _exact_sweep(form, set(cuts))
    return [(left * rights[length - cut].transpose()).rank() for cut, left in lefts]


def _exact_sweep(chain: Chain, cuts: set[int]) -> Iterator[tuple[int, flint.fmpz_mat]]:
    """Yield integer rows that span the left side's rows at ``cuts``."""
    basis = integer_matrix(chain.first[None])[0]
    for cut in range(max(cuts, default=0) + 1):
        if cut:
            basis = _extended_basis(basis, chain.cores[cut - 1])
        if cut in cuts:
            yield cut, basis


def _extended_basis(basis: flint.fmpz_mat, core: Array) -> flint.fmpz_mat:
    width = core.shape[-1]
    if core.ndim == 2:
        side = np.array(basis.tolist(), dtype=object)
        scaled = np.array(integer_matrix(core)[0].tolist(), dtype=object)
        entries = _extend(side, scaled).ravel().tolist()
    else:
        entries = (basis * integer_matrix(core.reshape(len(core), -1))[0]).entries()
    echelon, _, rank = flint.fmpz_mat(len(entries) // width, width, entries).rref()
    kept = [int(entry) for entry in echelon.entries()[: max(rank, 1) * width]]
    common = math.gcd(*kept) or 1
    return flint.fmpz_mat(max(rank, 1), width, [entry // common for entry in kept])
