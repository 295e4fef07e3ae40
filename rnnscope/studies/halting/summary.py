"""From stored jobs to each arm's accuracy, and the rise of its depth from easy to hard vectors."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rnnscope.runner.folder import Stored

from ..intervals import Estimate, across_runs
from .plan import ARMS


class Arm(NamedTuple):
    """What was trained on what."""

    task: str
    model: str
    width: int


@dataclass(frozen=True)
class Curves:
    """Accuracy and mean depth, with a row for each seed and a column for each count from 1."""

    accuracies: np.ndarray
    depths: np.ndarray

    @property
    def accuracy(self) -> Estimate:
        """The accuracy with every count weighted alike."""
        return across_runs(self.accuracies.mean(axis=1))

    @property
    def accuracy_by_half(self) -> list[np.ndarray]:
        """Each seed's accuracy on the lower half of the counts, and on the upper half."""
        return _halves(self.accuracies)

    @property
    def rises(self) -> np.ndarray:
        """Each seed's mean depth on the upper half of the counts, less that on the lower half."""
        easy, hard = _halves(self.depths)
        return hard - easy

    @property
    def rise(self) -> Estimate:
        """The mean of those rises."""
        return across_runs(self.rises)


@dataclass(frozen=True)
class Control:
    """The finished part of the study: each arm's curves after training, and before."""

    options: Mapping[str, Any]
    trained: Mapping[Arm, Curves]
    untrained: Mapping[Arm, Curves]
    is_complete: bool

    def rows(self) -> list[dict[str, Any]]:
        """Return one flat row for each arm, trained and untrained."""
        return [
            {
                **arm._asdict(),
                "trained": stage is self.trained,
                "seeds": len(curves.depths),
                "accuracy": curves.accuracy.mean,
                **{f"rise_{key}": value for key, value in curves.rise.to_dict().items()},
                "depths": curves.depths.mean(axis=0).round(3).tolist(),
            }
            for stage in (self.trained, self.untrained)
            for arm, curves in stage.items()
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return the summary as it stands in ``summary.json``."""
        return {"options": dict(self.options), "results": self.rows()}


def _halves(values: np.ndarray) -> list[np.ndarray]:
    return [half.mean(axis=1) for half in np.array_split(values, 2, axis=1)]


def summarise(stored: Stored) -> Control:
    """Gather the seeds of each arm."""
    results = defaultdict(list)
    for record in stored.records:
        if record.result:
            results[tuple(record.settings[key] for key in Arm._fields)].append(record.result)

    def curves(stage: str) -> dict[Arm, Curves]:
        return {
            Arm(*arm): Curves(
                np.array([result[stage]["accuracy"] for result in results[arm]], dtype=float),
                np.array([result[stage]["depth"] for result in results[arm]], dtype=float),
            )
            for arm in ARMS
            if arm in results
        }

    is_complete = stored.finished == len(stored.records) and set(results) >= set(ARMS)
    return Control(stored.options, curves("trained"), curves("untrained"), is_complete)
