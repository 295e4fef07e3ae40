"""A block of a circuit's matricization, and its rank.

There are two arithmetics in which a rank is a proof: residues modulo a prime, and balls. Each works
on arrays whose shape is (rows or 1, columns or 1).
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import reduce

import flint
import numpy as np

from rnnscope_core.results import Progress, silent

from ..certificates import echelon, field
from .circuit import BOTH, LEFT, RIGHT, Circuit

MAX_SIDE_MODULO = 12_000
MAX_SIDE_IN_BALLS = 600
MAX_BITS = 8192
MAX_WORK = 6 * 10**10  # Operations on residues, at about 10⁹ a second.
_STRIP = 2**14  # Entries at a time, so that they stay in the cache.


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


@dataclass(frozen=True)
class Block:
    """Up to ``side`` prefixes by ``side`` suffixes, modulo ``prime`` or in balls of ``bits`` bits.

    The seed and the number of the draw fix the inputs, and the weights unless they are given.
    """

    circuit: Circuit
    side: int
    seed: int
    draw: int
    prime: int | None
    bits: int | None

    @property
    def shape(self) -> tuple[int, int]:
        problem = self.circuit.problem
        if problem.inputs == "continuous":
            return self.side, self.side
        suffixes = problem.dim ** (problem.length - problem.cut)
        return min(self.side, problem.dim**problem.cut), min(self.side, suffixes)

    def refusal(self, memory_limit: int) -> str | None:
        """Say why the block takes too much time or memory, if it does."""
        (rows, columns), circuit = self.shape, self.circuit
        if self.bits and circuit.degree == math.inf:  # A ball's exponent grows with the degree.
            return "in balls, a circuit's degree must be below 2^1024"
        entries = (1, rows, columns, rows * columns)
        costs = {"add": 1, "mul": 1, "pick": 1, "expm": 32}
        work = sum(
            entries[side] * max(1, len(operands)) * costs.get(op, 8 if self.bits else 80)
            for (op, _, operands), side in zip(circuit.nodes, circuit.sides, strict=True)
        )
        if self.bits:
            work += rows * columns * min(rows, columns)
            work *= 200 + self.bits**2 // 4000
        most = MAX_SIDE_IN_BALLS if self.bits else MAX_SIDE_MODULO
        held = len(circuit.nodes) * max(rows, columns) + 3 * rows * columns
        coordinates = circuit.problem.dim if circuit.problem.inputs == "continuous" else 1
        held += 3 * (rows + columns) * circuit.problem.length * coordinates
        if max(rows, columns) > most:
            excess = f"a block {'in balls' if self.bits else 'modulo a prime'} has {most:,} at most"
        elif work > MAX_WORK:
            excess = f"that takes {work / MAX_WORK:,.1f} times the limit on work"
        elif held * self._bytes > memory_limit:
            excess = f"that takes more than the memory limit, {memory_limit / 2**30:,.2f} GiB"
        else:
            return None
        return (
            f"the proof needs {rows:,} rows and {columns:,} columns, and {excess}; "
            "give a lower budget or a smaller module"
        )

    def sharper(self, memory_limit: int) -> "Block | None":
        """Return this block at twice the precision, if it is in balls and the limits allow."""
        if not self.bits or 2 * self.bits > MAX_BITS:
            return None
        block = replace(self, bits=2 * self.bits)
        return None if block.refusal(memory_limit) else block

    @property
    def _bytes(self) -> int:
        return 100 + self.bits // 8 if self.bits else 8

    def rank(self, progress: Progress = silent) -> int:
        """Return a number that the block's true rank is sure to reach."""
        with precision(self.bits or 53):
            return self._arithmetic().rank(self.entries(progress), progress)

    def undefined(self) -> bool:
        """Say whether no entry at all has a value."""
        with precision(self.bits or 53):
            return not self._arithmetic().defined(self.entries(silent)).any()

    def _arithmetic(self) -> Residues | Balls:
        generic = self.circuit.problem.weights == "generic"
        return Residues(self.prime) if self.prime else Balls(generic)

    def entries(self, progress: Progress) -> np.ndarray:
        """Evaluate each node over the sides that it depends on, and the rest in strips of rows."""
        nodes, sides, (rows, columns) = self.circuit.nodes, self.circuit.sides, self.shape
        arithmetic, inputs = self._arithmetic(), self.inputs()
        places = [place for place, node in enumerate(nodes) if node.op == "weight"]
        shifts = np.array([nodes[place].detail for place in places], dtype=np.int64)
        drawn = arithmetic.draw(self._label("weights"), shifts.shape, shifts)
        values = dict(zip(places, drawn.reshape(-1, 1, 1), strict=True))

        def evaluate(place: int, known: dict[int, np.ndarray], strip: slice) -> np.ndarray:
            op, detail, operands = node = nodes[place]
            if op == "const":
                return arithmetic.constant(detail)
            if op == "expm" and isinstance(arithmetic, Balls):
                return arithmetic.exponential([known[at] for at in operands])[..., detail]
            if op not in ("input", "pick"):
                return arithmetic.apply(op, [known[at] for at in operands])
            left = self.circuit.problem.own_side(node) == LEFT
            read = inputs[detail][strip, None] if left else inputs[detail][None]
            return read if op == "input" else _pick(read, [known[at] for at in operands])

        stage = f"evaluating a {rows:,} × {columns:,} block"
        progress(stage, 0, rows)
        for place, side in enumerate(sides):
            if side != BOTH and place not in values:
                values[place] = evaluate(place, values, slice(None))

        mixed = [place for place, side in enumerate(sides) if side == BOTH]
        last_use = {at: place for place in mixed for at in nodes[place].operands}
        needed = {at for at in (*last_use, len(nodes) - 1) if sides[at] != BOTH}
        entries: np.ndarray = np.empty((rows, columns), dtype=arithmetic.dtype)
        # Even if no node were freed, a strip would hold no more than 2²⁸ bytes, or one row.
        height = max(1, min(_STRIP, 2**28 // (self._bytes * len(nodes))) // columns)
        for start in range(0, rows, height):
            strip = slice(start, start + height)
            known = {at: values[at][strip] if sides[at] == LEFT else values[at] for at in needed}
            for place in mixed:
                known[place] = evaluate(place, known, strip)
                for at in nodes[place].operands:
                    if last_use[at] == place:
                        known.pop(at, None)
            entries[strip] = known[len(nodes) - 1]
            progress(stage, min(rows, start + height), rows)
        return entries

    def inputs(self) -> list[np.ndarray]:
        """For each position (and coordinate), list its value in each prefix or each suffix."""
        problem, found = self.circuit.problem, []
        lengths = {LEFT: problem.cut, RIGHT: problem.length - problem.cut}
        for (side, length), count in zip(lengths.items(), self.shape, strict=True):
            label = self._label(f"side {side}")
            if problem.inputs == "continuous":
                found += list(self._arithmetic().draw(label, (length * problem.dim, count), 0))
            else:
                found += list(_sequences(label, count, length, problem.dim).T)
        return found

    def _label(self, what: str) -> str:
        return f"module {self.seed} {self.draw} {what}"


def _sequences(label: str, count: int, length: int, dim: int) -> np.ndarray:
    """Draw ``count`` sequences of words, with no repeats unless luck is very bad."""
    if (total := dim**length) <= 4 * count:
        chosen = np.argsort(field.draw(label, (total,), 2**62), kind="stable")[:count]
        return chosen[:, None] // dim ** np.arange(length) % dim
    drawn = field.draw(label, (2 * count + 16, length), dim)
    repeated = np.ones(len(drawn), dtype=bool)
    repeated[np.unique(drawn, axis=0, return_index=True)[1]] = False
    return drawn[np.argsort(repeated, kind="stable")[:count]]


def _pick(words: np.ndarray, options: list[np.ndarray]) -> np.ndarray:
    shape = np.broadcast_shapes(words.shape, *{option.shape for option in options})
    picked = np.empty(shape, dtype=options[0].dtype)
    for word in np.unique(words):
        np.copyto(picked, options[word], where=words == word)
    return picked
