"""What commands print: results on standard output, progress and notes on standard error."""

import io
import os
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from rnnscope.outputs import Folder
from rnnscope_core.results import Progress, Table, as_text, printable, strict_json

if TYPE_CHECKING:
    from rnnscope.report.page import CommandResult

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]

_SECONDS_BEFORE_LOGGING = 0.5
_SECONDS_BETWEEN_LOG_LINES = 5.0


@contextmanager
def prepared_streams() -> Iterator[None]:
    """Write UTF-8 to a file or a pipe, and show a model's warning as one line.

    A terminal keeps its encoding, and gets escapes for the characters that it lacks.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    with warnings.catch_warnings():
        usual = warnings.showwarning

        def show_warning(message: Any, category: type[Warning], *place: Any, **more: Any) -> None:
            if category.__name__ == "UnknownWordsWarning":  # By name, so as not to load torch.
                note(f"warning: {message}")
            else:
                usual(message, category, *place, **more)

        warnings.showwarning = show_warning
        yield


def show(block: str | Table) -> None:
    """Print a paragraph or a table of the result."""
    _write(sys.stdout, (printable(block) if isinstance(block, str) else as_text(block)) + "\n")


def note(text: str) -> None:
    """Print a remark or an error that is not part of the result."""
    _write(sys.stderr, printable(text) + "\n")


def show_notes(*remarks: str, prefix: str = "note: ") -> None:
    """Print each remark on a line of standard error."""
    for remark in remarks:
        note(prefix + remark)


def show_report(
    result: "CommandResult", folder: Folder | None, command: str, as_json: bool, ending: str = "png"
) -> None:
    """Print a result, and save its report if there is a folder."""
    show(result.to_json() if as_json else str(result))
    if folder:
        with redirect_stdout(sys.stderr), folder.writing() as draft:
            result.save(draft, command, ending)
        note(f"Wrote {folder.path / 'report.html'}, with its figures, text and JSON.")


def show_json(document: object) -> None:
    """Print a command's one JSON document."""
    show(strict_json(document))


def show_result(document: object, blocks: Iterable[str | Table], *, as_json: bool) -> None:
    """Print the JSON document, or else the paragraphs and tables."""
    if as_json:
        return show_json(document)
    for block in blocks:
        show(block)


@contextmanager
def progress_display() -> Iterator[Progress]:
    """Give a progress callback: a live bar on a terminal, and occasional lines in a log.

    Meanwhile what a user's model prints goes to standard error, and stays out of the result.
    """
    with redirect_stdout(sys.stderr):
        yield from _live_bar() if sys.stderr.isatty() else [_log_lines()]


def _live_bar() -> Iterator[Progress]:
    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as display:
        task = display.add_task("starting", total=None)
        yield lambda stage, done, total: display.update(
            task, description=printable(stage), completed=done, total=total
        )


def _write(stream: TextIO, text: str) -> None:
    """Outlive a reader who has left, as ``head`` does: the command may still have files to save."""
    try:
        stream.write(text)
        stream.flush()
    except OSError as error:
        with open(os.devnull, "wb") as nowhere:  # Or Python would flush again as it exits.
            os.dup2(nowhere.fileno(), stream.fileno())
        if not isinstance(error, BrokenPipeError):
            raise


def _log_lines() -> Progress:
    due = time.monotonic() + _SECONDS_BEFORE_LOGGING

    def report(stage: str, done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _SECONDS_BETWEEN_LOG_LINES
            note(f"{stage}: {done}/{total}")

    return report
