"""The effects of depth and of width in one task's grid, with their intervals."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..intervals import LATE_GAIN, Estimate, late_gain, total

PER_PARAMETERS = 100_000
CONVERGED, RISING, STUCK = "converged", "still rising", "not above the baseline"

Size = tuple[int, int]
"""A depth and a width."""

_Weights = Mapping[Size, float]


@dataclass(frozen=True)
class Run:
    """One finished job."""

    settings: Mapping[str, Any]
    result: Mapping[str, Any]

    @property
    def size(self) -> Size:
        return self.settings["model"]["depth"], self.settings["model"]["width"]

    @property
    def score(self) -> float:
        return self.result["model"]["metrics"][self.result["metric"]]

    @property
    def baseline(self) -> float:
        return self.result["baseline"]["metrics"][self.result["metric"]]

    @property
    def learning_rate(self) -> float:
        return self.result.get("learning_rate") or self.settings["training"]["learning_rate"]

    @property
    def late_gain(self) -> float:
        """What the last third of the epochs added to the best validation score."""
        return late_gain(self.result["validation"])

    @property
    def state(self) -> str:
        """A flat curve is not enough, since a network that never began to learn has one too."""
        if self.late_gain > LATE_GAIN:
            return RISING
        return CONVERGED if self.score > self.baseline else STUCK


@dataclass(frozen=True)
class Effects:
    """What the grid's whole range of depth adds, what that of width adds, and width minus depth.

    ``reach`` is the difference's interval, stretched by raising each run that has not converged to
    the grid's best score, if that moves the end outwards.
    """

    depth: Estimate
    width: Estimate
    difference: Estimate
    reach: tuple[float, float]

    def to_dict(self) -> dict[str, Any]:
        return {
            "depth": self.depth.to_dict(),
            "width": self.width.to_dict(),
            "width_minus_depth": self.difference.to_dict(),
            "allowing_for_undertraining": dict(zip(("low", "high"), self.reach, strict=True)),
        }


class Grid:
    """One task's runs, with the same seeds at every depth and width."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs = tuple(runs)
        self.by_size = {
            size: [run for run in runs if run.size == size]
            for size in sorted({run.size for run in runs})
        }
        self.depths, self.widths = (sorted(set(axis)) for axis in zip(*self.by_size, strict=True))
        self.seeds = len(runs) // len(self.by_size)
        self.flagged = sum(run.state != CONVERGED for run in runs)

    def effects(self, *, per_parameter: bool = False) -> Effects:
        """Compare the ends of each axis, averaged over the other axis."""
        depth, width = (self._ends(axis, per_parameter) for axis in range(2))
        weights = {size: width[size] - depth[size] for size in self.by_size}
        difference = self._contrast(weights)
        best = max(run.score for run in self.runs)
        shifts = [
            weights[run.size] * (best - run.score) / self.seeds
            for run in self.runs
            if run.state != CONVERGED
        ]
        low, high = difference.interval
        reach = low + sum(min(one, 0) for one in shifts), high + sum(max(one, 0) for one in shifts)
        return Effects(self._contrast(depth), self._contrast(width), difference, reach)

    def parameters_added(self, axis: int) -> float:
        """Return the mean number of weights between the ends of depth (0) or of width (1)."""
        ends = self._ends(axis, per_parameter=False)
        return sum(ends[size] * self.by_size[size][0].result["parameters"] for size in ends)

    def _ends(self, axis: int, per_parameter: bool) -> _Weights:
        levels, others = (self.depths, self.widths) if axis == 0 else (self.widths, self.depths)
        scale = PER_PARAMETERS / self.parameters_added(axis) if per_parameter else 1
        signs = {levels[0]: -1, levels[-1]: 1}
        return {size: signs.get(size[axis], 0) * scale / len(others) for size in self.by_size}

    def _contrast(self, weights: _Weights) -> Estimate:
        """Add the variances between each size's seeds to that between blocks of the test set."""
        terms, without = [], 0.0
        for size, runs in self.by_size.items():
            scores = [weights[size] * run.score for run in runs]
            spread = float(np.var(scores, ddof=1)) if self.seeds > 1 else math.inf
            terms.append(Estimate(fmean(scores), spread / self.seeds, self.seeds - 1))
            blocks = np.mean([run.result["model"]["without"] for run in runs], axis=0)
            without += weights[size] * blocks
        return total([*terms, jackknife(0.0, without)])


def jackknife(value: float, without: ArrayLike) -> Estimate:
    """Estimate a statistic from its values with each block of the data left out in turn."""
    values = np.asarray(without, dtype=float)
    return Estimate(value, (len(values) - 1) * float(values.var()), len(values) - 1)
