"""The projection study's jobs, what it reads from its curves, and its claim on planted ones."""

import math
from itertools import product

import numpy as np
import pytest

from rnnscope.claims import Verdict
from rnnscope.corpora import Labelled
from rnnscope.files import as_stored
from rnnscope.runner.folder import Record, Stored
from rnnscope.studies.projection import STUDY
from rnnscope.studies.projection.plan import SATISFIED, TESTS, plan
from rnnscope.studies.projection.summary import (
    FITTED,
    READINGS,
    Projections,
    latent_dimension,
    scan_of,
)
from rnnscope_core.results import strict_json


def dip(p, best=100, level=0.005):
    return level * (1 + abs(p - best) / 100)


def planted(loss, *, noise=1e-5, kinds=FITTED, reading="all_states", learned=True, jobs=None):
    """Give those kinds of P the losses loss(p, test, settings) under a reading; all else fails."""
    random, planned = np.random.default_rng(0), plan("paper")

    def curves(settings, test, loss):
        dimensions = settings["dimensions"]
        means = np.array([[loss(p, test, settings)] for p in dimensions])
        found = np.abs(means + noise * random.normal(size=(len(means), 3)))
        failing = [[0.3, 0.3]] * len(dimensions)
        return {
            "free": failing,
            "orthonormal": failing,
            **dict.fromkeys(kinds, found.tolist()),
            "random": [0.3] * len(dimensions),
            "free_rank": [1.5] * len(dimensions),
            "unprojected": 0.4,
        }

    def result(settings):
        readings = dict.fromkeys(READINGS, lambda *given: 0.3) | {reading: loss}
        return {
            "accuracy": 0.8 + settings["m"] / 1e4,
            "learned": learned,
            "curves": {
                reading: {test: curves(settings, test, one) for test in TESTS}
                for reading, one in readings.items()
            },
        }

    records = [Record(job.settings, result(job.settings)) for job in planned.jobs[:jobs]]
    records += [Record(job.settings) for job in planned.jobs[len(records) :]]
    return Projections(Stored(planned.options, tuple(records)))


def test_both_scales_have_the_papers_sizes_and_a_retraining():
    for scale in ("quick", "paper"):
        jobs = [job.settings for job in plan(scale).jobs]
        assert {(one["m"], one["n"]) for one in jobs} == {(280, 220), (180, 220), (100, 180)}
        assert len({one["seed"] for one in jobs if one["m"] == 280}) > 1
        assert min(one["repeats"] for one in jobs) > 1
    for one in jobs:
        assert (one["repeats"], one["dimensions"]) == (10, list(range(20, one["n"], 20)))


@pytest.mark.parametrize(
    ("loss", "options", "verdict"),
    [
        (lambda p, test, job: dip(p), {}, "confirmed"),
        (lambda p, test, job: dip(p), {"kinds": ["free"]}, "inconclusive"),
        (lambda p, test, job: dip(p), {"reading": "per_state"}, "not_reproduced"),
        (lambda p, test, job: dip(p, 120 if test == "inverse" else 100), {}, "confirmed"),
        (lambda p, test, job: dip(p, 100 if job["m"] > 100 else 20), {}, "confirmed"),
        (lambda p, test, job: dip(p, 160 if test == "inverse" else 100), {}, "not_reproduced"),
        (lambda p, test, job: dip(p, 20), {}, "not_reproduced"),
        (lambda p, test, job: dip(p, level=0.05), {}, "not_reproduced"),
        (lambda p, test, job: dip(p, level=2e-5), {"noise": 0}, "not_reproduced"),
        (lambda p, test, job: dip(p, 20 if job["run"] else 100), {}, "inconclusive"),
        (lambda p, test, job: 0.001 if p == 100 else 0.009, {"noise": 0.002}, "inconclusive"),
        (lambda p, test, job: dip(p), {"learned": False}, "inconclusive"),
    ],
)
def test_the_tests_must_hold_in_a_dip_that_they_share(loss, options, verdict):
    finding = latent_dimension(planted(loss, **options))
    assert finding.verdict == Verdict(verdict)
    assert strict_json(finding.to_dict())


def test_a_best_p_at_the_end_of_the_range_is_counted_as_shared_but_as_no_dip():
    finding = latent_dimension(planted(lambda p, test, job: dip(p, 20)))
    shared, dips = (row[-1] for row in finding.table.rows[:2])
    assert (shared, dips, finding.verdict) == ("12 of 12", "0 of 12", Verdict.NOT_REPRODUCED)
    assert "12 of 12 searches find a best dimension" in finding.summary
    assert finding.summary.endswith("and in 0 of 12 the losses clearly rise on both sides of it.")


@pytest.mark.parametrize("end", [20, 200])
def test_a_dip_must_be_clear_of_the_noise_at_both_ends(end):
    found = planted(lambda p, test, job: dip(p))
    for job, kind, test in product(found.jobs[:6], FITTED, TESTS):
        losses = job["curves"]["all_states"][test][kind]
        lowest, row = (job["dimensions"].index(p) for p in (100, end))
        losses[row] = np.add(losses[lowest], [0.003, -0.002, 0]).tolist()
    assert latent_dimension(found).verdict == Verdict.INCONCLUSIVE


def test_part_of_the_study_is_shown_but_not_judged():
    found = planted(lambda p, test, job: dip(p), reading="per_state", jobs=1)
    assert latent_dimension(found) is None
    assert "(280, 220) 82.8%" in next(iter(found._blocks()))
    name, figure = next(iter(STUDY.figures(found)))
    free = figure.axes[0].lines[0]
    assert name == "projection-per-state" and free.get_xdata()[free.get_ydata().argmin()] == 100


def test_the_best_p_is_set_against_accuracy_and_closure_against_the_bracket():
    def loss(p, test, job):
        violated = {"closure": p / 1000, "bracket": 1 - p / 1000}
        return dip(p, job["m"] // 2) if test in SATISFIED else violated[test]

    found = planted(loss)
    assert found.best_p_with_accuracy["all_states"]["free"] > 0.9
    assert math.isnan(found.best_p_with_accuracy["all_states"]["random"])
    scan = found.networks[0]["all_states"]["free"]
    assert scan["shared_p"] == (140, 140) and scan["closure_with_bracket"] == pytest.approx(-1)
    assert found.networks[0]["all_states"]["random"]["shared_p"] is None


def test_ties_at_the_solvers_tolerance_are_all_best():
    found = planted(lambda p, test, job: 1e-9 * p if p < job["m"] else 0.1, noise=0)
    shared = {one["m"]: one["all_states"]["free"]["shared_p"] for one in found.networks}
    assert shared == {280: None, 180: (20, 160), 100: (20, 80)}


def test_a_real_job_gives_every_curve(monkeypatch):
    monkeypatch.setattr("liegroup.projection._ROUNDS", 1)
    monkeypatch.setattr("liegroup.projection._STEPS", 2)
    random, job = np.random.default_rng(0), plan().jobs[0]
    words = random.integers(12, size=(300, 4)) + 12 * (np.arange(300) % 2)[:, None]
    texts = tuple(" ".join(f"w{word}x" for word in row) for row in words)
    sizes = {"problems": 2, "states": 2}
    settings = job.settings | {"m": 2, "n": 4, "dimensions": [1, 4], "repeats": 1}
    settings["training"] = {"epochs": 2, "learning_rate": 0.05}
    settings["readings"] = dict.fromkeys(settings["readings"], sizes)
    result = as_stored(job.work(Labelled(texts, ("a", "b") * 150), settings))
    found = Projections(Stored({}, (Record(settings, result),)))
    (network,) = found.jobs
    assert network["learned"] and len(found.results) == 2 * 3 * 6 * 2
    # Two unknowns solve one equation, but not four; and a square orthonormal P changes no norm.
    for kind in ("orthonormal", "random"):
        few, every = scan_of(network, "per_state", kind)["inverse"].mean
        assert few < 0.01 < every
        unprojected = network["curves"]["per_state"]["inverse"]["unprojected"]
        assert every == pytest.approx(unprojected, rel=0.05)
