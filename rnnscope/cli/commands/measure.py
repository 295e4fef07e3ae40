"""``rnnscope measure``: the context that trained models use, and the rank that they show."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from rnnscope.errors import UserError
from rnnscope.outputs import Output, report_folder, shown

from ..options import LAYOUT, READING_HINTS, DeviceFlag, Given, OverwriteFlag, flag, gathering
from ..output import JsonFlag, note, prints_as_notes, progress_display, show_result

Precision = StrEnum("Precision", "float32 float64")
_BLOCK_SIZE = 32


@gathering(layout=LAYOUT, hints=READING_HINTS)
def command(
    typed: typer.Context,
    *,
    models: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL...",
            help="Checkpoints, state dicts, Hugging Face models or FILE.py:FUNCTION. "
            "Each is compared with the first.",
        ),
    ],
    data: Annotated[
        str | None, flag("TEXT", "A file of sentences or a set's name; else built in.")
    ] = None,
    gaps: Annotated[
        str | None, flag("G,G|none", "Tokens to skip; else 0,1,2,4,8, as the text allows.")
    ] = None,
    prefix: Annotated[int, flag("N", "Tokens before the gap.", min=1)] = 4,
    suffix: Annotated[int, flag("N", "Tokens scored after the gap.", min=1)] = 4,
    blocks: Annotated[
        int | None, flag("N", "More narrow the intervals; else up to 8, or 1 if large.", min=1)
    ] = None,
    block_size: Annotated[
        int | None, flag("N", "Sentences in a block; else --size, up to 32.", min=4, max=2048)
    ] = None,
    baselines: Annotated[bool, flag("", "Add a trigram and an untrained model.")] = True,
    size: Annotated[int, flag("N", "For the rank: prefixes, and as many suffixes.")] = 32,
    length: Annotated[int, flag("N", "For the rank: tokens in a prefix and a suffix.")] = 8,
    cut: Annotated[
        str | None, flag("K,K|all", "For the rank: tokens in a prefix; else each quarter.")
    ] = None,
    kind: Annotated[
        str | None, flag("probability|logit", "logit centres a language model's log-probabilities.")
    ] = None,
    class_: Annotated[
        str | None, flag("LABEL", "A classifier's class; else its first.", "--class")
    ] = None,
    out: Annotated[Path | None, flag("DIR", "Write report.html and report.json here.")] = None,
    plot: Annotated[Path | None, flag("FILE", "Draw it, as .png, .svg or .pdf.")] = None,
    precision: Annotated[
        Precision | None, flag("", "Stored weights take float64, others float32.")
    ] = None,
    memory: Annotated[int, flag("MIB", "The cap on a batch.", min=1)] = 512,
    device: DeviceFlag = "auto",
    seed: Annotated[int, flag("N", "Fixes the sample.")] = 0,
    layout: Given,
    hints: Given,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Measure how much context models use, and the separation rank that they show.

    First comes the information that each model carries across a gap, beside two baselines. Several
    models share one sample, and get paired differences. Then come the rank, spectrum and effective
    rank of the matrix that scores every prefix with every suffix.

    If --data is what a checkpoint was trained on, only the texts that it held out are used, and
    with several checkpoints only those that all of them held out. Text of which a vocabulary holds
    under 10% is refused, or under 50% if the way to split it had to be inferred.

    The trigram baseline is a Kneser–Ney model. It is fitted on up to 20,000 of the other texts, and
    never on the sample or copies of it. The perplexity is that of the sample's tokens after the
    prefix. A model counts as large past 10 million weights.

    A state dict or FILE.py:FUNCTION with an output for each word is read as a language model. Any
    other is a classifier, and --class reads any of them as one. A sentence is read after <s>,
    <bos>, <eos> or the like, if the vocabulary has such a token.

    --json holds the whole spectra. Its key context has the curves and their differences, and
    other_models has the ranks of the later models.

    Example: rnnscope measure distilbert/distilgpt2 --data sentences.txt --out rank
    """
    cuts, listed = _cuts(cut, length), _gaps(gaps)
    if plot is not None:
        from rnnscope.report.figures import figure_format, save_figure

        figure_format(plot)
    inputs = *models, data, *hints.values()
    picture, folder = (
        plot and Output(plot, inputs, overwrite),
        report_folder(out, inputs, overwrite),
    )

    from rnnscope.analyses.context.curves import Design
    from rnnscope.analyses.measure import measure
    from rnnscope.analyses.sentences import choose_pool
    from rnnscope.loading import Hints, load_models

    with prints_as_notes():
        loaded = load_models(models, Hints(**hints))
    design = Design(
        gaps=listed,
        prefix=prefix,
        suffix=suffix,
        size=block_size or min(size, _BLOCK_SIZE),
        blocks=blocks,
        baselines=baselines,
        seed=seed,
    )
    sample: Given = {"size": size, "length": length, "cuts": cuts, "kind": kind, "seed": seed}
    scoring = {"label": class_, "precision": precision, "device": device, "memory": memory * 2**20}
    with prints_as_notes(), progress_display() as progress:
        pool = choose_pool(loaded, data, progress=progress, **layout)
        report = measure(
            loaded,
            pool,
            design=None if gaps == "none" else design,
            insist=any((listed, blocks, block_size)),
            scoring=scoring,
            progress=progress,
            **sample,
        )
    for remark in report.remarks():
        note(f"note: {remark}")
    name = shown(models[0]) if len(models) == 1 else f"{len(models)} models"
    kinds = ", ".join(dict.fromkeys(each.about["architecture"] for each in report.ranks))
    heading = f"{name} ({kinds}) on {pool.description}"
    tables = [*(report.context.tables() if report.context else ()), *report.rank_tables()]
    spaced = (part for block in tables for part in ("", block))
    show_result(report.document(), [heading, *spaced], as_json=as_json)
    if folder:
        from rnnscope.report.measurements import write_report

        with folder.writing() as draft:
            write_report(draft, report, heading, typed.obj)
        note(f"Wrote {folder.path / 'report.html'} and report.json.")
    if picture:
        from rnnscope.report.measurements import report_figure

        with picture.writing() as path:
            save_figure(report_figure(report, f"{name} on {pool.corpus.name}"), path)
        note(f"Drew {plot}.")


def _gaps(given: str | None) -> list[int] | None:
    if given in (None, "none"):
        return None
    parts = [part.strip() for part in str(given).split(",")]
    if not all(part.isdecimal() and len(part) < 10 for part in parts):
        raise UserError(f"--gaps must be none, or numbers from 0 such as 0,2,8; got {given!r}")
    return sorted(set(map(int, parts)))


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
