"""``rnnscope study``: run a grid of trainings, or the part of it that is still missing."""

from collections import defaultdict
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rnnscope.errors import UserError
from rnnscope.files import require_writable

from ..output import JsonFlag, note, progress_display, show, show_block, show_json

if TYPE_CHECKING:
    from rnnscope.runner.folder import StudyFolder
    from rnnscope.runner.jobs import Plan
    from rnnscope.runner.pools.attempt import Pool
    from rnnscope.runner.running import Outcome

_MOST_JOBS = 256


def command(
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAME", help="table-1, gru-grid, projection, depth-width or context-similarity."
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Results go in DIR/NAME, and resume from it.")
    ] = None,
    scale: Annotated[
        str,
        typer.Option(metavar="quick|paper", help="A grid that fits 2 cores, or the paper's own."),
    ] = "quick",
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TAG",
            help="Run just these cells for now; --dry-run lists the tags. Repeatable.",
        ),
    ] = None,
    data: Annotated[
        str | None,
        typer.Option(metavar="NAME|PATH", help="Other data, for a study that trains on one set."),
    ] = None,
    embeddings: Annotated[
        str | None,
        typer.Option(metavar="SOURCE", help="Other pretrained vectors, for a study that uses any."),
    ] = None,
    encoder: Annotated[
        str | None, typer.Option(metavar="NAME", help="Another encoder, for depth-width.")
    ] = None,
    perplexity: Annotated[
        float | None,
        typer.Option(metavar="X", help="Where context-similarity stops its language models."),
    ] = None,
    seed: Annotated[int, typer.Option(help="Seeds the splits and the trainings.")] = 0,
    jobs: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, max=_MOST_JOBS, help="Run N cells at once, in local processes."
        ),
    ] = None,
    scheduler: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", help="Run on this Dask scheduler; needs the extra cluster."
        ),
    ] = None,
    resume: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Start from an exported study's results.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Count the cells and estimate the time.")
    ] = False,
    summary: Annotated[
        bool,
        typer.Option("--summary", help="Train nothing: show and export the latest run's results."),
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Run one of the papers' experiments. A second run does only what is missing.

    Example: rnnscope study table-1 --scale paper --jobs 2 --out studies
    """
    from rnnscope.runner import running as runner
    from rnnscope.runner.folder import StudyFolder
    from rnnscope.studies import registry

    registry.find(name)
    if jobs is not None and scheduler is not None:
        raise UserError("give --jobs or --scheduler, not both")
    if dry_run and summary:
        raise UserError("give --dry-run or --summary, not both")
    if out is None and (resume or not dry_run):
        raise UserError("--out DIR is needed, to keep the results in")
    folder = None if out is None else StudyFolder(out, name, resume)
    own = {"data": data, "embeddings": embeddings, "encoder": encoder, "perplexity": perplexity}

    if folder and summary:
        if only or seed or scale != "quick" or any(own.values()):
            note("note: --summary follows the latest run's options, not those given here")
        if (stored := folder.load()) is None:
            raise UserError(f"{out} holds no results of {name}; run it without --summary first")
        folder.export()
        return _report(folder, runner.Outcome(0, {}, stored), as_json)

    plan = registry.make_plan(name, scale, seed=seed, **own)
    if dry_run or folder is None:
        return _estimate(plan, folder, only or [], jobs or 1, as_json)
    require_writable(folder.path / "cells")
    with _pool(jobs, scheduler) as pool:
        with progress_display() as progress:
            remarks = runner.load_data(plan, only or (), progress)
        for remark in remarks:
            note(f"note: {remark}")
        try:
            with progress_display() as progress:
                outcome = runner.run(plan, folder, only=only or (), pool=pool, progress=progress)
        except KeyboardInterrupt:
            note(f"Stopped. The finished cells are in {folder.path}; the same command resumes.")
            raise typer.Exit(130) from None
    _report(folder, outcome, as_json)


def _pool(jobs: int | None, scheduler: str | None) -> AbstractContextManager["Pool"]:
    from rnnscope.runner.pools import attempt, cluster, processes

    if scheduler is not None:
        return cluster.on_cluster(scheduler)
    return nullcontext(partial(processes.in_processes, jobs) if jobs else attempt.in_this_process)


def _estimate(
    plan: "Plan", folder: "StudyFolder | None", only: list[str], jobs: int, as_json: bool
) -> None:
    from rnnscope.runner import running as runner

    cells = runner.chosen(plan, only)
    # Only the data's checksum can tell whether stored results count, so only they call for it.
    finished = folder.finished(plan) if folder and folder.is_started else set()
    missing = [cell.seconds for cell in cells if cell.name not in finished]
    seconds = round(max([sum(missing) / jobs, *missing]))
    tags = runner.tags(plan)
    if as_json:
        counts = {"cells": len(cells), "missing": len(missing), "estimated_seconds": seconds}
        show_json({"study": plan.study, **counts, "options": plan.options, "tags": tags})
        return
    time = f"{-(-seconds // 60)} min" if seconds < 7200 else f"{seconds / 3600:,.0f} hours"
    cores = "one core" if jobs == 1 else f"{jobs} cores"
    show(
        f"{plan.study} at scale {plan.options['scale']}: {len(cells)} cells, "
        f"{len(missing)} still to run" + (f", about {time} on {cores}." if missing else ".")
    )
    if tags:
        show(f"--only takes: {'; '.join(map(', '.join, tags))}.")


def _report(folder: "StudyFolder", outcome: "Outcome", as_json: bool) -> None:
    from rnnscope.studies import registry
    from rnnscope.studies.outputs import write_outputs

    study = registry.find(folder.study)
    summary = registry.summary_of(folder.study, outcome.stored)
    # A run in which nothing worked leaves an earlier run's files alone.
    files = [] if summary is None else write_outputs(study, summary, folder.path)
    cells = len(outcome.stored.records)
    left = cells - outcome.stored.finished
    if as_json:
        counts = {"cells": cells, "ran": outcome.finished, "missing": left}
        head = {"study": folder.study, **counts, "failed": outcome.failures}
        show_json({**head, **({} if summary is None else summary.to_dict()), **head})
    else:
        for part in () if summary is None else study.describe(summary):
            show_block(part)
        show(f"\nRan {outcome.finished} of the {cells} cells; {left} are still missing.")
        if files:
            names = ", ".join(path.name for path in files)
            show(f"Wrote {names} and the export {folder.study}.json in {folder.path}.")
    failed = defaultdict(list)
    for cell, error in outcome.failures.items():
        failed[error].append(cell)
    for error, (first, *others) in failed.items():
        note(f"error: {first}{f' and {len(others)} more' if others else ''} failed: {error}")
    if failed:
        raise typer.Exit(1)
