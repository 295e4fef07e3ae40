"""The report of `search_projection`."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from rnnscope_core.results import Block, Result, Table, listed, percent

from ..axioms.report import READING_TITLES
from ..inputs import read_choice
from ..statistics import Interval


@dataclass(frozen=True)
class ProjectedResult:
    """One test at one latent dimension, on problems that P was not fitted on.

    Attributes
    ----------
    loss, interval, satisfied
        The mean over repeats, its 95% interval (NaN for one repeat), and whether the mean is under
        the threshold.
    random_loss, random_interval, random_satisfied
        The same under a random orthonormal P.
    do_nothing_loss
        Of leaving every state as it is, under the fitted P.
    effective_rank
        Of the P that this test used, as a mean over repeats.
    losses
        The mean loss of each repeat.
    """

    loss: float
    interval: Interval
    satisfied: bool
    random_loss: float
    random_interval: Interval
    random_satisfied: bool
    do_nothing_loss: float
    effective_rank: float
    losses: tuple[float, ...]


Results = Mapping[int, Mapping[str, ProjectedResult]]


@dataclass(frozen=True, repr=False, eq=False)
class ProjectionReport(Result, Mapping[int, Mapping[str, ProjectedResult]]):
    """``report[p][test]`` is a `ProjectedResult`.

    Attributes
    ----------
    unprojected
        Each test's mean loss on the same problems with no P.
    collapsed
        Whether some fitted P has an effective rank under half its p.
    verdict
        What P adds, in words.
    """

    format = "liegroup.projection"

    cell: str
    reading: str
    threshold: float
    fit_on: str
    orthonormal: bool
    repeats: int
    verdict: str
    collapsed: bool
    results: Results
    unprojected: Mapping[str, float]
    settings: Mapping[str, Any]
    notes: tuple[str, ...]

    def __getitem__(self, dimension: int) -> Mapping[str, ProjectedResult]:
        return self.results[dimension]

    def __iter__(self) -> Iterator[int]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    @property
    def dimensions(self) -> tuple[int, ...]:
        """The latent dimensions p that were tried."""
        return tuple(self.results)

    def best_dimension(self, test: str) -> int:
        """Return the p of a test's lowest mean loss; under 0.01%, the order is noise."""
        read_choice("test", test, self.unprojected)
        losses = {dimension: row[test].loss for dimension, row in self.items()}
        return min(losses, key=lambda one: math.inf if math.isnan(losses[one]) else losses[one])

    def _blocks(self) -> list[Block]:
        kind = "An orthonormal" if self.orthonormal else "A free"
        own = ", and the bracket has its own" if "bracket" in self.unprojected else ""
        blocks: list[Block] = [
            f"{self.cell}. {READING_TITLES[self.reading]} ({self.reading}). {kind} P is "
            f"fitted on {self.fit_on}{own}. Losses are on held-out problems, as fitted "
            f"P / random P. Repeats: {self.repeats}.",
            self.verdict,
        ]
        for first in range(0, len(self), 4):
            dimensions = self.dimensions[first : first + 4]
            rows = [
                [test, percent(loss), *(_pair(self[one][test]) for one in dimensions)]
                for test, loss in self.unprojected.items()
            ]
            if not self.orthonormal:
                ranks = [f"{_least_rank(self[one]):.1f}" for one in dimensions]
                rows.append(["least effective rank", "", *ranks])
            blocks.append(
                Table.of_numbers(["test", "no P", *(f"p = {one}" for one in dimensions)], rows)
            )
        return [*blocks, *self.notes]


def has_collapsed(results: Results) -> bool:
    """Whether some fitted P uses under half of its dimensions."""
    return any(_least_rank(row) < dimension / 2 for dimension, row in results.items())


def verdict_on_projection(
    results: Results, unprojected: Mapping[str, float], threshold: float
) -> str:
    """Sort the tests by what they need in order to pass."""
    groups: dict[str, list[str]] = {
        "Satisfied with no P": [],
        "Satisfied even under a random P": [],
        "Satisfied under a fitted P only": [],
        "Satisfied under a fitted P that words barely move, so that doing nothing passes too": [],
        "Satisfied at no p": [],
    }
    plainly, by_chance, by_fitting, by_idling, never = groups.values()
    for test, loss in unprojected.items():
        if loss < threshold:
            plainly.append(test)
            continue
        random = [one for one, row in results.items() if row[test].random_satisfied]
        fitted = [one for one, row in results.items() if row[test].satisfied and one not in random]
        # The identity's target is the state itself, so doing nothing always meets it.
        idle = [
            one
            for one in fitted
            if test != "identity" and results[one][test].do_nothing_loss < threshold
        ]
        earned = [one for one in fitted if one not in idle]
        for group, dimensions in ((by_chance, random), (by_fitting, earned), (by_idling, idle)):
            if dimensions:
                group.append(f"{test} (p = {', '.join(map(str, dimensions))})")
        if not (random or fitted or math.isnan(loss)):
            never.append(test)
    sentences = [f"{label}: {listed(tests)}." for label, tests in groups.items() if tests]
    if has_collapsed(results):
        dimension = min(results, key=lambda one: _least_rank(results[one]) / one)
        sentences.append(
            f"The free P collapses, to an effective rank of {_least_rank(results[dimension]):.1f} "
            f"at p = {dimension}, so its losses speak of that many directions and not of p."
        )
    return " ".join(sentences)


def _least_rank(row: Mapping[str, ProjectedResult]) -> float:
    return min(result.effective_rank for result in row.values())


def _pair(result: ProjectedResult) -> str:
    return f"{percent(result.loss)} / {percent(result.random_loss)}"
