"""What a claim is, what its check is given, and what the check returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, TypeVar

from rnnscope.progress import Progress, silent

_Shared = TypeVar("_Shared")


class Verdict(StrEnum):
    """How a claim came out; docs/claims.md defines each word."""

    CONFIRMED = "confirmed"
    REFUTED = "refuted"
    MISPRINT = "misprint"
    NOT_REPRODUCED = "not_reproduced"
    INCONCLUSIVE = "inconclusive"
    NOT_RUN = "not_run"


@dataclass(frozen=True)
class Finding:
    """A verdict, with its evidence in a line.

    ``readings`` maps the name of each reading to its own finding, where a claim has several.
    ``figures`` holds the numbers behind the evidence, in a form that serialises to JSON.
    """

    verdict: Verdict
    evidence: str
    readings: Mapping[str, "Finding"] = field(default_factory=dict)
    figures: Mapping[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """Return the finding as it stands in ``rnnscope verify --json``."""
        document: dict[str, Any] = {"verdict": self.verdict.value, "evidence": self.evidence}
        if self.readings:
            document["readings"] = {name: one.to_dict() for name, one in self.readings.items()}
        if self.figures:
            document["figures"] = dict(self.figures)
        return document


@dataclass(frozen=True)
class Context:
    """One run of the ledger: the user's choices, and the work that several claims share.

    ``data`` is a named set or a path, or None for the built-in corpus. ``studies`` is the folder
    of finished studies, if there is one.
    """

    data: str | None = None
    studies: Path | None = None
    seed: int = 0
    progress: Progress = silent
    _done: dict[Callable[..., Any], Any] = field(default_factory=dict, init=False, repr=False)

    def shared(self, work: Callable[["Context"], _Shared]) -> _Shared:
        """Return ``work(self)``, computing it once in this run."""
        if work not in self._done:
            self._done[work] = work(self)
        return self._done[work]


@dataclass(frozen=True)
class Claim:
    """A statement from one of the papers, and the function that checks it."""

    id: str
    statement: str
    check: Callable[[Context], Finding]
