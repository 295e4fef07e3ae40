"""The grid of GRUs as contour plots, as in the Lie paper's Figures 2 to 4."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from rnnscope.report.figures import new_figure, subplots
from rnnscope.runner.folder import Row
from rnnscope.text import READINGS

from .plan import NAME, WORDS_IN_WORDS
from .summary import THRESHOLD, TOLERANCE, Grid

_MAX_LABELLED = 7  # sizes, beyond which a figure at every point is a blur
_PRINTED_WITH_GLOVE = 50


def figures(grid: Grid) -> Iterator[tuple[str, Figure]]:
    """Draw the accuracy, and the losses under each reading."""
    yield f"{NAME}-accuracy", _draw_accuracy(grid)
    for reading in grid.losses:
        yield f"{NAME}-{reading.replace('_', '-')}", _draw_losses(grid, reading)


def _draw_accuracy(grid: Grid) -> Figure:
    """Draw the accuracy over (m, n), and beside it frozen against end-to-end embeddings."""
    figure, (left, right) = subplots(10, 4.2, 1, 2, width_ratios=(5, 4))
    accuracy = 100 * grid.accuracy
    _label(left, grid.sizes)
    left.set(xlabel="m, the embedding size", ylabel="n, the hidden size", title="test accuracy (%)")
    if grid.losses:
        levels = MaxNLocator(8).tick_values(np.nanmin(accuracy) - 0.01, np.nanmax(accuracy) + 0.01)
        figure.colorbar(left.contourf(accuracy.T, levels=levels, cmap="YlGnBu"))
    if len(grid.sizes) <= _MAX_LABELLED:
        box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1}
        for m, n in np.argwhere(~np.isnan(accuracy)):
            left.text(m, n, f"{accuracy[m, n]:.1f}", ha="center", va="center", size=8, bbox=box)
        left.use_sticky_edges = False
        left.set(xlim=(-0.3, len(grid.sizes) - 0.7), ylim=(-0.3, len(grid.sizes) - 0.7))
    if grid.pretrained and grid.pretrained["comparisons"]:
        _draw_pretrained(right, grid.pretrained)
    else:
        right.remove()
    return figure


def _draw_losses(grid: Grid, reading: str) -> Figure:
    """Draw each test's loss over (m, n), above that of the untrained copies and on its scale."""
    tests = grid.losses[reading]
    figure = new_figure(0.8 + 1.9 * len(tests), 5.3)
    panels = figure.subplots(2, len(tests), sharex=True, sharey=True, squeeze=False)
    for column, (test, losses) in zip(panels.T, tests.items(), strict=True):
        shown = np.ma.masked_invalid(np.log10(losses.clip(min=TOLERANCE)))
        levels, ticks = _levels(10 ** shown.compressed())
        for axes, one in zip(column, shown, strict=True):
            filled = axes.contourf(one.T, levels=np.log10(levels), cmap="viridis")
            if one.count() and one.min() < np.log10(THRESHOLD) < one.max():
                axes.contour(one.T, [np.log10(THRESHOLD)], colors="red", linestyles="solid")
            axes.axline((0, 0), slope=1, color="silver", linestyle=":")
            _label(axes, grid.sizes)
        bar = figure.colorbar(filled, ax=column, location="bottom", aspect=12, pad=0.02)
        bar.set_ticks(np.log10(ticks).tolist(), labels=[f"{100 * one:g}" for one in ticks], size=8)
        column[0].set_title(test.replace("_", " "), fontsize="medium")
        column[1].set_xlabel("m")
    for axes, network in zip(panels[:, 0], ("trained", "untrained"), strict=True):
        axes.set_ylabel(f"{network}\nn")
    keys = [Line2D([], [], color="red"), Line2D([], [], color="silver", linestyle=":")]
    title = f"loss with {READINGS[reading]} (%), on log scales; under 0.01 is drawn as 0.01"
    figure.legend(keys, ["1%", "m = n"], loc="outside lower center", ncols=2, title=title)
    return figure


def _levels(losses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return round levels that cover the losses, and a few of them to label."""
    low, high = (losses.min(), losses.max()) if len(losses) else (TOLERANCE, TOLERANCE)
    steps = (1, 3) if high > 30 * low else (1, 1.5, 2, 3, 4, 5, 7)
    rounds = np.outer(10.0 ** np.arange(-4, np.log10(high) + 2), steps).ravel()
    first = max(np.searchsorted(rounds, low * 1.000001, "right") - 1, 0)
    levels = rounds[first : np.searchsorted(rounds, high * 1.000001) + 1]
    # A contour leaves out what lies exactly on its lowest level.
    return np.array([levels[0] * 0.999, *levels[1:]]), levels[:: -(-len(levels) // 5)]


def _label(axes: Axes, sizes: Sequence[int]) -> None:
    """Space the sizes evenly, whatever their steps."""
    places = range(0, len(sizes), -(-len(sizes) // 5))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(places, [str(sizes[place]) for place in places], fontsize="small")
    axes.set(xlim=(0, len(sizes) - 1), ylim=(0, len(sizes) - 1))


def _draw_pretrained(axes: Axes, found: Row) -> None:
    comparisons = found["comparisons"]
    places = np.arange(len(comparisons))
    for shift, kind in ((-0.08, "end_to_end"), (0.08, "frozen")):
        means = [100 * one[kind].mean for one in comparisons]
        errors = [100 * one[kind].margin if one[kind].freedom else np.nan for one in comparisons]
        axes.errorbar(places + shift, means, errors, fmt="o", label=kind.replace("_", " "))
    axes.axhline(_PRINTED_WITH_GLOVE, color="C1", linestyle=":", label="GloVe in the paper")
    names = [f"{WORDS_IN_WORDS[one['words']]}\nn = {one['n']}" for one in comparisons]
    axes.set_xticks(places, names)
    axes.set(xlim=(-0.5, len(places) - 0.5), ylabel="test accuracy (%), with 95% interval")
    axes.set_title(f"frozen vectors of size {found['m']}")
    axes.legend(loc="best")
