"""What a claim is, what its check is given and returns, and how evidence becomes a verdict."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar

from rnnscope.report.page import Picture
from rnnscope_core.results import Progress, Table, plain, silent

_Shared = TypeVar("_Shared")
_Claim = TypeVar("_Claim", bound="Claim")
_Judge = TypeVar("_Judge", bound=Callable[..., Any])
UNTRAINED, EXPLORATORY = "untrained too", "exploratory"


class Verdict(StrEnum):
    """How a claim came out."""

    CONFIRMED = "confirmed"
    REFUTED = "refuted"
    MISPRINT = "misprint"
    NOT_REPRODUCED = "not_reproduced"
    INCONCLUSIVE = "inconclusive"
    NOT_RUN = "not_run"


class Basis(StrEnum):
    """What a verdict rests on."""

    PROOF = "proof"
    RANGE = "range"
    EXPERIMENT = "experiment"


@dataclass(frozen=True)
class Finding:
    """A verdict with its evidence.

    ``summary`` is one plain sentence that a student can follow, and ``table`` gives its figures.
    ``details`` add what a table cannot, such as a repair. ``notes`` go under the table, each with a
    label such as "Setting". ``readings`` holds a finding for each way to read the claim, and
    ``figures`` the numbers, ready for JSON. ``untrained_too`` says that an untrained network meets
    the claim as well, so that confirming it shows nothing about training.
    """

    verdict: Verdict
    summary: str
    details: str = ""
    readings: Mapping[str, "Finding"] = field(default_factory=dict)
    figures: Mapping[str, Any] = field(default_factory=dict)
    untrained_too: bool = False
    table: Table | None = None
    notes: Mapping[str, str] = field(default_factory=dict)

    @property
    def evidence(self) -> str:
        """The plain sentence, then any details."""
        return f"{self.summary} {self.details}".strip()

    def to_dict(self) -> dict[str, Any]:
        """Return the finding as it stands in ``rnnscope verify --json``."""
        optional = {
            "untrained_too": self.untrained_too,
            "readings": plain(self.readings),
            "figures": dict(self.figures),
            "table": self.table and {"headers": self.table.headers, "rows": self.table.rows},
            "notes": dict(self.notes),
        }
        given = {key: value for key, value in optional.items() if value}
        return {"verdict": self.verdict.value, "evidence": self.evidence, **given}


@dataclass(frozen=True)
class Context:
    """One run of the ledger: the user's choices, and the work that several claims share.

    ``data`` is a named set or a path, or None for the built-in corpus. ``studies`` is a folder of
    study results, or None for those that ship with rnnscope.
    """

    data: str | None = None
    studies: Path | None = None
    seed: int = 0
    progress: Progress = silent
    _done: dict[tuple[Any, ...], Any] = field(default_factory=dict, init=False, repr=False)

    def shared(self, work: Callable[..., _Shared], *arguments: Any) -> _Shared:
        """Return ``work(self, *arguments)``, computing it once in this run."""
        if (key := (work, *arguments)) not in self._done:
            self._done[key] = work(self, *arguments)
        return self._done[key]


@dataclass(frozen=True, kw_only=True)
class Claim:
    """A statement from one of the papers, with all that the ledger shows of it.

    In ``formula``, ``^{…}`` is a superscript and ``_{…}`` a subscript. ``figure`` draws the
    evidence of a finding. ``study`` names the study whose stored results the check judges.
    ``exploratory`` says what in its rule or design changed after results were seen.
    """

    id: str
    paper: Literal["seprank", "liegroup"]
    statement: str
    formula: str
    basis: Basis
    check: Callable[[Context], Finding]
    figure: Callable[[Context, Finding], Picture | None]
    study: str | None = None
    exploratory: str = ""

    def warnings(self, finding: Finding) -> list[str]:
        """Return the marks that must stand beside a finding's verdict."""
        marks = {UNTRAINED: finding.untrained_too, EXPLORATORY: self.exploratory}
        return [mark for mark, applies in marks.items() if applies]


class Topic(list[_Claim]):
    """The claims of one file. ``make`` builds each from its declaration and ``shared``."""

    def __init__(self, make: Callable[..., _Claim], **shared: Any) -> None:
        self._make: Callable[..., _Claim] = partial(make, **shared)

    def declare(self, name: str, statement: str, **declared: Any) -> Callable[[_Judge], _Judge]:
        """Add the claim that the decorated function judges."""

        def add(judge: _Judge) -> _Judge:
            self.append(self._make(id=name, statement=statement, judge=judge, **declared))
            return judge

        return add


# Retraining one network took the paper's own accuracy from 89.7% to 87.3% (§4.3).
RETRAINING_NOISE = 0.024

_WORST_FIRST = (Verdict.NOT_REPRODUCED, Verdict.INCONCLUSIVE, Verdict.CONFIRMED)


def level(comparisons: int) -> float:
    """Return the level of each interval, in a verdict that any one of several could decide.

    This is Bonferroni's correction. It keeps the chance of a wrong verdict at 5% in all.

    >>> level(1), level(5)
    (0.95, 0.99)
    """
    return 1 - 0.05 / comparisons


def agreed(verdicts: Iterable[Verdict]) -> Verdict:
    """Judge a claim from several networks or readings, which must all say the same."""
    different = set(verdicts)
    return different.pop() if len(different) == 1 else Verdict.INCONCLUSIVE


def every(verdicts: Iterable[Verdict]) -> Verdict:
    """Judge a claim that needs all of its parts to hold."""
    return min(verdicts, key=_WORST_FIRST.index)


def within(interval: tuple[float, float] | None, minimum: float, maximum: float) -> Verdict:
    """Judge the claim that a quantity lies between two bounds, from its interval.

    >>> [within(interval, 0, 1).value for interval in [(0.2, 0.4), (0.9, 1.1), (2, 3)]]
    ['confirmed', 'inconclusive', 'not_reproduced']
    """
    if interval is None:
        return Verdict.INCONCLUSIVE
    low, high = interval
    if minimum < low and high < maximum:
        return Verdict.CONFIRMED
    return Verdict.NOT_REPRODUCED if high <= minimum or maximum <= low else Verdict.INCONCLUSIVE


def after_repair(*, printed_holds: bool, repair_holds: bool) -> Verdict:
    """Call a statement a misprint only if it is false and its repair is true."""
    if printed_holds:
        return Verdict.CONFIRMED
    return Verdict.MISPRINT if repair_holds else Verdict.REFUTED
