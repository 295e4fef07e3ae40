"""Claims that the rank is at least some formula, tried on every architecture of a range."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import combinations_with_replacement, product
from math import comb, factorial
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes

import seprank
from rnnscope.claims import Basis, Context, Finding, Topic, Verdict, after_repair
from rnnscope_core.results import Table
from seprank.bounds import Inputs
from seprank.table_2 import LENGTH, PRINTED, WIDTHS

from .panels import PRINTED_COLOUR, TRUE_COLOUR, rank_claim

CLAIMS = Topic(rank_claim)

Bound = Callable[..., int]
"""Called with the keywords width, depth, length and dim."""


@dataclass(frozen=True)
class Grid:
    """A range of architectures, cut in the middle. Without ``dims``, m equals R.

    ``only`` keeps the architectures on one side of R = m.
    """

    widths: range
    dims: range | None
    depths: range
    lengths: range
    inputs: Inputs = "vocabulary"
    only: Literal["R ≤ m", "R > m"] | None = None

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for length, depth, width in product(self.lengths, self.depths, self.widths):
            for dim in self.dims or (width,):
                if self.only in (None, "R ≤ m" if width <= dim else "R > m"):
                    yield {"width": width, "dim": dim, "depth": depth, "length": length}

    def __str__(self) -> str:
        spans = {"R": self.widths, "m": self.dims, "L": self.depths, "n": self.lengths}
        ranges = ", ".join(f"{letter} = {_span(span)}" for letter, span in spans.items())
        words = "one-hot" if self.inputs == "vocabulary" else "continuous"
        return ", ".join(filter(None, [ranges, self.only, words]))


def _span(span: range | None) -> str:
    if span is None:
        return "R"
    return str(span[0]) if len(span) == 1 else f"{span[0]}–{span[-1]}"


_SMALL = range(2, 6)
_LENGTHS = range(2, 9)
_ONE_LAYER = Grid(range(1, 9), range(1, 5), range(1, 2), _LENGTHS)
_TWO_LAYERS = Grid(range(1, 7), range(1, 7), range(2, 3), _LENGTHS)
_ANY_SHAPE = Grid(_SMALL, _SMALL, range(2, 7), _LENGTHS)
_SQUARE = Grid(_SMALL, None, range(2, 7), _LENGTHS)
_CONTINUOUS = Grid(_SMALL, _SMALL, range(2, 5), range(2, 8), "continuous")
_COLUMNS = ("architectures", "tried", "false in", "verdict")
_STILL_OPEN = "Beyond that range it is a conjecture."
_NO_CAP = 10**6  # Table 2 gives no m. Both bounds rise with m, and stop rising long before this.


def _sweep(context: Context, grid: Grid, claimed: Bound, remark: str = "") -> Finding:
    """Refute the bound by the upper bound if that can be done, and otherwise certify it.

    ``remark`` is added if the bound holds. The figure ``pairs`` has each distinct pair of a proved
    upper bound and the value claimed beside it.
    """
    cases = [
        (size, seprank.upper_bound(**size, inputs=grid.inputs), claimed(**size)) for size in grid
    ]
    false = [size for size, upper, rank in cases if rank > upper]
    unproved = []
    for done, (size, _, rank) in enumerate([] if false else cases):
        context.progress(f"certifying {grid}", done, len(cases))
        proof = seprank.certify(**size, inputs=grid.inputs, seed=context.seed, budget=rank)
        if proof.lower < rank:
            unproved.append(size)
    pairs, tried = sorted({case[1:] for case in cases}), f"{len(cases)} architectures tried"
    figures = {"tried": len(cases), "false": false, "unproved": unproved, "pairs": pairs}
    if false:
        verdict, remark = Verdict.REFUTED, ""
        summary = f"The bound is more than any weights reach in {len(false)} of the {tried}."
    elif unproved:
        verdict, remark = Verdict.INCONCLUSIVE, ""
        summary = f"No certificate reaches the bound in {len(unproved)} of the {tried}."
    else:
        verdict, summary = Verdict.CONFIRMED, f"Certificates prove the bound for all {tried}."
    table = Table.of_numbers(_COLUMNS, [(str(grid), len(cases), len(false), verdict)])
    return Finding(verdict, summary, remark, figures=figures, table=table)


def _stacked(*sweeps: Finding) -> Table:
    rows = [row for one in sweeps if one.table for row in one.table.rows]
    return Table.of_numbers(_COLUMNS, rows)


def _against_upper_bound(axes: Axes, finding: Finding) -> str:
    """Draw what a sweep, or the first of several, claimed against what is possible."""
    swept = next(iter(finding.readings.values()), finding)
    upper, claimed = np.array(swept.figures["pairs"], dtype=float).T
    over = claimed > upper
    axes.loglog(upper[~over], claimed[~over], ".", color=TRUE_COLOUR, label="possible")
    if over.any():
        axes.loglog(upper[over], claimed[over], "x", color=PRINTED_COLOUR, label="impossible")
    _diagonal(axes, upper)
    if upper.max() < 10:
        axes.set(xscale="linear", yscale="linear")
    axes.set(xlabel="proved upper bound", ylabel="claimed lower bound")
    return "The architectures tried. No rank can lie above the line."


def _diagonal(axes: Axes, values: np.ndarray) -> None:
    """Draw the line on which the two axes agree."""
    ends = [values.min(), values.max()]
    axes.plot(ends, ends, color="0.7", linewidth=1, zorder=0)


def _letters(size: dict[str, Any]) -> str:
    """Name an architecture as the paper would."""
    return "R = {width}, m = {dim}, L = {depth}, n = {length}".format(**size)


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
    draw=_against_upper_bound,
)
def single_layer(
    context: Context,
    *,
    printed: Bound = _width,
    repaired: Bound = seprank.paper_bound,
    grid: Grid = _ONE_LAYER,
) -> Finding:
    """Try rank ≥ R, and then the same under A.4's cap."""
    as_printed = _sweep(context, grid, printed)
    if not (false := as_printed.figures["false"]):
        return as_printed
    capped = _sweep(context, grid, repaired)
    witness = next((size for size in false if size["dim"] > 1 and size["length"] > 3), false[0])
    square = sum(size["width"] == size["dim"] for size in false)
    return Finding(
        after_repair(printed_holds=False, repair_holds=capped.verdict == Verdict.CONFIRMED),
        "A wide layer cannot reach rank R when there are fewer than R half-sentences.",
        f"At {_letters(witness)} the rank is at most {seprank.upper_bound(**witness)}. The claim "
        "lacks A.4's cap, and should read min(R, m^k), as in the second row. As printed it fails "
        f"in {square} cases with m = R, which its proof assumes.",
        readings={"as_printed": as_printed, "capped": capped},
        table=_stacked(as_printed, capped),
    )


@CLAIMS.declare(
    "two-layers",
    "A.4: two layers have rank at least ((min(m, R), k))",
    formula="rank ≥ ((min(m, R), k)),  at L = 2",
    basis=Basis.RANGE,
    draw=_against_upper_bound,
)
def two_layers(context: Context, *, claimed: Bound = _levine, grid: Grid = _TWO_LAYERS) -> Finding:
    """Certify the theorem of Levine et al. over a range."""
    return _sweep(context, grid, claimed)


def _exponents(axes: Axes, finding: Finding) -> str:
    counted = finding.figures["counted"]
    axes.loglog(counted, finding.figures["printed"], "x", color=PRINTED_COLOUR, label="as printed")
    axes.loglog(counted, finding.figures["repaired"], ".", color=TRUE_COLOUR, label="repaired")
    _diagonal(axes, np.array(counted))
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
    draw=_against_upper_bound,
)
def depth_bound(
    context: Context, *, claimed: Bound = seprank.paper_bound, grid: Grid = _ANY_SHAPE
) -> Finding:
    """Search one-hot words of any R and m for a counterexample, and certify the smallest."""
    swept = _sweep(context, grid, claimed, _STILL_OPEN)
    if not (false := swept.figures["false"]):
        return swept
    witness = false[0]
    proof = seprank.certify(**witness, seed=context.seed)
    narrow = sum(size["width"] < size["dim"] for size in false)
    readings = {
        "vocabulary": swept,
        "square": context.shared(depth_bound_square),
        "continuous": context.shared(depth_bound_continuous),
    }
    return Finding(
        Verdict.REFUTED,
        f"The depth bound can fail for one-hot words: it promises one small network a rank of "
        f"{claimed(**witness)}, and the rank is {proof.rank or f'at most {proof.upper}'}.",
        f"That network has {_letters(witness)}.{_eq8_too(witness)} Of the {len(false)} failures, "
        f"{narrow} have R < m.",
        readings=readings,
        figures={"claimed": claimed(**witness), "certificate": proof.to_dict()},
        table=_stacked(*readings.values()),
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
    draw=_against_upper_bound,
)
def depth_bound_square(
    context: Context, *, claimed: Bound = seprank.paper_bound, grid: Grid = _SQUARE
) -> Finding:
    """Certify Eq. 23 over a range with R = m."""
    return _sweep(context, grid, claimed, _STILL_OPEN)


@CLAIMS.declare(
    "depth-bound-continuous",
    "Eq. 23 holds on continuous inputs, when R ≤ m",
    formula="rank ≥ min( ((R, F)), m^{k} ),  F = ((k, L − 1)),  for words in ℝ^{m} and R ≤ m",
    basis=Basis.PROOF,
    draw=_against_upper_bound,
    exploratory="The statement was narrowed to R ≤ m, once that case had a proof.",
)
def depth_bound_continuous(
    context: Context, *, claimed: Bound = seprank.paper_bound, grid: Grid = _CONTINUOUS
) -> Finding:
    """Check theorem A's proof of Eq. 23 by certificates, and try R > m, which it leaves open."""
    narrow_grid = replace(grid, only="R ≤ m")
    narrow = _sweep(context, narrow_grid, claimed)
    if narrow.verdict != Verdict.CONFIRMED:
        return narrow
    if beyond := [size for size in narrow_grid if claimed(**size) > _theorem_a(**size)]:
        summary = f"The bound is more than theorem A proves, as at {_letters(beyond[0])}."
        return replace(narrow, verdict=Verdict.INCONCLUSIVE, summary=summary)
    wide = _sweep(context, replace(grid, only="R > m"), claimed, _STILL_OPEN)
    return Finding(
        Verdict.CONFIRMED,
        "The depth bound is a theorem when words are any vectors and the width is at most their "
        "size.",
        "Theorem A in the manual's page of proofs gives rank ≥ ((min(m, R), ((n − k, L − 1)))) at "
        "every size, with no cap. Certificates check it independently. For R > m the theorem does "
        f"not give Eq. 23, and there is only the second row's range. {wide.details}",
        readings={"narrow": narrow, "wide": wide},
        figures=narrow.figures,
        table=_stacked(narrow, wide),
    )


def _theorem_a(*, width: int, depth: int, length: int, dim: int) -> int:
    return seprank.multiset(min(dim, width), seprank.multiset(length - length // 2, depth - 1))


def _table_cells(axes: Axes, finding: Finding) -> str:
    cells = finding.figures["cells"]
    places = [cell["depth"] + 0.15 * (cell["width"] - 15.5) for cell in cells]
    for key, label, marker, colour in (
        ("printed", "Table 2", "x", PRINTED_COLOUR),
        ("paper_bound", "Eq. 23", ".", TRUE_COLOUR),
        ("upper_bound", "proved upper bound", "_", "black"),
    ):
        axes.semilogy(places, [cell[key] for cell in cells], marker, color=colour, label=label)
    axes.set(xlabel="depth L", ylabel="rank", xticks=[1, 2, 3, 4])
    return "At each depth, widths 14 to 17 from left to right. Both bounds are for an unlimited m."


@CLAIMS.declare(
    "table-2",
    "Table 2's values follow from the bound",
    formula="cell(R, L) = min( ((R, F)), m^{k} ),  at n = 4",
    basis=Basis.PROOF,
    draw=_table_cells,
)
def table_2(context: Context, *, printed: Mapping[int, Sequence[int]] = PRINTED) -> Finding:
    """Compare each cell with the most that Eq. 23, and the rank itself, can be for any m."""
    cells = [
        {
            "width": width,
            "depth": depth,
            "printed": value,
            "paper_bound": _eq23(width, depth, _NO_CAP),
            "upper_bound": seprank.upper_bound(
                width=width, depth=depth, length=LENGTH, dim=_NO_CAP, inputs="continuous"
            ),
        }
        for depth, row in printed.items()
        for width, value in zip(WIDTHS, row, strict=True)
    ]
    wrong = sum(not _prints_as(cell["paper_bound"], cell["printed"]) for cell in cells)
    if not wrong:
        return Finding(Verdict.CONFIRMED, f"All {len(cells)} numbers equal Eq. 23 for a large m.")
    rows, other_formula = [], 0
    for cell in cells:
        width, depth, value, bound, upper = cell.values()
        rows.append((depth, width, value, bound, _eq23(width, depth, width), upper))
        other_formula += _prints_as(comb(width + depth - 1, comb(depth + 1, 2)), value)
    impossible = sum(cell["printed"] > cell["upper_bound"] for cell in cells)
    headers = ("L", "R", "printed", "Eq. 23, large m", "Eq. 23, m = R", "upper bound")
    return Finding(
        Verdict.REFUTED,
        f"{wrong} of the table's {len(cells)} numbers are not what the bound gives.",
        f"{impossible} exceed the upper bound for every m, and {other_formula} equal "
        "C(R + L − 1, L(L + 1)/2).",
        figures={"cells": cells},
        table=Table.of_numbers(headers, rows, left=()),
    )


def _eq23(width: int, depth: int, dim: int) -> int:
    return seprank.paper_bound(width=width, depth=depth, length=LENGTH, dim=dim)


def _prints_as(value: int, printed: int) -> bool:
    """Whether they agree, given that a large round cell was cut to two digits."""
    unit = 10 ** (len(str(printed)) - 2) if printed >= 10_000 and printed % 1000 == 0 else 1
    return abs(value - printed) < unit
