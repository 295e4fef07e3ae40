"""One job: train a task model, and score it beside its baseline."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..convergence import at_each_rate
from .setup import TaskData

_BLOCKS = 20
_DIGITS = 5


def train_and_test(data: TaskData, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the learning curve and the test scores of the rate and epoch that validation picks.

    ``without`` holds the score with each block of the test examples left out in turn. That gives
    the test set's sampling error for any metric, be it a mean or an F1.
    """
    from rnnscope import models

    parts, seed = data.examples, settings["seed"]
    kind = models.TASKS[settings.get("task_model", settings["task"])]

    def train(training: Mapping[str, Any]) -> tuple[Any, models.History, float | None]:
        model = kind.build(parts.train, seed=seed, **settings["model"])
        history = model.fit(parts.train, validation=parts.validation, seed=seed, **training)
        return model, history, training.get("learning_rate")

    model, history, rate = max(
        map(train, at_each_rate(settings["training"])),
        key=lambda run: max(epoch.score or 0.0 for epoch in run[1].epochs),
    )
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

    batch_size = settings["training"].get("batch_size", kind.training_options.batch_size)
    return {
        "metric": kind.metric,
        "model": scores(model.predict(inputs)),
        "baseline": {"name": kind.baseline_name, **scores(kind.baseline(parts.train, inputs))},
        "further": model.evaluate_further(parts.test) if settings["kind"] == "full" else {},
        "validation": [round(epoch.score or 0.0, 4) for epoch in history.epochs],
        "loss": [round(epoch.loss, 4) for epoch in history.epochs],
        "learning_rate": rate,
        "best_epoch": history.best_epoch,
        "updates": len(history.epochs) * math.ceil(len(parts.train) / batch_size),
        "parameters": sum(weight.numel() for weight in model.parameters()),
        "examples": [len(parts.train), len(parts.validation), len(parts.test)],
        "words": sum(len(kind.words(given)) for given, _ in parts.train),
    }
