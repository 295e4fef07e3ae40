"""Intervals for the mean of independent values."""

import math

import numpy as np
from numpy.typing import ArrayLike

Interval = tuple[float, float]


def mean_interval(values: ArrayLike, level: float = 0.95) -> Interval:
    """Return an interval for the mean, leaving NaN out; two NaNs for fewer than two values.

    Losses are skewed, so this takes the wider end on each side of Student's interval and the
    bias-corrected bootstrap's. It stays above zero where every value does.

    >>> low, high = mean_interval([1, 2, 3, 4, 5, 6, 7, 8, 9])
    >>> round(low, 1), round(high, 1)
    (2.9, 7.1)
    """
    from scipy import stats

    sample = _known(values)
    if len(sample) < 2 or not np.isfinite(sample).all():
        return math.nan, math.nan
    mean, error = sample.mean(), sample.std(ddof=1) / math.sqrt(len(sample))
    half = stats.t.ppf((1 + level) / 2, len(sample) - 1) * error
    low, high = mean - half, mean + half
    # A small sample has too few resamples to bootstrap, and a large one has no need.
    if 8 <= len(sample) <= 1024 and error > 1e-9 * abs(mean):
        resampled = stats.bootstrap(
            (sample,),
            np.mean,
            n_resamples=1999,
            confidence_level=level,
            random_state=np.random.default_rng(0),
        ).confidence_interval
        low, high = np.fmin(low, resampled.low), np.fmax(high, resampled.high)
    return float(max(low, 0) if sample.min() >= 0 else low), float(high)


def mean(values: ArrayLike) -> float:
    """Return the mean of the values that are not NaN, or NaN if there is none."""
    sample = _known(values)
    return float(sample.mean()) if len(sample) else math.nan


def prediction_interval(values: ArrayLike) -> Interval:
    """Return Student's 95% interval for one more value like these, leaving NaN out.

    >>> [round(end, 1) for end in prediction_interval([9, 10, 11, 10])]
    [7.1, 12.9]
    """
    from scipy import stats

    sample = _known(values)
    if len(sample) < 2 or not np.isfinite(sample).all():
        return math.nan, math.nan
    deviation = sample.std(ddof=1) * math.sqrt(1 + 1 / len(sample))
    half = stats.t.ppf(0.975, len(sample) - 1) * deviation
    return float(sample.mean() - half), float(sample.mean() + half)


def hull(first: Interval, second: Interval) -> Interval:
    """Return the least interval that covers both; an unknown one is ignored."""
    return float(np.fmin(first[0], second[0])), float(np.fmax(first[1], second[1]))


def _known(values: ArrayLike) -> np.ndarray:
    sample = np.asarray(values, dtype=float)
    return sample[~np.isnan(sample)]
