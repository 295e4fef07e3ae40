"""Three kinds of parity, each beside a task of constant difficulty, and the trainings on them."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rnnscope import models
from rnnscope.lazy import torch
from rnnscope.runner.jobs import Data, Job, Plan

Vectors = NDArray[np.int_]

SIZE = 8


def sparse_vectors() -> Vectors:
    """Return all vectors of −1, 0 and +1 but the one that is all zeros."""
    return np.array([row for row in itertools.product((-1, 0, 1), repeat=SIZE) if any(row)])


def marked_vectors() -> Vectors:
    """Return all vectors of ±1, each followed by each one-hot code. They all have one norm."""
    signs, codes = itertools.product((-1, 1), repeat=SIZE), np.eye(SIZE, dtype=int)
    return np.array([[*row, *code] for row, code in itertools.product(signs, codes)])


def flagged_vectors() -> Vectors:
    """Return every sparse vector twice, followed by a one-hot code for one of two questions."""
    return np.array([[*row, *code] for code in np.eye(2, dtype=int) for row in sparse_vectors()])


def _non_zero(vectors: Vectors) -> Vectors:
    return np.count_nonzero(vectors[:, :SIZE], axis=1)


def _mark(vectors: Vectors) -> Vectors:
    return vectors[:, SIZE:].argmax(axis=1) + 1


def _at_mark(values: Vectors, vectors: Vectors) -> Vectors:
    return (values[:, :SIZE] * vectors[:, SIZE:]).sum(axis=1)


def _odd(vectors: Vectors) -> NDArray[np.bool_]:
    return (vectors[:, :SIZE] == 1).sum(axis=1) % 2 == 1


def _question_and_count(vectors: Vectors) -> Vectors:
    return _non_zero(vectors) + SIZE * vectors[:, -1]


def _first_entry_or(second: Callable[[Vectors], NDArray[np.bool_]]) -> "Task":
    def label(rows: Vectors) -> NDArray[np.bool_]:
        return np.where(rows[:, -1], second(rows), rows[:, 0] == 1)

    return Task(flagged_vectors, _question_and_count, label)


class Task(NamedTuple):
    """All of a task's vectors, and each vector's count k, from 1 to ``SIZE``, and its label.

    With two questions, the second's counts follow the first's, from ``SIZE`` + 1.
    """

    vectors: Callable[[], Vectors]
    counts: Callable[[Vectors], Vectors]
    label: Callable[[Vectors], NDArray[np.bool_]]


TASKS = {
    "parity": Task(sparse_vectors, _non_zero, _odd),
    "first-entry": Task(sparse_vectors, _non_zero, lambda rows: rows[:, 0] == 1),
    "prefix-parity": Task(marked_vectors, _mark, lambda rows: _at_mark(rows.cumprod(1), rows) > 0),
    "one-entry": Task(marked_vectors, _mark, lambda rows: _at_mark(rows, rows) > 0),
    "two-questions": _first_entry_or(_odd),
    "two-easy-questions": _first_entry_or(lambda rows: rows[:, SIZE - 1] == 1),
}
DECIDING = "two-questions"
"""The task in which one step answers half of the inputs, and cannot answer the other half."""
CONTROLS = {DECIDING: "two-easy-questions", "parity": "first-entry", "prefix-parity": "one-entry"}
"""A parity needs k entries, and its control always needs one."""
TITLES = {
    DECIDING: "two questions",
    "parity": "Graves's parity",
    "prefix-parity": "the parity of a prefix",
}


NAME = "halting"
WIDE, NARROW = 64, 16
DEPTHS = {"steps": 6, "layers": 3, "one-step": 1}
"""The maximum depth of each model. The last is the baseline, which has no halting unit."""
READINGS = ("steps", "layers")
ARMS = (
    *((task, model, WIDE) for task in CONTROLS for model in DEPTHS),
    *((task, model, WIDE) for task in CONTROLS.values() for model in READINGS),
    *(("parity", model, NARROW) for model in READINGS),
)
"""Each (task, model, width) that is trained."""

_REVISIONS = {"steps": 1, "layers": 2, "one-step": 1}
_SEEDS = {"quick": 3, "paper": 8}
# Chosen with seeds from 100, which the stored runs do not use.
_TRAINING = {"updates": 2000, "batch_size": 128, "learning_rate": 0.01, "ponder_weight": 0.01}
_SECONDS = 10


def plan(scale: str = "quick", *, seed: int = 0) -> Plan:
    """List a job for each arm and seed. The quick scale's jobs are among the paper scale's."""
    kinds = {sparse_vectors: "", marked_vectors: "marked ", flagged_vectors: "flagged "}
    data = {make: _all_vectors(make, kind) for make, kind in kinds.items()}
    jobs = []
    for run, (task, model, width) in itertools.product(range(_SEEDS[scale]), ARMS):
        # Each of two questions is asked as often as the one question of another task.
        questions = 1 + (TASKS[task].vectors is flagged_vectors)
        settings = {
            "revision": _REVISIONS[model],
            "task": task,
            "model": model,
            "width": width,
            "max_depth": DEPTHS[model],
            "training": _TRAINING | {"updates": _TRAINING["updates"] * questions},
            "run": run,
            "seed": seed + run,
        }
        tags, vectors = (task, model, f"width{width}"), data[TASKS[task].vectors]
        name = f"{'-'.join(tags)}-{run}"
        jobs.append(Job(name, settings, vectors, train_and_measure, _SECONDS * questions, tags))
    return Plan(NAME, {"scale": scale, "seed": seed}, tuple(jobs))


def _all_vectors(make: Callable[[], Vectors], kind: str) -> Data:
    return Data(lambda progress: make(), lambda _: f"every {kind}vector of size {SIZE}")


def train_and_measure(vectors: Vectors, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the accuracy and mean depth at each count, before and after.

    Training draws every count equally often, as Graves does. Measuring uses every vector.
    """
    training, seed = settings["training"], settings["seed"]
    task = TASKS[settings["task"]]
    counts = task.counts(vectors)
    with models.seeded(seed):
        reader = _reader(vectors, task.label(vectors), settings)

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
    given = {name: training[name] for name in ("batch_size", "learning_rate")}
    options = models.TrainingOptions(epochs=1, decay=False, device="cpu", seed=seed, **given)
    models.train(reader, rows.tolist(), options, length=lambda row: 1)
    return {"untrained": untrained, "trained": measure()}


def _reader(vectors: Vectors, labels: NDArray[np.bool_], settings: Mapping[str, Any]) -> Any:
    """Build an adaptive LSTM that reads a vector as one token. An example is a row's number."""
    inputs, targets = torch.tensor(vectors).float(), torch.tensor(labels).float()

    class Reader(torch.nn.Module):  # It is defined here so that a plan loads no torch.
        def __init__(self) -> None:
            super().__init__()
            mode = "layers" if settings["model"] == "layers" else "steps"
            self.lstm = models.AdaptiveLSTM(
                vectors.shape[1], settings["width"], max_depth=settings["max_depth"], mode=mode
            )
            self.output = torch.nn.Linear(settings["width"], 1)

        def loss(self, examples: Sequence[int]) -> tuple[torch.Tensor, int]:
            """Return the cross-entropy plus the ponder cost, and the number of examples."""
            rows = torch.tensor(examples)
            result = self.lstm.ponder(inputs[None, rows])
            logits = self.output(result.output).flatten()
            loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, targets[rows])
            return loss + settings["training"]["ponder_weight"] * result.cost, len(rows)

        @torch.no_grad()
        def measure(self) -> dict[str, np.ndarray]:
            """Return whether each vector's answer is right, and the depth that it took."""
            result = self.lstm.ponder(inputs[None])
            right = (self.output(result.output).flatten() > 0) == targets
            return {"accuracy": right.numpy(), "depth": result.depth.flatten().numpy()}

    return Reader()
