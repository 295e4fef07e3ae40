"""Choosing a learning rate on validation data, and telling whether a run had finished learning."""

from collections.abc import Mapping, Sequence
from typing import Any

LATE_GAIN = 0.005
"""The most that the last third of the epochs may add to the best validation score."""


def at_each_rate(training: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the options of a training for each of ``learning_rates``, or the one that is given.

    >>> at_each_rate({"epochs": 2, "learning_rates": [1, 3]})
    [{'epochs': 2, 'learning_rate': 1}, {'epochs': 2, 'learning_rate': 3}]
    """
    common = dict(training)
    rates = common.pop("learning_rates", ())
    return [common | {"learning_rate": rate} for rate in rates] or [common]


def late_gain(curve: Sequence[float]) -> float:
    """Return what the last third of the epochs added to the best validation score.

    >>> late_gain([0.25, 0.5, 0.75])
    0.25
    """
    return round(max(curve) - max(curve[: 2 * len(curve) // 3], default=0.0), 9)
