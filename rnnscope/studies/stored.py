"""Claims that are judged from the stored results of a study."""

import shlex
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from rnnscope.claims import Basis, Claim, Context, Drawing, Finding, Verdict
from rnnscope.outputs import shown
from rnnscope.runner.folder import Stored, find_stored

from .registry import find, summary_of

SHIPPED = Path(__file__).with_name("results")
"""The exported results that ship with rnnscope."""


def study_claim(
    study: str,
    *,
    judge: Callable[[Any], Finding | None],
    figure: str,
    caption: str,
    scale: str = "quick",
    control: Callable[[Context], str] | None = None,
    **declared: Any,
) -> Claim:
    """Make a claim that ``judge(summary)`` settles, or leaves ``not_run`` by returning None.

    ``figure`` names one of the study's figures, and ``scale`` is the one that the claim needs.
    ``control`` words what another study adds to the evidence.
    ``declared`` gives the claim's ``id``, ``paper``, ``statement`` and ``formula``.
    """

    def check(context: Context) -> Finding:
        stored, summary = context.shared(results, study)
        if summary is not None and (finding := judge(summary)):
            if control is None:
                return finding
            return replace(finding, details=f"{finding.details} {control(context)}")
        state = "This claim needs a study."
        if stored:
            state = f"The study has {stored.finished} of its {len(stored.records)} jobs."
            if stored.finished == len(stored.records):
                state = "The stored results are older than the jobs that this claim needs."
        folder = shlex.quote(shown(context.studies or "studies"))
        return Finding(
            Verdict.NOT_RUN,
            state,
            f"Run `{command(context, study, scale)} --out {folder}`, "
            f"then `rnnscope verify --studies {folder}`.",
        )

    def draw(context: Context, _: Finding) -> Drawing | None:
        drawn = context.shared(figures, study)
        return (drawn[figure], caption) if figure in drawn else None

    return Claim(basis=Basis.EXPERIMENT, check=check, figure=draw, study=study, **declared)


def results(context: Context, study: str) -> tuple[Stored | None, Any]:
    """Return a study's stored results and its summary of them; each is None without any."""
    stored = find_stored(context.studies or SHIPPED, study)
    return stored, summary_of(study, stored)


def figures(context: Context, study: str) -> dict[str, Figure]:
    """Draw the study's figures, by name."""
    _, summary = context.shared(results, study)
    return {} if summary is None else dict(find(study).figures(summary))


def command(context: Context, study: str, scale: str = "quick") -> str:
    """Return the command that runs the study as it was stored, less its folder."""
    stored, _ = context.shared(results, study)
    options = stored.options if stored else {"scale": scale}
    flags = " ".join(
        f"--{name.replace('_', '-')} {shlex.quote(shown(str(value)))}"
        for name, value in options.items()
        if value is not None
    )
    return f"rnnscope study {study} {flags}"
