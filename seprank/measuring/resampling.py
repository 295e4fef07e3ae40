"""How far the effective rank depends on the sample: on its luck, and on its size."""

import math
from dataclasses import dataclass

import numpy as np

from ..tensor.entries import Array
from .scaling import Scaled, effective_rank, scale, values_of_part
from .scores import Progress

_CONFIDENCE = 0.95
_GROUPS = 32
_LEAST_SIDE = 8
_HALVINGS = 3
_SUBSAMPLES = 8


@dataclass(frozen=True)
class Subsample:
    """The mean result over random parts of one size of the sample.

    ``lowest`` and ``highest`` are the extremes of the effective rank among those parts, and are
    not a confidence interval.
    """

    prefixes: int
    suffixes: int
    rank: float
    effective_rank: float
    lowest: float
    highest: float


def jackknife_interval(
    scaled: Scaled, kind: str, random: np.random.Generator, progress: Progress
) -> tuple[float, float] | None:
    """Return a 95% interval for the mean effective rank of samples of this size.

    The effective rank grows with the number of distinct rows, so a bootstrap, whose resamples
    repeat rows, would be biased low. Here resampling gives only the standard error: groups of
    prefixes are left out in turn, then groups of suffixes, and the two variances are added. The
    interval is symmetric on the scale of the logarithm.
    """
    from scipy.special import stdtrit

    shape = scaled.shifted.shape
    if min(shape) < _LEAST_SIDE or not scaled.rank:
        return None
    groups = [_equal_groups(side, random) for side in shape]
    variance, done = 0.0, 0
    for axis, side in enumerate(shape):
        logs = []
        for group in groups[axis]:
            values = values_of_part(np.delete(scaled.shifted, group, axis), kind, scaled.balanced)
            logs.append(math.log(max(effective_rank(values, scaled.floor), 1)))
            done += 1
            progress("resampling", done, sum(map(len, groups)))
        left_out = groups[axis].shape[1]
        variance += (side - left_out) ** 2 / (side * left_out) * float(np.var(logs, ddof=1))
    factor = math.exp(stdtrit(min(map(len, groups)) - 1, (1 + _CONFIDENCE) / 2) * variance**0.5)
    estimate, most = scaled.effective_rank, float(min(shape) - (kind == "logit"))
    return max(estimate / factor, 1.0), min(estimate * factor, most)


def _equal_groups(count: int, random: np.random.Generator) -> Array:
    size = math.ceil(count / _GROUPS)
    return random.permutation(count)[: count - count % size].reshape(-1, size)


def growth(
    whole: Scaled, scores: Array, errors: Array, kind: str, random: np.random.Generator
) -> tuple[Subsample, ...]:
    """Measure again on an eighth, a quarter and a half of each side, then add the whole."""
    found = []
    for halvings in range(_HALVINGS, 0, -1):
        shape = [side >> halvings for side in scores.shape]
        if min(shape) < 2:
            continue
        parts = []
        for _ in range(_SUBSAMPLES):
            cells = np.ix_(*map(random.choice, scores.shape, shape, (False, False)))
            parts.append(scale(scores[cells], errors[cells], kind, random))
        found.append(_summary(parts))
    return (*found, _summary([whole]))


def _summary(parts: list[Scaled]) -> Subsample:
    effective = [part.effective_rank for part in parts]
    rank = float(np.mean([part.rank for part in parts]))
    height, width = parts[0].shifted.shape
    return Subsample(height, width, rank, float(np.mean(effective)), min(effective), max(effective))
