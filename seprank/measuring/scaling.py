"""The scaled spectrum of a matrix of scores, its noise floor, and how it varies with the sample."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from rnnscope_core.results import Progress

from ..tensor.entries import FLOAT64_EPSILON, Array

_MARGINAL_ERROR = 1e-8
_STEPS_IN_A_ROUND = 25
_ROUNDS = 200
_WARM_ROUNDS = 20
_NOISE_DRAWS = 4
_NOISE_MARGIN = 3.0
_CONFIDENCE = 0.95
_GROUPS = 32
_MIN_SIDE = 8
_HALVINGS = 3
_SUBSAMPLES = 8


@dataclass(frozen=True)
class Scaled:
    """A scaled matrix's singular values. ``shifted`` is its scores, with the scales taken out."""

    singular_values: Array
    floor: float
    shifted: Array
    balanced: bool

    @property
    def rank(self) -> int:
        return int((self.singular_values > self.floor).sum())

    @property
    def effective_rank(self) -> float:
        return effective_rank(self.singular_values, self.floor)


def effective_rank(values: Array, floor: float) -> float:
    """Return exp(-Σ q ln q), with q ∝ σ over the values above the floor (Roy and Vetterli)."""
    kept = values[values > floor]
    if len(kept) == 0:
        return 0.0
    shares = kept / kept.sum()
    return min(math.exp(-shares @ np.log(shares)), float(len(kept)))


def scale(scores: Array, errors: Array, kind: str, random: np.random.Generator) -> Scaled:
    """Return the spectrum of the scaled matrix, with its noise floor."""
    if kind == "logit":
        shifted = _centred(scores)
        weights = errors / math.sqrt(scores.size)
        return Scaled(_logit_values(shifted), _floor(scores, weights, random), shifted, True)

    def measured(shifted: Array, balanced: bool) -> Scaled:
        matrix = np.exp(shifted)
        values = np.linalg.svdvals(matrix)
        floor = _floor(scores, matrix * errors, random) / values[0]
        return Scaled(values / values[0], floor + len(values) * FLOAT64_EPSILON, shifted, balanced)

    if not np.isfinite(scores).any():
        return Scaled(np.zeros(min(scores.shape)), 0.0, scores, True)
    found = measured(*_sinkhorn(scores, _ROUNDS))
    if found.balanced or np.isfinite(scores).all():
        return found
    # Some patterns of zeros cannot be balanced, and the attempt drives other entries to zero.
    return max(found, measured(*_sinkhorn(scores, 0)), key=lambda scaled: scaled.rank)


def values_of_part(shifted: Array, kind: str, balanced: bool) -> Array:
    """Return the spectrum of some rows and columns of a matrix that was scaled already."""
    if kind == "logit":
        return _logit_values(_centred(shifted))
    if not np.isfinite(shifted).any():
        return np.zeros(1)
    rounds = _WARM_ROUNDS if balanced or np.isfinite(shifted).all() else 0
    values = np.linalg.svdvals(np.exp(_sinkhorn(shifted, rounds)[0]))
    return values / values[0]


def _centred(scores: Array) -> Array:
    across = scores - scores.mean(axis=1, keepdims=True)
    return across - across.mean(axis=0)


def _logit_values(centred: Array) -> Array:
    return np.linalg.svdvals(centred) / math.sqrt(centred.size)


def _sinkhorn(logs: Array, rounds: int) -> tuple[Array, bool]:
    """Shift rows and columns of logarithms until exp of them has equal row and column sums.

    Each round works on exp of the logarithms, which is fast, and then folds its scales into them,
    so that nothing underflows for good. Rows and columns of zeros stay as they are.
    """
    finite = np.isfinite(logs)
    used = np.ix_(finite.any(axis=1), finite.any(axis=0))
    part = logs[used]
    part -= part.max(axis=1, keepdims=True)
    part -= part.max(axis=0)
    height, width = part.shape
    balanced = False
    for _ in range(rounds):
        matrix, across = np.exp(part), np.ones(width)
        for _ in range(_STEPS_IN_A_ROUND):
            down = 1 / (matrix @ across)
            across = (height / width) / (down @ matrix)
        part += np.log(down)[:, None] + np.log(across)
        balanced = bool(np.abs(down * (matrix @ across) - 1).max() < _MARGINAL_ERROR)
        if balanced:
            break
    shifted = np.full(logs.shape, -np.inf)
    shifted[used] = part
    return shifted, balanced


def _floor(scores: Array, deviations: Array, random: np.random.Generator) -> float:
    """Return a margin over the largest singular value of noise with these deviations.

    By Weyl's inequality, noise cannot lift a zero singular value above its own largest. Equal
    scores are given equal noise, as rounding gives them: repeated errors add up.
    """
    distinct, places = np.unique(scores, return_inverse=True)
    draws = (random.standard_normal(len(distinct)) for _ in range(_NOISE_DRAWS))
    largest = max(np.linalg.svdvals(deviations * draw[places])[0] for draw in draws)
    return _NOISE_MARGIN * float(max(largest, deviations.max()))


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
    shape = scaled.shifted.shape
    if min(shape) < _MIN_SIDE or not scaled.rank:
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
