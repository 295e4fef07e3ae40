"""From the value of ``DATA`` to a task's examples."""

import os
from dataclasses import replace

from rnnscope.errors import UserError
from rnnscope.progress import Progress, silent

from ..corpus import Labelled
from ..loading import existing
from ..named import NAMES, alterations
from ..named.storage import locate
from . import FORMATS
from .base import Annotated, Format


def load_annotated(
    data: str | os.PathLike[str],
    task: str,
    *,
    encoding: str | None = None,
    progress: Progress = silent,
) -> Annotated:
    """Return a named set, or a user's file or folder, read in that task's standard format."""
    form = format_for(task)
    if not (isinstance(data, str) and data in NAMES):
        return form.read(existing(data), encoding)
    if data not in form.sets:
        raise UserError(f"the set {data} is not for {task}, which reads {' or '.join(form.sets)}")
    if encoding is not None:
        raise UserError(f"--encoding applies to your own files, not to the set {data}")
    folder = locate(data, progress=progress)
    corpus = form.read(folder, None)
    return replace(corpus, name=data, notes=corpus.notes + alterations(data, folder))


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


def documents(corpus: Labelled) -> list[tuple[tuple[str, ...], str]]:
    """Return labelled texts as the (words, label) examples of a SentimentClassifier."""
    from rnnscope.models import Tokenizer

    words = (tuple(tokens) for tokens in map(Tokenizer(), corpus.texts))
    return list(zip(words, corpus.labels, strict=True))
