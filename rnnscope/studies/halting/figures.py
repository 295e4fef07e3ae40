"""Depth and accuracy against the count k."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rnnscope.report.figures import new_figure

from .plan import CONTROLS, DECIDING, NAME, READINGS, SIZE, TITLES, WIDE
from .summary import Arm, Control

_STYLES = {"steps": "C0o-", "layers": "C1s-", "one-step": "C3x--"}


def figures(control: Control) -> Iterator[tuple[str, Figure]]:
    """Draw a column for each task: its depth under each reading, and then its accuracy."""
    figure = new_figure(9.5, 7)
    panels = figure.subplots(3, len(CONTROLS), sharex="col", sharey="row", width_ratios=(5, 3, 3))
    for column, task in zip(panels.T, CONTROLS, strict=True):
        for axes, model in zip(column, READINGS, strict=False):
            lines = {
                model: (_STYLES[model], control.trained.get(Arm(task, model, WIDE))),
                "easy throughout": ("C2^-", control.trained.get(Arm(CONTROLS[task], model, WIDE))),
                "untrained": ("C7:", control.untrained.get(Arm(task, model, WIDE))),
            }
            for label, (style, curves) in lines.items():
                if curves:
                    _band(axes, curves.depths, style, label)
        for model, style in _STYLES.items():
            if curves := control.trained.get(Arm(task, model, WIDE)):
                _band(column[-1], 100 * curves.accuracies, style, model)
        counts = np.arange(SIZE * (2 if task == DECIDING else 1))
        column[0].set_title(TITLES[task], fontsize="medium")
        column[-1].set_xticks(counts, counts % SIZE + 1)
        column[-1].set_xlabel("k, easy question | k, hard question" if task == DECIDING else "k")
    names = (*(f"depth as {model}" for model in READINGS), "accuracy (%)")
    for axes, name in zip(panels[:, 0], names, strict=True):
        axes.set_ylabel(name)
    keys = {line.get_label(): line for axes in panels.flat for line in axes.lines}
    title = "the mean over seeds, in a band from the least to the greatest"
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=5, title=title)
    yield NAME, figure


def _band(axes: Axes, values: np.ndarray, style: str, label: str) -> None:
    """Draw each question's counts as a line of its own."""
    for start in range(0, values.shape[1], SIZE):
        part, places = values[:, start : start + SIZE], np.arange(start, start + SIZE)
        axes.plot(places, part.mean(axis=0), style, markersize=4, label=label)
        axes.fill_between(places, part.min(0), part.max(0), color=style[:2], alpha=0.15, lw=0)
