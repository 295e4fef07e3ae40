"""Claims that the rank is at least some formula."""

from collections.abc import Callable
from fractions import Fraction
from itertools import combinations_with_replacement, product
from math import factorial
from typing import Any

import seprank

from ..claim import Context, Finding, Verdict
from .repair import after_repair
from .sweep import Bound, Grid, letters, sweep

_SMALL = range(2, 6)
_LENGTHS = range(2, 9)
_ONE_LAYER = Grid(range(1, 9), range(1, 5), range(1, 2), _LENGTHS)
_TWO_LAYERS = Grid(range(1, 7), range(1, 7), range(2, 3), _LENGTHS)
_ANY_SHAPE = Grid(_SMALL, _SMALL, range(2, 7), _LENGTHS)
_SQUARE = Grid(_SMALL, None, range(2, 7), _LENGTHS)
_CONTINUOUS = Grid(_SMALL, _SMALL, range(2, 5), range(2, 8), "continuous")
_STILL_OPEN = "Beyond that range it is a conjecture."


def _width(*, width: int, **_: int) -> int:
    return width


def _levine(*, width: int, dim: int, length: int, **_: int) -> int:
    return seprank.multiset(min(dim, width), length // 2)


def _printed_exponent(left: int, depth: int) -> Fraction:
    return Fraction(factorial(left + depth - 2), factorial(depth - 1) * factorial(left))


def _repaired_exponent(left: int, depth: int) -> Fraction:
    return Fraction(factorial(left + depth - 2), factorial(depth - 1) * factorial(left - 1))


def single_layer(
    context: Context,
    *,
    printed: Bound = _width,
    repaired: Bound = seprank.paper_bound,
    grid: Grid = _ONE_LAYER,
) -> Finding:
    """Try rank ≥ R, and then the same under A.4's cap."""
    as_printed = sweep(context, grid, printed)
    if not as_printed.false:
        return as_printed.finding()
    capped = sweep(context, grid, repaired).finding()
    witness = next(
        (size for size in as_printed.false if size["dim"] > 1 and size["length"] > 3),
        as_printed.false[0],
    )
    square = sum(size["width"] == size["dim"] for size in as_printed.false)
    return Finding(
        after_repair(printed_holds=False, repair_holds=capped.verdict == Verdict.CONFIRMED),
        f"At {letters(witness)} the rank is at most {seprank.upper_bound(**witness)}. It lacks "
        f"A.4's cap, and should read min(R, m^k). {capped.evidence} As printed it fails in "
        f"{square} of those with m = R, the case that its proof assumes.",
        readings={"as_printed": as_printed.finding(), "capped": capped},
    )


def two_layers(context: Context, *, claimed: Bound = _levine, grid: Grid = _TWO_LAYERS) -> Finding:
    """Certify the theorem of Levine et al. over a range."""
    return sweep(context, grid, claimed).finding()


def eq8_exponent(
    context: Context,
    *,
    printed: Callable[[int, int], Fraction] = _printed_exponent,
    repaired: Callable[[int, int], Fraction] = _repaired_exponent,
) -> Finding:
    """Compare F with the multisets that Eq. 23 says it counts, listed one by one."""
    counts = {
        (left, depth): len(list(combinations_with_replacement(range(left), depth - 1)))
        for left, depth in product(range(1, 7), range(1, 7))
    }
    failed = [case for case, count in counts.items() if printed(*case) != count]
    still_failed = [case for case, count in counts.items() if repaired(*case) != count]
    return Finding(
        after_repair(printed_holds=not failed, repair_holds=not still_failed),
        f"At n = 4, L = 3 it gives F = {printed(2, 3)}, and Eq. 23 has {counts[2, 3]}. They differ "
        f"in {len(failed)} of {len(counts)} cases with k, L ≤ 6, and in {len(still_failed)} once "
        "k! is replaced by (k − 1)!.",
        figures={
            "counted": list(counts.values()),
            "printed": [float(printed(*case)) for case in counts],
            "repaired": [float(repaired(*case)) for case in counts],
        },
    )


def depth_bound(
    context: Context, *, claimed: Bound = seprank.paper_bound, grid: Grid = _ANY_SHAPE
) -> Finding:
    """Search one-hot words of any R and m for a counterexample, and certify the smallest."""
    swept = sweep(context, grid, claimed)
    if not swept.false:
        return swept.finding(_STILL_OPEN)
    witness = swept.false[0]
    proof = seprank.certify(**witness, seed=context.seed)
    narrow = sum(size["width"] < size["dim"] for size in swept.false)
    readings = {
        "vocabulary": swept.finding(),
        "square": context.shared(depth_bound_square),
        "continuous": context.shared(depth_bound_continuous),
    }
    return Finding(
        Verdict.REFUTED,
        f"For one-hot words at {letters(witness)} it says {claimed(**witness)}, and the rank is "
        f"{proof.rank or f'at most {proof.upper}'}. It fails in {len(swept.false)} of "
        f"{swept.tried} architectures with {grid}, {narrow} of them with R < m.{_eq8_too(witness)} "
        f"With R = m it is {readings['square'].verdict}, and on continuous inputs "
        f"{readings['continuous'].verdict}, on the ranges tried.",
        readings=readings,
        figures={"claimed": claimed(**witness), "certificate": proof.to_dict()},
    )


def _eq8_too(witness: dict[str, Any]) -> str:
    """Find the depth from which the misprinted, weaker Eq. 8 fails as well."""
    left = witness["length"] // 2
    for depth in range(2, 33):
        exponent = _printed_exponent(left, depth)
        if exponent.denominator == 1:
            printed = min(seprank.multiset(witness["width"], int(exponent)), witness["dim"] ** left)
            deeper: dict[str, Any] = witness | {"depth": depth}
            if printed > seprank.upper_bound(**deeper):
                return f" At L = {depth}, Eq. 8 as printed ({printed}) fails too."
    return ""


def depth_bound_square(
    context: Context, *, claimed: Bound = seprank.paper_bound, grid: Grid = _SQUARE
) -> Finding:
    """Certify Eq. 23 over a range with R = m."""
    return sweep(context, grid, claimed).finding(_STILL_OPEN)


def depth_bound_continuous(
    context: Context, *, claimed: Bound = seprank.paper_bound, grid: Grid = _CONTINUOUS
) -> Finding:
    """Certify Eq. 23 over a range, on continuous inputs."""
    return sweep(context, grid, claimed).finding(_STILL_OPEN)
