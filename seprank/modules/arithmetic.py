"""Two arithmetics in which a rank is a proof: residues modulo a prime, and balls.

Each works on arrays whose shape is (rows or 1, columns or 1).
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import reduce

import flint
import numpy as np

from ..certificates import echelon, field
from ..certificates.elimination import Progress


class Residues:
    """Fractions modulo a prime. A division by zero gives NaN, which spreads to all that uses it."""

    dtype: type = np.float64

    def __init__(self, prime: int) -> None:
        self.prime = prime

    def constant(self, value: Fraction) -> np.ndarray:
        return field.residues(np.array([[value]], dtype=object), self.prime)

    def draw(self, label: str, shape: tuple[int, ...], shifts: np.ndarray | int) -> np.ndarray:
        return field.reduce(field.draw(label, shape, self.prime).astype(np.float64), self.prime)

    def apply(self, op: str, operands: list[np.ndarray]) -> np.ndarray:
        if op == "add":  # Fewer than 2²² terms, each below 2²³, so the sum is exact.
            return field.reduce(sum(operands[1:], operands[0] + 0), self.prime)
        if op == "mul":
            return field.reduce(operands[0] * operands[1], self.prime)
        base = np.where(operands[0] == 0, np.nan, operands[0])
        inverse = base  # Fermat: the inverse is the power p − 2.
        for bit in bin(self.prime - 2)[3:]:
            inverse = field.reduce(inverse * inverse, self.prime)
            if bit == "1":
                inverse = field.reduce(inverse * base, self.prime)
        return inverse

    def defined(self, entries: np.ndarray) -> np.ndarray:
        return ~np.isnan(entries)

    def rank(self, entries: np.ndarray, progress: Progress) -> int:
        """Return the rank that is left once rows and columns with undefined entries are zeroed."""
        entries[:, np.isnan(entries).mean(axis=0) > 0.5] = 0
        entries[np.isnan(entries).any(axis=1)] = 0
        return echelon.rank_modulo(entries, self.prime, progress=progress)


class Balls:
    """Intervals that are sure to hold the true real numbers. Use them inside ``precision``."""

    dtype: type = object

    def __init__(self, generic: bool) -> None:
        self.generic = generic
        self._last: tuple[list[np.ndarray], np.ndarray] = [], np.empty(0)

    def constant(self, value: Fraction) -> np.ndarray:
        return np.array([[flint.arb(flint.fmpq(*value.as_integer_ratio()))]], dtype=object)

    def draw(self, label: str, shape: tuple[int, ...], shifts: np.ndarray | int) -> np.ndarray:
        odd = 2 * field.draw(label, shape, 2**30) + 1 - 2**30
        return _each(flint.arb, np.ldexp(odd.astype(np.float64), -30 - shifts))

    def apply(self, op: str, operands: list[np.ndarray]) -> np.ndarray:
        if op == "add":
            return reduce(np.add, operands)
        if op == "mul":
            return operands[0] * operands[1]
        if op == "inv":
            return 1 / operands[0]
        special: dict[str, Callable[..., flint.arb]] = {"max": _larger, "choose": self._choose}
        return _each(special.get(op) or getattr(flint.arb, op), *operands)

    def exponential(self, entries: list[np.ndarray]) -> np.ndarray:
        """Return a matrix exponential's entries along a last axis. Its nodes share the work."""
        if list(map(id, entries)) != list(map(id, self._last[0])):
            side, found = math.isqrt(len(entries)), np.stack(np.broadcast_arrays(*entries), -1)
            for matrix in (found[at] for at in np.ndindex(found.shape[:-1])):
                if all(ball.is_finite() for ball in matrix):
                    matrix[:] = flint.arb_mat(side, side, list(matrix)).exp().entries()
                else:
                    matrix[:] = flint.arb.nan()
            self._last = entries, found
        return self._last[1]

    def _choose(self, test: flint.arb, above: flint.arb, below: flint.arb) -> flint.arb:
        # Balls compare as true only when that is certain. Nearby weights could break a tie either
        # way, so for generic weights a tie keeps both branches, as any doubt does.
        if not test.is_finite():
            return flint.arb.nan()
        if test > 0:
            return above
        return below if test < 0 or (test <= 0 and not self.generic) else above.union(below)

    def defined(self, entries: np.ndarray) -> np.ndarray:
        return _each(flint.arb.is_finite, entries).astype(bool)

    def rank(self, entries: np.ndarray, progress: Progress) -> int:
        """Count pivots whose balls exclude zero. Their product is a minor, so it is not zero."""
        rest, rank, (rows, columns) = entries, 0, entries.shape
        while rest.size:
            progress(f"eliminating a {rows:,} × {columns:,} block", columns - len(rest.T), columns)
            column, rest = rest[:, 0], rest[:, 1:]
            sure = [row for row, ball in enumerate(column) if ball.is_finite() and ball != 0]
            if sure:
                pivot = max(sure, key=lambda row: column[row].abs_lower())
                factors = np.delete(column, pivot)[:, None] / column[pivot : pivot + 1]
                rest, rank = np.delete(rest, pivot, axis=0) - factors * rest[pivot], rank + 1
        return rank


@contextmanager
def precision(bits: int) -> Iterator[None]:
    """Set FLINT's working precision, which is global, and put it back."""
    before, flint.ctx.prec = flint.ctx.prec, bits
    try:
        with np.errstate(all="ignore"):  # FLINT's own float work can raise the processor's flags.
            yield
    finally:
        flint.ctx.prec = before


def _each(function: Callable[..., flint.arb], *arrays: np.ndarray) -> np.ndarray:
    return np.frompyfunc(function, len(arrays), 1)(*arrays)


def _larger(first: flint.arb, second: flint.arb) -> flint.arb:
    return first if first >= second else second if second >= first else first.union(second)
