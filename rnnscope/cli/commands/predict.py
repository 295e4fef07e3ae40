"""``rnnscope predict``: apply a trained model to texts."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from rnnscope.corpora.formats.decoding import MOST_BYTES
from rnnscope.errors import UserError
from rnnscope.files import require_out_file, strict_json, write_atomically
from rnnscope.report.tables import csv_text
from rnnscope.text import printable
from rnnscope.training.families import FAMILIES
from rnnscope.training.family import Answer, Query

from ..offers import chosen, offering, refuse_others
from ..output import JsonFlag, note, show, show_json


@offering(option for family in FAMILIES for option in family.predicting)
def command(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A folder from rnnscope train.")],
    source: Annotated[
        str,
        typer.Argument(
            metavar="TEXT_OR_FILE",
            help="One text, a file with one a line or a table of them, or - for standard input.",
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Save it: as .json, a classifier's as .csv, or as shown."
        ),
    ] = None,
    device: Annotated[
        str, typer.Option(metavar="NAME", help="auto, cpu, cuda or cuda:N.")
    ] = "auto",
    as_json: JsonFlag = False,
    **given: Any,
) -> None:
    """Apply a trained model to texts.

    A classifier prints a line for each: the label, its probability and the text, between tabs.
    A language model continues each as a prompt, which may be empty.

    Example: rnnscope predict reviews-model "slow, but never dull" --figure depth.png

    Example: rnnscope predict reviews-model new-reviews.csv --out labelled.csv
    """
    if out is not None:
        require_out_file(out)
        if out.exists() and os.path.exists(source) and out.samefile(source):
            raise UserError(f"--out would overwrite the texts in {source}; give another name")

    from rnnscope import models

    checkpoint = models.Checkpoint.load(model)
    name = type(checkpoint.model).__name__
    family = next((family for family in FAMILIES if name in family.stored), None)
    if family is None:
        raise UserError(f"{model} holds a {name}, which rnnscope predict does not apply")
    refuse_others(given, family.predicting, f"{model}, which holds a {name}")
    options = chosen(given, family.predicting)
    in_full = as_json or (out is not None and out.suffix.lower() == ".json")
    with _named(source) as source:
        answer = family.predict(Query(checkpoint, model, source, options, device, in_full, note))
    if out is not None:
        write_atomically(out, _saved(answer, out.suffix.lower(), name))
        note(f"Wrote {out}.")
    if as_json:
        show_json(answer.document)
    elif out is None:
        for line in answer.lines:
            show(line)


def _saved(answer: Answer, ending: str, model: str) -> str:
    if ending == ".json":
        return strict_json(answer.document) + "\n"
    if ending != ".csv":
        return "".join(f"{printable(line)}\n" for line in answer.lines)
    if not answer.table:
        raise UserError(f"a {model}'s predictions are no table; end --out in .json or .txt")
    return csv_text(answer.table)


@contextmanager
def _named(source: str) -> Iterator[str]:
    """Give standard input a file, so that every family reads it as it reads any other."""
    if source != "-":
        yield source
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "standard input")
        copy.write_bytes(sys.stdin.buffer.read(MOST_BYTES + 1))
        yield os.fspath(copy)
