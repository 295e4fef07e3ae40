"""One job: train a task model, and score it beside its baseline."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..convergence import at_each_rate
from .setup import TaskData

_BLOCKS = 20
_DIGITS = 5


class _Trained(NamedTuple):
    model: Any
    history: Any
    training: Mapping[str, Any]

    @property
    def curve(self) -> list[float]:
        return [round(epoch.score or 0.0, 4) for epoch in self.history.epochs]


_READ = {"sentiment": {"max_length": 512}}  # The study reads so many words of a review.


def train_and_test(data: TaskData, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the learning curve, and the test scores of the epoch that validation picks."""
    return _test(data, settings, _train(data, settings, settings["training"], settings["seed"]))


def tune_and_repeat(data: TaskData, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Pick a rate on the first seed's validation scores, and return a run at it for each seed."""
    first, *others = range(settings["seed"], settings["seed"] + settings["seeds"])
    tried = [_train(data, settings, one, first) for one in at_each_rate(settings["training"])]
    best = max(tried, key=lambda one: max(one.curve))
    runs = [best, *(_train(data, settings, best.training, seed) for seed in others)]
    return {
        "rates": [
            {"rate": one.training["learning_rate"], "validation": one.curve} for one in tried
        ],
        "runs": [_test(data, settings, run) for run in runs],
    }


def _train(
    data: TaskData, settings: Mapping[str, Any], training: Mapping[str, Any], seed: int
) -> _Trained:
    from rnnscope import models

    parts = data.examples
    kind = models.TASKS[settings.get("task_model", settings["task"])]
    model = kind.build(parts.train, seed=seed, **settings["model"], **_READ.get(kind.task, {}))
    history = model.fit(parts.train, validation=parts.validation, seed=seed, **training)
    return _Trained(model, history, training)


def _test(data: TaskData, settings: Mapping[str, Any], trained: _Trained) -> dict[str, Any]:
    """``without`` holds the score with each block of the test examples left out in turn.

    That gives the test set's sampling error for any metric, be it a mean or an F1.
    """
    parts, (model, history, training), kind = data.examples, trained, type(trained.model)
    inputs, gold = zip(*parts.test, strict=True)

    def scores(answers: list[Any]) -> dict[str, Any]:
        tallies = kind.tallies(gold, answers)
        total = tallies.sum(axis=0)
        blocks = np.array_split(tallies, min(_BLOCKS, len(tallies)))
        without = [kind.metrics((total - block.sum(axis=0)).tolist()) for block in blocks]
        return {
            "metrics": {k: round(v, _DIGITS) for k, v in kind.metrics(total.tolist()).items()},
            "without": [round(metrics[kind.metric], _DIGITS) for metrics in without],
        }

    batch_size = training.get("batch_size", kind.training_options.batch_size)
    return {
        "metric": kind.metric,
        "model": scores(model.predict(inputs)),
        "baseline": {"name": kind.baseline_name, **scores(kind.baseline(parts.train, inputs))},
        "further": model.evaluate_further(parts.test) if settings["kind"] == "full" else {},
        "validation": trained.curve,
        "loss": [round(epoch.loss, 4) for epoch in history.epochs],
        "learning_rate": training.get("learning_rate"),
        "best_epoch": history.best_epoch,
        "updates": len(history.epochs) * math.ceil(len(parts.train) / batch_size),
        "parameters": sum(weight.numel() for weight in model.parameters()),
        "examples": [len(parts.train), len(parts.validation), len(parts.test)],
        "words": sum(len(kind.words(given)) for given, _ in parts.train),
    }
