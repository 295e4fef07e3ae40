"""``rnnscope certify``."""

import math
from pathlib import Path
from typing import Annotated

import seprank
from rnnscope.errors import UserError
from rnnscope.files import require_out_file

from ..options import Given, Option, flag, gathering
from ..output import JsonFlag, note, progress_display, show, show_json
from ..sizes import InputKind

_SIZE = (
    Option("width", int, "R", "Hidden units in a layer."),
    Option("depth", int, "L", "Layers."),
    Option("length", int, "N", "Words in the sentence."),
    Option("dim", int, "M", "Size of a word vector."),
    Option("cut", int, "K", "Words left of the cut; half by default."),
)
_SEARCH = (
    Option("inputs", InputKind, "", "Words are the m one-hot vectors (the default), or any."),
    Option("seed", int, "N", "Chooses weights and words; 0 by default."),
    Option("budget", int, "K", "The highest rank to try for."),
)


@gathering(size=_SIZE, search=_SEARCH)
def command(
    *,
    size: Given,
    search: Given,
    memory: Annotated[float, flag("", "The memory limit, in GiB.")] = 4.0,
    out: Annotated[Path | None, flag("", "Save the certificate in this file.")] = None,
    check: Annotated[
        list[Path] | None, flag("", "Redo the proof in a saved file. Can be repeated.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Prove a network's separation rank, or recheck a saved proof.

    Example: rnnscope certify --width 3 --depth 4 --length 4 --dim 4 --out proof.json

    Example: rnnscope certify --check proof.json
    """
    if not 0 < memory < 2**30:
        raise UserError(f"--memory takes a positive number of GiB; got {memory}")
    given, files = size | search, check or []
    if files and given:
        raise UserError(f"--check takes everything from the file; leave out --{next(iter(given))}")
    if not files and (missing := [one.flag for one in _SIZE[:4] if one.name not in size]):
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
            _explain_gap(certificate.lower, search.get("budget"), size)
    if out is not None:
        certificate.save(out)
        note(f"Saved the certificate in {out}")


def _explain_gap(lower: int, budget: int | None, size: Given) -> None:
    if lower == budget:
        show("The budget was reached; a larger one may prove more.")
    else:
        show("No block tried had a higher rank, so the upper bound may not be tight here.")
    if (theorem := seprank.lower_bound(**size)) > lower:
        show(f"The theorem behind `rnnscope bounds` gives rank ≥ {seprank.format_count(theorem)}.")
