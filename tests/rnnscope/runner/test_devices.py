"""Which device a job gets, and what its result records of that."""

import json

import pytest
import torch

from rnnscope import models
from rnnscope.runner import pools
from rnnscope.runner.folder import StudyFolder
from rnnscope.runner.jobs import Data, Job, Plan, attempt_pickled, instructions
from rnnscope.studies import running
from rnnscope.studies.running import run

DATA = Data(lambda progress: [([0, 1], 0), ([1], 1)], lambda _: "pairs")


def train(examples, settings):
    options = models.TrainingOptions(epochs=1, mixed_precision=settings["mixed"])
    with models.seeded(0):
        network = models.GRUClassifier(2, 2, embedding_size=2, hidden_size=2)
    return {"loss": models.train(network, examples, options).epochs[0].loss}


def where(data, settings):
    return {"device": str(models.choose_device("auto"))}


def plan(mixed=None):
    idle = Job("idle", {}, DATA, lambda *_: {})
    return Plan("toy", {}, (Job("net", {"mixed": mixed}, DATA, train), idle))


def places(stored):
    return [(record.device, record.precision) for record in stored.records]


def run_on(devices, plan, out):
    with running._pool(None, None, devices, print) as pool:
        return run(plan, StudyFolder(out, "toy"), pool=pool)


@pytest.fixture
def three_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "device_count", lambda: 3)


@pytest.mark.parametrize(
    ("devices", "expected"),
    [
        ("auto", "cuda:0 cuda:1 cuda:2 cuda:0"),
        ("cuda:2, cuda:0", "cuda:2 cuda:0 cuda:2 cuda:0"),
        ("cpu", "cpu cpu cpu cpu"),
    ],
)
def test_workers_take_the_devices_in_turn(three_gpus, devices, expected):
    job = Job("where", {}, DATA, where)
    sent = (instructions(job, devices, slot) for slot in range(4))
    found = [attempt_pickled(work, DATA.pickled).result["device"] for work in sent]
    assert found == expected.split()
    assert where(None, None) == {"device": "cuda"}


def test_each_gpu_gets_a_process_and_the_user_is_told(three_gpus):
    notes = []
    with running._pool(None, None, "auto", notes.append) as pool:
        assert pool.args == (3,)
    assert "cuda:0, cuda:1, cuda:2" in notes[0]


def test_a_clusters_workers_are_numbered_by_machine():
    slots = pools._numbered(["a:1", "b:1", "a:2", "a:3"], {})
    assert slots == {"a:1": 0, "b:1": 0, "a:2": 1, "a:3": 2}
    assert pools._numbered(["a:4", "a:3", "a:1"], slots) == {"a:1": 0, "a:3": 2, "a:4": 1}


@pytest.mark.parametrize(("mixed", "precision"), [(None, "float32"), (True, "bfloat16")])
def test_device_and_precision_are_stored_and_exported(tmp_path, mixed, precision):
    expected = [("cpu", precision), ("cpu", None)]
    assert places(run_on("cpu", plan(mixed), tmp_path).stored) == expected
    resumed = StudyFolder(tmp_path / "again", "toy", tmp_path / "toy" / "toy.json")
    outcome = run(plan(mixed), resumed)
    assert (outcome.ran, places(outcome.stored)) == (0, expected)


def test_a_result_that_records_neither_still_counts(tmp_path):
    run_on("cpu", plan(), tmp_path)
    (path,) = (tmp_path / "toy" / "cells").glob("net-*")
    document = json.loads(path.read_text())
    del document["device"], document["precision"]
    path.write_text(json.dumps(document))
    outcome = run_on("auto", plan(), tmp_path)
    assert (outcome.ran, places(outcome.stored)[0]) == (0, (None, None))


def test_a_missing_device_is_refused_before_any_job(cli, tmp_path):
    outcome = cli("study", "halting", "--device", "cuda:99", "--out", tmp_path)
    assert outcome.status == 2
    assert "no device 'cuda:99'" in outcome.err


@pytest.mark.cuda
def test_a_gpu_job_says_so(tmp_path):
    assert places(run_on("cuda:0", plan(), tmp_path).stored)[0] == ("cuda:0", "float16")
