"""Making and saving figures without pyplot, so that the caller's backend is left alone."""

import io
import os
from pathlib import Path

from matplotlib.figure import Figure

from rnnscope.errors import UserError
from rnnscope.files import write_atomically

_FORMATS = ("png", "svg", "pdf")


def new_figure(width: float, height: float) -> Figure:
    """Return an empty figure of that size in inches. Draw users' text with ``parse_math=False``."""
    return Figure(figsize=(width, height), layout="constrained")


def figure_format(path: str | os.PathLike[str]) -> str:
    """Return the format that a file's ending asks for; call it before long work, to fail early."""
    ending = Path(path).suffix.lower().removeprefix(".")
    if ending not in _FORMATS:
        raise UserError(f"a figure's name must end in .png, .svg or .pdf; got {os.fspath(path)}")
    return ending


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write a figure atomically, in the format of the file's ending."""
    drawn = io.BytesIO()
    figure.savefig(drawn, format=figure_format(path), dpi=120)
    write_atomically(path, drawn.getvalue())
