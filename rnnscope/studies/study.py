"""What each study gives the runner."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from matplotlib.figure import Figure

from rnnscope.runner.folder import Stored
from rnnscope.runner.jobs import Plan
from rnnscope_core.results import Table


class Summary(Protocol):
    """What a study makes of its results."""

    def to_dict(self) -> Mapping[str, Any]:
        """Return the summary as it stands in ``summary.json``."""

    def rows(self) -> Sequence[Mapping[str, Any]]:
        """Return the flat rows of ``results.csv``."""


_Summary = TypeVar("_Summary", bound=Summary)


@dataclass(frozen=True)
class Study(Generic[_Summary]):
    """A study's four steps.

    ``plan(scale, *, seed, ...)`` lists the jobs without loading their data, and its further
    keywords are the study's own options. ``summarise`` is given any part of the results that is
    not empty. ``describe`` words a summary for the terminal, and ``figures`` draws it, giving
    each figure a name. ``scales`` are those that the plan takes.
    """

    plan: Callable[..., Plan]
    summarise: Callable[[Stored], _Summary]
    describe: Callable[[_Summary], Iterable[str | Table]]
    figures: Callable[[_Summary], Iterable[tuple[str, Figure]]]
    scales: tuple[str, ...] = ("quick", "paper")
