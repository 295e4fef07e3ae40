"""One job: train on a task, and measure depth against the count k."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .tasks import TASKS, Vectors


def train_and_measure(vectors: Vectors, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the accuracy and mean depth at each count, before and after.

    Training draws every count equally often, as Graves does. Measuring uses every vector.
    """
    from rnnscope import models

    from .network import Reader

    training, seed = settings["training"], settings["seed"]
    task = TASKS[settings["task"]]
    counts = task.counts(vectors)
    with models.seeded(seed):
        reader = Reader(vectors, task.label(vectors), settings)

    def measure() -> dict[str, list[float]]:
        return {
            name: [round(float(values[counts == count].mean()), 5) for count in np.unique(counts)]
            for name, values in reader.measure().items()
        }

    untrained = measure()
    chances = 1 / np.bincount(counts)[counts]
    rows = np.random.default_rng(seed).choice(
        len(vectors), training["updates"] * training["batch_size"], p=chances / chances.sum()
    )
    options = models.TrainingOptions(
        epochs=1,
        batch_size=training["batch_size"],
        learning_rate=training["learning_rate"],
        decay=False,
        device="cpu",
        seed=seed,
    )
    models.train(reader, rows.tolist(), options, length=lambda row: 1)
    return {"untrained": untrained, "trained": measure()}
