"""Depth and accuracy against the count k."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from matplotlib.figure import Figure

from rnnscope.report.figures import new_figure

from .plan import NAME, NARROW, READINGS, WIDE
from .summary import Arm, Control
from .tasks import CONTROLS, TITLES


def figures(control: Control) -> Iterator[tuple[str, Figure]]:
    """Draw a column for each parity and reading of depth. A band spans the seeds."""
    figure = new_figure(11, 5.5)
    panels = figure.subplots(2, len(CONTROLS) * len(READINGS), sharex=True)
    for (above, below), (task, model) in zip(panels.T, product(CONTROLS, READINGS), strict=True):
        lines = {
            f"parity, width {WIDE}": ("C0o-", control.trained.get(Arm(task, model, WIDE))),
            f"parity, width {NARROW}": ("C1s-", control.trained.get(Arm(task, model, NARROW))),
            "constant difficulty": ("C2^-", control.trained.get(Arm(CONTROLS[task], model, WIDE))),
            "parity, one step": ("C3x--", control.trained.get(Arm(task, "one-step", WIDE))),
            "untrained": ("C7:", control.untrained.get(Arm(task, model, WIDE))),
        }
        for label, (style, curves) in lines.items():
            if curves is None:
                continue
            for axes, values in ((above, curves.depths), (below, 100 * curves.accuracies)):
                counts, band = np.arange(values.shape[1]) + 1, (values.min(0), values.max(0))
                axes.plot(counts, values.mean(axis=0), style, markersize=4, label=label)
                axes.fill_between(counts, *band, color=style[:2], alpha=0.15, linewidth=0)
        above.set_title(f"{TITLES[task]}, as {model}", fontsize="medium")
        below.set(xlabel="count k", ylim=(15, 103))
    panels[0, 0].set_ylabel("mean depth")
    panels[1, 0].set_ylabel("accuracy (%)")
    keys = {line.get_label(): line for axes in panels.flat for line in axes.lines}
    title = "the mean over seeds, in a band from the least to the greatest"
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=5, title=title)
    yield NAME, figure
