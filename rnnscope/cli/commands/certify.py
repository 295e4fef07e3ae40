"""``rnnscope certify``."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

import seprank
from rnnscope.cli.output import JsonFlag, note, progress_display, show, show_json
from rnnscope.cli.sizes import CutFlag, InputKind
from rnnscope.errors import UserError
from rnnscope.files import require_out_file


def command(
    width: Annotated[int | None, typer.Option(metavar="R", help="Hidden units in a layer.")] = None,
    depth: Annotated[int | None, typer.Option(metavar="L", help="Layers.")] = None,
    length: Annotated[int | None, typer.Option(metavar="N", help="Words in the sentence.")] = None,
    dim: Annotated[int | None, typer.Option(metavar="M", help="Size of a word vector.")] = None,
    cut: CutFlag = None,
    inputs: Annotated[
        InputKind | None,
        typer.Option(help="Words are the m one-hot vectors (the default), or any vectors."),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(help="Chooses weights and words; 0 by default.")
    ] = None,
    budget: Annotated[int | None, typer.Option(help="The highest rank to try for.")] = None,
    memory: Annotated[float, typer.Option(help="The memory limit, in GiB.")] = 4.0,
    out: Annotated[Path | None, typer.Option(help="Save the certificate in this file.")] = None,
    check: Annotated[
        list[Path] | None, typer.Option(help="Redo the proof in a saved file. Can be repeated.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Prove a network's separation rank, or recheck a saved proof.

    Example: rnnscope certify --width 3 --depth 4 --length 4 --dim 4 --out proof.json

    Example: rnnscope certify --check proof.json
    """
    if not 0 < memory < 2**30:
        raise UserError(f"--memory takes a positive number of GiB; got {memory}")
    size = {"width": width, "depth": depth, "length": length, "dim": dim}
    options = {"cut": cut, "inputs": inputs and inputs.value, "seed": seed, "budget": budget}
    given: dict[str, Any] = {name: one for name, one in (size | options).items() if one is not None}
    files = check or []
    if files and given:
        raise UserError(f"--check takes everything from the file; leave out --{next(iter(given))}")
    if not files and (missing := [f"--{name}" for name in size if name not in given]):
        raise UserError(f"give {', '.join(missing)}, or --check FILE to recheck a certificate")
    if len(files) > 1 and (as_json or out is not None):
        raise UserError(f"--json and --out take one certificate; --check names {len(files)}")
    if out is not None:
        require_out_file(out)

    limit = math.ceil(memory * 2**30)
    with progress_display() as progress:
        proofs = [seprank.recheck(file, memory_limit=limit, progress=progress) for file in files]
        certificate = (
            proofs[0] if files else seprank.certify(**given, memory_limit=limit, progress=progress)
        )
    if as_json:
        show_json(certificate.to_dict())
    elif files:
        for file, proof in zip(files, proofs, strict=True):
            show(f"Rechecked {file}: {proof}")
    else:
        show(f"Proved: {certificate}")
        if not certificate.exact:
            _explain_gap(certificate.lower, budget, size | {"cut": cut})
    if out is not None:
        certificate.save(out)
        note(f"Saved the certificate in {out}")


def _explain_gap(lower: int, budget: int | None, size: dict[str, Any]) -> None:
    if lower == budget:
        show("The budget was reached; a larger one may prove more.")
    else:
        show("No block tried had a higher rank, so the upper bound may not be tight here.")
    if (theorem := seprank.lower_bound(**size)) > lower:
        show(f"The theorem behind `rnnscope bounds` gives rank ≥ {seprank.format_count(theorem)}.")
