"""Making and saving figures without pyplot, so that the caller's backend is left alone."""

import io
import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rnnscope.errors import UserError
from rnnscope.files import write_atomically
from rnnscope_core.results import printable

__all__ = ["new_figure", "save_figure"]

_FORMATS = ("png", "svg", "pdf")
_LONGEST_NAME, _LONGEST_TICK = 32, 20


class _ShownFigure(Figure):
    """A notebook draws a plain figure only once pyplot is in use. It draws this one at any time."""

    def _repr_png_(self) -> bytes:
        return rendered(self, "png")


def new_figure(width: float, height: float) -> Figure:
    """Return an empty figure of that size in inches. Draw users' text with ``parse_math=False``."""
    return _ShownFigure(figsize=(width, height), layout="constrained")


def subplots(width: float, height: float, *shape: int, **options: Any) -> tuple[Figure, Any]:
    """Return a new figure with its axes, as pyplot's function of this name does."""
    figure = new_figure(width, height)
    return figure, figure.subplots(*shape, **options)


def write_cells(axes: Axes, values: np.ndarray, form: str, dark: np.ndarray, **style: Any) -> None:
    """Write each value of an image in its cell, in white where that is dark. NaN stays blank."""
    for row, column in np.argwhere(~np.isnan(values)):
        text, ink = format(values[row, column], form), "white" if dark[row, column] else "black"
        axes.text(column, row, text, color=ink, ha="center", va="center", **style)


def figure_format(path: str | os.PathLike[str]) -> str:
    """Return the format that a file's ending asks for; call it before long work, to fail early."""
    ending = Path(path).suffix.lower().removeprefix(".")
    if ending not in _FORMATS:
        raise UserError(f"a figure's name must end in .png, .svg or .pdf; got {os.fspath(path)}")
    return ending


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write a figure atomically, in the format of the file's ending."""
    write_atomically(path, rendered(figure, figure_format(path)))


def rendered(figure: Figure, ending: str) -> bytes:
    """Return the bytes of a figure's file."""
    drawn = io.BytesIO()
    with warnings.catch_warnings():  # A user's word that the font lacks is drawn as boxes.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(drawn, format=ending, dpi=120)
    return drawn.getvalue()


def name_models(axes: Axes, names: Iterable[str]) -> None:
    """Label the x axis with the ends of the names, which is where checkpoints differ."""
    labels = [short(name, _LONGEST_TICK) for name in names]
    axes.set_xticks(range(len(labels)), labels, rotation=30, ha="right", parse_math=False)


def short(name: str, limit: int = _LONGEST_NAME) -> str:
    """Return the end of a name, to fit a figure."""
    return printable(name if len(name) <= limit else "…" + name[1 - limit :])
