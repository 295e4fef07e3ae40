"""``rnnscope bounds``."""

import math
from collections.abc import Iterator
from enum import StrEnum
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import typer

import seprank
from rnnscope.cli.output import JsonFlag, note, progress_display, show, show_block, show_json
from rnnscope.cli.sizes import MAX_ROWS, InputKind, InputsFlag, read_numbers
from rnnscope.errors import UserError
from rnnscope.files import require_writable, write_atomically
from rnnscope.report.tables import TextTable, csv_text, latex, markdown, markdown_text

_BOUNDS = ("paper_bound", "lower_bound", "upper_bound")
_SIZES = ("width", "depth", "length", "dim", "cut")
_DIGITS_SHOWN = 24
_ENDINGS = {".md": "markdown", ".tex": "latex", ".csv": "csv"}

Form = StrEnum("Form", "markdown latex csv")


def command(
    width: Annotated[str, typer.Option(metavar="R", help="Hidden units in a layer.")],
    depth: Annotated[str, typer.Option(metavar="L", help="Layers.")],
    length: Annotated[str, typer.Option(metavar="N", help="Words in the sentence.")],
    dim: Annotated[str, typer.Option(metavar="M", help="Size of a word vector.")],
    cut: Annotated[
        str | None, typer.Option(metavar="K", help="Words left of the cut; half by default.")
    ] = None,
    inputs: InputsFlag = InputKind.vocabulary,
    certify: Annotated[
        bool, typer.Option("--certify", help="Add the rank itself, proved by a certificate.")
    ] = False,
    export: Annotated[Form | None, typer.Option("--format", help="Print the table so.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the table, as .md, .tex or .csv.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Compute exact bounds on the separation rank.

    Each size is a number, a list (2,4,8) or a range (1-4, or 20-100:20 with a step). The table
    shows a long value as a power of 10; --json has every digit, up to 100,000 of them.

    Example: rnnscope bounds --width 14-17 --depth 1-4 --length 4 --dim 50

    Example: rnnscope bounds --width 2-4 --depth 1-3 --length 4 --dim 4 --certify --out ranks.tex
    """
    form = _form(export and export.value, out, as_json)
    if out is not None:
        require_writable(out.parent)
    given = zip(_SIZES, (width, depth, length, dim, cut), strict=True)
    axes = {name: read_numbers(f"--{name}", text) for name, text in given if text is not None}
    if (count := math.prod(map(len, axes.values()))) > MAX_ROWS:
        raise UserError(f"a table has at most {MAX_ROWS:,} rows; these sizes give {count:,}")
    sizes = (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))
    rows = [_row(size, inputs.value) for size in sizes]
    remarks = _certify(rows) if certify else []
    remarks += _footnotes(rows, inputs.value)
    if out is not None:
        write_atomically(out, _exported(rows, remarks, form))
        note(f"Wrote {out}.")
    if as_json:
        show_json(rows)
    elif form and out is None:
        show(_exported(rows, remarks, form).rstrip("\n"))
    else:
        show_block(_table(rows))
        for remark in remarks:
            note(remark)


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
    mark = "* " if name == "paper_bound" and row["paper_bound_refuted"] else ""
    return mark + _count(digits, logarithm)


def _count(digits: str | None, logarithm: float) -> str:
    short = digits is not None and len(digits) <= _DIGITS_SHOWN
    return f"{int(digits or 0):,}" if short else f"10^{logarithm:.12g}"


def _certify(rows: list[dict[str, Any]]) -> list[str]:
    """Add the highest proved lower bound to each row, and the rank where that settles it."""
    refused = 0
    with progress_display() as progress:
        for done, row in enumerate(rows):
            progress("certifying", done, len(rows))
            proved = row["lower_bound"]
            if proved is not None and proved != row["upper_bound"]:
                try:
                    size = {name: row[name] for name in (*_SIZES, "inputs")}
                    proved = str(max(seprank.certify(**size).lower, int(proved)))
                except seprank.TooLargeError:
                    refused += 1
            exact = proved is not None and proved == row["upper_bound"]
            row |= {"rank_at_least": proved, "rank": proved if exact else None}
    too_large = f"{refused} of the ranks are too large to certify in 4 GiB, and keep the theorem's."
    return [too_large] if refused else []


def _footnotes(rows: list[dict[str, Any]], inputs: str) -> Iterator[str]:
    if any(row["paper_bound_refuted"] for row in rows):
        yield (
            f"* Eq. 23 is false here, on {inputs} inputs: it exceeds the proved upper bound. "
            "The paper's A.4 assumes R = m."
        )
    if any(row["paper_bound_log10"] is None for row in rows):
        yield "- Eq. 23 is stated only for the middle cut."


def _table(rows: list[dict[str, Any]]) -> TextTable:
    headers = [*_SIZES, "paper (Eq. 23)", "lower (proved)", f"upper (proved, {rows[0]['inputs']})"]
    cells = [
        [*(row[name] for name in _SIZES), *(_cell(row, name) for name in _BOUNDS)] for row in rows
    ]
    if "rank" in rows[0]:
        headers.append("rank (proved)")
        for row, line in zip(rows, cells, strict=True):
            shown = _count(row["rank_at_least"], row["lower_bound_log10"])
            line.append(shown if row["rank"] else f"≥ {shown}")
    return TextTable(headers, cells, right=headers)


def _exported(rows: list[dict[str, Any]], remarks: list[str], form: str | None) -> str:
    if form == "csv":
        return csv_text(rows)
    if form == "latex":
        return "\n".join([latex(_table(rows)), *(f"% {remark}" for remark in remarks), ""])
    return "\n\n".join([markdown(_table(rows)), *map(markdown_text, remarks)]) + "\n"
