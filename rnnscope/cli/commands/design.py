"""``rnnscope design``."""

from dataclasses import asdict
from typing import Annotated

import seprank
from rnnscope_core.results import Table

from ..options import flag
from ..output import JsonFlag, note, progress_display, show, show_json
from ..sizes import CutFlag, InputKind, InputsFlag, read_number

_KEY = """\
proved: by the lower bound. certified: by a certificate. not ruled out: only the upper bound
reaches the rank. A wider network stands at least as well; one narrower than all at its depth, or
of a depth up to {depth} that is not listed, is ruled out."""


def command(
    rank: Annotated[str, flag("K", "The rank to reach: 500, 5e6 or 2^40, up to 10^100000.")],
    length: Annotated[int, flag("N", "Words in the sentence.")],
    dim: Annotated[int, flag("M", "Size of a word vector.")],
    cut: CutFlag = None,
    inputs: InputsFlag = InputKind.vocabulary,
    max_depth: Annotated[int, flag("", "The greatest depth to try.")] = 6,
    budget: Annotated[
        int | None, flag("", "Certify if the rank is at most this; by default, if that is quick.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """List the widths and depths that reach a rank, cheapest first.

    Example: rnnscope design --rank 500 --length 8 --dim 10
    """
    with progress_display() as progress:
        designs = seprank.design(
            rank=read_number("--rank", rank),
            length=length,
            dim=dim,
            cut=cut,
            inputs=inputs.value,
            max_depth=max_depth,
            budget=budget,
            progress=progress,
        )
    if as_json:
        show_json([asdict(design) for design in designs])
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
