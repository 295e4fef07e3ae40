"""``rnnscope measure``: the separation rank that a trained model shows on some text."""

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

from ..output import JsonFlag, note, progress_display, show, show_block, show_json
from ..reading import EncodingFlag, FormatFlag, TextFlag

_MANY_UNKNOWN = 0.3


def command(
    typed: typer.Context,
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL", help="A checkpoint, or a Hugging Face causal model's name or folder."
        ),
    ],
    data: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="A file of sentences or a set's name; else built in."),
    ] = None,
    size: Annotated[int, typer.Option(metavar="N", help="Prefixes, and as many suffixes.")] = 32,
    length: Annotated[int, typer.Option(metavar="N", help="Tokens in a prefix and a suffix.")] = 8,
    cut: Annotated[
        str | None,
        typer.Option(metavar="K,K|all", help="Tokens in a prefix; by default at each quarter."),
    ] = None,
    kind: Annotated[
        str | None,
        typer.Option(
            metavar="probability|logit", help="logit centres a language model's log-probabilities."
        ),
    ] = None,
    label: Annotated[
        str | None,
        typer.Option("--class", metavar="LABEL", help="A classifier's class; else its first."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write report.html and report.json here.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw it, as .png, .svg or .pdf.")
    ] = None,
    precision: Annotated[
        str | None,
        typer.Option(metavar="float32|float64", help="Checkpoints take float64, others float32."),
    ] = None,
    memory: Annotated[int, typer.Option(metavar="MIB", min=1, help="The cap on a batch.")] = 512,
    device: Annotated[str, typer.Option(metavar="NAME", help="auto, cpu or cuda:N.")] = "auto",
    seed: Annotated[int, typer.Option(metavar="N", help="Fixes the sample.")] = 0,
    text: TextFlag = None,
    file_format: FormatFlag = None,
    encoding: EncodingFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Measure how strongly a model ties the start of a sentence to what follows.

    Every prefix of a sample is scored with every suffix, and the matrix's rank, spectrum and
    effective rank are reported for each cut and for parts of the sample.

    Example: rnnscope measure distilbert/distilgpt2 --data sentences.txt --out rank
    """
    cuts = _cuts(cut, length)
    if plot is not None:
        from rnnscope.report.figures import figure_format

        figure_format(plot)
        require_writable(plot.parent)
    if out is not None:
        require_writable(out)
    with progress_display() as progress:
        corpus = load_text(
            data, text=text, format=file_format, encoding=encoding, progress=progress
        )

    import seprank
    from rnnscope.scoring import open_subject

    subject = open_subject(
        model, label=label, precision=precision, device=device, memory=memory * 2**20
    )
    sentences = subject.sentences(corpus.sample(len(corpus), seed=seed).texts, 2 * size, length)
    with progress_display() as progress:
        found = seprank.measure_cuts(
            subject.scorer,
            sentences,
            size=size,
            length=length,
            cuts=cuts,
            kind=kind or subject.kind,
            seed=seed,
            progress=progress,
        )
    notes = list(corpus.notes)
    unknown = sum(ids.count(subject.unknown) for ids in sentences) / (len(sentences) * length)
    if unknown > _MANY_UNKNOWN:
        notes.append(f"{unknown:.0%} of the sample's tokens are unknown to the model")
    for remark in measurement_remarks(found, notes):
        note(f"note: {remark}")

    names = {"model": model, "architecture": subject.description, "data": corpus.description}
    about = {**names, "seed": seed, "notes": notes}
    heading = f"{model} ({subject.description}) on {corpus.description}"
    if as_json:
        show_json(measurement_document(found, about))
    else:
        show(heading)
        for block in measurement_tables(found):
            show("")
            show_block(block)
    if out is None and plot is None:
        return

    from rnnscope.report.figures import save_figure
    from rnnscope.report.measurements import measurement_figure, write_measurements

    if out is not None:
        write_measurements(out, found, title=heading, about=about, command=typed.obj)
        note(f"Wrote {out / 'report.html'} and report.json.")
    if plot is not None:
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
