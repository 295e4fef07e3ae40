"""Which networks are scanned, and with what settings.

Training is as in the study gru-grid. The quick scale trains the first size twice and the others
once. It scans p = 20, 60, 100, 140 and n − 20. The paper scale trains each size three times, and
scans p = 20, 40, … n − 20. It has not been run, and each of its jobs takes some hours. ``--only``
takes a size such as m280, or a run such as run0.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from rnnscope.corpora import Labelled
from rnnscope.lazy import liegroup
from rnnscope.runner.jobs import Data, Job, Plan

from ..gru_grid.plan import DATA, labelled, recipe, rounded, train_for_probes, training_seconds

NAME = "projection"
SIZES = ((280, 220), (180, 220), (100, 180))

_REVISION = 1
# How often each size is trained. The paper's figures show two networks of the first.
_TRAININGS = {"quick": (2, 1, 1), "paper": (3, 3, 3)}
_REPEATS = {"quick": 2, "paper": 10}
_READINGS = {
    "quick": {"per_state": {"problems": 24}, "all_states": {"problems": 6}},
    "paper": {"per_state": {"problems": 256}, "all_states": {"problems": 32}},
}
_SECONDS_FOR_ONE_P = {"quick": 21, "paper": 120}


def plan(scale: str = "quick", *, seed: int = 0, data: str = DATA) -> Plan:
    """List a job for each network. ``seed`` fixes the split, which all of them share."""
    corpus = labelled(data)
    jobs = [
        _job(scale, corpus, m, n, seed, run)
        for (m, n), trainings in zip(SIZES, _TRAININGS[scale], strict=True)
        for run in range(trainings)
    ]
    jobs.sort(key=lambda job: job.settings["run"])
    return Plan(NAME, {"scale": scale, "seed": seed, "data": data}, tuple(jobs))


def _job(scale: str, corpus: Data, m: int, n: int, seed: int, run: int) -> Job:
    dimensions = list(range(20, n - 19, 20)) if scale == "paper" else [20, 60, 100, 140, n - 20]
    training = recipe(scale, m, n)
    settings = {
        "revision": _REVISION,
        "m": m,
        "n": n,
        "run": run,
        "split": seed,
        "seed": seed + run,
        "training": training,
        "dimensions": dimensions,
        "repeats": _REPEATS[scale],
        "readings": _READINGS[scale],
    }
    seconds = training_seconds(m, n, training)
    seconds += _REPEATS[scale] * len(dimensions) * _SECONDS_FOR_ONE_P[scale]
    tags = f"m{m}", f"run{run}"
    return Job(f"m{m}-n{n}-{run}", settings, corpus, train_and_scan, seconds, tags)


# The panels of the paper's Figures 5 and 6: the tests that it finds satisfied, and the others.
SATISFIED = ("composite_closure", "composite_inverse", "sentence_closure", "inverse")
VIOLATED = ("closure", "bracket")
TESTS = (*SATISFIED, *VIOLATED)


def train_and_scan(corpus: Labelled, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the accuracy, and for each reading and test the losses at each p."""
    gru = train_for_probes(corpus, settings)
    curves = {}
    common = {"tests": TESTS} | {one: settings[one] for one in ("dimensions", "repeats", "seed")}
    for reading, sizes in settings["readings"].items():
        reports = liegroup.compare_projections(*gru.inputs, reading=reading, **(common | sizes))
        curves[reading] = {test: _curves(reports, test) for test in TESTS}
    return {**gru.scores(), "curves": curves}


def _curves(reports: Mapping[str, "liegroup.ProjectionReport"], test: str) -> dict[str, Any]:
    """Keep a fitted P's loss in each repeat, and of everything else the mean over repeats."""
    found = {kind: [row[test] for row in report.values()] for kind, report in reports.items()}
    return {
        **{kind: [_listed(one.losses) for one in results] for kind, results in found.items()},
        "random": _listed(one.random_loss for one in found["free"]),
        "free_rank": _listed(one.effective_rank for one in found["free"]),
        "unprojected": rounded(reports["free"].unprojected[test]),
    }


def _listed(values: Iterable[float]) -> list[float]:
    return list(map(rounded, values))
