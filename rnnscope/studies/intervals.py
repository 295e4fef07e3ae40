"""Confidence intervals for a score, or for a paired difference, over repeated trainings."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

__all__ = ["Estimate", "across_seeds"]

CONFIDENCE = 0.95

# From here Welch's 95% interval covers at least 94%. With two seeds it can cover only 87%.
_ENOUGH_SEEDS = 5

_Row = TypeVar("_Row")
_Key = TypeVar("_Key")


@dataclass(frozen=True)
class Estimate:
    """A mean, its variance, the variance's degrees of freedom, and the level of its interval."""

    mean: float
    variance: float
    freedom: float
    level: float = CONFIDENCE
    _parts: tuple["Estimate", ...] = field(default=(), repr=False, compare=False)

    @property
    def margin(self) -> float:
        """Half the width of Student's interval; it is infinite after a single run."""
        if not self.freedom:
            return math.inf
        return float(special.stdtrit(self.freedom, (1 + self.level) / 2)) * math.sqrt(self.variance)

    @property
    def interval(self) -> tuple[float, float]:
        """The ends of that interval."""
        return self.mean - self.margin, self.mean + self.margin

    def at(self, level: float) -> "Estimate":
        """Return the same estimate with its interval at another level."""
        freedom = self.freedom
        if self._parts:  # Each part keeps its own multiplier, which depends on the level.
            half = math.hypot(*(part.at(level).margin for part in self._parts))
            freedom = float(special.stdtridf((1 + level) / 2, half / math.sqrt(self.variance)))
        return replace(self, freedom=freedom, level=level)

    def to_dict(self) -> dict[str, float]:
        """Return the mean and the ends of its interval, with the level unless that is 95%."""
        low, high = self.interval
        level = {} if self.level == CONFIDENCE else {"level": self.level}
        return {"mean": self.mean, "low": low, "high": high, **level}


def group_by(rows: Iterable[_Row], key: Callable[[_Row], _Key]) -> dict[_Key, list[_Row]]:
    """Gather the rows that share a key, in the order in which they come.

    >>> group_by(["to", "be", "or", "not"], len)
    {2: ['to', 'be', 'or'], 3: ['not']}
    """
    groups: dict[_Key, list[_Row]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def across_folds(scores: Sequence[ArrayLike], folds: int) -> Estimate:
    """Estimate from each held-out row's score, in some or all of ``folds`` folds.

    The folds share training rows, so the variance is s² (1/k + 1/(folds − 1)) for k of them, and
    not s²/k (Nadeau and Bengio 2003, "Inference for the generalization error").
    """
    plain = across_runs([np.mean(np.asarray(fold)) for fold in scores])
    return Estimate(plain.mean, plain.variance * (1 + len(scores) / (folds - 1)), plain.freedom)


def across_seeds(scores: Sequence[ArrayLike]) -> Estimate:
    """Estimate from each row's score on one test set, once a seed.

    Both the seeds and the test rows are samples, so their variances add. That counts their
    interaction twice, which errs on the wide side. A few seeds can agree by chance, so with fewer
    than five each variance keeps its own Student's multiplier (Banerjee 1961).
    """
    table = np.asarray(scores, dtype=float)
    seeds, rows = across_runs(table.mean(axis=1)), across_runs(table.mean(axis=0))
    both = _combine(seeds.mean, [seeds, rows], weight=1)
    if len(table) >= _ENOUGH_SEEDS or not 0 < both.variance < math.inf:
        return both
    return replace(both, _parts=(seeds, rows)).at(CONFIDENCE)


def average(estimates: Sequence[Estimate]) -> Estimate:
    """Return the mean of independent estimates."""
    mean = sum(one.mean for one in estimates) / len(estimates)
    return _combine(mean, estimates, weight=1 / len(estimates))


def total(estimates: Sequence[Estimate]) -> Estimate:
    """Return the sum of independent estimates."""
    return _combine(sum(one.mean for one in estimates), estimates, weight=1)


def shortfall(estimate: Estimate, bound: float = 0.0) -> str:
    """Say how much more evidence would take the interval clear of a bound, if the mean held.

    >>> [shortfall(Estimate(mean, 1, 9)) for mean in (1, 0.01)]
    ['about 6 times', 'over 100 times']
    """
    gap = abs(estimate.mean - bound)
    if estimate.margin >= 10 * gap:
        return "over 100 times"
    return f"about {max(2, math.ceil((estimate.margin / gap) ** 2))} times"


def points(estimate: Estimate | None, sign: str = "", digits: int = 1, scale: int = 100) -> str:
    """Write a fraction in per cent, or on another scale, with its margin if that is finite.

    >>> points(Estimate(0.5, 1e-4, 9)), points(Estimate(0.5, math.inf, 0), "+"), points(None)
    ('50.0±2.3', '+50.0', '-')
    """
    if estimate is None:
        return "-"
    spread = f"±{scale * estimate.margin:.{digits}f}" if math.isfinite(estimate.margin) else ""
    return f"{scale * estimate.mean:{sign}z.{digits}f}{spread}"


def across_runs(values: ArrayLike) -> Estimate:
    """Estimate from one figure for each of several independent runs."""
    sample = np.asarray(values, dtype=float)
    variance = float(sample.var(ddof=1)) / len(sample) if len(sample) > 1 else math.inf
    return Estimate(float(sample.mean()), variance, len(sample) - 1)


def _combine(mean: float, terms: Sequence[Estimate], weight: float) -> Estimate:
    """Add variances, with Welch and Satterthwaite's degrees of freedom."""
    variance, freedom = sum(one.variance for one in terms), min(one.freedom for one in terms)
    if freedom and variance:
        freedom = variance**2 / sum(one.variance**2 / one.freedom for one in terms)
    return Estimate(mean, weight**2 * variance, freedom, terms[0].level)


LATE_GAIN = 0.005
"""The most that the last third of the epochs may add to the best validation score."""


def late_gain(curve: Sequence[float]) -> float:
    """Return what the last third of the epochs added to the best validation score.

    >>> late_gain([0.25, 0.5, 0.75])
    0.25
    """
    return round(max(curve) - max(curve[: 2 * len(curve) // 3], default=0.0), 9)
