"""``rnnscope measure``: the separation rank that a trained model shows on some text."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from rnnscope.corpora import load_text
from rnnscope.errors import UserError
from rnnscope.files import require_writable
from rnnscope.report.measurement_text import (
    measurement_document,
    measurement_remarks,
    measurement_tables,
)

from ..options import TEXT_LAYOUT, DeviceFlag, Given, flag, gathering
from ..output import JsonFlag, note, progress_display, show_result

Precision = StrEnum("Precision", "float32 float64")


@gathering(layout=TEXT_LAYOUT)
def command(
    typed: typer.Context,
    *,
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL", help="A checkpoint, or a Hugging Face causal model's name or folder."
        ),
    ],
    data: Annotated[
        str | None, flag("TEXT", "A file of sentences or a set's name; else built in.")
    ] = None,
    size: Annotated[int, flag("N", "Prefixes, and as many suffixes.")] = 32,
    length: Annotated[int, flag("N", "Tokens in a prefix and a suffix.")] = 8,
    cut: Annotated[
        str | None, flag("K,K|all", "Tokens in a prefix; by default at each quarter.")
    ] = None,
    kind: Annotated[
        str | None, flag("probability|logit", "logit centres a language model's log-probabilities.")
    ] = None,
    label: Annotated[
        str | None, flag("LABEL", "A classifier's class; else its first.", "--class")
    ] = None,
    out: Annotated[Path | None, flag("DIR", "Write report.html and report.json here.")] = None,
    plot: Annotated[Path | None, flag("FILE", "Draw it, as .png, .svg or .pdf.")] = None,
    precision: Annotated[
        Precision | None, flag("", "Checkpoints take float64, others float32.")
    ] = None,
    memory: Annotated[int, flag("MIB", "The cap on a batch.", min=1)] = 512,
    device: DeviceFlag = "auto",
    seed: Annotated[int, flag("N", "Fixes the sample.")] = 0,
    layout: Given,
    as_json: JsonFlag = False,
) -> None:
    """Measure how strongly a model ties the start of a sentence to what follows.

    Every prefix of a sample is scored with every suffix, and the matrix's rank, spectrum and
    effective rank are reported for each cut and for parts of the sample.

    Example: rnnscope measure distilbert/distilgpt2 --data sentences.txt --out rank
    """
    cuts = _cuts(cut, length)
    if plot is not None:
        from rnnscope.report.figures import figure_format, save_figure

        figure_format(plot)
        require_writable(plot.parent)
    if out is not None:
        require_writable(out)
    with progress_display() as progress:
        corpus = load_text(data, progress=progress, **layout)

    from rnnscope.analyses.measure import UNUSABLE, measure
    from rnnscope.loading import load_model

    loaded = load_model(model, unusable=UNUSABLE)
    sample: Given = {"size": size, "length": length, "cuts": cuts, "kind": kind, "seed": seed}
    scoring: Given = {"label": label, "precision": precision, "device": device}
    with progress_display() as progress:
        found, about = measure(
            loaded, corpus, memory=memory * 2**20, progress=progress, **sample, **scoring
        )
    for remark in measurement_remarks(found, about["notes"]):
        note(f"note: {remark}")
    heading = f"{model} ({about['architecture']}) on {corpus.description}"
    spaced = (part for block in measurement_tables(found) for part in ("", block))
    show_result(measurement_document(found, about), [heading, *spaced], as_json=as_json)
    if out is not None:
        from rnnscope.report.measurements import write_measurements

        write_measurements(out, found, title=heading, about=about, command=typed.obj)
        note(f"Wrote {out / 'report.html'} and report.json.")
    if plot is not None:
        from rnnscope.report.measurements import measurement_figure

        save_figure(measurement_figure(found, title=f"{model} on {corpus.name}"), plot)
        note(f"Drew {plot}.")


def _cuts(given: str | None, length: int) -> list[int] | None:
    if length < 2:
        raise UserError(f"--length must be at least 2; got {length}")
    if given == "all":
        return None
    if given is None:
        return sorted({max(length * quarter // 4, 1) for quarter in (1, 2, 3)})
    try:
        cuts = sorted({int(part) for part in given.split(",")})
    except ValueError:
        cuts = [0]
    if cuts[0] < 1 or cuts[-1] >= length:
        raise UserError(f"--cut must be all, or numbers from 1 to {length - 1}; got {given!r}")
    return cuts
