"""Running jobs side by side: in local processes, or on a dask.distributed cluster.

The standard library's pools end every worker when one dies, so each process is managed here on its
own. The processes end with the command, even if it is killed, and take the devices in turn.

A cluster's workers share no disk with the client, which sends each input once and writes all the
results. With no workers, it waits for one. A job fails once it has lost four workers. If the
scheduler is lost, the run ends and can be resumed. A job in progress when the client stops runs to
its end, unsaved.
"""

import concurrent.futures
import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
import uuid
import warnings
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from typing import Any

from rnnscope.errors import UserError

from .jobs import Attempt, Attempts, Data, Job, Pool, Status, attempt_pickled, instructions


def in_processes(
    processes: int, jobs: Sequence[Job], status: Status, *, devices: str = "auto"
) -> Attempts:
    """Run up to ``processes`` jobs at once. One whose process dies is tried again, at the end."""
    waiting, retried = deque(jobs), set()
    idle: list[_Worker] = []
    busy: dict[_Worker, Job] = {}
    try:
        while waiting or busy:
            starting = min(len(waiting), processes - len(busy))
            taken = {worker.slot for worker in (*idle, *busy)}
            free = (slot for slot in range(processes) if slot not in taken)
            while len(idle) < starting:
                with _ctrl_c_delayed():
                    idle.append(_Worker(next(free)))
            for _ in range(starting):
                busy[idle[-1]] = job = waiting.popleft()
                idle.pop().give(job, devices)
            status(", ".join(job.name for job in busy.values()))
            ready = wait([worker.pipe for worker in busy])
            for worker in [worker for worker in busy if worker.pipe in ready]:
                attempt = worker.take()
                job = busy.pop(worker)
                if attempt is not None:
                    idle.append(worker)
                    yield job, attempt
                elif job.name in retried:
                    yield job, Attempt(error=f"its process died twice ({worker.fate})")
                else:
                    retried.add(job.name)
                    waiting.append(job)
    finally:
        for worker in (*idle, *busy):
            worker.stop()


@contextmanager
def _ctrl_c_delayed() -> Iterator[None]:
    """Answer Ctrl-C only afterwards, and keep it from the processes started meanwhile.

    They inherit the blocked signal, so it cannot reach them while they load their libraries.
    """
    pressed = threading.Event()
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            answer = signal.signal(signal.SIGINT, lambda *_: pressed.set())
            restore.callback(signal.signal, signal.SIGINT, answer)
        if sys.platform != "win32":
            resource_tracker.ensure_running()  # Its start would unblock the signal.
            blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            restore.callback(signal.pthread_sigmask, signal.SIG_SETMASK, blocked)
        yield
    if pressed.is_set():
        signal.raise_signal(signal.SIGINT)


class _Worker:
    def __init__(self, slot: int) -> None:
        self.slot = slot
        context = multiprocessing.get_context("spawn")  # A fork would copy the libraries' locks.
        self.pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
        self._process.start()
        theirs.close()
        self._sent: set[int] = set()

    def give(self, job: Job, devices: str) -> None:
        new = {id(data): data.pickled for data in job.inputs if id(data) not in self._sent}
        self._sent.update(new)
        work = instructions(job, devices, self.slot)
        with suppress(OSError):  # It has died, which take() reports.
            self.pipe.send((work, list(map(id, job.inputs)), new))

    def take(self) -> Attempt | None:
        """Return how the job went, or None if the process has died."""
        try:
            return self.pipe.recv()
        except (EOFError, OSError):
            self._process.join(1)
            self.stop()
            return None

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self.pipe.close()

    @property
    def fate(self) -> str:
        code = self._process.exitcode or 0
        if code == -9:
            return "killed, perhaps for lack of memory"
        return f"signal {-code}" if code < 0 else f"exit status {code}"


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C, and stops us.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    inputs: dict[int, bytes] = {}
    with suppress(EOFError, OSError):
        while True:
            work, keys, new = pipe.recv()
            inputs.update(new)
            pipe.send(attempt_pickled(work, *(inputs[key] for key in keys)))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


_SECONDS_TO_CONNECT = 5
_SECONDS_BETWEEN_LOOKS = 0.5
_MAX_WORKERS_LOST = 4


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
            yield partial(_run_on_cluster, client, devices)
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


def _run_on_cluster(client: Any, devices: str, jobs: Sequence[Job], status: Status) -> Attempts:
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
                if lost[job.name] < _MAX_WORKERS_LOST:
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
            concurrent.futures.wait(futures, _SECONDS_BETWEEN_LOOKS, FIRST_COMPLETED)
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
