"""Which trainings make up the study."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

from rnnscope.errors import UserError
from rnnscope.runner.jobs import Data, Job, Plan

from .setup import Recipe, Setup
from .tasks import SETUPS, WITH_DIALS
from .training import train_and_test

NAME = "depth-width"
ENCODERS = ("bilstm", "adaptive-bilstm")

# Raise this when a change of code makes stored results stale although no setting has changed.
_REVISION = 1
_DEPTHS = (1, 2, 3)
_WIDTHS = {
    "quick": (32, 64, 128),
    "paper": (100, 125, 150, 175, 200, 225, 250, 300),
    "converged": (32, 64, 128),
}
_SEEDS = {"quick": 2, "paper": 3, "converged": 3}
# Every job gets the same updates. The rate stays up, since a falling one flattens any curve.
_EQUAL_TRAINING = {"patience": None, "decay": False}
# The converged scale stretches the full recipe's epochs, and tries multiples of its rate.
_LONGER, _RATES = 2, (0.25, 0.5, 1)


def plan(scale: str = "quick", *, seed: int = 0, encoder: str = ENCODERS[0]) -> Plan:
    """List each task's run on its full data, and then the grids, one seed after another."""
    if encoder not in ENCODERS:
        raise UserError(f"--encoder must be {' or '.join(ENCODERS)}; got {encoder}")
    setups = WITH_DIALS if scale == "converged" else SETUPS
    jobs = [job for setup in setups for job in _jobs(setup, scale, seed, encoder)]
    jobs.sort(key=lambda job: (job.settings["kind"] == "grid", job.settings["seed"]))
    return Plan(NAME, {"scale": scale, "seed": seed, "encoder": encoder}, tuple(jobs))


def _jobs(setup: Setup, scale: str, seed: int, encoder: str) -> Iterator[Job]:
    whole = Data(setup.load)

    def settings(kind: str, recipe: Recipe, run: int, **size: int) -> dict[str, Any]:
        return {
            "revision": _REVISION,
            "task": setup.task,
            **({"task_model": setup.model} if setup.model else {}),
            "kind": kind,
            "seed": seed + run,
            "model": {**recipe.model, **size, "encoder": encoder},
            "training": {**recipe.training, **(_EQUAL_TRAINING if size else {})},
        }

    full = _cut(whole, setup.full)
    yield Job(
        f"{setup.task}-full",
        settings("full", setup.full, 0),
        full,
        train_and_test,
        seconds=setup.full.seconds,
        tags=(setup.task, "full", "run0"),
    )
    recipe = setup.quick if scale == "quick" else setup.full
    if scale == "converged":
        recipe = _to_convergence(recipe)
    data = _cut(whole, recipe) if scale == "quick" else full
    timed = (2, 64) if scale == "quick" else (recipe.model["depth"], recipe.model["width"])
    for run, depth, width in product(range(_SEEDS[scale]), _DEPTHS, _WIDTHS[scale]):
        yield Job(
            f"{setup.task}-depth{depth}-width{width}-{run}",
            settings("grid", recipe, run, depth=depth, width=width),
            data,
            train_and_test,
            seconds=recipe.seconds * _work(depth, width) / _work(*timed),
            tags=(setup.task, "grid", f"run{run}"),
        )


def _to_convergence(recipe: Recipe) -> Recipe:
    training = dict(recipe.training, epochs=_LONGER * recipe.training["epochs"])
    rate = training.pop("learning_rate")
    training["learning_rates"] = [rate * factor for factor in _RATES]
    return replace(recipe, training=training, seconds=recipe.seconds * _LONGER * len(_RATES))


def _cut(whole: Data, recipe: Recipe) -> Data:
    if (cut := recipe.cut) is None:
        return whole
    return Data(lambda progress: replace(whole.value, examples=cut(whole.value.examples)))


def _work(depth: int, width: int) -> float:
    """Multiplications for a word: the layers', and a rough share for all the rest."""
    return 8 * width * (128 + width) + (depth - 1) * 24 * width**2 + 150_000
