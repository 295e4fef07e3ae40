"""``rnnscope predict``: apply a trained model to texts."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from rnnscope.corpora.formats.decoding import MOST_BYTES
from rnnscope.outputs import Output
from rnnscope.training.dispatch import predict
from rnnscope.training.families import FAMILIES

from ..options import DeviceFlag, Given, OverwriteFlag, flag, gathering
from ..output import JsonFlag, note, show


@gathering(given=[option for family in FAMILIES for option in family.predicting])
def command(
    *,
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A folder from rnnscope train.")],
    source: Annotated[
        str,
        typer.Argument(
            metavar="TEXT_OR_FILE",
            help="One text, a file with one a line or a table of them, or - for standard input.",
        ),
    ],
    out: Annotated[
        Path | None, flag("FILE", "Save it: as .json, a classifier's as .csv, or as shown.")
    ] = None,
    device: DeviceFlag = "auto",
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
    given: Given,
) -> None:
    """Apply a trained model to texts.

    A classifier prints a line for each: the label, its probability and the text, between tabs.
    A language model continues each as a prompt, which may be empty.

    For a classifier, --json adds every class's probability and an adaptive model's depths, and
    --figure draws up to 12 texts. Its predictions are written as they are made, so they need not
    fit in memory. A language model notes any unknown words in its prompts.

    A task model reads plain text as a sentence a line, and splits it at punctuation and at English
    clitics such as n't. With --json it gives each input's words and answer.

    Example: rnnscope predict reviews-model "slow, but never dull" --figure depth.png

    Example: rnnscope predict reviews-model new-reviews.csv --out labelled.csv
    """
    inputs = model, source
    file = Output(out, inputs, overwrite) if out else None
    if "figure" in given:
        given["figure"] = Output(given["figure"], inputs, overwrite)
    with _named(source) as source:
        answer = predict(model, source, given, out=file, device=device, as_json=as_json, note=note)
    if as_json or out is None:
        for piece in answer.json_lines() if as_json else answer.lines:
            show(piece)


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
