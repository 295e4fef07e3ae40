"""Jobs on a dask.distributed cluster, whose workers share no disk with this process.

The client sends each set and each table of vectors once, and writes all results itself. With no
workers, it waits for one. A worker runs one job at a time, and each machine's workers take its
devices in turn.

The job of a worker that dies or leaves is tried again after the rest, and fails once it has lost
four workers. A scheduler that does not answer within 5 seconds is an error. If it is lost later,
the run ends and can be resumed. A job in progress when the client stops runs to its end, unsaved.

The tests kill both workers of a real scheduler midway, start a third, and then kill the scheduler.
"""

import logging
import time
import uuid
import warnings
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from rnnscope.errors import UserError

from ..jobs import Data, Job
from .attempt import Attempt, Attempts, Pool, Status, attempt_pickled, instructions

_SECONDS_TO_CONNECT = 5
_SECONDS_BETWEEN_LOOKS = 0.5
_MOST_WORKERS_LOST = 4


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
        except Exception as error:
            # A client without its scheduler refuses work with errors of no one class.
            if client.status == "running" and not isinstance(
                error, distributed.comm.CommClosedError | CancelledError | _Lost
            ):
                raise
            raise ConnectionError(
                f"lost the scheduler at {address}; finished jobs are saved, so run again to resume"
            ) from None
        finally:
            with suppress(OSError):
                client.close()


class _Lost(Exception):
    pass


def _run(client: Any, devices: str, jobs: Sequence[Job], status: Status) -> Attempts:
    """Hand each idle worker a job, and take it back if that worker goes.

    Dask would leave a task that names a lost worker waiting for that worker's address. So data
    name no worker, and jobs are moved here.
    """
    waiting = deque(jobs)
    sent: dict[Data, Any] = {}
    running: dict[str, tuple[Job, Future[Attempt]]] = {}
    slots: dict[str, int] = {}
    lost: Counter[str] = Counter()

    while waiting or running:
        workers = _workers(client)
        for worker, (job, future) in list(running.items()):
            if future.done():
                del running[worker]
                yield job, _outcome(future)
            elif worker not in workers and future.cancel():
                del running[worker]
                lost[job.name] += 1
                if lost[job.name] < _MOST_WORKERS_LOST:
                    waiting.append(job)
                else:
                    yield job, Attempt(error=f"{lost[job.name]} workers died while running it")
        slots = _numbered(list(workers), slots)
        ready = [worker for worker in workers if workers[worker] == "running"]
        for worker in [worker for worker in ready if worker not in running][: len(waiting)]:
            job = waiting.popleft()
            sent |= {data: _send(client, data) for data in job.inputs if data not in sent}
            work, inputs = instructions(job, devices, slots[worker]), map(sent.get, job.inputs)
            # An executor's future is done only once the result is here, out of any worker's hands.
            executor = client.get_executor(workers=[worker], pure=False)
            running[worker] = job, executor.submit(attempt_pickled, work, *inputs)
        if running:
            status(", ".join(job.name for job, _ in running.values()))
            futures = [future for _, future in running.values()]
            wait(futures, _SECONDS_BETWEEN_LOOKS, FIRST_COMPLETED)
        elif waiting:
            status("waiting for a worker to join the scheduler")
            time.sleep(_SECONDS_BETWEEN_LOOKS)


def _send(client: Any, data: Data) -> Any:
    """As a task, and not scattered, the data outlives the workers that hold it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(bytes, data.pickled, key=f"data-{uuid.uuid4().hex}")


def _numbered(workers: Sequence[str], earlier: dict[str, int]) -> dict[str, int]:
    """Number each machine's workers from 0, so that they share out its GPUs. Each keeps its own."""
    slots = {worker: earlier[worker] for worker in workers if worker in earlier}
    for worker in [worker for worker in workers if worker not in slots]:
        host = worker.rpartition(":")[0]
        taken = {slot for other, slot in slots.items() if other.rpartition(":")[0] == host}
        slots[worker] = min(set(range(len(taken) + 1)) - taken)
    return slots


def _workers(client: Any) -> dict[str, str]:
    """Return each worker's status by its address. One that is short of memory is ``paused``."""
    workers = client.scheduler_info(n_workers=-1).get("workers", {})
    if client.status != "running":
        raise _Lost
    return {address: worker["status"] for address, worker in workers.items()}


def _outcome(future: Future[Attempt]) -> Attempt:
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
    before = logging.root.manager.disable
    logging.disable()  # Dask's loggers have levels of their own, and it logs through Tornado's too.
    try:
        yield
    finally:
        logging.disable(before)
