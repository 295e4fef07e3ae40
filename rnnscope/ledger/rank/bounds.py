"""Claims that the rank is at least some formula."""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from itertools import combinations_with_replacement, product
from math import factorial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

import seprank
from rnnscope.claims import Basis, Context, Finding, Topic, Verdict

from .sweep import Bound, Grid, against_upper_bound, letters, sweep
from .topic import PRINTED_COLOUR, TRUE_COLOUR, after_repair, diagonal, rank_claim

CLAIMS = Topic(rank_claim)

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


@CLAIMS.declare(
    "single-layer",
    "Claim 3: one layer has rank at least R",
    formula="rank ≥ R,  at L = 1",
    basis=Basis.RANGE,
    draw=against_upper_bound("as_printed"),
)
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
        "A wide layer cannot reach rank R when there are fewer than R half-sentences.",
        f"At {letters(witness)} the rank is at most {seprank.upper_bound(**witness)}. The claim "
        f"lacks A.4's cap, and should read min(R, m^k). {capped.evidence} As printed it fails in "
        f"{square} of those with m = R, the case that its proof assumes.",
        readings={"as_printed": as_printed.finding(), "capped": capped},
    )


@CLAIMS.declare(
    "two-layers",
    "A.4: two layers have rank at least ((min(m, R), k))",
    formula="rank ≥ ((min(m, R), k)),  at L = 2",
    basis=Basis.RANGE,
    draw=against_upper_bound(),
)
def two_layers(context: Context, *, claimed: Bound = _levine, grid: Grid = _TWO_LAYERS) -> Finding:
    """Certify the theorem of Levine et al. over a range."""
    return sweep(context, grid, claimed).finding()


def _exponents(axes: Axes, finding: Finding) -> str:
    counted = finding.figures["counted"]
    axes.loglog(counted, finding.figures["printed"], "x", color=PRINTED_COLOUR, label="as printed")
    axes.loglog(counted, finding.figures["repaired"], ".", color=TRUE_COLOUR, label="repaired")
    diagonal(axes, np.array(counted))
    axes.set(xlabel="multisets, counted one by one", ylabel="F")
    return "Each k and L up to 6."


@CLAIMS.declare(
    "eq8-exponent",
    "Eq. 8: F = (k + L − 2)! / ((L − 1)! k!)",
    formula="F = (k + L − 2)! / ((L − 1)! k!)",
    basis=Basis.RANGE,
    draw=_exponents,
)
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
        f"The printed exponent miscounts in {len(failed)} of {len(counts)} cases, and in "
        f"{len(still_failed)} once k! is replaced by (k − 1)!.",
        f"The cases have k, L ≤ 6. At n = 4, L = 3 it gives F = {printed(2, 3)}, and Eq. 23 has "
        f"{counts[2, 3]}.",
        figures={
            "counted": list(counts.values()),
            "printed": [float(printed(*case)) for case in counts],
            "repaired": [float(repaired(*case)) for case in counts],
        },
    )


@CLAIMS.declare(
    "depth-bound",
    "§4: the depth bound, Eq. 23, holds for any R and m",
    formula="rank ≥ min( ((R, F)), m^{k} ),  F = ((k, L − 1))",
    basis=Basis.PROOF,
    draw=against_upper_bound("vocabulary"),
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
        f"The depth bound can fail for one-hot words: it promises one small network a rank of "
        f"{claimed(**witness)}, and the rank is {proof.rank or f'at most {proof.upper}'}.",
        f"That network has {letters(witness)}. The bound fails in {len(swept.false)} of "
        f"{swept.tried} architectures with {grid}, {narrow} of them with R < m.{_eq8_too(witness)} "
        f"With R = m it is {readings['square'].verdict} on the range tried. On continuous inputs "
        f"with R ≤ m it is {readings['continuous'].verdict}.",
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


@CLAIMS.declare(
    "depth-bound-square",
    "Eq. 23 holds with R = m, as A.4 assumes",
    formula="rank ≥ min( ((R, F)), m^{k} ),  F = ((k, L − 1)),  at R = m",
    basis=Basis.RANGE,
    draw=against_upper_bound(),
)
def depth_bound_square(
    context: Context, *, claimed: Bound = seprank.paper_bound, grid: Grid = _SQUARE
) -> Finding:
    """Certify Eq. 23 over a range with R = m."""
    return sweep(context, grid, claimed).finding(_STILL_OPEN)


@CLAIMS.declare(
    "depth-bound-continuous",
    "Eq. 23 holds on continuous inputs, when R ≤ m",
    formula="rank ≥ min( ((R, F)), m^{k} ),  F = ((k, L − 1)),  for words in ℝ^{m} and R ≤ m",
    basis=Basis.PROOF,
    draw=against_upper_bound(),
)
def depth_bound_continuous(
    context: Context, *, claimed: Bound = seprank.paper_bound, grid: Grid = _CONTINUOUS
) -> Finding:
    """Check theorem A's proof of Eq. 23 by certificates, and try R > m, which it leaves open."""
    narrow_grid = replace(grid, only="R ≤ m")
    narrow = sweep(context, narrow_grid, claimed).finding()
    if narrow.verdict != Verdict.CONFIRMED:
        return narrow
    if beyond := [size for size in narrow_grid if claimed(**size) > _theorem_a(**size)]:
        summary = f"The bound is more than theorem A proves, as at {letters(beyond[0])}."
        return Finding(Verdict.INCONCLUSIVE, summary, narrow.evidence, figures=narrow.figures)
    wide = sweep(context, replace(grid, only="R > m"), claimed).finding(_STILL_OPEN)
    return Finding(
        Verdict.CONFIRMED,
        "The depth bound is a theorem when words are any vectors and the width is at most their "
        "size.",
        "Theorem A in the manual's page of proofs gives rank ≥ ((min(m, R), ((n − k, L − 1)))) at "
        f"every size, with no cap. It is checked independently. {narrow.evidence} For R > m that "
        f"theorem does not give Eq. 23, and there is only a range. {wide.evidence}",
        readings={"narrow": narrow, "wide": wide},
        figures=narrow.figures,
    )


def _theorem_a(*, width: int, depth: int, length: int, dim: int) -> int:
    return seprank.multiset(min(dim, width), seprank.multiset(length - length // 2, depth - 1))
