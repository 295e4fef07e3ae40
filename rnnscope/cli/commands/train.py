"""``rnnscope train``: train a classifier or a language model, and save its checkpoint."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

from rnnscope.corpora import Labelled, PlainText, load_labelled, load_text
from rnnscope.errors import UserError

from ..output import JsonFlag, note, progress_display, show, show_json, show_table
from ..reading import EncodingFlag, FormatFlag, LabelFlag, TextFlag

CLASSIFIERS = ("adaptive-bilstm", "adaptive-lstm", "bilstm", "lstm", "transformer", "gru")
LANGUAGE_MODELS = ("tslm", "stochastic-tslm", "lstm-lm", "gru-lm")


def _option(metavar: str, description: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=description)


def command(
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="A file, a folder of classes, or a set's name.")
    ],
    out: Annotated[Path, _option("DIR", "The checkpoint's folder. A killed run resumes from it.")],
    model: Annotated[
        str,
        _option(
            "NAME",
            f"A classifier ({', '.join(CLASSIFIERS)}) or a language model "
            f"({', '.join(LANGUAGE_MODELS)}).",
        ),
    ] = CLASSIFIERS[0],
    embedding_size: Annotated[int | None, _option("M", "The size of a word vector.")] = None,
    hidden_size: Annotated[
        int | None, _option("N", "Units in each direction.", "--hidden-size", "--width")
    ] = None,
    depth: Annotated[int | None, _option("L", "Layers, or an adaptive model's maximum.")] = None,
    mode: Annotated[str | None, _option("steps|layers", "What adaptive depth counts.")] = None,
    join: Annotated[str | None, _option("concat|product", "How its directions meet.")] = None,
    ponder_weight: Annotated[float | None, _option("X", "The price of depth in the loss.")] = None,
    pretraining_epochs: Annotated[
        int | None, _option("N", "First train adaptive-bilstm as two language models.")
    ] = None,
    pooling: Annotated[str | None, _option("max|mean", "How a text's states combine.")] = None,
    embeddings: Annotated[
        str | None, _option("SOURCE", "A GloVe or word2vec file, or a Hugging Face model.")
    ] = None,
    embedding_scale: Annotated[float | None, _option("X", "Their first deviation.")] = None,
    freeze_embeddings: Annotated[
        bool, typer.Option("--freeze-embeddings", help="Leave them as they start.")
    ] = False,
    embedding_dropout: Annotated[float | None, _option("P", "On word vectors' entries.")] = None,
    word_dropout: Annotated[float | None, _option("P", "On whole words.")] = None,
    dropout: Annotated[float | None, _option("P", "Before the output layer.")] = None,
    keep_case: Annotated[bool, typer.Option("--keep-case", help="Do not fold case.")] = False,
    min_count: Annotated[int | None, _option("N", "Rarer words count as unknown.")] = None,
    max_length: Annotated[int | None, _option("N", "Tokens a classifier reads (512).")] = None,
    vocabulary_size: Annotated[int | None, _option("N", "A language model's words.")] = None,
    epochs: Annotated[int | None, _option("N", "The most passes over the data.")] = None,
    batch_size: Annotated[int | None, _option("N", "Texts in a batch.")] = None,
    learning_rate: Annotated[float | None, _option("X", "Adam's first rate.")] = None,
    patience: Annotated[int | None, _option("N", "Epochs without gain before stopping.")] = None,
    validation: Annotated[float, _option("SHARE", "Held out to pick the best epoch.")] = 0.1,
    test: Annotated[float, _option("SHARE", "Held out for the reported result.")] = 0.1,
    device: Annotated[str, _option("NAME", "auto, cpu, cuda or cuda:N.")] = "auto",
    seed: Annotated[int, _option("N", "Fixes the split, the first weights and the order.")] = 0,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace another model or run in DIR.")
    ] = False,
    text: TextFlag = None,
    label: LabelFlag = None,
    file_format: FormatFlag = None,
    encoding: EncodingFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Train a model on your texts, report how it does on held-out ones, and save it.

    An option left out takes the model's own default.

    Example: rnnscope train reviews.csv --model adaptive-bilstm --out reviews-model
    """
    options = {
        "embedding_size": embedding_size,
        "hidden_size": hidden_size,
        "depth": depth,
        "mode": mode,
        "join": join,
        "ponder_weight": ponder_weight,
        "pretraining_epochs": pretraining_epochs,
        "pooling": pooling,
        "embeddings": embeddings,
        "embedding_scale": embedding_scale,
        "freeze_embeddings": freeze_embeddings or None,
        "embedding_dropout": embedding_dropout,
        "word_dropout": word_dropout,
        "dropout": dropout,
        "lowercase": False if keep_case else None,
        "min_count": min_count,
        "max_length": max_length,
        "vocabulary_size": vocabulary_size,
        "epochs": epochs,
        "batch_size": batch_size,
        "learning_rate": learning_rate,
        "patience": patience,
    }
    if out.exists() and not out.is_dir():
        raise UserError(f"--out must be a folder; {out} is a file")
    corpus = _load(data, model, label, text=text, format=file_format, encoding=encoding)
    for remark in corpus.notes:
        note(f"note: {remark}")

    from rnnscope.training import Request, train_into

    given = {name: value for name, value in options.items() if value is not None}
    request = Request(model, given, seed, validation, test)
    with progress_display() as progress:
        summary = train_into(
            out, corpus, request, device=device, overwrite=overwrite, progress=progress
        )
    if as_json:
        show_json(summary)
    else:
        _show_summary(summary)


def _load(data: str, model: str, label: str | None, **reading: Any) -> Labelled | PlainText:
    if model not in CLASSIFIERS + LANGUAGE_MODELS:
        names = ", ".join(CLASSIFIERS + LANGUAGE_MODELS)
        raise UserError(f"--model must be one of {names}; got {model}")
    with progress_display() as progress:
        if model in CLASSIFIERS:
            return load_labelled(data, label=label, progress=progress, **reading)
        if label is not None:
            raise UserError(f"--label does not apply to {model}, which is a language model")
        return load_text(data, progress=progress, **reading)


def _show_summary(summary: dict[str, Any]) -> None:
    rows = summary["rows"]
    show(f"{summary['model']} on {summary['data']}")
    show(
        f"{rows['train']:,} texts to train, {rows['validation']:,} to validate, {rows['test']:,} "
        f"to test; {summary['vocabulary']:,} tokens, {summary['parameters']:,} weights"
    )
    if cut := summary.get("cut_short"):
        show(f"{cut:,} texts were read only as far as token {summary['max_length']} (--max-length)")
    show("")
    columns = {
        "loss": ("training loss", ".3f"),
        "validation_loss": ("validation loss", ".3f"),
        "score": ("validation accuracy", ".1%"),
    }
    epochs = summary["epochs"]
    columns = {key: column for key, column in columns.items() if epochs[0][key] is not None}
    headers = ["epoch", *(title for title, _ in columns.values())]
    cells = [
        [number, *(format(epoch[key], style) for key, (_, style) in columns.items())]
        for number, epoch in enumerate(epochs, start=1)
    ]
    show_table(headers, cells, right=headers)
    show(f"\nSaved epoch {summary['best_epoch']} in {summary['out']}.")
    if (accuracy := summary.get("test_accuracy")) is not None:
        low, high = _wilson(accuracy, rows["test"])
        show(
            f"Test accuracy: {accuracy:.1%} (95% interval {low:.1%} to {high:.1%}). "
            f"The commonest label alone gives {summary['majority_accuracy']:.1%}."
        )
    if (perplexity := summary.get("test_perplexity")) is not None:
        show(f"Test perplexity: {perplexity:.1f}.")
    if seen := summary["test_texts_seen"]:
        show(
            f"{seen:,} of the {rows['test']:,} test texts are also among the training or "
            "validation texts, which can flatter that result."
        )


def _wilson(share: float, count: int) -> tuple[float, float]:
    spread = 1.96**2 / count
    half = math.sqrt(spread * share * (1 - share) + spread**2 / 4)
    centre = share + spread / 2
    return max(centre - half, 0) / (1 + spread), (centre + half) / (1 + spread)
