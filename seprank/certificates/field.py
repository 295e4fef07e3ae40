"""Exact arithmetic modulo a prime, carried in float64 so that BLAS does the work.

Residues are centred, with magnitude at most about 2²², so a sum of 256 products is an integer
below 2⁵³. float64 holds every such integer, whatever order the sum is taken in, so the results are
the same on every machine.
"""

import hashlib
import math
from collections.abc import Collection, Iterator
from fractions import Fraction

import flint
import numpy as np

from ..errors import SeprankError, check_int

PRIME_LIMIT = 2**23
_TERMS = 256


def checked_prime(number: object) -> int:
    """Refuse a file's prime unless this arithmetic is exact for it."""
    prime = check_int("prime", number)
    if not (PRIME_LIMIT // 2 < prime < PRIME_LIMIT and flint.fmpz(prime).is_prime()):
        raise SeprankError(f"prime must be a prime between 2^22 and 2^23; got {prime}")
    return prime


def primes(denominators: Collection[int] = ()) -> Iterator[int]:
    """Yield the usable primes that divide none of the denominators, largest first."""
    for number in range(PRIME_LIMIT - 1, PRIME_LIMIT // 2, -2):
        if flint.fmpz(number).is_prime() and all(each % number for each in denominators):
            yield number


def reduce(values: np.ndarray, prime: int) -> np.ndarray:
    """Centre whole-number floats modulo the prime, in place."""
    multiples = values * (1 / prime)
    np.rint(multiples, out=multiples)
    multiples *= prime
    values -= multiples
    return values


def product(left: np.ndarray, right: np.ndarray, prime: int) -> np.ndarray:
    """Multiply (..., a) by the matrix (a, b), modulo the prime."""
    flat = left.reshape(-1, left.shape[-1])
    total = reduce(flat[:, :_TERMS] @ right[:_TERMS], prime)
    for start in range(_TERMS, len(right), _TERMS):
        total += flat[:, start : start + _TERMS] @ right[start : start + _TERMS]
        reduce(total, prime)
    return total.reshape(*left.shape[:-1], right.shape[1])


def residues(numbers: np.ndarray, prime: int) -> np.ndarray:
    """Reduce integers, fractions or floats, each of which is a fraction over a power of 2.

    Raises ZeroDivisionError if the prime divides a denominator.
    """
    inverses: dict[int, int] = {}

    def residue(number: int | float | Fraction) -> int:
        numerator, denominator = number.as_integer_ratio()
        if denominator not in inverses:
            if denominator % prime == 0:
                raise ZeroDivisionError(f"{prime} divides a denominator")
            inverses[denominator] = pow(denominator, -1, prime)
        return numerator * inverses[denominator] % prime

    reduced = np.array([residue(number) for number in numbers.ravel().tolist()], dtype=np.float64)
    return reduce(reduced, prime).reshape(numbers.shape)


def draw(label: str, shape: tuple[int, ...], below: int | list[int]) -> np.ndarray:
    """Return pseudo-random integers under ``below`` that depend on the label alone.

    They come from SHAKE-256, because NumPy does not promise the same stream in every version.
    """
    stream = hashlib.shake_256(label.encode()).digest(8 * math.prod(shape))
    words = np.frombuffer(stream, dtype="<u8").reshape(shape)
    return (words % np.asarray(below, dtype=np.uint64)).astype(np.int64)


def canonical(values: np.ndarray, prime: int) -> np.ndarray:
    """Turn centred residues into little-endian integers from 0 to the prime."""
    whole = values.astype("<i4")
    whole += (whole >> 31) & prime  # The shift gives all ones where a residue is negative.
    return whole.view("<u4")


def independent_columns(values: np.ndarray, prime: int) -> list[int]:
    """Return the first columns that span all the others modulo the prime."""
    matrix = flint.nmod_mat(*values.shape, prime)
    for index, row in enumerate(canonical(values, prime)):  # As Python ints it takes 5× its size.
        for column, entry in enumerate(row.tolist()):
            matrix[index, column] = entry
    echelon, rank = matrix.rref()
    columns = iter(range(values.shape[1]))
    return [next(column for column in columns if echelon[row, column] != 0) for row in range(rank)]
