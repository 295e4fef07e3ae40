from dataclasses import replace

import numpy as np
import pytest

from rnnscope.claims import Context
from rnnscope.runner.folder import StudyFolder
from rnnscope.runner.jobs import attempt_pickled, instructions
from rnnscope.studies.halting.plan import TASKS, plan
from rnnscope.studies.halting.summary import CLAIMS, as_control
from rnnscope.studies.running import run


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
    for (row, count, label), (_, _, easy) in zip(
        table("two-questions"), table("two-easy-questions"), strict=True
    ):
        entries, second = row[:8], row[8:] == [0, 1]
        assert count == 8 - entries.count(0) + 8 * second
        assert label == (entries.count(1) % 2 if second else entries[0] == 1)
        assert easy == (entries[7 if second else 0] == 1)


@pytest.mark.parametrize(("model", "first"), [("steps", 2), ("layers", 3), ("one-step", 1)])
def test_a_job_learns_the_easy_task_and_reproduces(model, first):
    job = next(job for job in plan().jobs if job.tags[:2] == ("parity", model))
    training = job.settings["training"] | {"updates": 30}
    job = replace(job, settings=job.settings | {"task": "first-entry", "training": training})
    result = job.work(job.data.value, job.settings)
    assert result == attempt_pickled(instructions(job), job.data.pickled).result
    assert result["untrained"]["depth"] == [first] * 8
    assert result["untrained"]["accuracy"][-1] < 0.9 < result["trained"]["accuracy"][-1]


@pytest.mark.parametrize(
    ("rise", "accuracy", "one_step", "verdict"),
    [
        (lambda task, model: task == "two-questions", 1, 0.6, "confirmed"),
        (lambda task, model: task == "two-questions", 0.7, 0.6, "inconclusive"),
        (lambda task, model: task == "two-questions", 1, 1, "inconclusive"),
        (lambda task, model: (task, model) == ("two-questions", "steps"), 1, 0.6, "inconclusive"),
        (lambda task, model: "parity" in task, 1, 0.6, "not_reproduced"),
        (lambda task, model: 1, 1, 0.6, "not_reproduced"),
    ],
)
def test_each_verdict_can_come_out(tmp_path, rise, accuracy, one_step, verdict):
    def work(vectors, settings):
        half = 8 if "questions" in settings["task"] else 4
        depth = 2 + rise(settings["task"], settings["model"]) * (1 + settings["run"] / 10)
        hard = one_step if settings["model"] == "one-step" else accuracy
        trained = {"accuracy": [1] * half + [hard] * half, "depth": [2] * half + [depth] * half}
        untrained = {"accuracy": [0.5] * 2 * half, "depth": [2] * 2 * half}
        return {"trained": trained, "untrained": untrained}

    fake = replace(plan(), jobs=tuple(replace(job, work=work) for job in plan().jobs))
    (claim,) = CLAIMS
    run(fake, StudyFolder(tmp_path, "halting"), only=["parity"])
    assert claim.check(Context(studies=tmp_path)).verdict == "not_run"
    run(fake, StudyFolder(tmp_path, "halting"))
    context = Context(studies=tmp_path)
    assert claim.check(context).verdict == verdict
    assert "taken out of the rule" in claim.exploratory
    assert as_control(context).endswith(f"is {verdict.replace('_', ' ')}.")
