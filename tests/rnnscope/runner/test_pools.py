import importlib
import itertools
import json
import logging
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import pytest

from rnnscope.errors import UserError
from rnnscope.runner import pools
from rnnscope.runner.folder import StudyFolder
from rnnscope.runner.jobs import Data, Job, Plan
from rnnscope.runner.pools import in_processes
from rnnscope.studies.running import run

HERE = Path(__file__).parent
TWO_PROCESSES = partial(in_processes, 2)
ANSWER_CTRL_C = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the jobs die by POSIX signals")


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """Make plans whose jobs other processes can import, and give those several threads."""
    monkeypatch.syspath_prepend(HERE)
    monkeypatch.setenv("PYTHONPATH", str(HERE), prepend=os.pathsep)
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        monkeypatch.setenv(name, "2")
    return partial(importlib.import_module("toy_study").plan, tmp_path)


@pytest.fixture
def start():
    """Start Python processes, each in a group of its own that ends with the test."""
    started = []

    def popen(*arguments, **options):
        command = [sys.executable, *map(str, arguments)]
        started.append(subprocess.Popen(command, start_new_session=True, **options))
        return started[-1]

    yield popen
    for process in started:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def results(outcome):
    return [record.result for record in outcome.stored.records]


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def text_of(path):
    return path.read_text() if path.exists() else ""


def test_processes_outlive_deaths_and_equal_a_serial_run(toy, tmp_path):
    traps = {1: "dies once", 2: "dies", 3: "fails"}
    parallel = run(toy(traps), StudyFolder(tmp_path / "a", "toy"), pool=TWO_PROCESSES)
    assert parallel.failed == {
        "n2": "its process died twice (killed, perhaps for lack of memory)",
        "n3": "KeyError: 'planted'",
    }
    assert not multiprocessing.active_children()
    serial = results(run(toy(), StudyFolder(tmp_path / "b", "toy")))
    assert results(parallel) == [*serial[:2], None, None, *serial[4:]]
    assert {result["threads"] for result in serial} == {1}


def test_a_mistake_in_one_process_stops_the_others(toy, tmp_path):
    with pytest.raises(UserError, match="planted"):
        run(toy({0: "hangs", 1: "mistake"}), StudyFolder(tmp_path, "toy"), pool=TWO_PROCESSES)
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("ctrl_c", [True, False])
def test_a_stopped_run_keeps_its_results_and_leaves_no_process(toy, start, tmp_path, ctrl_c):
    parent = start(
        HERE / "toy_study.py", tmp_path, stderr=subprocess.PIPE, preexec_fn=ANSWER_CTRL_C
    )
    until(lambda: text_of(tmp_path / "2.pid") and text_of(tmp_path / "3.pid"))
    if ctrl_c:
        os.killpg(parent.pid, signal.SIGINT)
    else:
        parent.kill()
    # The workers hold the same pipe, so it closes only once they are gone too.
    assert parent.communicate(timeout=30)[1] == b""
    assert parent.returncode == (130 if ctrl_c else -signal.SIGKILL)
    assert (tmp_path / "toy" / "toy.json").exists() == ctrl_c
    assert run(toy(), StudyFolder(tmp_path, "toy")).ran == 4


def test_ctrl_c_does_not_reach_a_worker_that_is_starting(toy, start, tmp_path, monkeypatch):
    monkeypatch.setenv("SLOW_START", "1")
    parent = start(
        HERE / "toy_study.py", tmp_path, stderr=subprocess.PIPE, preexec_fn=ANSWER_CTRL_C
    )
    # The worker gets it first, as the parent might otherwise end it before it could print.
    os.kill(int(until(lambda: text_of(tmp_path / "starting"))), signal.SIGINT)
    time.sleep(0.3)
    os.killpg(parent.pid, signal.SIGINT)
    assert (parent.communicate(timeout=30)[1], parent.returncode) == (b"", 130)


def test_a_serial_run_uses_one_thread_and_restores_the_callers(tmp_path, monkeypatch):
    import torch

    def work(data, settings):
        return {"threads": torch.get_num_threads()}

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    plan = Plan("toy", {}, (Job("one", {}, Data(lambda progress: "", str), work),))
    before = torch.get_num_threads()
    try:
        torch.set_num_threads(3)
        assert results(run(plan, StudyFolder(tmp_path, "toy"))) == [{"threads": 1}]
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)
    assert "OMP_NUM_THREADS" not in os.environ


def test_a_cluster_that_loses_its_workers_equals_a_serial_run(toy, start, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    (away := tmp_path / "away").mkdir()
    monkeypatch.setenv("DASK_TEMPORARY_DIRECTORY", str(away))
    dask = partial(start, cwd=away, stderr=subprocess.DEVNULL)
    meeting = ["--scheduler-file", tmp_path / "scheduler.json", *ON_LOOPBACK]
    scheduler = dask("-m", "distributed.cli.dask_scheduler", "--port", 0, *meeting)
    join = partial(dask, "-m", "distributed.cli.dask_worker", "--no-nanny", "--nthreads", 2)
    workers = [join(*meeting), join(*meeting)]
    until(lambda: text_of(tmp_path / "scheduler.json").endswith("}"))
    address = json.loads(text_of(tmp_path / "scheduler.json"))["address"]
    sizes, submit = [], distributed.Client.submit

    def weighed(client, function, *arguments, **options):
        sizes.append(sum(len(one) for one in arguments if isinstance(one, bytes)))
        return submit(client, function, *arguments, **options)

    monkeypatch.setattr(distributed.Client, "submit", weighed)
    with distributed.Client(address, timeout=60, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=120)
    plan = toy({3: "dies once", 6: "fails", 7: "dies once"}, jobs=10)
    deadline = time.monotonic() + 120

    def replace_the_last_worker(stage, done, total):
        assert time.monotonic() < deadline, f"it hangs at {stage}"
        if "waiting for a worker" in stage and len(workers) == 2:
            workers.append(join(*meeting))

    with pools.on_cluster(address) as pool:
        folder = StudyFolder(tmp_path / "a", "toy")
        remote = run(plan, folder, pool=pool, progress=replace_the_last_worker)

    assert [worker.poll() for worker in workers] == [-signal.SIGKILL, -signal.SIGKILL, None]
    assert {int(path.read_text()) for path in tmp_path.glob("*.pid")} == {w.pid for w in workers}
    assert remote.failed == {"n6": "KeyError: 'planted'"}
    assert sum(sizes) < 1.1 * len(plan.jobs[0].data.pickled)
    assert results(remote) == results(run(plan, StudyFolder(tmp_path / "b", "toy")))

    def cut_off(stage, done, total):
        if done == 1:
            scheduler.kill()

    folder = StudyFolder(tmp_path / "c", "toy")
    monkeypatch.setattr(pools, "_SECONDS_TO_CONNECT", 2)
    logged = Mock()
    monkeypatch.setattr(logging.Logger, "callHandlers", logged)
    with pytest.raises(ConnectionError, match="lost the sch"), pools.on_cluster(address) as pool:
        run(toy({1: "hangs"}), folder, pool=pool, progress=cut_off)
    assert folder.load().finished == 1
    assert logged.call_args_list == []


def test_a_job_is_given_up_after_four_workers(toy, monkeypatch):
    addresses = (f"tcp://worker:{port}" for port in itertools.count())
    client = Mock(status="running")
    client.scheduler_info = lambda n_workers: {"workers": {next(addresses): {"status": "running"}}}
    client.get_executor.return_value.submit = lambda *arguments: Future()
    monkeypatch.setattr(pools, "_SECONDS_BETWEEN_LOOKS", 0)
    ((_, attempt),) = pools._run_on_cluster(client, "cpu", toy(jobs=1).jobs, lambda doing: None)
    assert (attempt.error, client.get_executor.call_count) == ("4 workers died while running it", 4)


def test_an_absent_scheduler_is_named(cli, tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(pools, "_SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        refused = cli("study", "table-1", "--out", tmp_path, "--scheduler", address)
    assert refused.status == 2
    assert f"no Dask scheduler answers at {address}" in refused.err


def test_without_the_extra_the_message_says_how_to_install_it(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    refused = cli("study", "table-1", "--out", tmp_path, "--scheduler", "anywhere")
    assert refused.status == 2
    assert "pip install 'rnnscope[cluster]'" in refused.err
