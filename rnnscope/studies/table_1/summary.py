"""From stored jobs to the table: accuracies, and each adaptive network's gain over the BiLSTM."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rnnscope.outputs import shown
from rnnscope.runner.folder import Record, Stored

from ..intervals import Estimate, across_folds, across_seeds, average
from .paper import PRINTED, PRINTED_SETS
from .plan import MODELS, READINGS, SETS

_NOT_PRETRAINED = {"fasttext": "random", "nb-svm": "none"}


@dataclass(frozen=True)
class Score:
    """One model on one set. ``on_new_texts`` leaves out test rows that repeat a training text."""

    accuracy: Estimate
    on_new_texts: float
    runs: int
    planned: int
    mean_depth: float | None


class Gains(dict[str, Estimate]):
    """A model's gain over the BiLSTM on each set, from the runs that both have finished."""

    @property
    def mean(self) -> Estimate | None:
        """The mean gain over the five sets that the paper prints, once all have one."""
        if not all(name in self for name in PRINTED_SETS):
            return None
        return average([self[name] for name in PRINTED_SETS])

    def to_dict(self) -> dict[str, Any]:
        """Return the gains as they stand in ``summary.json``."""
        return {
            "gains": {name: gain.to_dict() for name, gain in self.items()},
            "mean_gain": self.mean.to_dict() if self.mean else None,
        }


@dataclass(frozen=True)
class Accuracies:
    """The finished part of a study.

    ``scores`` is keyed by (model, set), and ``gains`` by the reading of adaptive depth.
    """

    options: Mapping[str, Any]
    scores: Mapping[tuple[str, str], Score]
    gains: Mapping[str, Gains]

    def is_complete(self, *models: str) -> bool:
        """Whether these models have all their planned runs on the paper's five sets."""
        scores = [self.scores.get((model, name)) for model in models for name in PRINTED_SETS]
        return all(score is not None and score.runs == score.planned for score in scores)

    def rows(self) -> list[dict[str, Any]]:
        """Return one flat row for each model on each set."""
        return [
            {
                "model": model,
                "set": name,
                "embeddings": _NOT_PRETRAINED.get(model, shown(self.options["embeddings"])),
                "runs": score.runs,
                "planned": score.planned,
                "accuracy": score.accuracy.mean,
                "low": score.accuracy.interval[0],
                "high": score.accuracy.interval[1],
                "on_new_texts": score.on_new_texts,
                "mean_depth": score.mean_depth,
                "paper": PRINTED.get(model, {}).get(name),
            }
            for (model, name), score in self.scores.items()
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return the table as it stands in ``summary.json``."""
        return {
            "options": dict(self.options),
            "results": self.rows(),
            **self.gains["steps"].to_dict(),
            "layers": self.gains["layers"].to_dict(),
            "paper": PRINTED,
        }


def summarise(stored: Stored) -> Accuracies:
    """Pool the runs of each model on each set."""
    planned = defaultdict(list)
    for record in stored.records:
        planned[record.settings["model"], record.settings["set"]].append(record)
    scores = {
        (model, name): _score(planned[model, name])
        for model in MODELS
        for name in SETS
        if any(record.result for record in planned[model, name])
    }
    gains = {reading: Gains() for reading in READINGS}
    for (reading, model), name in product(READINGS.items(), SETS):
        adaptive, plain = (_flags(planned[one, name], "right") for one in (model, "bilstm"))
        if differences := [adaptive[run] - plain[run] for run in adaptive if run in plain]:
            gains[reading][name] = _estimate(differences, planned[model, name][0])
    return Accuracies(stored.options, scores, gains)


def _score(records: Sequence[Record]) -> Score:
    right, new = (list(_flags(records, key).values()) for key in ("right", "new"))
    on_new = np.concatenate(right)[np.concatenate(new) == 1]
    results = [record.result for record in records if record.result]
    depths = [result["mean_depth"] for result in results if "mean_depth" in result]
    return Score(
        _estimate(right, records[0]),
        on_new_texts=float(on_new.mean()) if on_new.size else float("nan"),
        runs=len(results),
        planned=len(records),
        mean_depth=sum(depths) / len(depths) if depths else None,
    )


def _flags(records: Sequence[Record], key: str) -> dict[int, NDArray[np.int_]]:
    return {
        record.settings["run"]: np.array([int(flag) for flag in record.result[key]])
        for record in records
        if record.result
    }


def _estimate(scores: Sequence[NDArray[np.int_]], example: Record) -> Estimate:
    folds = example.settings["folds"]
    return across_folds(scores, folds) if folds else across_seeds(scores)
