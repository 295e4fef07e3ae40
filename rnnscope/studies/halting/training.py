"""One job: train on vectors of −1, 0 and +1, and measure depth against their non-zero entries."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.int_]

TASKS: dict[str, Callable[[Vectors], NDArray[np.bool_]]] = {
    "parity": lambda vectors: (vectors == 1).sum(axis=1) % 2 == 1,
    "first-entry": lambda vectors: vectors[:, 0] == 1,
}
"""Each task's labels. Parity needs every non-zero entry, and the control always needs one."""


def every_vector(size: int) -> Vectors:
    """Return all vectors of −1, 0 and +1 but the one that is all zeros."""
    return np.array([row for row in itertools.product((-1, 0, 1), repeat=size) if any(row)])


def train_and_measure(vectors: Vectors, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the accuracy and mean depth at each count of non-zero entries, before and after.

    Training draws every count equally often, as Graves does. Measuring uses every vector.
    """
    from rnnscope import models

    from .network import Reader

    training, seed = settings["training"], settings["seed"]
    counts = np.count_nonzero(vectors, axis=1)
    with models.seeded(seed):
        reader = Reader(vectors, TASKS[settings["task"]](vectors), settings)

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
