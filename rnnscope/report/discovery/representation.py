"""A representation that was found: its spectrum, its error and its brackets."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from liegroup import RepresentationReport

from ..figures import new_figure
from .labels import by_length

_SMALLEST = 1e-16
_MOST_WRITTEN = 8


def draw_spectrum(report: RepresentationReport) -> Figure:
    """Draw the singular values, and mark the gap that gives the dimension."""
    figure, kept = new_figure(7, 3.4), report.dimension or 0
    axes, values = figure.subplots(), np.maximum(report.singular_values, _SMALLEST)
    values = values[: max(24, 2 * kept)]
    places = np.arange(1, len(values) + 1)
    axes.semilogy(places[:kept], values[:kept], "o", color="C0")
    axes.semilogy(places[kept:], values[kept:], "o", color="0.5", mfc="none")
    title = f"No clear gap: the widest is a factor of {report.gap:.3g}"
    if kept:
        title = f"Dimension {kept}, with a gap of a factor of {report.gap:.3g}"
    if 0 < kept < len(values):
        axes.axhspan(values[kept], values[kept - 1], color="C0", alpha=0.12, lw=0)
    axes.set(title=title, xlabel="rank", ylabel="singular value over the largest")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def draw_error(error: Mapping[int, float], learnt: int | None) -> Figure:
    """Draw how far the matrices' outputs lie from the model's, against the length."""
    drawn = {length: max(one, _SMALLEST) for length, one in error.items()}
    figure, axes = by_length(drawn, learnt, "the matrices")
    axes.set(yscale="log", ylabel="relative error against the model")
    axes.set_ylim(top=max(1.5, axes.get_ylim()[1]))
    axes.set_ylim(bottom=min(0.008, axes.get_ylim()[0]))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:g}%"))
    return figure


def draw_brackets(constants: np.ndarray) -> Figure:
    """Draw the bracket of each pair of generators as a row of coefficients."""
    size = len(constants)
    pairs = list(combinations(range(size), 2))
    rows, written = np.array([constants[pair] for pair in pairs]), size <= _MOST_WRITTEN
    figure = new_figure(7, min(1.3 + 0.36 * len(pairs), 9))
    axes, limit = figure.subplots(), max(np.abs(rows).max(), 0.1)
    image = axes.imshow(rows, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
    axes.set_xlabel("coefficient of each generator")
    if not written:
        axes.set_ylabel("pair of generators")
        figure.colorbar(image)
        return figure
    axes.set_xticks(range(size), [f"$E_{one + 1}$" for one in range(size)])
    axes.set_yticks(range(len(pairs)), [f"$[E_{i + 1}, E_{j + 1}]$" for i, j in pairs])
    for (row, column), value in np.ndenumerate(rows):
        ink = "white" if abs(value) > 0.6 * limit else "black"
        axes.text(column, row, f"{value:z.2f}", color=ink, ha="center", va="center")
    return figure
