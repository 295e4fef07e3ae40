"""``rnnscope study``: run a grid of trainings, or the part of it that is still missing."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rnnscope.errors import UserError

from ..output import JsonFlag, note, progress_display, show, show_json, show_table

if TYPE_CHECKING:
    from rnnscope.studies.cells import Cell, Plan
    from rnnscope.studies.intervals import Estimate
    from rnnscope.studies.table_1.summary import Table


def command(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The study: table-1.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Results go in DIR/NAME, and resume from it.")
    ] = None,
    scale: Annotated[
        str,
        typer.Option(
            metavar="quick|paper",
            help="quick: 3 of the 10 folds, or 3 seeds. paper: all 10 folds, or 5 seeds.",
        ),
    ] = "quick",
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="TAG", help="Run just this model or set for now. Can be repeated."),
    ] = None,
    embeddings: Annotated[
        str | None,
        typer.Option(
            metavar="SOURCE",
            help="A Hugging Face model, a GloVe or word2vec file, or random. The default is "
            "all-MiniLM-L6-v2's input table, which needs the extra hf.",
        ),
    ] = None,
    seed: Annotated[int, typer.Option(help="Seeds the folds and the trainings.")] = 0,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Count the cells and estimate the time.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Run one of the papers' experiments. A second run does only what is missing.

    Example: rnnscope study table-1 --scale paper --out studies
    """
    if name != "table-1":
        raise UserError(f"this version has one study, table-1; got {name}")
    if out is None and not dry_run:
        raise UserError("--out DIR is needed, to keep the results in")

    from rnnscope.studies import runner
    from rnnscope.studies.folder import StudyFolder
    from rnnscope.studies.table_1 import plan as planning
    from rnnscope.studies.table_1.export import export
    from rnnscope.studies.table_1.summary import summarise

    source = planning.EMBEDDINGS if embeddings is None else embeddings
    with progress_display() as progress:
        plan = planning.plan(scale, embeddings=source, seed=seed, progress=progress)
    for remark in plan.notes:
        note(f"note: {remark}")
    folder = None if out is None else StudyFolder(out, name)
    if dry_run or folder is None:
        cells = runner.chosen(plan, only or ())
        missing = [cell for cell in cells if folder is None or not folder.has(cell)]
        return _show_estimate(plan, cells, missing, as_json)

    with progress_display() as progress:
        outcome = runner.run(plan, folder, only=only or (), progress=progress)
    table = summarise(outcome.stored)
    files = export(table, folder.path)
    left = sum(record.result is None for record in outcome.stored.records)
    if as_json:
        counts = {"cells": len(plan.cells), "ran": outcome.finished, "missing": left}
        show_json({"study": name, **counts, "failed": outcome.failures, **table.to_dict()})
    else:
        _show_results(table)
        show(f"\nRan {outcome.finished} of the {len(plan.cells)} cells; {left} are still missing.")
        if files:
            show(f"Wrote {', '.join(path.name for path in files)} in {folder.path}.")
    for cell, error in outcome.failures.items():
        note(f"error: {cell} failed: {error}")
    if outcome.failures:
        raise typer.Exit(1)


def _show_estimate(plan: "Plan", cells: list["Cell"], missing: list["Cell"], as_json: bool) -> None:
    seconds = round(sum(cell.seconds for cell in missing))
    if as_json:
        counts = {"cells": len(cells), "missing": len(missing), "estimated_seconds": seconds}
        show_json({"study": plan.study, **counts, "options": plan.options})
    else:
        show(
            f"{plan.study} at scale {plan.options['scale']}: {len(cells)} cells, {len(missing)} "
            f"still to run, about {math.ceil(seconds / 60)} min on one core."
        )


def _show_results(table: "Table") -> None:
    from rnnscope.studies.table_1.paper import PRINTED, TITLES
    from rnnscope.studies.table_1.plan import MODELS, SETS

    def entry(model: str, name: str) -> str:
        score, printed = table.scores.get((model, name)), PRINTED.get(model, {}).get(name)
        lines = [_points(score.accuracy) if score else "-"]
        if score and score.runs < score.planned:
            lines.append(f"{score.runs}/{score.planned} runs")
        return "\n".join([*lines, f"({100 * printed:.1f})"] if printed else lines)

    rows = [[TITLES[row], *(entry(row, name) for name in SETS)] for row in (*MODELS, "sent2vec")]
    gains = [_points(table.gains[name], "+") if name in table.gains else "-" for name in SETS]
    show("Accuracy in per cent, ± a 95% interval (the paper's figure in brackets)\n")
    show_table(["model", *map(TITLES.__getitem__, SETS)], [*rows, ["adaptive gain", *gains]])
    show("\nThe gain is the Adaptive-BiLSTM minus the BiLSTM, paired by fold or seed.")
    if table.mean_gain:
        show(f"Its mean over the paper's five sets: {_points(table.mean_gain, '+')} points.")
    show(f"Embeddings: {table.options['embeddings']}; random for fastText, none for NB-SVM.")
    if score := table.scores.get(("adaptive-bilstm", "mpqa")):
        show(
            "MPQA repeats texts across folds. On texts not seen in training the Adaptive-BiLSTM "
            f"has {100 * score.on_new_texts:.1f}."
        )


def _points(estimate: "Estimate", sign: str = "") -> str:
    half = 100 * (estimate.interval[1] - estimate.mean)
    return f"{100 * estimate.mean:{sign}z.1f}" + (f"±{half:.1f}" if math.isfinite(half) else "")
