"""Depth against width: the tasks' scores, the two effects, and the learning curves."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from rnnscope.report.figures import new_figure

from .plan import NAME
from .summary import (
    CONVERGED,
    LONG_RANGE,
    MADE_UP,
    PER_PARAMETERS,
    SHORT_RANGE,
    TITLES,
    Grid,
    Grids,
)

_COLOURS = {1: "tab:blue", 2: "tab:orange", 3: "tab:green"}
# In points. On a shorter axis, a few test examples would look like a large effect.
_MIN_SPAN = 0.4


def figures(results: Grids) -> Iterator[tuple[str, Figure]]:
    """Draw the study's figures, once a task has a whole grid."""
    if results.grids:
        yield NAME, _scores(results)
        yield f"{NAME}-effects", _effects(results)
        yield f"{NAME}-curves", _curves(results)


def _scores(results: Grids) -> Figure:
    """Draw each task's score against width, with a line for each depth, as in Figure 2."""
    figure, panels = _panels(results, "test")
    for axes, grid in panels:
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
        axes.set_xscale("log")
        axes.set_xticks(grid.widths, list(map(str, grid.widths)))
        axes.minorticks_off()
        axes.set_xlabel(f"width (the baseline scores {100 * grid.runs[0].baseline:.1f})")
    marks = [
        Line2D([], [], marker="o", linestyle="none", color="grey", mfc=face, label=label)
        for face, label in (("grey", "one run"), ("white", "may not have converged"))
    ]
    keys = _depth_keys(results) + marks
    figure.legend(handles=keys, loc="outside upper center", ncols=5, frameon=False)
    return figure


def _curves(results: Grids) -> Figure:
    """Draw every run's validation score by epoch, with a dot at the epoch that is tested."""
    figure, panels = _panels(results, "validation")
    for axes, grid in panels:
        curves = [100 * np.array(run.result["validation"]) for run in grid.runs]
        for run, curve in zip(grid.runs, curves, strict=True):
            axes.plot(
                np.arange(1, len(curve) + 1),
                curve,
                ".-" if run.state == CONVERGED else ".:",
                markevery=[run.result["best_epoch"] - 1],
                color=_COLOURS[run.size[0]],
                linewidth=1,
            )
        late = np.concatenate([curve[len(curve) // 4 :] for curve in curves])
        if (lowest := late.min()) < (highest := max(map(max, curves))):
            axes.set_ylim(lowest, highest + 0.05 * (highest - lowest))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        updates = grid.runs[0].result["updates"] // len(curves[0])
        axes.set_xlabel(f"epoch, of {updates:,} updates each")
    keys = [
        *_depth_keys(results),
        Line2D([], [], linestyle=":", color="grey", label="may not have converged"),
        Line2D([], [], marker=".", linestyle="none", color="grey", label="the epoch tested"),
    ]
    figure.legend(handles=keys, loc="outside upper center", ncols=5, frameon=False)
    return figure


def _effects(results: Grids) -> Figure:
    """Draw the gains from depth and from width, in all and for each weight added."""
    figure = new_figure(11, 1.6 + 0.4 * max(6, len(results.grids)))
    units = ("from the least to the greatest", f"for each {PER_PARAMETERS:,} weights added")
    names = [
        TITLES[task] + ("" if grid.seeds > 1 else "\n(one seed: no interval)")
        for task, grid in results.grids.items()
    ]
    panels = figure.subplots(1, 1 + results.per_parameter, sharey=True, squeeze=False)[0]
    for axes, unit, per_parameter in zip(panels, units, (False, True), strict=False):
        found = [grid.effects(per_parameter=per_parameter) for grid in results.grids.values()]
        for name, shift, style in (("depth", -0.13, "sC3"), ("width", 0.13, "oC4")):
            estimates = [getattr(effects, name) for effects in found]
            axes.errorbar(
                [100 * one.mean for one in estimates],
                np.arange(len(found)) + shift,
                xerr=[100 * one.margin if one.freedom else np.nan for one in estimates],
                fmt=style,
                label=f"{name}, with 95% interval",
            )
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set_yticks(range(len(found)), names)
        axes.set_ylim(len(found) - 0.5, -0.5)
        axes.set_xlabel(f"points gained, {unit}")
        axes.grid(alpha=0.25)
    keys = panels[0].get_legend_handles_labels()
    figure.legend(*keys, loc="outside upper center", ncols=2, frameon=False)
    return figure


def _panels(results: Grids, part: str) -> tuple[Figure, list[tuple[Axes, Grid]]]:
    """Lay out a row for each kind of task, and return the panels that have a grid."""
    rows: dict[str, tuple[str, ...]] = {" (short range)": SHORT_RANGE, " (long range)": LONG_RANGE}
    if results.grids.keys() & set(MADE_UP):
        rows[""] = MADE_UP
    figure, panels = new_figure(11, 3.2 * len(rows)), []
    for row, (kind, tasks) in zip(figure.subplots(len(rows), 3), rows.items(), strict=True):
        for axes, task in zip(row, tasks, strict=True):
            axes.set_title(TITLES[task] + kind, fontsize="medium")
            if (grid := results.grids.get(task)) is None:
                axes.text(0.5, 0.5, "no whole grid", ha="center", va="center", color="grey")
                axes.set(xticks=[], yticks=[])
                continue
            axes.set_ylabel(f"{part} {grid.runs[0].result['metric']} (%)")
            axes.ticklabel_format(axis="y", useOffset=False)
            axes.grid(alpha=0.25)
            panels.append((axes, grid))
    return figure, panels


def _depth_keys(results: Grids) -> list[Line2D]:
    depths = next(iter(results.grids.values())).depths
    return [Line2D([], [], color=_COLOURS[depth], label=f"depth {depth}") for depth in depths]
