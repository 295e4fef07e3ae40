"""Which trainings make up the study."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

from rnnscope.errors import UserError
from rnnscope.runner.jobs import Data, Job, Plan

from .setup import Recipe, Setup
from .tasks import SETUPS, WITH_DIALS
from .training import train_and_test, tune_and_repeat

NAME = "depth-width"
ENCODERS = ("bilstm", "adaptive-bilstm")

# Raise this when a change of code makes stored results stale although no setting has changed.
_REVISION = 1
_DEPTHS = (1, 2, 3)
_WIDTHS = {"quick": (32, 64, 128), "paper": (100, 125, 150, 175, 200, 225, 250, 300)}
# The effects compare the ends of each axis, so the converged scale spends its time on those.
_CORNERS = tuple(product((3, 1), (128, 32)))
_SEEDS = {"quick": 2, "paper": 3, "converged": 3}
# Every job gets the same updates. The rate stays up, since a falling one flattens any curve.
_EQUAL_TRAINING = {"patience": None, "decay": False}
# At the converged scale a run goes on until its validation score stops rising.
_UNTIL_LEVEL = {"epochs": 60, "patience": 5, "decay": False, "mixed_precision": False}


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
    recipe = {"quick": setup.quick, "paper": setup.full, "converged": setup.converged}[scale]
    data = full if recipe.cut is setup.full.cut else _cut(whole, recipe)
    timed = (recipe.model["depth"], recipe.model["width"]) if scale == "paper" else (2, 64)
    if scale == "converged":
        # One job holds all of a size's seeds, since they share the rate that the first one picks.
        repeats = {"seeds": _SEEDS[scale], "training": {**_UNTIL_LEVEL, **recipe.training}}
        trainings = len(recipe.training["learning_rates"]) + _SEEDS[scale] - 1
        for depth, width in _CORNERS:
            yield Job(
                f"{setup.task}-depth{depth}-width{width}",
                settings("grid", recipe, 0, depth=depth, width=width) | repeats,
                data,
                tune_and_repeat,
                seconds=trainings * recipe.seconds * _work(depth, width) / _work(*timed),
                tags=(setup.task, "grid", "run0"),
            )
        return
    for run, depth, width in product(range(_SEEDS[scale]), _DEPTHS, _WIDTHS[scale]):
        yield Job(
            f"{setup.task}-depth{depth}-width{width}-{run}",
            settings("grid", recipe, run, depth=depth, width=width),
            data,
            train_and_test,
            seconds=recipe.seconds * _work(depth, width) / _work(*timed),
            tags=(setup.task, "grid", f"run{run}"),
        )


def _cut(whole: Data, recipe: Recipe) -> Data:
    if (cut := recipe.cut) is None:
        return whole
    return Data(lambda progress: replace(whole.value, examples=cut(whole.value.examples)))


def _work(depth: int, width: int) -> float:
    """Multiplications for a word: the layers', and a rough share for all the rest."""
    return 8 * width * (128 + width) + (depth - 1) * 24 * width**2 + 150_000
