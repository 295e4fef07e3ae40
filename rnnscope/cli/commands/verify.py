"""``rnnscope verify``."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rnnscope.cli.output import JsonFlag, note, progress_display, show, show_json
from rnnscope.files import require_writable

if TYPE_CHECKING:
    from rnnscope.ledger.rows import Ledger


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
        Path | None,
        typer.Option(
            metavar="DIR", help="Your results of `rnnscope study`, in place of the stored ones."
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write report.html, claims.md and claims.json here."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seeds every random choice.")] = 0,
    as_json: JsonFlag = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="Print each claim's evidence.")
    ] = False,
) -> None:
    """Check the two papers' claims, and print the ledger.

    Example: rnnscope verify --only seprank

    Example: rnnscope verify --only liegroup --data tweets10
    """
    from rnnscope.claims import Context
    from rnnscope.ledger.rows import verify

    if out is not None:
        require_writable(out)
    names = [name for group in only or () for name in group.split(",")]
    with progress_display() as progress:
        ledger = verify(names, Context(data, studies, seed, progress))
    for remark in ledger.notes:
        note(f"note: {remark}")
    if as_json:
        show_json(ledger.to_dict())
    else:
        _show(ledger, verbose)
    if out is not None:
        from rnnscope.ledger.page import write_ledger

        write_ledger(out, ledger)
        note(f"Wrote {out / 'report.html'}, and beside it claims.md and claims.json.")


def _show(ledger: "Ledger", verbose: bool) -> None:
    """Print one line a claim, with its evidence under it if asked, and then the legend."""
    lines = [
        (row.claim.id, row.finding.verdict, ", ".join(row.marks), row.claim.statement)
        for row in ledger.rows
    ]
    headers = ("claim", "verdict", "basis", "the paper says")
    widths = [max(map(len, column)) for column in zip(headers, *lines, strict=True)]
    evidence = ["", *(row.finding.evidence for row in ledger.rows)]
    for line, text in zip([headers, *lines], evidence, strict=True):
        show("  ".join(map(str.ljust, line, widths)).rstrip())
        if verbose:
            show(textwrap.indent(textwrap.fill(text, 96), "    ") + "\n" * bool(text))
    show("")
    for word, count, meaning in ledger.legend():
        show(f"{count:>2} {word:<14}  {meaning}")
    if not verbose:
        show("\n--verbose gives each claim's evidence, and --out DIR a page with figures.")
