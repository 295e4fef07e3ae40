"""Upper bounds that are read off a circuit, and hold for all weights.

Call a number that depends on one side alone, and feeds a node that depends on both, a crossing
number. If the output is a polynomial in one side's crossing numbers, with coefficients from the
other side, then each monomial is one separable term. So counting monomials bounds the rank.
"""

import math
from collections.abc import Iterator

from .circuit import BOTH, LEFT, RIGHT, Circuit

_LARGEST = 10**18  # A count past this is dropped.
_MAX_LISTED = 2_000_000  # The work that listing monomials may take.


def upper_bound(circuit: Circuit) -> int | None:
    """Return the least bound that can be proved, or None if there is none."""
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


Step = tuple[int, str, tuple[int, ...]]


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
