"""What a study is made of, and running one job in the same way wherever that happens."""

import hashlib
import importlib.metadata
import json
import os
import pickle
import platform
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from operator import attrgetter
from typing import Any

from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

from rnnscope.errors import UserError
from rnnscope.files import as_stored
from rnnscope.models import use_device
from rnnscope_core.errors import InputError
from rnnscope_core.results import Progress, silent


class Data:
    """What some jobs read. It is loaded once, when first needed, and sent to whoever runs them.

    ``load(progress=...)`` returns a value that can be pickled; ``checksum(value)`` identifies it.
    """

    def __init__(
        self,
        load: Callable[..., Any],
        checksum: Callable[[Any], str] = attrgetter("checksum"),
    ) -> None:
        self._load, self._checksum = load, checksum
        self._loaded: list[Any] = []
        self._error: InputError | OSError | None = None

    @property
    def is_tried(self) -> bool:
        """Whether the data has been asked for, whatever came of it."""
        return bool(self._loaded) or self._error is not None

    def problem(self, progress: Progress = silent) -> InputError | OSError | None:
        """Load the data if that has not been tried, and return what keeps it from loading."""
        if not self.is_tried:
            try:
                self._loaded.append(self._load(progress=progress))
            except (InputError, OSError) as error:  # Such as a download that fails.
                self._error = error
        return self._error

    @property
    def value(self) -> Any:
        """The loaded data."""
        if error := self.problem():
            raise error
        return self._loaded[0]

    @cached_property
    def checksum(self) -> str:
        """What tells this data from any other."""
        return self._checksum(self.value)

    @cached_property
    def pickled(self) -> bytes:
        """The data as it travels to another process."""
        return pickle.dumps(self.value, pickle.HIGHEST_PROTOCOL)


@dataclass(frozen=True)
class Job:
    """One independent piece of work, fixed by its settings and the checksum of its data.

    ``work(data, settings, *extras)`` returns a result that serialises to JSON. It is a function
    of a module, so that another process can run it. ``seconds`` is a rough time on one core, and
    ``tags`` are the words by which a user can pick the job. ``extras`` are further inputs that
    the settings identify, such as pretrained vectors; they are loaded only if the job must run.
    """

    name: str
    settings: Mapping[str, Any]
    data: Data = field(repr=False)
    work: Callable[..., Mapping[str, Any]] = field(repr=False)
    seconds: float = 0.0
    tags: tuple[str, ...] = ()
    extras: tuple[Data, ...] = field(default=(), repr=False)

    @property
    def inputs(self) -> tuple[Data, ...]:
        """All that the work reads."""
        return (self.data, *self.extras)

    @property
    def file(self) -> str:
        """The name of the result's file, which differs whenever the settings or the data do."""
        return result_file(self.name, self.settings, self.data.checksum)


@dataclass(frozen=True)
class Plan:
    """A study's jobs in the order to run them, and the command's options that chose them."""

    study: str
    options: Mapping[str, Any]
    jobs: tuple[Job, ...]


def result_file(name: str, settings: Mapping[str, Any], checksum: str) -> str:
    """Return the file name for a job's result."""
    identity = json.dumps([as_stored(settings), checksum], sort_keys=True)
    return f"{name}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}.json"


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
        restore.enter_context(_thread_pools(len(sys.modules)).limit(limits=1))
        for name in _THREAD_SETTINGS:
            if name in os.environ:
                restore.callback(os.environ.__setitem__, name, os.environ[name])
            else:
                restore.callback(os.environ.pop, name)
            os.environ[name] = "1"
        yield


@lru_cache(maxsize=1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Find the loaded libraries' pools. The search is slow, so it waits for a new import."""
    return ThreadpoolController()


@cache
def _versions() -> dict[str, str]:
    versions = {library: importlib.metadata.version(library) for library in _LIBRARIES}
    return {"python": platform.python_version(), **versions}


def _worded(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
