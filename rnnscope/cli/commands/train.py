"""``rnnscope train``: train a model of any family, and save its checkpoint."""

from pathlib import Path
from typing import Annotated, Any

import typer

from rnnscope.training.dispatch import family_of, train
from rnnscope.training.families import FAMILIES
from rnnscope.training.family import Family, Job

from ..options import Given, gathering
from ..output import JsonFlag, note, progress_display, show, show_json, show_table

_CHOICES = " ".join(f"{family.title}: {', '.join(family.models)}." for family in FAMILIES)


@gathering(
    options=[option for family in FAMILIES for option in family.options],
    reading=[option for family in FAMILIES for option in family.reading],
)
def command(
    *,
    data: Annotated[str, typer.Argument(metavar="DATA", help="A file, a folder, or a set's name.")],
    out: Annotated[
        Path,
        typer.Option(metavar="DIR", help="The checkpoint's folder. A killed run resumes from it."),
    ],
    model: Annotated[str, typer.Option(metavar="NAME", help=_CHOICES)] = "adaptive-bilstm",
    device: Annotated[
        str, typer.Option(metavar="NAME", help="auto, cpu, cuda or cuda:N.")
    ] = "auto",
    seed: Annotated[
        int, typer.Option(metavar="N", help="Fixes the split, the first weights and the order.")
    ] = 0,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace another model or run in DIR.")
    ] = False,
    as_json: JsonFlag = False,
    options: Given,
    reading: Given,
) -> None:
    """Train a model on your texts, report how it does on held-out ones, and save it.

    An option left out takes the model's own default, and one that it would ignore is refused.

    Example: rnnscope train reviews.csv --model adaptive-bilstm --out reviews-model
    """
    with progress_display() as progress:
        job = Job(data, model, reading, options, seed, device, out, progress)
        summary = train(job, overwrite=overwrite, note=note)
    if as_json:
        show_json(summary)
    else:
        _show_summary(family_of(model), summary)


def _show_summary(family: Family, summary: dict[str, Any]) -> None:
    show(f"{summary['model']} on {summary['data']}")
    size = f"{summary['vocabulary']:,} tokens, {summary['parameters']:,} weights"
    if rows := summary.get("rows"):
        size = (
            f"{rows['train']:,} {family.unit} to train, {rows['validation']:,} to validate, "
            f"{rows['test']:,} to test; {size}"
        )
    show(f"{size}\n")
    if epochs := summary.get("epochs"):
        _show_epochs(epochs, family.score)
        show("")
    saved = f"epoch {summary['best_epoch']}" if "best_epoch" in summary else "the model"
    show(f"Saved {saved} in {summary['out']}.")
    for line in family.report(summary):
        show(line)


def _show_epochs(epochs: list[dict[str, Any]], score: str) -> None:
    columns = {
        "loss": ("training loss", ".3f"),
        "validation_loss": ("validation loss", ".3f"),
        "score": (score, ".1%"),
    }
    columns = {key: column for key, column in columns.items() if epochs[0].get(key) is not None}
    headers = ["epoch", *(title for title, _ in columns.values())]
    cells = [
        [number, *(format(epoch[key], style) for key, (_, style) in columns.items())]
        for number, epoch in enumerate(epochs, start=1)
    ]
    show_table(headers, cells, right=headers)
