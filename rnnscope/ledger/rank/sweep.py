"""Trying a claimed lower bound on every architecture of a range."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import seprank
from seprank.exact.size import Inputs

from ..claim import Context, Finding, Verdict

Bound = Callable[..., int]
"""Called with the keywords width, depth, length and dim."""


@dataclass(frozen=True)
class Grid:
    """A range of architectures, cut in the middle. Without ``dims``, m equals R."""

    widths: range
    dims: range | None
    depths: range
    lengths: range
    inputs: Inputs = "vocabulary"

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for length, depth, width in product(self.lengths, self.depths, self.widths):
            for dim in self.dims or (width,):
                yield {"width": width, "dim": dim, "depth": depth, "length": length}

    def __str__(self) -> str:
        spans = {"R": self.widths, "m": self.dims, "L": self.depths, "n": self.lengths}
        return ", ".join(f"{letter} = {_span(span)}" for letter, span in spans.items())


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
        scope = f"{self.tried} architectures with {self.grid}, on {self.grid.inputs} inputs"
        figures = {name: getattr(self, name) for name in ("tried", "false", "unproved", "pairs")}
        if self.false:
            verdict = Verdict.REFUTED
            evidence = f"It exceeds the proved upper bound in {len(self.false)} of {scope}."
        elif self.unproved:
            verdict = Verdict.INCONCLUSIVE
            evidence = f"No certificate reaches it in {len(self.unproved)} of {scope}."
        else:
            verdict = Verdict.CONFIRMED
            evidence = f"Certificates prove it for all {scope}. {remark}".strip()
        return Finding(verdict, evidence, figures=figures)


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


def letters(size: dict[str, Any]) -> str:
    """Name an architecture as the paper would."""
    return "R = {width}, m = {dim}, L = {depth}, n = {length}".format(**size)


def _span(span: range | None) -> str:
    if span is None:
        return "R"
    return str(span[0]) if len(span) == 1 else f"{span[0]}–{span[-1]}"
