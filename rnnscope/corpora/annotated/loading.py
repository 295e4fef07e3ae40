"""From the value of ``DATA`` to a task's examples."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from rnnscope.errors import UserError
from rnnscope.progress import Progress, silent

from ..corpus import Labelled
from ..loading import existing
from ..named import NAMES, alterations
from ..named.storage import locate
from . import FORMATS
from .base import Annotated, Format
from .doubts import doubts

COLUMN_OPTIONS = ("word_column", "tag_column")


def load_annotated(
    data: str | os.PathLike[str],
    task: str,
    *,
    encoding: str | None = None,
    word_column: int | None = None,
    tag_column: int | None = None,
    progress: Progress = silent,
) -> Annotated:
    """Return a named set, or a user's file or folder, read in that task's standard format.

    ``word_column`` applies to ``ner``, and ``tag_column`` to ``pos`` too. Both count from 1.
    """
    form = format_for(task)
    columns = chosen_columns(form, {"word_column": word_column, "tag_column": tag_column})
    if not (isinstance(data, str) and data in NAMES):
        corpus = form.read(existing(data), encoding, **columns)
        return replace(corpus, notes=corpus.notes + doubts(form, corpus))
    if data not in form.sets:
        raise UserError(f"the set {data} is not for {task}, which reads {' or '.join(form.sets)}")
    if encoding is not None or columns:
        flag = _flag(next(iter(columns), "encoding"))
        raise UserError(f"{flag} applies to your own files, not to the set {data}")
    folder = locate(data, progress=progress)
    corpus = form.read(folder, None, **form.columns)
    return replace(corpus, name=data, notes=corpus.notes + alterations(data, folder))


def chosen_columns(form: Format | None, options: Mapping[str, Any]) -> dict[str, int]:
    """Return those of the options that choose a column, if the format has such a choice."""
    chosen = {name: options[name] for name in COLUMN_OPTIONS if options.get(name) is not None}
    for name in chosen:
        if form is None or name not in form.columns:
            titles = " and ".join(one.title for one in FORMATS if name in one.columns)
            raise UserError(f"{_flag(name)} applies only to {titles}")
    return chosen


def format_for(task: str) -> Format:
    """Return a task's format."""
    for form in FORMATS:
        if form.task == task:
            return form
    raise UserError(f"task must be one of {', '.join(one.task for one in FORMATS)}; got {task}")


def format_of(data: str) -> Format | None:
    """Return the format of a named set or a path, if it is one of the tasks' formats."""
    if data in NAMES:
        return next((form for form in FORMATS if data in form.sets), None)
    path = existing(data)
    return next((form for form in FORMATS if form.recognises(path)), None)


def documents(
    corpus: Labelled, tokenizer: Callable[[str], list[str]] | None = None
) -> list[tuple[tuple[str, ...], str]]:
    """Return labelled texts as the (words, label) examples of a SentimentClassifier."""
    from rnnscope.models import Tokenizer

    words = (tuple(tokens) for tokens in map(tokenizer or Tokenizer(), corpus.texts))
    return list(zip(words, corpus.labels, strict=True))


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
