"""Which cells are trained on which tasks, and with what settings.

At the quick scale a step of training has 1,024 words, at a learning rate of 0.01. The paper scale
has width 128 and 10,000 steps, and adds sum-5, arithmetic-5, S4, A5 and S5. It has not been run.
``--only`` takes a task, a cell, or a run such as run0.
"""

from collections.abc import Mapping
from itertools import product
from typing import Any

from rnnscope import models
from rnnscope.lazy import liegroup
from rnnscope.runner.jobs import Data, Job, Plan

NAME = "state-tracking"
_LINEAR = ("mingru", "ssm", "deltanet", "deltanet-2")
CELLS = ("gru", *(cell + ending for cell in _LINEAR for ending in ("", "-negative")))

_REVISION = 2
_RUNS = 3
_SMALL = ("parity", "sum-3", "S3", "flip-flop")
_TASKS = {"quick": _SMALL, "paper": (*_SMALL, "sum-5", "arithmetic-5", "S4", "A5", "S5")}
_SIZES = {"quick": {"width": 32, "steps": 600}, "paper": {"width": 128, "steps": 10_000}}
_TRAINING = {"depth": 1, "length": 40, "words_per_step": 1024, "learning_rate": 0.01}
_TEST = {"lengths": [1, 2, 4, 8, 16, 24, 32, 40, 64, 96, 128, 192, 256], "sequences": 512}
_MAX_STATES = {"quick": 100, "paper": 1000}
_SECONDS = {"quick": 8, "paper": 400}


def plan(scale: str = "quick", *, seed: int = 0) -> Plan:
    """List a job for each task, cell and seed. The seeds count up from ``seed``."""
    # A task generates its own sequences, so its name is all that a job needs to read.
    names = {task: Data(lambda progress, task=task: task, str) for task in _TASKS[scale]}
    jobs = []
    for run, task, cell in product(range(_RUNS), names, CELLS):
        settings = {
            "revision": _REVISION,
            "task": task,
            "cell": cell,
            "seed": seed + run,
            "training": _SIZES[scale] | _TRAINING,
            "test": _TEST,
            "max_states": _MAX_STATES[scale],
        }
        name, tags = f"{task}-{cell}-{run}", (task, cell, f"run{run}")
        jobs.append(Job(name, settings, names[task], train_and_discover, _SECONDS[scale], tags))
    return Plan(NAME, {"scale": scale, "seed": seed}, tuple(jobs))


FOUND = ("kind", "states", "order", "name", "relation", "holds_to")


def train_and_discover(task: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the steps taken, and the measurements of the network before and after training."""
    cell, seed, training = settings["cell"], settings["seed"], settings["training"]
    trained = models.train_tracker(task, cell, seed=seed, device="auto", **training)
    with models.seeded(seed):
        untrained = models.Tracker(task, cell, width=training["width"], depth=training["depth"])
    return {
        "steps": int(trained.steps),
        "classes": trained.task.outputs,
        "trained": _measured(trained, settings),
        "untrained": _measured(untrained.eval(), settings),
    }


def _measured(model: "models.Tracker", settings: Mapping[str, Any]) -> dict[str, Any]:
    seed, test, task = settings["seed"], settings["test"], model.task
    scores = model.scores(max(test["lengths"]), count=test["sequences"], seed=seed)
    found = liegroup.discover_automaton(
        model, task.words, seed=seed, truth=task, max_states=settings["max_states"]
    )
    return {
        "accuracy": [round(float(scores[length - 1]), 4) for length in test["lengths"]],
        **{name: getattr(found, name) for name in FOUND},
    }
