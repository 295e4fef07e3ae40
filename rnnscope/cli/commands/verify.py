"""``rnnscope verify``."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from rnnscope.cli.output import JsonFlag, note, progress_display, show, show_json, show_table
from rnnscope.errors import UserError
from rnnscope.files import require_writable, strict_json, write_atomically

_FORMAT = {"format": "rnnscope-ledger", "version": 1}


def command(
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="seprank|liegroup|ID", help="One paper or claim; may be repeated."),
    ] = None,
    data: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|PATH", help="Labelled texts to train the GRU on; built-in by default."
        ),
    ] = None,
    studies: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Results of `rnnscope study`.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write report.html, claims.md and claims.json here."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seeds every random choice.")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Check the two papers' claims, and print the ledger.

    Example: rnnscope verify --only seprank

    Example: rnnscope verify --only liegroup --data tweets10
    """
    from importlib.metadata import version

    from rnnscope.claims import ledger
    from rnnscope.claims.claim import Context, Verdict
    from rnnscope.corpora import load_labelled

    claims = ledger.select([name for names in only or () for name in names.split(",")])
    if studies is not None and not studies.is_dir():
        raise UserError(
            f"--studies takes the folder given to `rnnscope study --out`; got {studies}"
        )
    if out is not None:
        require_writable(out)
    with progress_display() as progress:
        if data is not None:  # Read now, so that a mistake shows before the long checks.
            for remark in load_labelled(data, progress=progress).notes:
                note(f"note: {remark}")
        context = Context(data, studies, seed, progress)
        entries = ledger.run(claims, context)

    document = {
        **_FORMAT,
        "rnnscope": version("rnnscope"),
        "data": data,
        "seed": seed,
        "claims": [entry.to_dict() for entry in entries],
    }
    if as_json:
        show_json(document)
    else:
        show_table(
            ("id", "the paper says", "verdict", "evidence"),
            (
                (e.claim.id, e.claim.statement, e.finding.verdict, e.finding.evidence)
                for e in entries
            ),
            spaced=True,
            whole=("id", "verdict"),
        )
        tally = Counter(entry.finding.verdict for entry in entries)
        show("\n" + ", ".join(f"{tally[one]} {one}" for one in Verdict if tally[one]))
    if out is not None:
        from rnnscope.report.pages.ledger import write_ledger_markdown, write_ledger_page

        write_atomically(out / "claims.json", strict_json(document) + "\n")
        write_ledger_markdown(out / "claims.md", entries, context)
        write_ledger_page(out / "report.html", entries, context)
        note(f"Wrote {out / 'report.html'}, and beside it claims.md and claims.json.")
