"""The InfoNCE estimate of one block of sentences, and the interval over all of them."""

import math

import numpy as np

from ...tensor.entries import Array


def log_ratios(scores: Array) -> Array:
    """Return each score less the log of its column's mean probability.

    An undefined score (NaN) is given that mean, and a column with no possible entry is level. So
    neither says anything about which prefix is the true one.
    """
    defined = ~np.isnan(scores)
    known = np.where(defined, scores, -np.inf)
    top = known.max(axis=0)
    telling = defined & np.isfinite(top)
    shifted = np.subtract(known, top, out=np.zeros_like(known), where=telling)
    means = np.exp(shifted).sum(axis=0, where=telling) / np.maximum(telling.sum(axis=0), 1)
    return np.where(telling, shifted - np.log(np.where(means > 0, means, 1)), 0)


def pseudo_values(ratios: Array) -> Array:
    """Return a jackknife value for each sentence. Their mean is the block's estimate.

    A sentence counts twice: its suffix is scored, and its prefix competes for every other suffix.
    Leaving it out in both roles gives values that can be treated as independent.
    """
    count = len(ratios)
    if not ratios.any():
        return np.zeros(count)
    # Sums over the rows before and after each one, since taking a large term away would cancel.
    nothing = np.full((1, count), -np.inf)
    before = np.logaddexp.accumulate(np.vstack([nothing, ratios[:-1]]))
    after = np.logaddexp.accumulate(np.vstack([nothing, ratios[:0:-1]]))[::-1]
    terms = ratios.diagonal() - np.logaddexp(before, after)
    np.fill_diagonal(terms, 0)
    sums = terms.sum(axis=1)
    return ratios.diagonal().mean() - (sums - sums.mean())


def mean_interval(values: Array) -> tuple[float, float]:
    """Return Student's 95% interval for the mean."""
    from scipy.special import stdtrit

    half = float(stdtrit(len(values) - 1, 0.975) * values.std(ddof=1)) / math.sqrt(len(values))
    return float(values.mean()) - half, float(values.mean()) + half
