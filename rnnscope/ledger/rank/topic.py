"""What the mathematical claims share: how one is declared, drawn and worded."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from rnnscope.claims import Claim, Context, Drawing, Finding, Verdict
from rnnscope.report.figures import new_figure

Draw = Callable[[Axes, Finding], str]
"""Draws a finding on the axes, and returns the caption."""

PRINTED_COLOUR, TRUE_COLOUR = "C3", "C0"


def rank_claim(*, judge: Callable[[Context], Finding], draw: Draw, **declared: Any) -> Claim:
    """Make a claim whose figure is one panel, which gets a legend if it has labels."""

    def figure(_: Context, finding: Finding) -> Drawing:
        axes = (canvas := new_figure(5, 3.3)).subplots()
        caption = draw(axes, finding)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(fontsize="small")
        return canvas, caption

    return Claim(paper="seprank", check=judge, figure=figure, **declared)


def after_repair(*, printed_holds: bool, repair_holds: bool) -> Verdict:
    """Call a statement a misprint only if it is false and its repair is true."""
    if printed_holds:
        return Verdict.CONFIRMED
    return Verdict.MISPRINT if repair_holds else Verdict.REFUTED


def diagonal(axes: Axes, values: np.ndarray) -> None:
    """Draw the line on which the two axes agree."""
    ends = [values.min(), values.max()]
    axes.plot(ends, ends, color="0.7", linewidth=1, zorder=0)


def listed(items: Iterable[object]) -> str:
    """Join items with commas."""
    return ", ".join(map(str, items))
