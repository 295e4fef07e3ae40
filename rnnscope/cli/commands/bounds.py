"""``rnnscope bounds``."""

import math
from itertools import product
from typing import Annotated, Any

import typer

import seprank
from rnnscope.cli.output import JsonFlag, note, show_json, show_table
from rnnscope.cli.sizes import MAX_ROWS, InputKind, InputsFlag, read_numbers
from rnnscope.errors import UserError

_BOUNDS = ("paper_bound", "lower_bound", "upper_bound")
_SIZES = ("width", "depth", "length", "dim", "cut")
_DIGITS_SHOWN = 24


def command(
    width: Annotated[str, typer.Option(metavar="R", help="Hidden units in a layer.")],
    depth: Annotated[str, typer.Option(metavar="L", help="Layers.")],
    length: Annotated[str, typer.Option(metavar="N", help="Words in the sentence.")],
    dim: Annotated[str, typer.Option(metavar="M", help="Size of a word vector.")],
    cut: Annotated[
        str | None, typer.Option(metavar="K", help="Words left of the cut; half by default.")
    ] = None,
    inputs: InputsFlag = InputKind.vocabulary,
    as_json: JsonFlag = False,
) -> None:
    """Compute exact bounds on the separation rank.

    Each size is a number, a list (2,4,8) or a range (1-4, or 20-100:20 with a step). The table
    shows a long value as a power of 10; --json has every digit, up to 100,000 of them.

    Example: rnnscope bounds --width 14-17 --depth 1-4 --length 4 --dim 50
    """
    given = zip(_SIZES, (width, depth, length, dim, cut), strict=True)
    axes = {name: read_numbers(f"--{name}", text) for name, text in given if text is not None}
    if (count := math.prod(map(len, axes.values()))) > MAX_ROWS:
        raise UserError(f"a table has at most {MAX_ROWS:,} rows; these sizes give {count:,}")
    sizes = (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))
    rows = [_row(size, inputs.value) for size in sizes]
    if as_json:
        show_json(rows)
        return

    headers = (*_SIZES, "paper (Eq. 23)", "lower (proved)", f"upper (proved, {inputs})")
    cells = (
        [*(row[name] for name in _SIZES), *(_cell(row, name) for name in _BOUNDS)] for row in rows
    )
    show_table(headers, cells, right=headers)
    if any(row["paper_bound_refuted"] for row in rows):
        note(
            f"* Eq. 23 is false here, on {inputs} inputs: it exceeds the proved upper bound. "
            "The paper's A.4 assumes R = m."
        )
    if any(row["paper_bound_log10"] is None for row in rows):
        note("- Eq. 23 is stated only for the middle cut.")


def _row(size: dict[str, int], inputs: str) -> dict[str, Any]:
    middle = size["length"] // 2
    row: dict[str, Any] = {**size, "cut": size.get("cut", middle), "inputs": inputs}
    values: dict[str, int] = {}
    for name in _BOUNDS:
        row[name] = row[f"{name}_log10"] = None
        if name == "paper_bound" and row["cut"] != middle:
            continue
        arguments = size | ({"inputs": inputs} if name == "upper_bound" else {})
        row[f"{name}_log10"] = getattr(seprank.log10, name)(**arguments)
        try:
            values[name] = getattr(seprank, name)(**arguments)
        except seprank.TooLargeError:  # Past the limit on digits, the logarithm stands alone.
            continue
        row[name] = seprank.format_count(values[name])
    if {"paper_bound", "upper_bound"} <= values.keys():
        row["paper_bound_refuted"] = values["paper_bound"] > values["upper_bound"]
    else:
        paper = row["paper_bound_log10"]
        row["paper_bound_refuted"] = paper is not None and paper > row["upper_bound_log10"]
    return row


def _cell(row: dict[str, Any], name: str) -> str:
    digits, logarithm = row[name], row[f"{name}_log10"]
    if logarithm is None:
        return "-"
    short = digits is not None and len(digits) <= _DIGITS_SHOWN
    mark = "* " if name == "paper_bound" and row["paper_bound_refuted"] else ""
    return mark + (f"{int(digits):,}" if short else f"10^{logarithm:.12g}")
