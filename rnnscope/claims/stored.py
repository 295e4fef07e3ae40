"""Checks that judge the stored results of a study."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .claim import Context, Finding, Verdict

if TYPE_CHECKING:
    from rnnscope.studies.folder import Stored


@dataclass(frozen=True)
class _Results:
    """Equal for one study, so that its claims share one reading and one summary."""

    study: str

    def __call__(self, context: Context) -> tuple["Stored | None", Any]:
        from rnnscope.studies.folder import find_stored
        from rnnscope.studies.registry import summary_of

        stored = None if context.studies is None else find_stored(context.studies, self.study)
        return stored, summary_of(self.study, stored)


def summary_in(context: Context, study: str) -> Any:
    """Return what a study makes of the results that this run was given, or None without any."""
    return context.shared(_Results(study))[1]


@dataclass(frozen=True)
class StudyCheck:
    """A claim's check that gives ``judge`` the summary of ``study``."""

    study: str
    judge: Callable[[Any], Finding | None]
    scale: str

    def __call__(self, context: Context) -> Finding:
        stored, summary = context.shared(_Results(self.study))
        if summary is not None and (finding := self.judge(summary)):
            return finding
        state = "Needs a study"
        if stored:
            state = f"The study has {stored.finished} of its {len(stored.records)} cells"
        folder = shlex.quote(str(context.studies or "studies"))
        return Finding(
            Verdict.NOT_RUN,
            f"{state}: run `{self.command(context)} --out {folder}`, "
            f"then `rnnscope verify --studies {folder}`.",
        )

    def command(self, context: Context) -> str:
        """Return the command that runs the study as it was stored, less its folder."""
        stored, _ = context.shared(_Results(self.study))
        options = stored.options if stored else {"scale": self.scale}
        flags = " ".join(
            f"--{name.replace('_', '-')} {shlex.quote(str(value))}"
            for name, value in options.items()
            if value is not None
        )
        return f"rnnscope study {self.study} {flags}"


def from_study(
    study: str, judge: Callable[[Any], Finding | None], *, scale: str = "quick"
) -> StudyCheck:
    """Make a check from ``judge(summary)``, which returns None if too few cells have run.

    Without enough results the finding is ``not_run``, with the command that would give them.
    """
    return StudyCheck(study, judge, scale)
