"""``rnnscope discover``: name the group, monoid or Lie algebra that a model has learned."""

from pathlib import Path
from typing import Annotated

import typer

from rnnscope.outputs import report_folder

from ..options import NETWORK_HINTS, Given, Option, OverwriteFlag, Picture, choice, flag, gathering
from ..output import JsonFlag, note, prints_as_notes, progress_display, show_result

_QUESTION = (
    choice("outputs", "classes numbers", "How to read them: as the task says, or else classes."),
    Option("task", str, "TASK", "The true task, such as S3, or FILE.py:FUNCTION."),
    Option("words", int, "N", "Use N words. By default all, or 8 of over 128.", least=1),
    Option("word", list[str], "TOKEN", "Use this word, or this id. Can be repeated."),
    Option("output", list[str], "NAME", "Read this output alone. Can be repeated."),
)
_LIMITS = (
    Option("max_queries", int, "N", "The most sequences to give the model.", least=1),
    Option("max_states", int, "N", "Classes: the largest machine.", least=1),
    Option("max_order", int, "N", "Classes: the largest monoid to list.", least=1),
    Option("max_length", int, "N", "Classes: the longest sequence to learn from.", least=1),
    Option("max_dimension", int, "N", "Numbers: the largest matrices.", least=1),
    Option("length", int, "N", "Numbers: the longest sequence to fit on.", least=1),
)
_FIGURES = ("states", "agreement", "spectrum", "error", "brackets")


@gathering(question=_QUESTION, limits=_LIMITS, hints=NETWORK_HINTS)
def command(
    typed: typer.Context,
    *,
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL",
            help="A checkpoint, a state dict, a Hugging Face model, or FILE.py:FUNCTION, "
            "a function of yours that builds the model.",
        ),
    ],
    question: Given,
    out: Annotated[Path | None, flag("DIR", "Write report.html and its parts here.")] = None,
    figure_format: Annotated[Picture, flag("", "Of those figures.")] = Picture["png"],
    limits: Given,
    hints: Given,
    seed: Annotated[int, flag("N", "Fixes every draw.", min=0)] = 0,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Name the group, monoid or Lie algebra that a model has learned, from its outputs alone.

    A state dict must have an output layer. One with further tensors is refused, until --readout
    confirms that they play no part. --vocabulary is optional, and names the words.

    A count of words takes the most frequent ones of one of our models, and those that a Hugging
    Face model predicts most often. Otherwise it takes the vocabulary's first. All outputs are read,
    except that a language model of more than 128 words gives those of the words used. A tracker is
    compared with its own task. Finding nothing is a result, so the exit status is 0.

    In the JSON, "report" is the library's report, and "word_names" and "output_names" name its
    words and classes.

    Example: rnnscope discover s3-gru --out findings

    Example: rnnscope discover mine.py:build --task S3
    """
    figures = (f"{name}.{figure_format.value}" for name in _FIGURES)
    inputs = model, question.get("task"), *hints.values()
    folder = report_folder(out, inputs, overwrite, "report.txt", *figures)

    from rnnscope.analyses.discover import discover
    from rnnscope.loading import Hints, load_model

    with prints_as_notes(), progress_display() as progress:
        loaded = load_model(model, Hints(**hints))
        found = discover(loaded, seed=seed, progress=progress, note=note, **question, **limits)
    show_result(found.document, [str(found)], as_json=as_json)
    if folder:
        with prints_as_notes(), folder.writing() as draft:
            found.save(draft, typed.obj, figure_format.value)
        note(f"Wrote {folder.path / 'report.html'}, with its figures, text and JSON.")
