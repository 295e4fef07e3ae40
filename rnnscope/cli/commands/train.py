"""``rnnscope train``: train a model of any family, and save its checkpoint."""

from pathlib import Path
from typing import Annotated, Any

import typer

from rnnscope.errors import UserError
from rnnscope.files import require_writable
from rnnscope.training.families import FAMILIES
from rnnscope.training.family import Family, Job

from ..offers import chosen, offering, refuse_others
from ..output import JsonFlag, note, progress_display, show, show_json, show_table

_MODELS = {model: family for family in FAMILIES for model in family.models}
_CHOICES = " ".join(f"{family.title}: {', '.join(family.models)}." for family in FAMILIES)


@offering(
    option
    for kind in ("options", "reading")
    for family in FAMILIES
    for option in getattr(family, kind)
)
def command(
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
    **given: Any,
) -> None:
    """Train a model on your texts, report how it does on held-out ones, and save it.

    An option left out takes the model's own default, and one that it would ignore is refused.

    Example: rnnscope train reviews.csv --model adaptive-bilstm --out reviews-model
    """
    if model not in _MODELS:
        raise UserError(f"--model must be one of {', '.join(_MODELS)}; got {model}")
    if out.exists() and not out.is_dir():
        raise UserError(f"--out must be a folder; {out} is a file")
    require_writable(out)
    family = _MODELS[model]
    refuse_others(given, (*family.accepts(model), *family.reading), model)
    reading, options = chosen(given, family.reading), chosen(given, family.options)
    with progress_display() as progress:
        job = Job(data, model, reading, options, seed, device, out, progress)
        loaded = family.load(job)
        for remark in loaded.notes:
            note(f"note: {remark}")

        from rnnscope.training.folder import train_into

        summary = train_into(family, job, loaded, overwrite=overwrite)
    if as_json:
        show_json(summary)
    else:
        _show_summary(family, summary)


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
