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
from rnnscope.training.families import FAMILIES
from rnnscope.training.family import Query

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
    """
    from rnnscope import models

    checkpoint = models.Checkpoint.load(model)
    name = type(checkpoint.model).__name__
    family = next((family for family in FAMILIES if name in family.stored), None)
    if family is None:
        raise UserError(f"{model} holds a {name}, which rnnscope predict does not apply")
    refuse_others(given, family.predicting, f"{model}, which holds a {name}")
    options = chosen(given, family.predicting)
    with _named(source) as source:
        answer = family.predict(Query(checkpoint, model, source, options, device, as_json, note))
    if as_json:
        show_json(answer.document)
    else:
        for line in answer.lines:
            show(line)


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
