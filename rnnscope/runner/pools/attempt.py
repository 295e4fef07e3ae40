"""Running one job, in the same way wherever that happens."""

import importlib.metadata
import os
import pickle
import platform
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from rnnscope.errors import UserError
from rnnscope.files import as_stored
from rnnscope.models import use_device

from ..jobs import Job

_LIBRARIES = ("rnnscope", "torch", "numpy", "scikit-learn", "nltk")
_THREAD_SETTINGS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
# Jobs seed generators that belong to the whole process, so two must never run in it at once.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Attempt:
    """A job's result, CPU time and libraries, or its error. A ``mistake`` is the user's.

    ``device`` and ``precision`` are those of its training. A job that trains no torch model has
    no precision.
    """

    result: Mapping[str, Any] | None = None
    seconds: float = 0.0
    versions: Mapping[str, str] = field(default_factory=dict)
    error: str = ""
    mistake: bool = False
    device: str = "cpu"
    precision: str | None = None


Status = Callable[[str], None]
Attempts = Generator[tuple[Job, Attempt], None, None]
Pool = Callable[[Sequence[Job], Status], Attempts]
"""Runs jobs, says what it is doing, and yields each as it ends. Closing it stops the work."""


def in_this_process(jobs: Sequence[Job], status: Status, *, devices: str = "auto") -> Attempts:
    """Run the jobs in turn."""
    import torch  # noqa: F401  (Loaded within a job, it would keep to one thread afterwards.)

    for job in jobs:
        status(job.name)
        values = [data.value for data in job.inputs]
        yield job, _attempt(job.work, job.settings, values, devices, 0)


def instructions(job: Job, devices: str = "auto", slot: int = 0) -> bytes:
    """Return what another process needs, beside the data, to run a job.

    The worker itself reads ``devices``, as they are its machine's, and takes its turn ``slot``.
    """
    return pickle.dumps((job.work, job.settings, devices, slot))


def attempt_pickled(instructions: bytes, *inputs: bytes) -> Attempt:
    """Run a job that was sent by the process that plans the study."""
    try:
        work, settings, devices, slot = pickle.loads(instructions)
        values = [pickle.loads(data) for data in inputs]
    except Exception as error:
        return Attempt(error=f"the worker's libraries cannot load it: {_worded(error)}")
    return _attempt(work, settings, values, devices, slot)


def _attempt(
    work: Callable[..., Any],
    settings: Mapping[str, Any],
    values: list[Any],
    devices: str,
    slot: int,
) -> Attempt:
    with _ONE_AT_A_TIME, _one_thread(), use_device(devices, slot) as placement:
        start = time.process_time()
        try:
            result = as_stored(dict(work(values[0], settings, *values[1:])))
        except UserError as error:
            return Attempt(error=str(error), mistake=True)
        except Exception as error:
            return Attempt(error=_worded(error))
        seconds = time.process_time() - start
    device, precision = ("+".join(sorted({one[k] for one in placement.used})) for k in (0, 1))
    return Attempt(
        result, seconds, _versions(), device=device or "cpu", precision=precision or None
    )


@contextmanager
def _one_thread() -> Iterator[None]:
    """Hold every library to one thread, since sums round differently when threads share them.

    The environment reaches those that the job has yet to load.
    """
    with ExitStack() as restore:
        if torch := sys.modules.get("torch"):
            restore.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        restore.enter_context(threadpool_limits(1))
        for name in _THREAD_SETTINGS:
            if name in os.environ:
                restore.callback(os.environ.__setitem__, name, os.environ[name])
            else:
                restore.callback(os.environ.pop, name)
            os.environ[name] = "1"
        yield


@cache
def _versions() -> dict[str, str]:
    versions = {library: importlib.metadata.version(library) for library in _LIBRARIES}
    return {"python": platform.python_version(), **versions}


def _worded(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
