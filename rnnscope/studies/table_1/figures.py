"""Table 1 as a figure: each accuracy beside the paper's, and the gain from adaptive depth."""

import math
from collections.abc import Iterator

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from rnnscope.report.figures import new_figure

from ..intervals import Estimate
from .paper import PRINTED, PRINTED_GAINS, PRINTED_MEAN_GAIN, TITLES
from .plan import MODELS, NAME, READINGS, SETS
from .summary import Accuracies

_MEASURED = {"marker": "o", "markersize": 5, "color": "tab:blue"}
_PAPER = {"marker": "x", "markersize": 7, "color": "tab:red", "linestyle": "none"}


def figures(table: Accuracies) -> Iterator[tuple[str, Figure]]:
    """Draw one panel for each set, and one for each reading's gains."""
    figure = new_figure(11, 5.5)
    halves = figure.add_gridspec(1, 2, width_ratios=(3, 1.1))
    left, right = (figure.add_subfigure(halves[half]) for half in range(2))
    panels = left.subplots(2, 3, sharey=True)
    models = [*MODELS, "sent2vec"]
    for axes, name in zip(panels.flat, SETS, strict=True):
        for row, model in enumerate(models):
            score = table.scores.get((model, name))
            _mark(axes, row, score.accuracy if score else None, PRINTED.get(model, {}).get(name))
        _label(axes, TITLES[name], [TITLES[model] for model in models])
    left.supxlabel("accuracy (%)", fontsize="medium")

    for axes, reading in zip(right.subplots(len(READINGS), sharex=True), READINGS, strict=True):
        gains = table.gains[reading]
        for row, name in enumerate(SETS):
            _mark(axes, row, gains.get(name), PRINTED_GAINS.get(name))
        _mark(axes, len(SETS), gains.mean, PRINTED_MEAN_GAIN)
        axes.axvline(0, color="black", linewidth=0.8)
        rows = [*map(TITLES.__getitem__, SETS), "first five"]
        _label(axes, f"{TITLES[READINGS[reading]]} − BiLSTM", rows)
    right.supxlabel("gain (points)", fontsize="medium")

    keys = [Line2D([], [], **style) for style in (_MEASURED, _PAPER)]  # type: ignore[arg-type]
    names = ["measured, with 95% interval", "printed in the paper"]
    figure.legend(keys, names, loc="outside upper center", ncols=2, frameon=False)
    yield NAME, figure


def _mark(axes: Axes, row: int, measured: Estimate | None, printed: float | None) -> None:
    if measured:
        error = 100 * measured.margin if math.isfinite(measured.margin) else None
        axes.errorbar(100 * measured.mean, row, xerr=error, **_MEASURED)  # type: ignore[arg-type]
    if printed is not None:
        axes.plot(100 * printed, row, zorder=3, **_PAPER)  # type: ignore[arg-type]


def _label(axes: Axes, title: str, rows: list[str]) -> None:
    axes.set_title(title, fontsize="medium")
    axes.set_yticks(range(len(rows)), rows)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.grid(alpha=0.25)
