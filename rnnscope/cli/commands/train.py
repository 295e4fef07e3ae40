"""``rnnscope train``: train a model of any family, and save its checkpoint."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from rnnscope.training.dispatch import family_of, train
from rnnscope.training.families import FAMILIES
from rnnscope.training.family import Family, Job
from rnnscope_core.results import Table

from ..options import DeviceFlag, Given, flag, gathering
from ..output import JsonFlag, note, progress_display, show_result

_CHOICES = " ".join(f"{family.title}: {', '.join(family.models)}." for family in FAMILIES)


@gathering(
    options=[option for family in FAMILIES for option in family.options],
    reading=[option for family in FAMILIES for option in family.reading],
)
def command(
    *,
    data: Annotated[str, typer.Argument(metavar="DATA", help="A file, a folder, or a set's name.")],
    out: Annotated[Path, flag("DIR", "The checkpoint's folder. A killed run resumes from it.")],
    model: Annotated[str, flag("NAME", _CHOICES)] = "adaptive-bilstm",
    device: DeviceFlag = "auto",
    seed: Annotated[int, flag("N", "Fixes the split, the first weights and the order.")] = 0,
    overwrite: Annotated[
        bool, flag("", "Replace another model or run in DIR.", "--overwrite")
    ] = False,
    as_json: JsonFlag = False,
    options: Given,
    reading: Given,
) -> None:
    """Train a model on your texts, report how it does on held-out ones, and save it.

    An option left out takes the model's own default, and one that it would ignore is refused.

    It counts the texts that it cut short, and those that the data's own split repeats. If the loss
    diverges after a finished epoch, it saves the best weights and exits with 2. You may then try
    other options on the same split without --overwrite.

    A second run into the same DIR is refused at once. The empty .training.lock that a killed run
    leaves there blocks nothing.

    Example: rnnscope train reviews.csv --model adaptive-bilstm --out reviews-model
    """
    with progress_display() as progress:
        job = Job(data, model, reading, options, seed, device, out, progress)
        summary = train(job, overwrite=overwrite, note=note)
    show_result(summary, _described(family_of(model), summary), as_json=as_json)


def _described(family: Family, summary: dict[str, Any]) -> Iterator[str | Table]:
    yield f"{summary['model']} on {summary['data']}"
    size = f"{summary['vocabulary']:,} tokens, {summary['parameters']:,} weights"
    if summary["tokenizer"] == "unspaced":
        yield "The texts put no spaces between words, so each such character is a token."
    if rows := summary.get("rows"):
        size = (
            f"{rows['train']:,} {family.unit} to train, {rows['validation']:,} to validate, "
            f"{rows['test']:,} to test; {size}"
        )
    yield f"{size}\n"
    if epochs := summary.get("epochs"):
        yield from (_epochs(epochs, family.score), "")
    saved = f"epoch {summary['best_epoch']}" if "best_epoch" in summary else "the model"
    yield f"Saved {saved} in {summary['out']}."
    yield from family.report(summary)


def _epochs(epochs: list[dict[str, Any]], score: str) -> Table:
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
    return Table(headers, cells, right=headers)
