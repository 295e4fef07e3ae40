"""What torch's operators compute, on single numbers or on one vector.

Each formula takes the builder, then the operator's own arguments in torch's order.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from itertools import accumulate
from typing import Any

from ..circuit import FUNCTIONS
from .builder import Builder, UnsoundError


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


def variance(b: Builder, vector: list[int], correction: Any = 0) -> int:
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


REDUCTIONS: dict[str, Callable[..., int]] = {
    "sum": Builder.total,
    "mean": mean,
    "var": variance,
    "linalg_vector_norm": norm,
    "prod": lambda b, vector: reduce(b.mul, vector, b.one),
    "amax": lambda b, vector: reduce(b.maximum, vector),
    "amin": lambda b, vector: reduce(b.minimum, vector),
    "any": lambda b, vector: reduce(
        lambda found, x: b.where(found, b.one, differ(b, x, b.zero)), vector, b.zero
    ),
}
