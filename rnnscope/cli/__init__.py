"""The ``rnnscope`` command.

Each subcommand is the function of its name, or for a group the Typer of its name, in the module
that ``_MODULES`` gives. All are loaded for ``--help``, so they import torch and other slow
libraries inside their functions. A command that takes a ``typer.Context`` finds the line that was
typed in its ``obj``.
"""

import errno
import importlib
import re
import shlex
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from rnnscope.outputs import shown
from rnnscope_core.errors import InputError

from .output import note, prepared_streams

_MODULES = {
    **dict.fromkeys(["bounds", "design", "certify"], "rank"),
    **dict.fromkeys(["measure", "discover", "axioms"], "examine"),
    **dict.fromkeys(["train", "predict"], "train"),
    **dict.fromkeys(["verify", "study"], "papers"),
    "data": "data",
}
_WRONG_PATH = FileExistsError | FileNotFoundError | IsADirectoryError | NotADirectoryError
_UNUSABLE_PATH = {errno.EACCES, errno.ELOOP, errno.ENAMETOOLONG, errno.EPERM, errno.EROFS}
_INTERRUPTED = 130  # Typer exits so after Ctrl-C, but in silence.
# torch reports a failed allocation as a RuntimeError.
_NO_MEMORY = re.compile("can't allocate memory|not enough memory|out of memory|bad_alloc")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command, and exit with 0 if the work was done, 2 for a user's mistake, else 1.

    After Ctrl-C the status is 130.
    """
    words = sys.argv[1:] if arguments is None else arguments
    try:
        application = _application(words[0] if words else None)
        with prepared_streams():
            application(args=arguments, prog_name="rnnscope", obj=_typed(words))
    except (KeyboardInterrupt, SystemExit) as stop:
        if isinstance(stop, SystemExit) and stop.code != _INTERRUPTED:
            raise
        note("Stopped. What was already saved is kept.")
        sys.exit(_INTERRUPTED)
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not _NO_MEMORY.search(str(error)):
            raise
        note("error: out of memory; try smaller sizes, a smaller batch or a part of the data")
        sys.exit(1)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        note(f"error: {where}{error.strerror or error}")
        sys.exit(2 if isinstance(error, _WRONG_PATH) or error.errno in _UNUSABLE_PATH else 1)
    except InputError as error:
        note(f"error: {error}")
        sys.exit(2)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"rnnscope {version('rnnscope')}")
        raise typer.Exit


def _typed(words: Sequence[str]) -> str:
    """Return the command as a report shows it, which is without absolute paths."""
    parts = (word.partition("=") if word.startswith("--") else ("", "", word) for word in words)
    return shlex.join(["rnnscope", *(flag + sign + shown(value) for flag, sign, value in parts)])


def _application(wanted: str | None = None) -> typer.Typer:
    """Load the wanted command alone, or all of them if it is none."""
    application = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )

    @application.callback()
    def overview(
        version: Annotated[
            bool, typer.Option("--version", callback=_show_version, help="Show the version.")
        ] = False,
    ) -> None:
        """Separation rank and Lie-group probes for recurrent sequence models.

        Example: rnnscope verify --only seprank
        """

    for name in [wanted] if wanted in _MODULES else _MODULES:
        command = getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
        if isinstance(command, typer.Typer):
            application.add_typer(command, name=name)
        else:
            application.command(name)(command)
    return application
