"""Depth against width: the six tasks' scores, the two effects, and the learning curves."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from rnnscope.report.figures import new_figure

from .effects import CONVERGED, PER_PARAMETERS, Grid
from .plan import NAME
from .summary import LONG_RANGE, SHORT_RANGE, TITLES, Results

_COLOURS = {1: "tab:blue", 2: "tab:orange", 3: "tab:green"}


def figures(results: Results) -> Iterator[tuple[str, Figure]]:
    """Draw the study's figures, once a task has a whole grid."""
    if results.grids:
        yield NAME, _scores(results)
        yield f"{NAME}-effects", _effects(results)
        yield f"{NAME}-curves", _curves(results)


def _scores(results: Results) -> Figure:
    """Draw each task's score against width, with a line for each depth, as in Figure 2."""
    figure = new_figure(11, 6.4)
    for axes, grid in _panels(figure, results, "test"):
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
        axes.set_xscale("log")
        axes.set_xticks(grid.widths, list(map(str, grid.widths)))
        axes.minorticks_off()
        axes.set_xlabel(f"width (the baseline scores {100 * grid.runs[0].baseline:.1f})")
    marks = [
        Line2D([], [], marker="o", linestyle="none", color="grey", mfc=face, label=label)
        for face, label in (("grey", "one run"), ("white", "a run that has not converged"))
    ]
    figure.legend(handles=_depth_keys() + marks, loc="outside upper center", ncols=5, frameon=False)
    return figure


def _curves(results: Results) -> Figure:
    """Draw every run's validation score by epoch, with the last third shaded."""
    figure = new_figure(11, 6.4)
    for axes, grid in _panels(figure, results, "validation"):
        curves = 100 * np.array([run.result["validation"] for run in grid.runs])
        epochs = np.arange(1, curves.shape[1] + 1)
        for run, curve in zip(grid.runs, curves, strict=True):
            style = "-" if run.state == CONVERGED else ":"
            axes.plot(epochs, curve, style, color=_COLOURS[run.size[0]], linewidth=1)
        axes.axvspan(2 * len(epochs) // 3, len(epochs), color="grey", alpha=0.12, linewidth=0)
        if (lowest := curves[:, len(epochs) // 4 :].min()) < curves.max():
            axes.set_ylim(lowest, curves.max() + 0.05 * (curves.max() - lowest))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set_xlabel(f"epoch ({grid.runs[0].result['updates']:,} updates in all)")
    keys = [*_depth_keys(), Line2D([], [], linestyle=":", color="grey", label="not converged")]
    figure.legend(handles=keys, loc="outside upper center", ncols=4, frameon=False)
    return figure


def _effects(results: Results) -> Figure:
    """Draw the gains from depth and from width, in all and for each weight added."""
    figure = new_figure(11, 4)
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


def _panels(figure: Figure, results: Results, part: str) -> Iterator[tuple[Axes, Grid]]:
    for axes, task in zip(figure.subplots(2, 3).flat, (*SHORT_RANGE, *LONG_RANGE), strict=True):
        reach = "short" if task in SHORT_RANGE else "long"
        axes.set_title(f"{TITLES.get(task, task)} ({reach} range)", fontsize="medium")
        if (grid := results.grids.get(task)) is None:
            axes.text(0.5, 0.5, "no whole grid", ha="center", va="center", color="grey")
            axes.set(xticks=[], yticks=[])
            continue
        axes.set_ylabel(f"{part} {grid.runs[0].result['metric']} (%)")
        axes.grid(alpha=0.25)
        yield axes, grid


def _depth_keys() -> list[Line2D]:
    return [Line2D([], [], color=one, label=f"depth {depth}") for depth, one in _COLOURS.items()]
