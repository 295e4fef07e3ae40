"""The claim that Table 2 follows from the bound."""

from collections.abc import Mapping, Sequence
from math import comb

from matplotlib.axes import Axes

import seprank
from rnnscope.claims import Basis, Context, Finding, Topic, Verdict
from rnnscope.claims.rank.table import LENGTH, PRINTED, WIDTHS

from .topic import PRINTED_COLOUR, TRUE_COLOUR, listed, rank_claim

CLAIMS = Topic(rank_claim)

_NO_CAP = 10**6  # The table gives no m. Both bounds rise with m, and stop rising long before this.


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
    wrong = [cell for cell in cells if not _prints_as(cell["paper_bound"], cell["printed"])]
    if not wrong:
        return Finding(Verdict.CONFIRMED, f"All {len(cells)} numbers equal Eq. 23 for a large m.")

    width, deep = WIDTHS[0], [depth for depth in printed if depth > 1]
    other_formula = sum(
        _prints_as(
            comb(cell["width"] + cell["depth"] - 1, comb(cell["depth"] + 1, 2)), cell["printed"]
        )
        for cell in cells
    )
    summary = f"{len(wrong)} of the table's {len(cells)} numbers are not what the bound gives."
    evidence = (
        f"At R = {width} and L = {listed(deep)}, Eq. 23 gives "
        f"{listed(_eq23(width, depth, _NO_CAP) for depth in deep)} for a "
        f"large m and {listed(_eq23(width, depth, width) for depth in deep)} for m = R, against "
        f"{listed(printed[depth][0] for depth in deep)}. {other_formula} of the "
        f"{len(cells)} equal C(R + L − 1, L(L + 1)/2)."
    )
    if impossible := [cell for cell in cells if cell["printed"] > cell["upper_bound"]]:
        first = impossible[0]
        evidence += (
            f" {len(impossible)} exceed the upper bound for every m, such as {first['printed']} > "
            f"{first['upper_bound']} at R = {first['width']}, L = {first['depth']}."
        )
    return Finding(Verdict.REFUTED, summary, evidence, figures={"cells": cells})


def _eq23(width: int, depth: int, dim: int) -> int:
    return seprank.paper_bound(width=width, depth=depth, length=LENGTH, dim=dim)


def _prints_as(value: int, printed: int) -> bool:
    """Whether they agree, given that a large round cell was cut to two digits."""
    unit = 10 ** (len(str(printed)) - 2) if printed >= 10_000 and printed % 1000 == 0 else 1
    return abs(value - printed) < unit
