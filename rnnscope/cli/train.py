"""The commands ``train`` and ``predict``, for a model of any family."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from rnnscope.corpora.formats.decoding import MAX_BYTES
from rnnscope.errors import UserError
from rnnscope.outputs import Output
from rnnscope.training.dispatch import FAMILIES, apply_model, family_of, train_model
from rnnscope.training.family import Family, TrainingJob
from rnnscope_core.results import Table

from .options import DeviceFlag, Options, OverwriteFlag, argument, flag, option_groups
from .output import JsonFlag, progress_display, show, show_notes, show_result

_CHOICES = " ".join(f"{family.title}: {', '.join(family.models)}." for family in FAMILIES)
_OVERWRITE = flag("", "Replace another model or run in DIR.", "--overwrite")
_SOURCE = "One text, a file with one a line or a table of them, or - for standard input."
_SAVE = flag("FILE", "Save it: as .json, a classifier's as .csv, or as shown.")


@option_groups(
    options=[option for family in FAMILIES for option in family.options],
    reading=[option for family in FAMILIES for option in family.reading],
)
def train(
    *,
    data: Annotated[str, argument("DATA", "A file, a folder, or a set's name.")],
    out: Annotated[Path, flag("DIR", "The checkpoint's folder. A killed run resumes from it.")],
    model: Annotated[str, flag("NAME", _CHOICES)] = "adaptive-bilstm",
    device: DeviceFlag = "auto",
    seed: Annotated[int, flag("N", "Fixes the split, the first weights and the order.")] = 0,
    overwrite: Annotated[bool, _OVERWRITE] = False,
    as_json: JsonFlag = False,
    options: Options,
    reading: Options,
) -> None:
    """Train a model on your texts, report how it does on held-out ones, and save it.

    An option left out takes the model's own default, and one that it would ignore is refused.

    It counts the texts that it cut short, and those that the data's own split repeats. If the loss
    diverges after a finished epoch, it saves the best weights and exits with 2. You may then try
    other options on the same split without --overwrite.

    A second run into the same DIR is refused at once. The empty .training.lock that a killed run
    leaves there blocks nothing.

    Example: rnnscope train reviews.csv --model adaptive-bilstm --out reviews-model
    """
    with progress_display() as progress:
        job = TrainingJob(data, model, reading, options, seed, device, out, progress)
        summary = train_model(job, overwrite=overwrite, note=show_notes)
    show_result(summary, _described(family_of(model), summary), as_json=as_json)


def _described(family: Family, summary: dict[str, Any]) -> Iterator[str | Table]:
    yield f"{summary['model']} on {summary['data']}"
    size = f"{summary['vocabulary']:,} tokens, {summary['parameters']:,} weights"
    if summary["tokenizer"] == "unspaced":
        yield "The texts put no spaces between words, so each such character is a token."
    parts = "{train:,} {unit} to train, {validation:,} to validate, {test:,} to test; "
    rows = parts.format(unit=family.unit, **summary["rows"]) if "rows" in summary else ""
    yield f"{rows}{size}\n"
    if epochs := summary.get("epochs"):
        yield from (_epochs(epochs, family.score), "")
    saved = f"epoch {summary['best_epoch']}" if "best_epoch" in summary else "the model"
    yield f"Saved {saved} in {summary['out']}."
    yield from family.report(summary)
    if seen := summary.get("test_texts_seen"):
        yield (
            f"{seen:,} of the {summary['rows']['test']:,} test texts are also among the training "
            "or validation texts, which can flatter that result."
        )


def _epochs(epochs: list[dict[str, Any]], score: str) -> Table:
    columns = {
        "loss": ("training loss", ".3f"),
        "validation_loss": ("validation loss", ".3f"),
        "score": (score, ".1%"),
    }
    columns = {key: column for key, column in columns.items() if epochs[0].get(key) is not None}
    headers = ["epoch", *(title for title, _ in columns.values())]
    cells = [
        [number, *(format(epoch[key], style) for key, (_, style) in columns.items())]
        for number, epoch in enumerate(epochs, start=1)
    ]
    return Table(headers, cells, right=headers)


@option_groups(given=[option for family in FAMILIES for option in family.predicting])
def predict(
    *,
    model: Annotated[Path, argument("MODEL", "A folder from rnnscope train.")],
    source: Annotated[str, argument("TEXT_OR_FILE", _SOURCE)],
    out: Annotated[Path | None, _SAVE] = None,
    device: DeviceFlag = "auto",
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
    given: Options,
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
        if out and out.resolve() == given["figure"].resolve():
            raise UserError(f"--out and --figure need two files; both name {out}")
        given["figure"] = Output(given["figure"], inputs, overwrite)
    with _named(source) as source:
        answer = apply_model(model, source, given, out=file, device=device, note=show_notes)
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
        copy.write_bytes(sys.stdin.buffer.read(MAX_BYTES + 1))
        yield str(copy)
