"""The grid as the runner sees it, and its words for the terminal."""

import math
from collections.abc import Iterator

import numpy as np

from rnnscope.text import READINGS
from rnnscope_core.results import Table

from ..intervals import points
from ..registry import Study
from .figures import figures
from .gaps import Pretrained
from .plan import PIECES, plan
from .sensitivity import PRINTED_FISHER, PRINTED_RATIO, Sensitivity, shift_in_words
from .strata import Twins
from .summary import Grid, summarise


def correlation(value: float) -> str:
    """Write a correlation, or a dash where there is none.

    >>> correlation(-0.456), correlation(math.nan)
    ('-0.46', '-')
    """
    return "-" if math.isnan(value) else f"{value:+z.2f}"


def _describe(grid: Grid) -> Iterator[str | Table]:
    if grid.losses:
        columns = [f"n={n}" for n in grid.sizes]
        rows = [
            [m, *("-" if np.isnan(one) else f"{100 * one:.1f}" for one in row)]
            for m, row in zip(grid.sizes, grid.accuracy, strict=True)
        ]
        yield f"Test accuracy on {grid.options['data']}, in per cent\n"
        yield Table(["m", *columns], rows, right=["m", *columns])
        if not grid.learned:
            yield "No network is clearly better than guessing."
    if grid.sensitivity:
        yield from _sensitivity(grid.sensitivity)
    else:
        yield "\nThe Fisher information and the strata need every job of the grid."
    for way, shift in grid.shifts.items():
        yield f"{shift_in_words(way, shift)}."
    for reading, tests in grid.strata.items():
        yield f"\nStrata with {READINGS[reading]}, as trained / untrained\n"
        headers = ["test", "loss against m/n", "networks under 1%", "all, from m/n", "likeness"]
        rows = [[test.replace("_", " "), *_strata(one)] for test, one in tests.items()]
        yield Table(headers, rows, headers[1:])
    if grid.strata:
        yield "\nLoss against m/n, and the twins' likeness, are rank correlations."
    if grid.pretrained:
        yield from _pretrained(grid.pretrained)


def _sensitivity(found: Sensitivity) -> Iterator[str | Table]:
    headers = ["size", "points a doubling", "Fisher information", "the paper's"]
    rows = [
        [size, points(slope, "+", 2), f"{found.fisher[size]:.2e}", f"{PRINTED_FISHER[size]:.2e}"]
        for size, slope in found.per_doubling.items()
    ]
    low, high = found.ratio_interval
    yield "\nSensitivity, ± a 95% interval\n"
    yield Table(headers, rows, headers[1:])
    yield (
        f"\nn's information over m's is {found.ratio:.2f} ({low:.2f} to {high:.2f}); the paper has "
        f"{PRINTED_RATIO}. Noise of {100 * found.noise:.2f} points would by itself give "
        f"each {found.fisher_of_noise:.2e}."
    )


def _strata(twins: Twins) -> list[str]:
    both = (twins.trained, twins.untrained)
    return [
        " / ".join(correlation(one.correlation) for one in both),
        " / ".join(str(one.passing) for one in both),
        " / ".join("-" if one.holds_from is None else f"{one.holds_from:.3g}" for one in both),
        correlation(twins.likeness),
    ]


def _pretrained(found: Pretrained) -> Iterator[str | Table]:
    headers = ["words read", "n", "seeds", "end to end", "frozen", "gap", "still rising"]
    rows = [
        [
            one.words,
            one.n,
            one.runs,
            *map(points, (one.end_to_end, one.frozen, one.gap)),
            one.rising,
        ]
        for one in found.comparisons
    ]
    tokens, words, types = (f"{found.coverage[kind]:.1%}" for kind in ("tokens", "words", "types"))
    yield (
        f"\nAccuracy in per cent with frozen vectors of size {found.m}. They cover {tokens} of the "
        f"training tokens, {words} of the alphabetic ones, and {types} of the different ones.\n"
    )
    yield Table(headers, rows, headers[1:])
    if any(one.words == PIECES for one in found.comparisons):
        yield "\nThe row of pieces uses BERT's table instead, which covers every token."


STUDY = Study(plan, summarise, _describe, figures, ("quick", "paper", "converged"))
