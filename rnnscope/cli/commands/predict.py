"""``rnnscope predict``: label texts with a trained classifier."""

import os
import re
import sys
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

from rnnscope.corpora import read_texts
from rnnscope.errors import UserError

from ..output import JsonFlag, note, show, show_json
from ..reading import EncodingFlag, FormatFlag, TextFlag

_LONGEST_PATH = 1024
_FILE_NAME = re.compile(r"(?!https?:)\S+\.(txt|csv|tsv|jsonl?)", re.IGNORECASE)
_PERHAPS_A_FILE = re.compile(
    r"(?!.*https?:)(\S*[/\\]\S*|.+\.(txt|csv|tsv|jsonl?|xlsx?|parquet|gz|zip))", re.IGNORECASE
)


def command(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A folder from rnnscope train.")],
    source: Annotated[
        str,
        typer.Argument(
            metavar="TEXT_OR_FILE",
            help="One text, a file with one a line or a table of them, or - for standard input.",
        ),
    ],
    figure: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Draw the depth that an adaptive model spends on each word."
        ),
    ] = None,
    device: Annotated[
        str, typer.Option(metavar="NAME", help="auto, cpu, cuda or cuda:N.")
    ] = "auto",
    text: TextFlag = None,
    file_format: FormatFlag = None,
    encoding: EncodingFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Label texts. Prints a line for each: the label, its probability and the text, between tabs.

    Example: rnnscope predict reviews-model "slow, but never dull" --figure depth.png
    """
    if figure is not None:
        from rnnscope.report.figures import figure_format

        figure_format(figure)
    texts = _read(source, text=text, format=file_format, encoding=encoding)

    from rnnscope import models

    classifier = models.TextClassifier.load(model, device=device)
    labels = classifier.classes_.tolist()
    rows = [
        {
            "text": given,
            "label": labels[shares.argmax()],
            "probability": shares.max(),
            "probabilities": dict(zip(labels, shares, strict=True)),
        }
        for given, shares in zip(texts, classifier.predict_proba(texts), strict=True)
    ]
    _note_unread(classifier, texts)
    if figure is not None:
        _draw(classifier, rows, figure)
    if not as_json:
        for row in rows:
            show(f"{_one_line(row['label'])}\t{row['probability']:.3f}\t{_one_line(row['text'])}")
        return
    if classifier.architecture.startswith("adaptive"):
        for row, spent in zip(rows, classifier.depths(texts), strict=True):
            row.update(spent._asdict())
    show_json({"labels": labels, "predictions": rows})


def _read(source: str, **reading: Any) -> tuple[str, ...]:
    if source == "-":
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "standard input")
            copy.write_bytes(sys.stdin.buffer.read())
            return _read(os.fspath(copy), **reading)
    # A one-word text may happen to name a folder, so a folder of texts needs its slash.
    if os.path.isfile(source) or (os.sep in source and os.path.exists(source)):
        corpus = read_texts(source, **reading)
        for remark in corpus.notes:
            note(f"note: {remark}")
        return corpus.texts
    if _FILE_NAME.fullmatch(source) or any(reading.values()):
        raise UserError(f"{source}: no such file")
    if not source.strip():
        raise UserError("the text to label is empty")
    if len(source) < _LONGEST_PATH and _PERHAPS_A_FILE.fullmatch(source):
        note(f"note: there is no file {source}, so that was labelled as a text")
    return (source,)


def _note_unread(classifier: Any, texts: tuple[str, ...]) -> None:
    sentences = [classifier.tokenizer_(text) for text in texts]
    unknown = sum(not any(token in classifier.vocabulary_ for token in s) for s in sentences)
    if unknown:
        note(f"note: {unknown} of {len(texts)} texts hold no word that the model knows")
    limit = classifier.max_length
    if limit and (long := sum(len(tokens) > limit for tokens in sentences)):
        note(f"note: {long} of {len(texts)} texts were read only as far as token {limit}")


def _draw(classifier: Any, rows: list[dict[str, Any]], path: Path) -> None:
    from rnnscope.report.depths import MOST_TEXTS, depth_figure
    from rnnscope.report.figures import save_figure

    drawn = rows[:MOST_TEXTS]
    spent = classifier.depths([row["text"] for row in drawn])
    captions = [f"label {row['label']} ({row['probability']:.0%})" for row in drawn]
    save_figure(depth_figure(spent, classifier.model_.config["depth"], captions), path)
    note(f"Drew {len(drawn)} of {len(rows)} texts in {path}.")


def _one_line(value: object) -> str:
    return " ".join(str(value).split())
