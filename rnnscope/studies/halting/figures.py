"""Depth and accuracy against the number of non-zero entries."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from rnnscope.report.figures import new_figure

from .plan import NAME, NARROW, READINGS, WIDE
from .summary import Arm, Control


def figures(control: Control) -> Iterator[tuple[str, Figure]]:
    """Draw a column for each reading of depth. A band spans the seeds."""
    figure = new_figure(9, 6)
    panels = figure.subplots(2, len(READINGS), sharex=True)
    for (above, below), model in zip(panels.T, READINGS, strict=True):
        lines = {
            f"parity, width {WIDE}": ("C0o-", control.trained.get(Arm("parity", model, WIDE))),
            f"parity, width {NARROW}": ("C1s-", control.trained.get(Arm("parity", model, NARROW))),
            "first entry": ("C2^-", control.trained.get(Arm("first-entry", model, WIDE))),
            "parity, one step": ("C3x--", control.trained.get(Arm("parity", "one-step", WIDE))),
            "untrained": ("C7:", control.untrained.get(Arm("parity", model, WIDE))),
        }
        for label, (style, curves) in lines.items():
            if curves is None:
                continue
            for axes, values in ((above, curves.depths), (below, 100 * curves.accuracies)):
                counts, band = np.arange(values.shape[1]) + 1, (values.min(0), values.max(0))
                axes.plot(counts, values.mean(axis=0), style, markersize=4, label=label)
                axes.fill_between(counts, *band, color=style[:2], alpha=0.15, linewidth=0)
        above.set(title=f"depth as {model}", ylabel="mean depth")
        below.set(xlabel="non-zero entries", ylabel="accuracy (%)")
    keys = {line.get_label(): line for axes in panels.flat for line in axes.lines}
    title = "the mean over seeds, in a band from the least to the greatest"
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=5, title=title)
    yield NAME, figure
