"""``rnnscope study``: run a grid of trainings, or the part of it that is still missing."""

from pathlib import Path
from typing import Annotated

import typer

from rnnscope.studies import NAMES

from ..output import JsonFlag, note, progress_display, show_block, show_json

_MOST_JOBS = 256


def command(
    name: Annotated[str, typer.Argument(metavar="NAME", help=f"One of {', '.join(NAMES)}.")],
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
            metavar="TAG", help="Run just these jobs for now; --dry-run lists the tags. Repeatable."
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
            metavar="N", min=1, max=_MOST_JOBS, help="Run N jobs at once, in local processes."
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
        bool, typer.Option("--dry-run", help="Count the jobs and estimate the time.")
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
    from rnnscope.studies.conducting import conduct

    with progress_display() as progress:
        report = conduct(
            name,
            out,
            {"data": data, "embeddings": embeddings, "encoder": encoder, "perplexity": perplexity},
            scale=scale,
            seed=seed,
            only=only or (),
            processes=jobs,
            scheduler=scheduler,
            resume=resume,
            dry_run=dry_run,
            summary=summary,
            progress=progress,
            note=note,
        )
    if as_json:
        show_json(report.document)
    else:
        for block in report.blocks:
            show_block(block)
    for error in report.errors:
        note(f"error: {error}")
    if report.errors:
        raise typer.Exit(1)
