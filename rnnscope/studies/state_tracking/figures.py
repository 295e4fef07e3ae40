"""Accuracy against length, for each task and cell."""

from collections.abc import Iterator

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from rnnscope.report.figures import new_figure

from .plan import NAME
from .summary import Results

_NEGATIVE = "-negative"
_RANGES = {False: ("C1", "eigenvalues in [0, 1]"), True: ("C0", "eigenvalues in [−1, 1]")}


def figures(results: Results) -> Iterator[tuple[str, Figure]]:
    """Draw a row for each task, a column for each kind of cell, and a line for each network."""
    tasks = list(results.chance)
    kinds = list(dict.fromkeys(one.cell.removesuffix(_NEGATIVE) for one in results.trained))
    figure = new_figure(max(8, 1 + 2 * len(kinds)), 1 + 1.7 * len(tasks))
    panels = figure.subplots(len(tasks), len(kinds), sharex=True, sharey=True, squeeze=False)
    for one in results.trained:
        axes = panels[tasks.index(one.task), kinds.index(one.cell.removesuffix(_NEGATIVE))]
        colour = "black" if one.cell == "gru" else _RANGES[one.cell.endswith(_NEGATIVE)][0]
        # The wider line lies beneath, so that both show where both are at 100%.
        width = 3.5 if colour == _RANGES[False][0] else 1.2
        percents = [100 * share for share in one.accuracy.values()]
        axes.plot(list(one.accuracy), percents, color=colour, lw=width, alpha=0.7, zorder=6 - width)
    for row, task in zip(panels, tasks, strict=True):
        row[0].set_ylabel(f"{task}\naccuracy, %")
        for axes in row:
            axes.axhline(100 * results.chance[task], color="grey", linestyle=":")
            axes.axvspan(1, results.training_length, color="grey", alpha=0.12, linewidth=0)
    for top, bottom, kind in zip(panels[0], panels[-1], kinds, strict=True):
        top.set_title(kind, fontsize="medium")
        bottom.set(xlabel="length", xscale="log", ylim=(0, 105))
        ticks = [1, 8, results.training_length, max(results.trained[0].accuracy)]
        bottom.set_xticks(ticks, list(map(str, ticks)))
        bottom.minorticks_off()
    keys = [Line2D([], [], color=colour, label=label) for colour, label in _RANGES.values()]
    keys.append(Line2D([], [], color="grey", linestyle=":", label="chance"))
    title = "a line for each seed; the training lengths are shaded"
    figure.legend(handles=keys, loc="outside lower center", ncols=3, title=title, frameon=False)
    yield NAME, figure
