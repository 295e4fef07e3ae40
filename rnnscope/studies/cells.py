"""What a study is made of."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Cell:
    """One independent piece of work, fixed by its settings and the checksum of its data.

    ``work`` takes the settings and returns a result that serialises to JSON. It carries its data
    with it and can be pickled, so another process can run it. ``seconds`` is a rough time on one
    core, and ``tags`` are the words by which a user can pick the cell.
    """

    name: str
    settings: Mapping[str, Any]
    checksum: str
    work: Callable[[Mapping[str, Any]], Mapping[str, Any]] = field(repr=False)
    seconds: float = 0.0
    tags: tuple[str, ...] = ()

    @property
    def file(self) -> str:
        """The name of the result's file, which differs whenever the settings or the data do."""
        identity = json.dumps([self.settings, self.checksum], sort_keys=True)
        return f"{self.name}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}.json"


@dataclass(frozen=True)
class Plan:
    """A study's cells in the order to run them, and the options that chose them."""

    study: str
    options: Mapping[str, Any]
    cells: tuple[Cell, ...]
    notes: tuple[str, ...] = ()
