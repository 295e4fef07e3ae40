"""What a study is made of."""

import hashlib
import json
import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any

from rnnscope.errors import UserError
from rnnscope.files import as_stored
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
        self._error: UserError | OSError | None = None

    @property
    def is_tried(self) -> bool:
        """Whether the data has been asked for, whatever came of it."""
        return bool(self._loaded) or self._error is not None

    def problem(self, progress: Progress = silent) -> UserError | OSError | None:
        """Load the data if that has not been tried, and return what keeps it from loading."""
        if not self.is_tried:
            try:
                self._loaded.append(self._load(progress=progress))
            except (UserError, OSError) as error:  # Such as a download that fails.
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
