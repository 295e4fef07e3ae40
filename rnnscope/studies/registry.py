"""What a study is, the studies by name, and the claims that their stored results settle."""

import importlib
import inspect
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from rnnscope.claims import Basis, Claim, Context, Finding, Verdict, level
from rnnscope.errors import UserError
from rnnscope.outputs import command_line, shown
from rnnscope.report.page import Picture
from rnnscope.runner.folder import SOURCES, Row, Stored, find_stored
from rnnscope.runner.jobs import Plan
from rnnscope_core.results import Result

from . import NAMES

SHIPPED = Path(__file__).with_name("results")
"""The exported results that ship with rnnscope."""
RELATED = "Related, and not counted"


@dataclass(init=False, eq=False)
class Summary(Result):
    """What a study makes of its rows. Its JSON has the options, and what ``_derived`` names."""

    options: Mapping[str, Any]

    def __init__(self, stored: Stored) -> None:
        sources = {name: shown(one) for name, one in stored.options.items() if name in SOURCES}
        self.stored, self.options = stored, {**stored.options, **sources}

    @property
    def results(self) -> list[Row]:
        """The flat rows of ``results.csv``."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class StudyClaim(Claim):
    """A claim that ``judge`` settles from a study's summary, or leaves open by returning None."""

    judge: Callable[[Any], Finding | None]


@dataclass(frozen=True)
class Study:
    """A study's steps, the claims that it settles, and the scales that its plan takes.

    ``plan(scale, *, seed, ...)`` lists the jobs without loading their data, and its further
    keywords are the study's own options. ``summarise`` is given any part of the results that is
    not empty. ``figures`` draws a summary, and gives each figure a name.
    """

    plan: Callable[..., Plan]
    summarise: Callable[[Stored], Summary]
    figures: Callable[[Any], Iterable[tuple[str, Figure]]]
    claims: Sequence[StudyClaim] = ()
    scales: tuple[str, ...] = ("quick", "paper")


def find(name: str) -> Study:
    """Return the study of that name, which is loaded only now."""
    if name not in NAMES:
        raise UserError(f"the studies are {', '.join(NAMES)}; got {name}")
    return importlib.import_module(f".{name.replace('-', '_')}", __package__).STUDY


def claims() -> tuple[Claim, ...]:
    """Return the claims of every study."""
    return tuple(claim for name in NAMES for claim in find(name).claims)


def make_plan(name: str, scale: str = "quick", *, seed: int = 0, **options: Any) -> Plan:
    """Check the options, and list a study's jobs."""
    study = find(name)
    if scale not in study.scales:
        raise UserError(f"--scale is {' or '.join(study.scales)}; got {scale}")
    if not 0 <= seed < 2**31:
        raise UserError(f"--seed must be from 0 to 2**31 - 1; got {seed}")
    for option in options:
        if option not in inspect.signature(study.plan).parameters:
            raise UserError(f"the study {name} takes no --{option.replace('_', '-')}")
    return study.plan(scale, seed=seed, **options)


def summary_of(name: str, stored: Stored | None) -> Summary | None:
    """Return the study's summary of its results, or None if there are none."""
    if stored is None or not stored.finished:
        return None
    study = find(name)
    with reading(name):
        return study.summarise(stored)


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Refuse a study's stored rows if they lack what is read from them meanwhile."""
    try:
        yield
    except (LookupError, TypeError, ValueError) as error:
        cause = f"they lack {error}" if isinstance(error, KeyError) else error
        raise UserError(
            f"the stored results of {name} are damaged, or do not fit this version of rnnscope "
            f"({cause}); run the study again in a new folder"
        ) from error


def corrected(comparisons: int) -> str:
    """State the level of a verdict's intervals.

    >>> corrected(5)
    '99%, to allow for 5 comparisons.'
    """
    reason = f", to allow for {comparisons} comparisons" if comparisons > 1 else ""
    return f"{100 * level(comparisons):.4g}%{reason}."


def study_claim(
    study: str,
    *,
    judge: Callable[[Any], Finding | None],
    figure: str,
    caption: str,
    scale: str = "quick",
    related: Callable[[Context], str] | None = None,
    **declared: Any,
) -> StudyClaim:
    """Make a claim whose verdict is ``not_run`` until the stored results settle it.

    ``figure`` names one of the study's figures, and ``scale`` is the one that the claim needs.
    ``related`` words what another study adds, which does not move the verdict.
    ``declared`` gives the claim's ``id``, ``paper``, ``statement`` and ``formula``.
    """

    def check(context: Context) -> Finding:
        stored, summary = context.shared(results, study)
        with reading(study):
            finding = summary and judge(summary)
        if finding and related:
            return replace(finding, notes={**finding.notes, RELATED: related(context)})
        if finding:
            return finding
        state = "This claim needs a study."
        if stored:
            state = f"The study has {stored.finished} of its {len(stored.records)} jobs."
            if stored.is_complete:
                state = "The stored results are older than the jobs that this claim needs."
        folder = shlex.quote(shown(context.studies or "studies"))
        return Finding(
            Verdict.NOT_RUN,
            state,
            f"Run `{command(context, study, scale)} --out {folder}`, "
            f"then `rnnscope verify --studies {folder}`.",
        )

    def draw(context: Context, _: Finding) -> Picture | None:
        drawn = context.shared(figures, study)
        return Picture(drawn[figure], caption) if figure in drawn else None

    return StudyClaim(
        basis=Basis.EXPERIMENT, check=check, figure=draw, study=study, judge=judge, **declared
    )


def results(context: Context, study: str) -> tuple[Stored | None, Any]:
    """Return a study's stored results and its summary of them; each is None without any."""
    stored = find_stored(context.studies or SHIPPED, study)
    return stored, summary_of(study, stored)


def figures(context: Context, study: str) -> dict[str, Figure]:
    """Draw the study's figures, by name."""
    _, summary = context.shared(results, study)
    with reading(study):
        return {} if summary is None else dict(find(study).figures(summary))


def command(context: Context, study: str, scale: str = "quick") -> str:
    """Return the command that runs the study as it was stored, less its folder."""
    stored, _ = context.shared(results, study)
    return command_line(f"rnnscope study {study}", stored.options if stored else {"scale": scale})
