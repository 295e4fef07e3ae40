from dataclasses import replace

import numpy as np
import pytest

from rnnscope.claims import Context
from rnnscope.runner.folder import StudyFolder
from rnnscope.runner.pools.attempt import attempt_pickled, instructions
from rnnscope.runner.running import run
from rnnscope.studies.halting.claims import CLAIMS, as_control
from rnnscope.studies.halting.plan import plan
from rnnscope.studies.halting.tasks import TASKS


def test_the_tasks():
    def table(name):
        task = TASKS[name]
        rows = task.vectors()
        assert len(np.unique(rows, axis=0)) == len(rows)
        return list(zip(rows.tolist(), task.counts(rows), task.label(rows), strict=True))

    assert (len(table("parity")), len(table("prefix-parity"))) == (3**8 - 1, 8 * 2**8)
    for row, count, label in table("parity"):
        assert (count, label) == (8 - row.count(0), row.count(1) % 2)
    for row, count, label in table("prefix-parity"):
        assert (row[7 + count], label) == (1, row[:count].count(-1) % 2 == 0)
    assert all(label == (row[count - 1] == 1) for row, count, label in table("one-entry"))


@pytest.mark.parametrize(("model", "first"), [("steps", 2), ("layers", 2), ("one-step", 1)])
def test_a_job_learns_the_easy_task_and_reproduces(model, first):
    job = next(job for job in plan().jobs if job.tags[1] == model)
    training = job.settings["training"] | {"updates": 30}
    job = replace(job, settings=job.settings | {"task": "first-entry", "training": training})
    result = job.work(job.data.value, job.settings)
    assert result == attempt_pickled(instructions(job), job.data.pickled).result
    assert result["untrained"]["depth"] == [first] * 8
    assert result["untrained"]["accuracy"][-1] < 0.9 < result["trained"]["accuracy"][-1]


@pytest.mark.parametrize(
    ("rise", "accuracy", "verdict"),
    [
        (lambda task, model: "parity" in task, 1, "confirmed"),
        (lambda task, model: "parity" in task, 0.6, "inconclusive"),
        (lambda task, model: "parity" in task and model == "steps", 1, "inconclusive"),
        (lambda task, model: task == "prefix-parity", 1, "inconclusive"),
        (lambda task, model: 1, 1, "not_reproduced"),
        (lambda task, model: -("parity" in task), 1, "not_reproduced"),
    ],
)
def test_each_verdict_can_come_out(tmp_path, rise, accuracy, verdict):
    def work(vectors, settings):
        hard = 2 + rise(settings["task"], settings["model"]) * (1 + settings["run"] / 10)
        trained = {"accuracy": [accuracy] * 8, "depth": [2] * 4 + [hard] * 4}
        return {"trained": trained, "untrained": {"accuracy": [0.5] * 8, "depth": [2] * 8}}

    fake = replace(plan(), jobs=tuple(replace(job, work=work) for job in plan().jobs))
    (claim,) = CLAIMS
    run(fake, StudyFolder(tmp_path, "halting"), only=["parity"])
    assert claim.check(Context(studies=tmp_path)).verdict == "not_run"
    run(fake, StudyFolder(tmp_path, "halting"))
    context = Context(studies=tmp_path)
    assert claim.check(context).verdict == verdict
    assert ("follows difficulty in 4 of 4" in as_control(context)) == (verdict == "confirmed")
