"""Trying a claimed lower bound on every architecture of a range."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes

import seprank
from rnnscope.claims import Context, Finding, Verdict
from seprank.bounds import Inputs

from .topic import PRINTED_COLOUR, TRUE_COLOUR, Draw, diagonal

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
        return f"{ranges} and {self.only}" if self.only else ranges


@dataclass(frozen=True)
class Sweep:
    """Where a claimed bound exceeds the proved upper bound, or else where it lacks a proof.

    ``pairs`` holds each distinct pair of a proved upper bound and the value claimed beside it.
    """

    grid: Grid
    tried: int
    false: list[dict[str, Any]]
    unproved: list[dict[str, Any]]
    pairs: list[tuple[int, int]]

    def finding(self, remark: str = "") -> Finding:
        """Give the verdict on the range, with ``remark`` added if the bound held."""
        tried = f"{self.tried} architectures tried"
        words = "one-hot words" if self.grid.inputs == "vocabulary" else "continuous inputs"
        scope = f"They have {self.grid}, on {words}."
        figures = {name: getattr(self, name) for name in ("tried", "false", "unproved", "pairs")}
        if self.false:
            verdict = Verdict.REFUTED
            summary = (
                f"The bound is more than any weights reach in {len(self.false)} of the {tried}."
            )
        elif self.unproved:
            verdict = Verdict.INCONCLUSIVE
            summary = f"No certificate reaches the bound in {len(self.unproved)} of the {tried}."
        else:
            verdict = Verdict.CONFIRMED
            summary = f"Certificates prove the bound for all {tried}."
            scope = f"{scope} {remark}"
        return Finding(verdict, summary, scope.strip(), figures=figures)


def sweep(context: Context, grid: Grid, claimed: Bound) -> Sweep:
    """Refute the bound by the upper bound if that can be done, and otherwise certify it."""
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
    return Sweep(grid, len(cases), false, unproved, sorted({case[1:] for case in cases}))


def against_upper_bound(reading: str = "") -> Draw:
    """Draw what a sweep claimed against what is possible."""

    def draw(axes: Axes, finding: Finding) -> str:
        swept = finding.readings.get(reading, finding)
        upper, claimed = np.array(swept.figures["pairs"], dtype=float).T
        over = claimed > upper
        axes.loglog(upper[~over], claimed[~over], ".", color=TRUE_COLOUR, label="possible")
        if over.any():
            axes.loglog(upper[over], claimed[over], "x", color=PRINTED_COLOUR, label="impossible")
        diagonal(axes, upper)
        if upper.max() < 10:
            axes.set(xscale="linear", yscale="linear")
        axes.set(xlabel="proved upper bound", ylabel="claimed lower bound")
        return "The architectures tried. No rank can lie above the line."

    return draw


def letters(size: dict[str, Any]) -> str:
    """Name an architecture as the paper would."""
    return "R = {width}, m = {dim}, L = {depth}, n = {length}".format(**size)


def _span(span: range | None) -> str:
    if span is None:
        return "R"
    return str(span[0]) if len(span) == 1 else f"{span[0]}–{span[-1]}"
