"""A block of a circuit's matricization: which entries, in which arithmetic, and its rank."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..certificates import field
from ..certificates.elimination import Progress
from ..errors import TooLargeError
from .arithmetic import Balls, Residues, precision
from .circuit import BOTH, LEFT, RIGHT, Circuit

MAX_SIDE_MODULO = 12_000
MAX_SIDE_IN_BALLS = 600
MAX_BITS = 8192
MAX_WORK = 6 * 10**10  # Operations on residues, at about 10⁹ a second.
_STRIP = 2**14  # Entries at a time, so that they stay in the cache.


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

    def check(self, memory_limit: int) -> None:
        """Refuse a block that takes too much time or memory."""
        (rows, columns), circuit = self.shape, self.circuit
        if self.bits and circuit.degree == math.inf:  # A ball's exponent grows with the degree.
            raise TooLargeError("in balls, a circuit's degree must be below 2^1024")
        entries = (1, rows, columns, rows * columns)
        pairs = zip(circuit.nodes, circuit.sides, strict=True)
        work = sum(entries[side] * max(1, len(n.operands)) * self._cost(n.op) for n, side in pairs)
        if self.bits:
            work += rows * columns * min(rows, columns)
            work *= 200 + self.bits**2 // 4000
        most = MAX_SIDE_IN_BALLS if self.bits else MAX_SIDE_MODULO
        held = len(circuit.nodes) * max(rows, columns) + 3 * rows * columns
        held += (rows + columns) * circuit.problem.length * self._numbers_per_position
        if max(rows, columns) > most:
            excess = f"a block {'in balls' if self.bits else 'modulo a prime'} has {most:,} at most"
        elif work > MAX_WORK:
            excess = f"that takes {work / MAX_WORK:,.1f} times the limit on work"
        elif held * self._bytes > memory_limit:
            excess = f"that takes more than the memory limit, {memory_limit / 2**30:,.2f} GiB"
        else:
            return
        raise TooLargeError(
            f"the proof needs {rows:,} rows and {columns:,} columns, and {excess}; "
            "give a lower budget or a smaller module"
        )

    def fits(self, memory_limit: int) -> bool:
        try:
            self.check(memory_limit)
        except TooLargeError:
            return False
        return True

    def sharper(self, memory_limit: int) -> "Block | None":
        """Return this block at twice the precision, if it is in balls and the limits allow."""
        if not self.bits or 2 * self.bits > MAX_BITS:
            return None
        block = replace(self, bits=2 * self.bits)
        return block if block.fits(memory_limit) else None

    def _cost(self, op: str) -> int:
        if op == "expm":
            return 32
        return 1 if op in ("add", "mul", "pick") else 8 if self.bits else 80

    @property
    def _bytes(self) -> int:
        return 100 + self.bits // 8 if self.bits else 8

    @property
    def _numbers_per_position(self) -> int:
        problem = self.circuit.problem
        return 3 * problem.dim if problem.inputs == "continuous" else 3

    def rank(self, progress: Progress | None = None) -> int:
        """Return a number that the block's true rank is sure to reach."""
        report = progress or _silent
        with precision(self.bits or 53):
            return self._arithmetic().rank(self.entries(report), report)

    def undefined(self) -> bool:
        """Say whether no entry at all has a value."""
        with precision(self.bits or 53):
            return not self._arithmetic().defined(self.entries(_silent)).any()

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


def _silent(stage: str, done: int, total: int) -> None:
    """Report no progress."""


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
