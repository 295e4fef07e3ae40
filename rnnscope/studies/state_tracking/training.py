"""One job: train a tracker, then score it and its untrained twin and find their algebras."""

from collections.abc import Mapping
from typing import Any

_FOUND = ("kind", "states", "order", "name", "relation", "holds_to")


def train_and_discover(task: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the steps taken, and the measurements of the network before and after training."""
    from rnnscope import models

    cell, seed, training = settings["cell"], settings["seed"], settings["training"]
    trained = models.train_tracker(task, cell, seed=seed, device="auto", **training)
    with models.seeded(seed):
        twin = models.Tracker(task, cell, width=training["width"], depth=training["depth"])
    return {
        "steps": int(trained.steps),
        "classes": trained.task.outputs,
        "trained": _measured(trained, settings),
        "untrained": _measured(twin.eval(), settings),
    }


def _measured(model: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    from liegroup import discover_automaton

    seed, test, task = settings["seed"], settings["test"], model.task
    scores = model.scores(max(test["lengths"]), count=test["sequences"], seed=seed)
    found = discover_automaton(
        model, task.words, seed=seed, truth=task, max_states=settings["max_states"]
    )
    return {
        "accuracy": [round(float(scores[length - 1]), 4) for length in test["lengths"]],
        **{name: getattr(found, name) for name in _FOUND},
    }
