"""What torch's operators compute on single numbers, built into a circuit.

The builder shares equal nodes and folds constants. Each formula takes the builder, then the
operator's own arguments in torch's order.
"""

import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import partial, reduce
from itertools import accumulate
from typing import Any

from ..errors import SeprankError, TooLargeError
from .circuit import FUNCTIONS, MAX_CONSTANT_BITS, MAX_SIZE, Circuit, Node, Problem

_AT_ZERO = {"exp": 1, "cos": 1, "log": -math.inf}


class UnsoundError(Exception):
    """This use of an operator has no exact meaning here. The message says why."""


class Builder:
    """A number is the place of its node.

    Constants may be infinite, as in a mask, or undefined. They must cancel before the output.
    Integers and truth values are discrete: constants, or picks and choices among discrete numbers.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.nodes: list[Node] = []
        self.values: dict[int, Any] = {}  # Each constant's Fraction, or its float if not finite.
        self.discrete: set[int] = set()
        self._sides: list[int] = []
        self._places: dict[Node, int] = {}
        self._infinite: set[int] = set()
        self._spreads: dict[tuple[str, tuple[int, ...]], int] = {}
        self._spent = 0
        self.nan, self.zero, self.one = self.const(math.nan), self.const(0), self.const(1)
        self.minus_one = self.const(-1)

    def spend(self, amount: int) -> None:
        self.afford(amount)
        self._spent += amount

    def afford(self, amount: int) -> None:
        if self._spent + amount > MAX_SIZE:
            raise TooLargeError(
                f"a circuit has at most {MAX_SIZE:,} nodes and operands, and this module needs "
                "more; try a shorter length or a narrower module"
            )

    def node(self, op: str, detail: Fraction | float = 0, operands: tuple[int, ...] = ()) -> int:
        node = Node(op, detail, operands)
        if op == "weight" or (place := self._places.get(node)) is None:
            self.spend(1 + len(operands))
            place = self._places[node] = len(self.nodes)
            self._sides.append(self.problem.side(node, self._sides))
            self.nodes.append(node)
        return place

    def const(self, value: Fraction | float) -> int:
        if isinstance(value, float) and not math.isfinite(value):
            value = math.nan if math.isnan(value) else value  # One object, so that it is shared.
            self._infinite.add(place := self.node("const", value))
        else:
            place = self.node("const", value := Fraction(value))
        self.values[place] = value
        self.discrete.add(place)
        return place

    def _foldable(self, place: int) -> bool:
        value = self.values.get(place)
        if not isinstance(value, Fraction):
            return False
        return max(map(int.bit_length, value.as_integer_ratio())) < MAX_CONSTANT_BITS // 2 - 1

    def _spread(self, function: Callable[..., int], *operands: int, name: str = "") -> int | None:
        """Take an operation inside a pick or choice that has an infinite branch, if one has."""
        for place in operands:
            if place in self._infinite and place not in self.values:
                if (key := (name or function.__name__, operands)) not in self._spreads:
                    self._spreads[key] = self._split(function, operands, self.nodes[place])
                return self._spreads[key]
        return None

    def total(self, terms: Iterable[int]) -> int:
        """Add, first within each side, so that few numbers cross the cut."""
        terms = [term for term in terms if term != self.zero]
        if infinite := [term for term in terms if term in self._infinite]:
            if (spread := self._spread(self.add, *terms)) is not None:
                return spread
            return self.const(sum(self.values[term] for term in infinite))
        groups: list[list[int]] = [[], [], [], []]
        folded = self.zero
        for term in terms:
            if self._foldable(term) and self._foldable(folded):
                folded = self.const(self.values[folded] + self.values[term])
            else:
                groups[self._sides[term]].append(term)
        neither, left, right, both = groups
        (left or right or both).extend([*neither, folded])
        return self._sum([self._sum(left), self._sum(right), *both])

    def _sum(self, terms: list[int]) -> int:
        terms = sorted(term for term in terms if term != self.zero) or [self.zero]
        return terms[0] if len(terms) == 1 else self.node("add", 0, tuple(terms))

    def add(self, *terms: int) -> int:
        return self.total(terms)

    def sub(self, a: int, b: int) -> int:
        return self.zero if a == b and a not in self._infinite else self.add(a, self.neg(b))

    def neg(self, a: int) -> int:
        return self.mul(self.minus_one, a)

    def mul(self, a: int, b: int) -> int:
        if a == self.one or b == self.one:
            return b if a == self.one else a
        if a in self._infinite or b in self._infinite:
            if a in self.values and b in self.values:
                signs = [(self.values[x] > 0) - (self.values[x] < 0) for x in (a, b)]
                return self.const(math.inf * signs[0] * signs[1])
            spread = self._spread(self.mul, a, b)
            return self.nan if spread is None else spread
        if self.zero in (a, b):
            return self.zero
        if self._foldable(a) and self._foldable(b):
            return self.const(self.values[a] * self.values[b])
        return self.node("mul", 0, (a, b) if a < b else (b, a))

    def inv(self, a: int) -> int:
        if a in self._infinite or a == self.zero:
            if (spread := self._spread(self.inv, a)) is not None:
                return spread
            return self.nan if a in (self.nan, self.zero) else self.zero
        return self.const(1 / self.values[a]) if a in self.values else self.node("inv", 0, (a,))

    def div(self, a: int, b: int) -> int:
        return self.mul(a, self.inv(b))

    def function(self, name: str, a: int) -> int:
        if a in self._infinite:
            if (spread := self._spread(partial(self.function, name), a, name=name)) is not None:
                return spread
            return self.zero if name == "exp" and self.values[a] == -math.inf else self.nan
        if a == self.zero:
            return self.const(_AT_ZERO.get(name, 0))
        if name == "log" and a == self.one:
            return self.zero
        if name == "sqrt" and self.values.get(a, -1) > 0:
            root = Fraction(*map(math.isqrt, self.values[a].as_integer_ratio()))
            if root * root == self.values[a]:
                return self.const(root)
        return self.node(name, 0, (a,))

    def maximum(self, a: int, b: int) -> int:
        if (spread := self._spread(self.maximum, a, b)) is not None:
            return spread
        if self.nan in (a, b):
            return self.nan
        if a in self._infinite or b in self._infinite or {a, b} <= self.discrete:
            return self.where(self.greater(a, b), a, b)
        return a if a == b else self.node("max", 0, (min(a, b), max(a, b)))

    def minimum(self, a: int, b: int) -> int:
        return self.neg(self.maximum(self.neg(a), self.neg(b)))

    def greater(self, a: int, b: int) -> int:
        """Return the truth value of a > b."""
        if self.nan in (a, b):
            raise UnsoundError("it compares a number that is undefined")
        if {a, b} <= self.discrete:
            return self.cases(lambda x, y: self.const(x > y))(a, b)
        if a in self._infinite or b in self._infinite:
            spread = self._spread(self.greater, a, b)
            known = self.values.get(a, 0) > self.values.get(b, 0)
            return self.const(known) if spread is None else spread
        return (
            self.zero if a == b else self._select("choose", self.sub(a, b), [self.one, self.zero])
        )

    def where(self, test: int, a: int, b: int) -> int:
        return self.cases(lambda value: a if value else b)(test)

    def pick(self, position: int, options: list[int]) -> int:
        return self._select("pick", position, options)

    def _select(self, op: str, selector: int, options: list[int]) -> int:
        if len(set(options)) == 1:
            return options[0]
        if op == "pick":
            place = self.node(op, selector, tuple(options))
        else:
            place = self.node(op, 0, (selector, *options))
        if self.discrete.issuperset(options):
            self.discrete.add(place)
        if not self._infinite.isdisjoint(options):
            self._infinite.add(place)
        return place

    def cases(self, function: Callable[..., int]) -> Callable[..., int]:
        """Extend a function of plain values to discrete numbers, by trying every case."""
        done: dict[tuple[int, ...], int] = {}

        def extended(*operands: int) -> int:
            if operands not in done:
                if not self.discrete.issuperset(operands) or self.nan in operands:
                    raise UnsoundError("it needs a whole number, and got one that is not discrete")
                if open_ := [self.nodes[at] for at in operands if at not in self.values]:
                    first = min(open_, key=_selector)
                    done[operands] = self._split(extended, operands, first)
                else:
                    done[operands] = function(*(self.values[at] for at in operands))
            return done[operands]

        return extended

    def _split(self, function: Callable[..., int], operands: tuple[int, ...], on: Node) -> int:
        """Apply a function in each case of the pick or choice ``on``."""
        selector, count = _selector(on), self.problem.dim if on.op == "pick" else 2
        self.spend(count)
        branches = [
            node.operands[-count:]
            if _selector(node := self.nodes[at]) == selector
            else [at] * count
            for at in operands
        ]
        return self._select(*selector, [function(*case) for case in zip(*branches, strict=True)])

    def circuit(self, output: int) -> tuple[Circuit, list[int]]:
        """Keep what the output depends on. Also return the place that each node had here."""
        live = {output}
        for place in range(output, -1, -1):
            if place in live:
                live.update(self.nodes[place].operands)
        if not live.isdisjoint(self._infinite):
            raise SeprankError(
                "the module's output depends on a number that is infinite or undefined"
            )
        places = {old: new for new, old in enumerate(sorted(live))}
        kept = (self.nodes[old] for old in places)
        nodes = (Node(op, detail, tuple(places[at] for at in ats)) for op, detail, ats in kept)
        return Circuit(self.problem, tuple(nodes)), list(places)


def _selector(node: Node) -> tuple[str, int]:
    """Name what decides a pick or a choice."""
    return node.op, node.operands[0] if node.op == "choose" else node.detail


def power(b: Builder, x: int, y: int) -> int:
    if y not in b.discrete:
        return b.function("exp", b.mul(y, b.function("log", x)))
    return b.cases(lambda exponent: _fixed_power(b, x, exponent))(y)


def _fixed_power(b: Builder, x: int, exponent: Fraction | float) -> int:
    if isinstance(exponent, float):
        return b.nan
    if exponent.denominator > 2:
        return b.function("exp", b.mul(b.const(exponent), b.function("log", x)))
    base, result = b.function("sqrt", x) if exponent.denominator == 2 else x, b.one
    for bit in bin(abs(exponent.numerator))[2:]:
        result = b.mul(b.mul(result, result), base if bit == "1" else b.one)
    return b.inv(result) if exponent < 0 else result


def rsqrt(b: Builder, x: int) -> int:
    return b.inv(b.function("sqrt", x))


def sigmoid(b: Builder, x: int) -> int:
    if b.values.get(x) == -math.inf:
        return b.zero
    return b.inv(b.add(b.one, b.function("exp", b.neg(x))))


def gelu(b: Builder, x: int, approximate: str) -> int:
    half = b.const(0.5)
    if approximate == "tanh":
        inner = b.add(x, b.mul(b.const(Fraction("0.044715")), b.mul(x, b.mul(x, x))))
        half_pi = b.mul(b.const(2), b.function("atan", b.one))
        curve = b.function("tanh", b.mul(rsqrt(b, half_pi), inner))
    else:
        curve = b.function("erf", b.mul(b.function("sqrt", half), x))
    return b.mul(b.mul(half, x), b.add(b.one, curve))


def elu(b: Builder, x: int, alpha: int, scale: int, input_scale: int) -> int:
    below = b.mul(alpha, b.sub(b.function("exp", b.mul(input_scale, x)), b.one))
    return b.mul(scale, b.where(b.greater(x, b.zero), x, below))


def clamp(b: Builder, x: int, low: int | None, high: int | None) -> int:
    x = x if low is None else b.maximum(x, low)
    return x if high is None else b.minimum(x, high)


def divide(b: Builder, x: int, y: int, rounding: str | None = None) -> int:
    if rounding:
        raise UnsoundError("it rounds")
    return b.div(x, y)


def differ(b: Builder, x: int, y: int) -> int:
    return b.where(b.greater(x, y), b.one, b.greater(y, x))


def deny(b: Builder, test: int) -> int:
    return b.where(test, b.zero, b.one)


def _function(name: str) -> Callable[[Builder, int], int]:
    return lambda b, x: b.function(name, x)


def _hyperbolic(b: Builder, x: int, join: Callable[[int, int], int]) -> int:
    return b.mul(b.const(0.5), join(b.function("exp", x), b.function("exp", b.neg(x))))


POINTWISE: dict[str, Callable[..., int]] = {
    **{name: _function(name) for name in FUNCTIONS},
    "add": lambda b, x, y, alpha: b.add(x, b.mul(alpha, y)),
    "sub": lambda b, x, y, alpha: b.sub(x, b.mul(alpha, y)),
    "mul": Builder.mul,
    "div": divide,
    "neg": Builder.neg,
    "reciprocal": Builder.inv,
    "pow": power,
    "rsqrt": rsqrt,
    "expm1": lambda b, x: b.sub(b.function("exp", x), b.one),
    "log1p": lambda b, x: b.function("log", b.add(b.one, x)),
    "sinh": lambda b, x: _hyperbolic(b, x, b.sub),
    "cosh": lambda b, x: _hyperbolic(b, x, b.add),
    "sigmoid": sigmoid,
    "gelu": gelu,
    "elu": elu,
    "relu": lambda b, x: b.maximum(x, b.zero),
    "leaky_relu": lambda b, x, slope: b.where(b.greater(x, b.zero), x, b.mul(slope, x)),
    "abs": lambda b, x: b.maximum(x, b.neg(x)),
    "sign": lambda b, x: b.sub(b.greater(x, b.zero), b.greater(b.zero, x)),
    "maximum": Builder.maximum,
    "minimum": Builder.minimum,
    "clamp": clamp,
    "hardtanh": clamp,
    "where": Builder.where,
    "gt": Builder.greater,
    "lt": lambda b, x, y: b.greater(y, x),
    "ge": lambda b, x, y: deny(b, b.greater(y, x)),
    "le": lambda b, x, y: deny(b, b.greater(x, y)),
    "ne": differ,
    "eq": lambda b, x, y: deny(b, differ(b, x, y)),
}


def mean(b: Builder, vector: list[int]) -> int:
    return b.div(b.total(vector), b.const(len(vector)))


def variance(b: Builder, vector: list[int], correction: float = 0) -> int:
    centre = mean(b, vector)
    squares = (b.mul(gap, gap) for gap in (b.sub(x, centre) for x in vector))
    return b.div(b.total(squares), b.const(max(0, len(vector) - correction)))


def norm(b: Builder, vector: list[int], order: float) -> int:
    if order == 2:
        return b.function("sqrt", b.total(b.mul(x, x) for x in vector))
    if order == 1:
        return b.total(b.maximum(x, b.neg(x)) for x in vector)
    raise UnsoundError("only the norms of order 1 and 2 are known")


def softmax(b: Builder, vector: list[int]) -> list[int]:
    """Exact arithmetic cannot overflow, so the largest score need not be taken off."""
    powers = [b.function("exp", x) for x in vector]
    scale = b.inv(b.total(powers))
    return [b.mul(each, scale) for each in powers]


def log_softmax(b: Builder, vector: list[int]) -> list[int]:
    shift = b.function("log", b.total(b.function("exp", x) for x in vector))
    return [b.sub(x, shift) for x in vector]


def logcumsumexp(b: Builder, vector: list[int]) -> list[int]:
    sums = accumulate((b.function("exp", x) for x in vector), b.add)
    return [b.function("log", total) for total in sums]


def matrix_exp(b: Builder, entries: list[int]) -> list[int]:
    return [b.node("expm", at, tuple(entries)) for at in range(len(entries))]


def standardise(b: Builder, vector: list[int], eps: int) -> list[int]:
    centre, scale = mean(b, vector), rsqrt(b, b.add(variance(b, vector), eps))
    return [b.mul(b.sub(x, centre), scale) for x in vector]


VECTORWISE = {"softmax": softmax, "log_softmax": log_softmax, "logcumsumexp": logcumsumexp}
REDUCTIONS: dict[str, Callable[..., int]] = {
    "sum": Builder.total,
    "mean": mean,
    "var": variance,
    "linalg_vector_norm": norm,
    "prod": lambda b, vector: reduce(b.mul, vector, b.one),
    **dict.fromkeys(("amax", "max"), lambda b, vector: reduce(b.maximum, vector)),
    **dict.fromkeys(("amin", "min"), lambda b, vector: reduce(b.minimum, vector)),
    "any": lambda b, vector: reduce(
        lambda found, x: b.where(found, b.one, differ(b, x, b.zero)), vector, b.zero
    ),
}
