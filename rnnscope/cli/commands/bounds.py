"""``rnnscope bounds``."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from rnnscope.analyses.bounds import exported, table, tabulate
from rnnscope.errors import UserError
from rnnscope.files import write_atomically
from rnnscope.outputs import Output

from ..options import OverwriteFlag, flag
from ..output import JsonFlag, note, progress_display, show, show_json
from ..sizes import InputKind, InputsFlag, read_numbers

_ENDINGS = {".md": "markdown", ".tex": "latex", ".csv": "csv"}

Form = StrEnum("Form", "markdown latex csv")


def command(
    width: Annotated[str, flag("R", "Hidden units in a layer.")],
    depth: Annotated[str, flag("L", "Layers.")],
    length: Annotated[str, flag("N", "Words in the sentence.")],
    dim: Annotated[str, flag("M", "Size of a word vector.")],
    cut: Annotated[str | None, flag("K", "Words left of the cut; half by default.")] = None,
    inputs: InputsFlag = InputKind.vocabulary,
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
