"""A module's output as a list of operations on single numbers, which is plain data."""

import math
import re
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

from .._checks import whole_number
from ..errors import SeprankError, TooLargeError

MAX_LENGTH = 128
MAX_DIM = 4096
MAX_SIZE = 3_000_000  # Nodes plus operands.
MAX_CONSTANT_BITS = 4096

# The sides of the cut that a node depends on, as two bits.
NEITHER, LEFT, RIGHT, BOTH = range(4)

FUNCTIONS = ("exp", "log", "sqrt", "tanh", "erf", "sin", "cos", "atan")
_RATIONAL = {"const", "weight", "input", "pick", "add", "mul", "inv"}
_OPERANDS = {"const": 0, "weight": 0, "input": 0, "mul": 2, "inv": 1, "max": 2, "choose": 3}
_OPERANDS |= dict.fromkeys(FUNCTIONS, 1)
_FRACTION = re.compile("-?[0-9]{1,1300}(/[1-9][0-9]{0,1300})?")


class Node(NamedTuple):
    """One operation. ``operands`` are the places of earlier nodes.

    ``detail`` is a const's fraction, an input's position × dim + coordinate, or the position whose
    word selects a pick's operand. A weight is drawn below 2^−detail. choose(x, a, b) is a where
    x > 0, and b elsewhere. An expm is the entry ``detail`` of the exponential of the square matrix
    of its operands, both counted by rows.
    """

    op: str
    detail: Any
    operands: tuple[int, ...]


@dataclass(frozen=True)
class Problem:
    """Which rank is asked for."""

    length: int
    dim: int
    cut: int
    inputs: str
    weights: str

    @classmethod
    def checked(cls, length: Any, dim: Any, cut: Any, inputs: Any, weights: Any) -> "Problem":
        length = whole_number("length", length, least=2, most=MAX_LENGTH)
        cut = length // 2 if cut is None else whole_number("cut", cut)
        if cut >= length:
            raise SeprankError(f"cut must be below the length, {length}; got {cut}")
        if inputs not in ("vocabulary", "continuous"):
            raise SeprankError(f"inputs must be 'vocabulary' or 'continuous'; got {inputs!r:.40}")
        if weights not in ("generic", "given"):
            raise SeprankError(f"weights must be 'generic' or 'given'; got {weights!r:.40}")
        return cls(length, whole_number("dim", dim, most=MAX_DIM), cut, inputs, weights)

    def own_side(self, node: Node) -> int:
        """Return the side of the input that a node reads itself."""
        if node.op not in ("input", "pick"):
            return NEITHER
        position = node.detail // self.dim if node.op == "input" else node.detail
        return LEFT if position < self.cut else RIGHT

    def side(self, node: Node, sides: list[int]) -> int:
        """Return the sides that a node depends on, given those of the earlier nodes."""
        side = self.own_side(node)
        for operand in node.operands:
            side |= sides[operand]
        return side


@dataclass(frozen=True)
class Circuit:
    """The nodes in order. The last one is the output.

    ``held`` describes the numbers that generic weights leave fixed. It is None if that is unknown.
    """

    problem: Problem
    nodes: tuple[Node, ...]
    held: tuple[str, ...] | None = None

    @cached_property
    def sides(self) -> list[int]:
        sides: list[int] = []
        for node in self.nodes:
            sides.append(self.problem.side(node, sides))
        return sides

    @cached_property
    def rational(self) -> bool:
        return all(node.op in _RATIONAL for node in self.nodes)

    @cached_property
    def degree(self) -> float:
        """The most factors that are ever multiplied together, or infinity past 2^1024."""
        degrees: list[float] = []
        for op, _, operands in self.nodes:
            known = [degrees[each] for each in operands]
            degrees.append(sum(known) if op == "mul" else max(known, default=1.0))
            if op in ("tanh", "erf", "atan") and degrees[-1] < math.inf:
                degrees[-1] = 1.0
        return max(degrees)

    @cached_property
    def analytic(self) -> bool:
        """Whether a minor that is nonzero for some weights is sure to be so for almost all.

        A kink spoils that. So can a root, a logarithm or a pole: √(x²) has a kink too.
        """
        if self.rational:
            return True
        signs: list[int] = []  # 2: positive. 1: not negative. 0: unknown.
        weighted: list[bool] = []
        for op, detail, operands in self.nodes:
            known = [signs[each] for each in operands]
            weighted.append(op == "weight" or any(weighted[each] for each in operands))
            if op in ("max", "choose") and weighted[-1]:
                if op == "max" or weighted[operands[0]]:
                    return False
            elif op in ("sqrt", "log", "inv") and weighted[-1] and known[0] < 2:
                return False
            if op == "const":
                signs.append((detail >= 0) + (detail > 0))
            elif op == "add":
                signs.append(max(known) if min(known) else 0)
            elif op == "mul":
                signs.append(max(min(known), operands[0] == operands[1]))
            else:
                signs.append(min(known) if op in ("pick", "inv", "sqrt") else 2 * (op == "exp"))
        return True

    def written(self) -> list[list[Any]]:
        """Return each node as [operation, detail, operand, …]."""
        return [
            [op, str(detail) if op == "const" else detail, *operands]
            for op, detail, operands in self.nodes
        ]

    @classmethod
    def read(cls, problem: Problem, stored: Any) -> "Circuit":
        """Undo ``written``, trusting nothing."""
        if not (isinstance(stored, list) and stored and all(type(row) is list for row in stored)):
            raise SeprankError("the circuit must be a list of nodes, each a list")
        if sum(max(1, len(row) - 1) for row in stored) > MAX_SIZE:
            raise TooLargeError(f"a circuit has at most {MAX_SIZE:,} nodes and operands")
        return cls(problem, tuple(_read_node(problem, *pair) for pair in enumerate(stored)))


def _read_node(problem: Problem, place: int, row: list[Any]) -> Node:
    counts = _OPERANDS | {"add": max(1, len(row) - 2), "pick": problem.dim}
    counts["expm"] = math.isqrt(counts["add"]) ** 2
    if len(row) < 2 or not isinstance(row[0], str) or row[0] not in counts:
        raise SeprankError(f"node {place} is no known operation: {row!r:.40}")
    op, detail, *operands = row
    count = counts[op]
    if len(operands) != count or not all(type(at) is int and 0 <= at < place for at in operands):
        raise SeprankError(f"node {place} ({op}) needs {count} earlier nodes as its operands")
    if op == "const":
        if not isinstance(detail, str) or not _FRACTION.fullmatch(detail):
            raise SeprankError(f"node {place} must hold a fraction; got {detail!r:.40}")
        return Node(op, Fraction(detail), ())
    ends = {
        "weight": 32,
        "expm": count,
        "input": problem.length * problem.dim * (problem.inputs == "continuous"),
        "pick": problem.length * (problem.inputs == "vocabulary"),
    }
    in_range = type(detail) is int and 0 <= detail < ends.get(op, 1)
    if not in_range or (op == "weight" and problem.weights == "given"):
        raise SeprankError(f"node {place} ({op}, {detail!r:.40}) does not fit the stated problem")
    return Node(op, detail, tuple(operands))
