"""Jobs in local processes.

The standard library's pools end every worker when one dies, so each is managed here on its own.

A job whose process dies is tried once more, after the rest. The processes end with the command,
even if it is killed. Each needs memory for one training, and they take the devices in turn.
"""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait

from ..jobs import Job
from .attempt import Attempt, Attempts, Status, attempt_pickled, instructions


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
