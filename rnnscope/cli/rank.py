"""The commands on an architecture's separation rank: ``bounds``, ``design`` and ``certify``."""

import math
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import seprank
from rnnscope.analyses.bounds import exported, read_number, read_numbers, table, tabulate
from rnnscope.errors import UserError
from rnnscope.files import write_atomically
from rnnscope.outputs import Output
from rnnscope_core.results import Table

from .options import (
    NETWORK_HINTS,
    DeviceFlag,
    Option,
    Options,
    OverwriteFlag,
    argument,
    choice,
    flag,
    option_groups,
)
from .output import (
    JsonFlag,
    note,
    progress_display,
    show,
    show_json,
    show_notes,
    show_result,
)

_ENDINGS = {".md": "markdown", ".tex": "latex", ".csv": "csv"}

InputKind = StrEnum("InputKind", "vocabulary continuous")
InputsFlag = Annotated[InputKind, flag("", "Words are the m one-hot vectors, or any vectors.")]
Form = StrEnum("Form", "markdown latex csv")
_KEY = """\
proved: by the lower bound. certified: by a certificate. not ruled out: only the upper bound
reaches the rank. A wider network stands at least as well; one narrower than all at its depth, or
of a depth up to {depth} that is not listed, is ruled out."""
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
_MODEL = argument(
    "[MODEL]",
    "A checkpoint, a state dict, a small Hugging Face model, or FILE.py:FUNCTION. "
    "Without one, the paper's circuit of the size given.",
)


def bounds(
    width: Annotated[str, flag("R", "Hidden units in a layer.")],
    depth: Annotated[str, flag("L", "Layers.")],
    length: Annotated[str, flag("N", "Words in the sentence.")],
    dim: Annotated[str, flag("M", "Size of a word vector.")],
    cut: Annotated[str | None, flag("K", "Words left of the cut; half by default.")] = None,
    inputs: InputsFlag = InputKind["vocabulary"],
    certify: Annotated[
        bool, flag("", "Add the rank itself, proved by a certificate.", "--certify")
    ] = False,
    export: Annotated[Form | None, flag("", "Print the table so.", "--format")] = None,
    out: Annotated[Path | None, flag("FILE", "Save the table, as .md, .tex or .csv.")] = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Compute exact bounds on the separation rank.

    Each size is a number, a list (2,4,8) or a range (1-4, or 20-100:20 with a step). The table
    shows a long value as a power of 10; --json has every digit, up to 100,000 of them.
    Past that, --json gives null beside the value's _log10 field.

    A .md file holds a pipe table and its footnotes. A .tex file holds a tabular for the package
    booktabs, with the footnotes under it. A .csv file holds the fields of --json. A spreadsheet
    rounds those past 15 digits unless it imports them as text.

    Example: rnnscope bounds --width 14-17 --depth 1-4 --length 4 --dim 50

    Example: rnnscope bounds --width 2-4 --depth 1-3 --length 4 --dim 4 --certify --out ranks.tex
    """
    form = _form(export and export.value, out, as_json)
    file = out and Output(out, (), overwrite)
    given = {"width": width, "depth": depth, "length": length, "dim": dim, "cut": cut}
    axes = {key: read_numbers(f"--{key}", text) for key, text in given.items() if text is not None}
    with progress_display() as progress:
        rows, remarks = tabulate(axes, inputs.value, certify=certify, progress=progress)
    if file:
        with file.writing() as path:
            write_atomically(path, exported(rows, remarks, form))
        note(f"Wrote {out}.")
    if as_json:
        show_json(rows)
    elif form and out is None:
        show(exported(rows, remarks, form).rstrip("\n"))
    else:
        show(table(rows))
        show_notes(*remarks, prefix="")


def _form(given: str | None, out: Path | None, as_json: bool) -> str | None:
    if given and as_json and out is None:
        raise UserError("--format and --json both print; give one, or add --out FILE")
    if out is None:
        return given
    implied = _ENDINGS.get(out.suffix.lower())
    if not (given or implied):
        raise UserError(f"--out must end in .md, .tex or .csv, or have --format; got {out}")
    if given and implied and given != implied:
        raise UserError(f"--format is {given}, but the ending says {implied} in {out}")
    return given or implied


def design(
    rank: Annotated[str, flag("K", "The rank to reach: 500, 5e6 or 2^40, up to 10^100000.")],
    length: Annotated[int, flag("N", "Words in the sentence.")],
    dim: Annotated[int, flag("M", "Size of a word vector.")],
    cut: Annotated[int | None, flag("K", "Words left of the cut; half by default.")] = None,
    inputs: InputsFlag = InputKind["vocabulary"],
    max_depth: Annotated[int, flag("", "The greatest depth to try.")] = 6,
    budget: Annotated[
        int | None, flag("", "Certify if the rank is at most this; by default, if that is quick.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """List the widths and depths that reach a rank, cheapest first.

    Example: rnnscope design --rank 500 --length 8 --dim 10
    """
    size: Options = {"length": length, "dim": dim, "cut": cut, "inputs": inputs.value}
    wanted = read_number("--rank", rank)
    with progress_display() as progress:
        designs = seprank.design(
            rank=wanted, **size, max_depth=max_depth, budget=budget, progress=progress
        )
    if as_json:
        show_json(designs)
    elif designs:
        headers = ("width", "depth", "parameters", "standing")
        rows = [(f"{d.width:,}", d.depth, f"{d.parameters:,}", d.standing) for d in designs]
        show(Table(headers, rows, right=headers[:3]))
        note(_KEY.format(depth=max_depth))
    else:
        show(
            f"The upper bound rules out rank {rank} on {inputs} inputs at every depth up to "
            f"{max_depth} and every width up to 10^18. The rank also depends on --length and --dim."
        )


@option_groups(size=_SIZE, search=_SEARCH, question=_QUESTION, hints=NETWORK_HINTS)
def certify(
    *,
    model: Annotated[str | None, _MODEL] = None,
    size: Options,
    search: Options,
    question: Options,
    hints: Options,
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
    _check_flags(model, files, given, question | hints)
    if len(files) > 1 and (as_json or out is not None):
        raise UserError(f"--json and --out take one certificate; --check names {len(files)}")
    if model is not None and (device != "cpu" or memory != _GIB):
        raise UserError(f"a MODEL gets the cpu and {_GIB:g} GiB; leave out --device and --memory")
    file = out and Output(out, (model, *files, *hints.values()), overwrite)

    about: Options = {}
    with progress_display() as progress:
        limit = math.ceil(memory * 2**30)
        work: Options = {"memory_limit": limit, "progress": progress, "device": device}
        if files:
            proofs = [seprank.recheck(path, **work) for path in files]
            lines = [f"Rechecked {path}: {one}" for path, one in zip(files, proofs, strict=True)]
            proof = proofs[0]
        elif model is None:
            proof = seprank.certify(**given, **work)
            lines = [f"Proved: {proof}", *([] if proof.exact else _gap(proof.lower, size, search))]
        else:
            from rnnscope.analyses.certify import build_problem
            from rnnscope.loading import Hints, load_model

            problem = build_problem(load_model(model, Hints(**hints)), **given, **question)
            show_notes(*problem.document["notes"])
            proof = seprank.certify_module(problem.module, **problem.options, progress=progress)
            lines, about = [f"Proved: {proof}", *problem.about], {"model": problem.document}
    show_result(proof.to_dict() | about, lines, as_json=as_json)
    if file:
        with file.writing() as path:
            proof.save(path)
        note(f"Saved the certificate in {path}")


def _check_flags(model: str | None, files: list[Path], given: Options, of_model: Options) -> None:
    """Refuse what does not belong to a proof of the circuit, of a model, or from a file."""
    if model is None and of_model:
        name = next(iter(of_model)).replace("_", "-")
        raise UserError(f"--{name} is for a MODEL, and none is named")
    if files:
        if model is not None or given:
            extra = f"--{next(iter(given))}" if model is None else model
            raise UserError(f"--check takes everything from the file; leave out {extra}")
    elif model is None:
        if missing := [one.flag for one in _SIZE[:4] if one.name not in given]:
            raise UserError(f"give {', '.join(missing)}, or --check FILE to recheck a certificate")
    elif "width" in given or "depth" in given:
        raise UserError(f"{model} has its own width and depth; leave out --width and --depth")
    elif "length" not in given:
        raise UserError("give --length, the number of words in a sentence")


def _gap(lower: int, size: Options, search: Options) -> Iterator[str]:
    """Say why the bounds on the circuit's rank do not meet."""
    if lower == search.get("budget"):
        yield "The budget was reached; a larger one may prove more."
    else:
        yield "No block tried had a higher rank, so the upper bound may not be tight here."
    if (theorem := seprank.lower_bound(**size, inputs=search.get("inputs", "vocabulary"))) > lower:
        yield f"The theorem behind `rnnscope bounds` gives rank ≥ {seprank.format_count(theorem)}."
