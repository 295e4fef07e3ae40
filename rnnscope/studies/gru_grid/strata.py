"""Whether a test's losses are ordered by m / n, and whether the untrained twins' are too."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

THRESHOLD = 0.01
TOLERANCE = 1e-4  # The solver stops here, so the order of smaller losses is noise.
# The tests in which the paper's §4.2 finds strata that end in a region where they hold.
STRATIFIED = ("inverse", "sentence_closure", "composite_closure", "composite_inverse")


@dataclass(frozen=True)
class Strata:
    """One test over a whole grid of networks.

    Attributes
    ----------
    correlation, interval
        Spearman's, of the loss with m / n; NaN if the loss is the same everywhere.
    passing
        How many networks are under the threshold.
    holds_from
        The least m / n from which every network is, or None if the largest is not.
    """

    correlation: float
    interval: tuple[float, float]
    passing: int
    holds_from: float | None


@dataclass(frozen=True)
class Twins:
    """A test's strata in trained and in untrained networks, and how alike their losses are.

    ``likeness`` is their rank correlation over the networks, and ``agreeing`` counts the sizes at
    which both pass or both fail.
    """

    trained: Strata
    untrained: Strata
    likeness: float
    agreeing: int


def compare(trained: np.ndarray, untrained: np.ndarray, sizes: Sequence[int]) -> Twins:
    """Analyse two grids of losses, whose rows are m and whose columns are n."""
    ratios = np.divide.outer(sizes, sizes)
    return Twins(
        _strata(trained, ratios),
        _strata(untrained, ratios),
        rank_correlation(trained.clip(min=TOLERANCE), untrained.clip(min=TOLERANCE)),
        int(((trained < THRESHOLD) == (untrained < THRESHOLD)).sum()),
    )


def rank_correlation(first: ArrayLike, second: ArrayLike) -> float:
    """Return Spearman's correlation, or NaN if either side does not vary."""
    from scipy.stats import spearmanr

    if not (np.size(first) and np.ptp(first) > 0 and np.ptp(second) > 0):
        return math.nan
    return float(spearmanr(np.ravel(first), np.ravel(second)).statistic)


def _strata(losses: np.ndarray, ratios: np.ndarray) -> Strata:
    correlation = rank_correlation(losses.clip(min=TOLERANCE), ratios)
    # Fisher's z, with the variance that Fieller, Hartley and Pearson (1957) give for ranks.
    centre = np.arctanh(np.clip(correlation, -0.999999, 0.999999))
    half = NormalDist().inv_cdf(0.975) * math.sqrt(1.06 / (losses.size - 3))
    passes = losses < THRESHOLD
    beyond = ratios[ratios > ratios[~passes].max(initial=0)]
    return Strata(
        correlation,
        (math.tanh(centre - half), math.tanh(centre + half)),
        int(passes.sum()),
        float(beyond.min()) if len(beyond) else None,
    )
