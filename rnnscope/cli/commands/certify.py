"""``rnnscope certify``."""

import math
from pathlib import Path
from typing import Annotated

import typer

import seprank
from rnnscope.errors import UserError
from rnnscope.outputs import Output

from ..options import (
    NETWORK_HINTS,
    DeviceFlag,
    Given,
    Option,
    OverwriteFlag,
    choice,
    flag,
    gathering,
)
from ..output import JsonFlag, note, prints_as_notes, progress_display, show, show_json, show_result
from ..sizes import InputKind

_GIB = 4.0
_SIZE = (
    Option("width", int, "R", "Hidden units in a layer."),
    Option("depth", int, "L", "Layers."),
    Option("length", int, "N", "Words in the sentence."),
    Option("dim", int, "M", "Size of a word vector; of a MODEL, how many words to use."),
    Option("cut", int, "K", "Words left of the cut; half by default."),
)
_SEARCH = (
    Option("inputs", InputKind, "", "Words are the m one-hot vectors (the default), or any."),
    Option("seed", int, "N", "Chooses weights and words; 0 by default."),
    Option("budget", int, "K", "The highest rank to try for."),
)
_QUESTION = (
    choice("weights", "generic given", "Of a MODEL: almost any (the default), or its own."),
    Option("word", list[str], "TOKEN", "Use this word of it, or this id. Can be repeated."),
    Option("output", str, "NAME", "Certify this output of it; the first by default."),
)


@gathering(size=_SIZE, search=_SEARCH, question=_QUESTION, hints=NETWORK_HINTS)
def command(
    *,
    model: Annotated[
        str | None,
        typer.Argument(
            metavar="[MODEL]",
            help="A checkpoint, a state dict, a small Hugging Face model, or FILE.py:FUNCTION. "
            "Without one, the paper's circuit of the size given.",
        ),
    ] = None,
    size: Given,
    search: Given,
    question: Given,
    hints: Given,
    memory: Annotated[float, flag("", "The memory limit, in GiB.")] = _GIB,
    device: DeviceFlag = "cpu",
    out: Annotated[Path | None, flag("", "Save the certificate in this file.")] = None,
    check: Annotated[
        list[Path] | None, flag("", "Redo the proof in a saved file. Can be repeated.")
    ] = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Prove a network's separation rank, or recheck a saved proof.

    A MODEL is certified on all of its words if it has up to 8. Otherwise 4 are used, in the order
    that discover takes them. --output names a class, a next token, or a number from 0. A language
    model's default is the logit of the first word chosen. A module from FILE.py:FUNCTION maps ids
    to (batch,), (batch, k) or (batch, length, k), in any usual layout. With --inputs continuous it
    reads vectors of size --dim.

    A MODEL may have 200,000 weights. Checkpoints and state dicts first lose the rows of their word
    tables that are not read, so a large vocabulary does not count. stochastic-tslm keeps every row,
    as its softmax reads them all. So does a model built by somebody else's code.

    For a MODEL, --json adds the key model, which holds source, word_ids, word_names, output,
    output_index and notes. The file from --out lacks that key, and is the one to recheck.

    Example: rnnscope certify --width 3 --depth 4 --length 4 --dim 4 --out proof.json

    Example: rnnscope certify my-model --length 4 --weights given

    Example: rnnscope certify --check proof.json
    """
    if not 0 < memory < 2**30:
        raise UserError(f"--memory takes a positive number of GiB; got {memory}")
    given, files = size | search, check or []
    _check_model_flags(model, size, question | hints, checking=bool(files))
    if files and given:
        raise UserError(f"--check takes everything from the file; leave out --{next(iter(given))}")
    if not (files or model) and (
        missing := [one.flag for one in _SIZE[:4] if one.name not in size]
    ):
        raise UserError(f"give {', '.join(missing)}, or --check FILE to recheck a certificate")
    if len(files) > 1 and (as_json or out is not None):
        raise UserError(f"--json and --out take one certificate; --check names {len(files)}")
    file = Output(out, (model, *files, *hints.values()), overwrite) if out else None

    limit = math.ceil(memory * 2**30)
    if model is not None:
        if device != "cpu" or memory != _GIB:
            raise UserError(
                f"a MODEL gets the cpu and {_GIB:g} GiB; leave out --device and --memory"
            )
        return _certify_model(model, given | question, hints, file, as_json)
    with progress_display() as progress:
        work: Given = {"memory_limit": limit, "progress": progress, "device": device}
        proofs = [seprank.recheck(path, **work) for path in files]
        certificate = proofs[0] if files else seprank.certify(**given, **work)
    if as_json:
        show_json(certificate.to_dict())
    elif files:
        for path, proof in zip(files, proofs, strict=True):
            show(f"Rechecked {path}: {proof}")
    else:
        show(f"Proved: {certificate}")
        if not certificate.exact:
            _explain_gap(certificate.lower, search.get("budget"), size)
    _save(certificate, file)


def _check_model_flags(model: str | None, size: Given, own: Given, *, checking: bool) -> None:
    if model is None:
        if name := next(iter(own), None):
            raise UserError(f"--{name.replace('_', '-')} is for a MODEL, and none is named")
    elif checking:
        raise UserError(f"--check takes everything from the file; leave out {model}")
    elif "width" in size or "depth" in size:
        raise UserError(f"{model} has its own width and depth; leave out --width and --depth")
    elif "length" not in size:
        raise UserError("give --length, the number of words in a sentence")


def _certify_model(
    model: str, options: Given, hints: Given, file: Output | None, as_json: bool
) -> None:
    from rnnscope.analyses.certify import pose
    from rnnscope.loading import Hints, load_model

    chosen = {
        one: options.pop(one) for one in ("inputs", "dim", "word", "output") if one in options
    }
    with prints_as_notes():
        question = pose(
            load_model(model, Hints(**hints)),
            options["length"],
            weights=options.get("weights"),
            **chosen,
        )
    for remark in question.notes:
        note(f"note: {remark}")
    with prints_as_notes(), progress_display() as progress:
        certificate = question.certify(**options, progress=progress)
    document = certificate.to_dict() | {"model": question.document}
    show_result(document, [f"Proved: {certificate}", *question.about], as_json=as_json)
    _save(certificate, file)


def _save(
    certificate: "seprank.Certificate | seprank.ModuleCertificate", file: Output | None
) -> None:
    if file:
        with file.writing() as path:
            certificate.save(path)
        note(f"Saved the certificate in {path}")


def _explain_gap(lower: int, budget: int | None, size: Given) -> None:
    if lower == budget:
        show("The budget was reached; a larger one may prove more.")
    else:
        show("No block tried had a higher rank, so the upper bound may not be tight here.")
    if (theorem := seprank.lower_bound(**size)) > lower:
        show(f"The theorem behind `rnnscope bounds` gives rank ≥ {seprank.format_count(theorem)}.")
