"""Depth against width: the tasks' scores, and the two effects."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from rnnscope.report.figures import subplots

from .plan import NAME, TITLES
from .summary import CONVERGED, LONG_RANGE, MADE_UP, PER_PARAMETERS, SHORT_RANGE, Grid, Grids

_COLOURS = {1: "tab:blue", 2: "tab:orange", 3: "tab:green"}
# In points. On a shorter axis, a few test examples would look like a large effect.
_MIN_SPAN = 0.4


def figures(results: Grids) -> Iterator[tuple[str, Figure]]:
    """Draw the study's figures, once a task has a whole grid."""
    if results.grids:
        yield NAME, _scores(results)
        yield f"{NAME}-effects", _effects(results)


def _scores(results: Grids) -> Figure:
    """Draw each task's score against width, with a line for each depth, as in Figure 2."""
    rows: dict[str, tuple[str, ...]] = {" (short range)": SHORT_RANGE, " (long range)": LONG_RANGE}
    if results.grids.keys() & set(MADE_UP):
        rows[""] = MADE_UP
    figure, panels = subplots(11, 3.2 * len(rows), len(rows), 3)
    for row, (kind, tasks) in zip(panels, rows.items(), strict=True):
        for axes, task in zip(row, tasks, strict=True):
            axes.set_title(TITLES[task] + kind, fontsize="medium")
            if task in results.grids:
                _draw_grid(axes, results.grids[task])
            else:
                axes.text(0.5, 0.5, "no whole grid", ha="center", va="center", color="grey")
                axes.set(xticks=[], yticks=[])
    depths = next(iter(results.grids.values())).depths
    keys = [Line2D([], [], color=_COLOURS[depth], label=f"depth {depth}") for depth in depths]
    for face, label in (("grey", "one run"), ("white", "may not have converged")):
        keys.append(Line2D([], [], marker="o", ls="none", color="grey", mfc=face, label=label))
    figure.legend(handles=keys, loc="outside upper center", ncols=5, frameon=False)
    return figure


def _draw_grid(axes: Axes, grid: Grid) -> None:
    axes.ticklabel_format(axis="y", useOffset=False)
    for depth in grid.depths:
        # Set the depths a little apart, so that their runs do not hide each other.
        places, colour = np.multiply(grid.widths, 1.02 ** (depth - 2)), _COLOURS[depth]
        groups = [grid.by_size[depth, width] for width in grid.widths]
        means = [100 * np.mean([run.score for run in runs]) for runs in groups]
        axes.plot(places, means, color=colour)
        for place, runs in zip(places, groups, strict=True):
            for run in runs:
                face = colour if run.state == CONVERGED else "white"
                axes.plot(place, 100 * run.score, "o", ms=4.5, color=colour, mfc=face)
    low, high = axes.get_ylim()
    if (missing := _MIN_SPAN - (high - low)) > 0:
        # Most of the room goes below, since such scores may be close to 100%.
        axes.set_ylim(low - 0.9 * missing, high + 0.1 * missing)
    axes.set(xscale="log", ylabel=f"test {grid.runs[0].result['metric']} (%)")
    axes.set_xlabel(f"width (the baseline scores {100 * grid.runs[0].baseline:.1f})")
    axes.set_xticks(grid.widths, list(map(str, grid.widths)))
    axes.minorticks_off()
    axes.grid(alpha=0.25)


def _effects(results: Grids) -> Figure:
    """Draw the gains from depth and from width, in all and for each weight added."""
    height, columns = 1.6 + 0.4 * max(6, len(results.grids)), 1 + results.per_parameter
    figure, (panels,) = subplots(11, height, 1, columns, sharey=True, squeeze=False)
    units = ("from the least to the greatest", f"for each {PER_PARAMETERS:,} weights added")
    names = [
        TITLES[task] + ("" if grid.seeds > 1 else "\n(one seed: no interval)")
        for task, grid in results.grids.items()
    ]
    for axes, unit, per_parameter in zip(panels, units, (False, True), strict=False):
        found = [grid.effects(per_parameter=per_parameter) for grid in results.grids.values()]
        for name, shift, style in (("depth", -0.13, "sC3"), ("width", 0.13, "oC4")):
            estimates = [getattr(effects, name) for effects in found]
            means, places = [100 * one.mean for one in estimates], np.arange(len(found)) + shift
            errors = [100 * one.margin if one.freedom else np.nan for one in estimates]
            axes.errorbar(means, places, xerr=errors, fmt=style, label=f"{name}, with 95% interval")
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set_yticks(range(len(found)), names)
        axes.set(ylim=(len(found) - 0.5, -0.5), xlabel=f"points gained, {unit}")
        axes.grid(alpha=0.25)
    keys = panels[0].get_legend_handles_labels()
    figure.legend(*keys, loc="outside upper center", ncols=2, frameon=False)
    return figure
