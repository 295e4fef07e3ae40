"""The ``rnnscope`` command.

Each module of ``commands`` is the subcommand of its name, and defines either a function
``command`` or, for a group of subcommands, a Typer ``app``. All are loaded for ``--help``, so they
import torch and other slow libraries inside their functions. A command that takes a
``typer.Context`` finds the line that was typed in its ``obj``.
"""

import errno
import importlib
import pkgutil
import shlex
import sys
from collections.abc import Sequence

import typer

from . import commands
from .output import note

# Looked up by name: a library that is not loaded has raised nothing, and need not load torch now.
_MISTAKES = {
    "rnnscope.errors": "UserError",
    "rnnscope.models.errors": "ModelError",
    "seprank.errors": "SeprankError",
    "liegroup.errors": "LiegroupError",
}
_WRONG_PATH = {
    errno.EACCES,
    errno.EEXIST,
    errno.EISDIR,
    errno.ENAMETOOLONG,
    errno.ENOENT,
    errno.ENOTDIR,
    errno.EROFS,
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command, and exit with 0 if the work was done, 2 for a user's mistake, else 1."""
    typed = shlex.join(["rnnscope", *(sys.argv[1:] if arguments is None else arguments)])
    try:
        _application()(args=arguments, prog_name="rnnscope", obj=typed)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        note(f"error: {where}{error.strerror or error}")
        sys.exit(2 if error.errno in _WRONG_PATH else 1)
    except ValueError as error:
        if not _is_mistake(error):
            raise
        note(f"error: {error}")
        sys.exit(2)


def _is_mistake(error: ValueError) -> bool:
    return any(
        module in sys.modules and isinstance(error, getattr(sys.modules[module], name))
        for module, name in _MISTAKES.items()
    )


def _application() -> typer.Typer:
    application = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )

    @application.callback()
    def overview() -> None:
        """Separation rank and Lie-group probes for recurrent sequence models.

        Example: rnnscope verify --only seprank
        """

    for found in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f"{commands.__name__}.{found.name}")
        if hasattr(module, "app"):
            application.add_typer(module.app, name=found.name)
        else:
            application.command(found.name)(module.command)
    return application
