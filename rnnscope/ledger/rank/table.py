"""The claim that Table 2 follows from the bound."""

from collections.abc import Iterable, Mapping, Sequence
from math import comb

import seprank

from ..claim import Context, Finding, Verdict

LENGTH = 4
WIDTHS = (14, 15, 16, 17)
PRINTED = {
    1: (14, 15, 16, 17),
    2: (455, 560, 680, 816),
    3: (8008, 12376, 18564, 27132),
    4: (19_000, 43_000, 92_000, 350_000),  # Printed to two digits.
}
_NO_CAP = 10**6  # The table gives no m. Both bounds rise with m, and stop rising long before this.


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
        return Finding(Verdict.CONFIRMED, f"All {len(cells)} cells equal Eq. 23 for a large m.")

    width, deep = WIDTHS[0], [depth for depth in printed if depth > 1]
    other_formula = sum(
        _prints_as(
            comb(cell["width"] + cell["depth"] - 1, comb(cell["depth"] + 1, 2)), cell["printed"]
        )
        for cell in cells
    )
    evidence = (
        f"{len(wrong)} of {len(cells)} cells differ from Eq. 23. At R = {width} and L = "
        f"{_listed(deep)} it gives {_listed(_eq23(width, depth, _NO_CAP) for depth in deep)} for a "
        f"large m and {_listed(_eq23(width, depth, width) for depth in deep)} for m = R, against "
        f"{_listed(printed[depth][0] for depth in deep)}. {other_formula} of the "
        f"{len(cells)} equal C(R + L − 1, L(L + 1)/2)."
    )
    if impossible := [cell for cell in cells if cell["printed"] > cell["upper_bound"]]:
        first = impossible[0]
        evidence += (
            f" {len(impossible)} exceed the upper bound for every m, such as {first['printed']} > "
            f"{first['upper_bound']} at R = {first['width']}, L = {first['depth']}."
        )
    return Finding(Verdict.REFUTED, evidence, figures={"cells": cells})


def _eq23(width: int, depth: int, dim: int) -> int:
    return seprank.paper_bound(width=width, depth=depth, length=LENGTH, dim=dim)


def _prints_as(value: int, printed: int) -> bool:
    """Whether they agree, given that a large round cell was cut to two digits."""
    unit = 10 ** (len(str(printed)) - 2) if printed >= 10_000 and printed % 1000 == 0 else 1
    return abs(value - printed) < unit


def _listed(numbers: Iterable[int]) -> str:
    return ", ".join(map(str, numbers))
