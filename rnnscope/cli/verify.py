"""``rnnscope verify``."""

from pathlib import Path
from typing import Annotated

from rnnscope.outputs import Folder

from .options import OverwriteFlag, flag
from .output import JsonFlag, note, progress_display, show_notes, show_result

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
    evidence and stored (whether stored results were judged). Five keys appear only where they
    apply: table (its headers and rows), figures (the numbers), readings (a verdict for each way to
    read the claim), untrained_too (an untrained network meets the claim as well) and exploratory
    (what changed in its rule or design after results were seen).

    Example: rnnscope verify --only seprank

    Example: rnnscope verify --only liegroup --data tweets10
    """
    from rnnscope.claims import Context
    from rnnscope.ledger.verify import verify, write_ledger

    folder = out and Folder(out, (data, studies), overwrite, _FILES, "report")
    names = [name for group in only or () for name in group.split(",")]
    with progress_display() as progress:
        ledger = verify(names, Context(data, studies, seed, progress))
    show_notes(*ledger.notes)
    show_result(ledger.to_dict(), ledger.lines(verbose=verbose), as_json=as_json)
    if folder:
        with folder.writing() as draft:
            write_ledger(draft, ledger)
        note(f"Wrote {folder.path / 'report.html'}, and beside it claims.md and claims.json.")
