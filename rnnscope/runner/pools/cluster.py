"""Jobs on a dask.distributed cluster, whose workers share no disk with this process."""

import logging
import threading
import uuid
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from rnnscope.errors import UserError

from ..jobs import Data, Job
from .attempt import Attempt, Attempts, Pool, Status, attempt_pickled, instructions

_SECONDS_TO_CONNECT = 5
_SECONDS_BETWEEN_LOOKS = 0.5


@contextmanager
def on_cluster(address: str, devices: str = "auto") -> Iterator[Pool]:
    """Connect to a scheduler, and give a pool that runs one job at a time on each worker."""
    try:
        import distributed
    except ImportError:
        raise UserError("--scheduler needs pip install 'rnnscope[cluster]'") from None
    if not address.strip():  # Dask would start a cluster of its own.
        raise UserError("--scheduler is empty; give an address such as tcp://127.0.0.1:8786")
    with _quiet():
        try:
            client = distributed.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise UserError(
                f"--scheduler: no Dask scheduler answers at {address}: {error}"
            ) from None
        try:
            yield partial(_run, client, devices)
        except (distributed.comm.CommClosedError, CancelledError, _Lost):
            raise ConnectionError(
                f"lost the scheduler at {address}; finished jobs are saved, so run again to resume"
            ) from None
        finally:
            with suppress(OSError):
                client.close()


class _Lost(Exception):
    pass


def _run(client: Any, devices: str, jobs: Sequence[Job], status: Status) -> Attempts:
    """Hand each idle worker a job, so that a worker's death counts against that job alone."""
    waiting, ended = deque(jobs), threading.Event()
    sent: dict[Data, Any] = {}
    running: dict[Any, tuple[Job, str]] = {}
    slots: dict[str, int] = {}

    def submit(function: Any, *arguments: Any, name: str, worker: str) -> Any:
        key = f"{name}-{uuid.uuid4().hex}"
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return client.submit(
                function, *arguments, key=key, workers=[worker], allow_other_workers=True
            )

    while waiting or running:
        workers = _workers(client)
        slots = _numbered(workers, slots)
        taken = {worker for _, worker in running.values()}
        for worker in [worker for worker in workers if worker not in taken][: len(waiting)]:
            job = waiting.popleft()
            for data in job.inputs:
                # As a task, and not scattered, the data outlives the workers that hold it.
                if data not in sent:
                    sent[data] = submit(bytes, data.pickled, name="data", worker=worker)
            inputs = (sent[data] for data in job.inputs)
            work = instructions(job, devices, slots[worker])
            future = submit(attempt_pickled, work, *inputs, name="job", worker=worker)
            future.add_done_callback(lambda _: ended.set())
            running[future] = job, worker
        names = ", ".join(job.name for job, _ in running.values())
        status(names if workers else "waiting for a worker to join the scheduler")
        ended.wait(_SECONDS_BETWEEN_LOOKS)
        ended.clear()
        for future in [future for future in running if future.done()]:
            yield running.pop(future)[0], _outcome(future)


def _numbered(workers: Sequence[str], earlier: dict[str, int]) -> dict[str, int]:
    """Number each machine's workers from 0, so that they share out its GPUs. Each keeps its own."""
    slots = {worker: earlier[worker] for worker in workers if worker in earlier}
    for worker in [worker for worker in workers if worker not in slots]:
        host = worker.rpartition(":")[0]
        taken = {slot for other, slot in slots.items() if other.rpartition(":")[0] == host}
        slots[worker] = min(set(range(len(taken) + 1)) - taken)
    return slots


def _workers(client: Any) -> list[str]:
    if client.status != "running":
        raise _Lost
    try:
        return list(client.nthreads())
    except OSError:
        raise _Lost from None


def _outcome(future: Any) -> Attempt:
    from distributed import KilledWorker

    try:
        return future.result()
    except CancelledError:
        raise _Lost from None
    except KilledWorker as error:
        return Attempt(error=f"{error.allowed_failures + 1} workers died while running it")
    except Exception as error:
        return Attempt(error=f"the cluster could not run it: {type(error).__name__}: {error}")


@contextmanager
def _quiet() -> Iterator[None]:
    """Keep Dask's tracebacks out of the terminal; what goes wrong is reported in a line."""
    logger = logging.getLogger("distributed")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
