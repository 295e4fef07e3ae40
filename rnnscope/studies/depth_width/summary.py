"""From stored jobs to each task's full run and grid."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rnnscope.runner.folder import Record, Stored

from ..intervals import Estimate
from .effects import Grid, Run, jackknife
from .plan import DIALS, WITH_DIALS

SHORT_RANGE = ("pos", "ner", "constituency")
LONG_RANGE = ("word-sense", "sentiment", "coreference")
MADE_UP = tuple(setup.task for setup in DIALS)
TITLES = {setup.task: setup.title for setup in WITH_DIALS}


@dataclass(frozen=True)
class FullRun:
    """A task's run on all its data. There is one seed, so intervals cover the test set alone."""

    run: Run
    aim: float | None

    @property
    def score(self) -> Estimate:
        return jackknife(self.run.score, self.run.result["model"]["without"])

    @property
    def gain(self) -> Estimate:
        """The score minus the baseline's, paired by test example."""
        model, baseline = (self.run.result[who]["without"] for who in ("model", "baseline"))
        return jackknife(self.run.score - self.run.baseline, np.subtract(model, baseline))

    @property
    def reaches_aim(self) -> bool:
        """Whether the score reaches the aim, and the gain's interval lies above zero."""
        return self.gain.interval[0] > 0 and self.run.score >= (self.aim or 0)

    def to_dict(self) -> dict[str, Any]:
        result = self.run.result
        return {
            "metric": result["metric"],
            "score": self.score.to_dict(),
            "metrics": result["model"]["metrics"],
            "baseline": {key: result["baseline"][key] for key in ("name", "metrics")},
            "further": result.get("further", {}),
            "gain": self.gain.to_dict(),
            "aim": self.aim,
            "reaches_aim": self.reaches_aim,
        }


@dataclass(frozen=True)
class Results:
    """The finished runs. ``grids`` holds, for each task, the seeds whose every job has run."""

    options: Mapping[str, Any]
    runs: tuple[Run, ...]
    full: Mapping[str, FullRun]
    grids: Mapping[str, Grid]

    @property
    def per_parameter(self) -> bool:
        """Whether depth costs weights, as layers do and the adaptive encoder's steps do not."""
        return self.runs[0].settings["model"]["encoder"] == "bilstm"

    def to_dict(self) -> dict[str, Any]:
        """Return the full runs, and each grid's effects."""
        grids = {
            task: {
                "seeds": grid.seeds,
                "not_converged": grid.flagged,
                "parameters_added": {
                    name: round(grid.parameters_added(axis))
                    for axis, name in enumerate(("depth", "width"))
                },
                "effects": grid.effects().to_dict(),
                "effects_per_100k_parameters": grid.effects(per_parameter=True).to_dict()
                if self.per_parameter
                else None,
            }
            for task, grid in self.grids.items()
        }
        full = {task: one.to_dict() for task, one in self.full.items()}
        return {"options": self.options, "full": full, "grids": grids}

    def rows(self) -> list[dict[str, Any]]:
        """Return a row for each run."""
        return [
            {
                **{key: run.settings[key] for key in ("task", "kind", "seed")},
                **dict(zip(("depth", "width"), run.size, strict=True)),
                **{key: run.result[key] for key in ("parameters", "updates", "best_epoch")},
                "metric": run.result["metric"],
                "score": run.score,
                "baseline": run.baseline,
                "late_gain": run.late_gain,
                "state": run.state,
                "learning_rate": run.learning_rate,
            }
            for run in self.runs
        ]


def _runs(record: Record) -> list[Run]:
    """A job's result is one run, or lists a run for each seed from the job's own."""
    if record.result is None:
        return []
    results = enumerate(record.result.get("runs", [record.result]), record.settings["seed"])
    return [Run({**record.settings, "seed": seed}, result) for seed, result in results]


def summarise(stored: Stored) -> Results:
    """Gather whatever has run."""
    runs = tuple(run for record in stored.records for run in _runs(record))
    unfinished = {
        (one.settings["task"], one.settings["seed"] + later)
        for one in stored.records
        if one.settings["kind"] == "grid" and one.result is None
        for later in range(one.settings.get("seeds", 1))
    }
    full, grids = {}, defaultdict(list)
    for setup in WITH_DIALS:
        for run in (run for run in runs if run.settings["task"] == setup.task):
            if run.settings["kind"] == "full":
                full[setup.task] = FullRun(run, setup.aim)
            elif (setup.task, run.settings["seed"]) not in unfinished:
                grids[setup.task].append(run)
    return Results(stored.options, runs, full, {task: Grid(one) for task, one in grids.items()})
