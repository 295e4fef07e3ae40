"""A module's output as a list of operations on single numbers, which is plain data."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

from ..bounds import check_inputs
from ..errors import SeprankError, TooLargeError, check_int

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
_LARGEST = 10**18  # A count past this is dropped.
_MAX_LISTED = 2_000_000  # The work that listing monomials may take.

Step = tuple[int, str, tuple[int, ...]]


class Node(NamedTuple):
    """One operation, as docs/reference/certificates.md describes it."""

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
        length = check_int("length", length, min=2, max=MAX_LENGTH)
        cut = length // 2 if cut is None else check_int("cut", cut)
        if cut >= length:
            raise SeprankError(f"cut must be below the length, {length}; got {cut}")
        check_inputs(inputs)
        if weights not in ("generic", "given"):
            raise SeprankError(f"weights must be 'generic' or 'given'; got {weights!r:.40}")
        return cls(length, check_int("dim", dim, max=MAX_DIM), cut, inputs, weights)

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
    def read(cls, problem: Problem, stored: object) -> "Circuit":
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


def upper_bound(circuit: Circuit) -> int | None:
    """Return the least bound on the rank that can be proved for all weights, or None.

    Call a number that depends on one side alone, and feeds a node that depends on both, a crossing
    number. If the output is a polynomial in one side's crossing numbers, with coefficients from the
    other side, then each monomial is one separable term. So counting monomials bounds the rank.
    """
    problem = circuit.problem
    if circuit.sides[-1] != BOTH:
        return 0 if circuit.nodes[-1] == ("const", 0, ()) else 1
    bounds: list[int | None] = []
    if problem.inputs == "vocabulary":
        bounds.append(problem.dim ** min(problem.cut, problem.length - problem.cut))
    for side in (LEFT, RIGHT):
        steps = list(_steps(circuit, side))
        if all(op != "other" for _, op, _ in steps):
            crossing = {
                at for *_, operands in steps for at in operands if circuit.sides[at] == side
            }
            bounds += [_by_degree(steps, crossing), _by_listing(steps, crossing)]
    return min((bound for bound in bounds if bound is not None), default=None)


def _steps(circuit: Circuit, side: int) -> Iterator[Step]:
    """Class each node that depends on both sides as a sum, a product or neither."""
    for place, node in enumerate(circuit.nodes):
        if circuit.sides[place] != BOTH:
            continue
        op, operands = node.op, node.operands
        # A choice that the other side makes is a sum, with coefficients of 0 and 1.
        if op == "pick" and circuit.problem.own_side(node) != side:
            op = "add"
        elif op == "choose" and not circuit.sides[operands[0]] & side:
            op, operands = "add", operands[1:]
        yield place, op if op in ("add", "mul") else "other", operands


def _by_degree(steps: list[Step], crossing: set[int]) -> int | None:
    """Count all monomials whose degree lies between the output's least and greatest."""
    degrees = dict.fromkeys(crossing, (1, 1))
    for place, op, operands in steps:
        lows, highs = zip(*(degrees.get(at, (0, 0)) for at in operands), strict=True)
        low, high = (min(lows), max(highs)) if op == "add" else (sum(lows), sum(highs))
        if high > _LARGEST:
            return None
        degrees[place] = low, high
    count = len(crossing)
    if min(count, high) > 200:
        return None
    total = math.comb(count + high, count) - (math.comb(count + low - 1, count) if low else 0)
    return total if total <= _LARGEST else None


def _by_listing(steps: list[Step], crossing: set[int]) -> int | None:
    """Count the monomials that can occur, each kept as the sorted places of its factors."""
    one: set[tuple[int, ...]] = {()}
    monomials: dict[int, set[tuple[int, ...]]] = {at: {(at,)} for at in crossing}
    work = 0
    for place, op, operands in steps:
        parts = [monomials.get(at, one) for at in operands]
        if op == "add":
            work += sum(map(len, parts)) // 4
            found = set().union(*parts)
        elif parts[0] is one or parts[1] is one:
            found = parts[parts[0] is one]
        else:
            first, second = parts
            work += len(first) * sum(map(len, second)) + len(second) * sum(map(len, first))
            if work > _MAX_LISTED:
                return None
            found = {tuple(sorted(a + b)) for a in first for b in second}
        if work > _MAX_LISTED:
            return None
        monomials[place] = found
    return len(found)
