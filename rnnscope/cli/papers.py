"""The commands about the papers: ``verify`` checks their claims, and ``study`` reruns them."""

from pathlib import Path
from typing import Annotated

import typer

from rnnscope.outputs import Folder
from rnnscope.studies import NAMES

from .options import Option, Options, OverwriteFlag, flag, option_groups
from .output import JsonFlag, note, progress_display, show, show_notes, show_report

_ONLY = flag("seprank|liegroup|ID", "One paper or claim; may be repeated.")
_DATA = flag("NAME|PATH", "Labelled texts to train the GRU on; built-in by default.")
_STUDIES = flag("DIR", "Your results of `rnnscope study`, in place of the stored ones.")
_OUT = flag("DIR", "Write report.html, claims.md and claims.json here.")
_FILES = ("report.html", "claims.md", "claims.json")


def verify(
    only: Annotated[list[str] | None, _ONLY] = None,
    data: Annotated[str | None, _DATA] = None,
    studies: Annotated[Path | None, _STUDIES] = None,
    out: Annotated[Path | None, _OUT] = None,
    seed: Annotated[int, flag("N", "Seeds every random choice.", min=0, max=2**32 - 1)] = 0,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
    verbose: Annotated[bool, flag("", "Print each claim's evidence.", "--verbose")] = False,
) -> None:
    """Check the two papers' claims, and print the ledger.

    With --studies, it reads the studies' folders and exports in DIR. A claim whose study is
    missing there is not_run, and its evidence gives the command.

    claims.json and --json hold the format (rnnscope-ledger), its version (1), the seed, the data's
    name and the claims. Each claim has an id, statement, verdict, basis (null if it was not run),
    evidence and stored (whether stored results were judged). Six keys appear only where they
    apply: table (its headers and rows), notes (by label), figures (the numbers), readings (a
    verdict for each way to read the claim), untrained_too (an untrained network meets the claim as
    well) and exploratory (what changed in its rule or design after results were seen).

    Example: rnnscope verify --only seprank

    Example: rnnscope verify --only liegroup --data tweets10
    """
    from rnnscope.claims import Context
    from rnnscope.ledger.verify import verify

    folder = Folder(out, (data, studies), overwrite, _FILES, "report") if out else None
    names = [name for group in only or () for name in group.split(",")]
    with progress_display() as progress:
        ledger = verify(names, Context(data, studies, seed, progress), verbose=verbose)
    show_notes(*ledger.notes)
    show_report(ledger, folder, "", as_json)


_TAGS = Option("only", list[str], "TAG", "Just these jobs; --dry-run lists the tags. Repeatable.")
_OWN = (
    Option("data", str, "NAME|PATH", "Other data, for a study that trains on one set."),
    Option("embeddings", str, "SOURCE", "Other pretrained vectors, for a study that uses any."),
    Option("recipe", str, "NAME", "Other training settings, for a study that offers a choice."),
    Option("encoder", str, "NAME", "Another encoder, for a study that offers a choice."),
    Option("perplexity", float, "X", "Where a study of language models stops training them."),
)
_HOW = (
    Option("device", str, "NAMES", "auto (every GPU, if any), cpu, cuda, mps or cuda:0,cuda:2."),
    Option("scheduler", str, "ADDRESS", "Run on this Dask scheduler; needs the extra cluster."),
    Option("resume", Path, "FILE", "Start from an exported study's results."),
    Option("dry_run", bool, "", "Count the jobs and estimate the time."),
    Option("summary", bool, "", "Train nothing: show and export the latest run's results."),
)


@option_groups(tags=[_TAGS], own=_OWN, how=_HOW)
def study(
    *,
    name: Annotated[str, typer.Argument(metavar="NAME", help=f"One of {', '.join(NAMES)}.")],
    out: Annotated[Path | None, flag("DIR", "Results go in DIR/NAME, and resume from it.")] = None,
    scale: Annotated[str, flag("NAME", "quick, paper or, for the two grids, converged.")] = "quick",
    tags: Options,
    own: Options,
    seed: Annotated[int, flag("N", "Seeds the splits and the trainings.")] = 0,
    jobs: Annotated[int | None, flag("N", "Run N jobs at once, locally.", min=1, max=256)] = None,
    how: Options,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Run one of the papers' experiments. A second run does only what is missing.

    Tags of one kind add up, and tags of different kinds narrow the choice. So --only mr --only cr
    --only bilstm runs one network on two sets.

    The exit status is 1 if a job failed, and 2 for a mistaken option. An absent data set does not
    stop the other jobs. A run in which no job works leaves the earlier results in force.

    Example: rnnscope study table-1 --scale paper --jobs 2 --out studies
    """
    from rnnscope.studies.running import Outcome, run_study

    given: Options = {"scale": scale, "seed": seed, "processes": jobs, "overwrite": overwrite}
    with progress_display() as progress:
        result = run_study(name, out, own, progress=progress, note=note, **given, **tags, **how)
    show(result.to_json() if as_json else str(result))
    if isinstance(result, Outcome) and result.failed:
        show_notes(*result.errors, prefix="error: ")
        raise typer.Exit(1)
