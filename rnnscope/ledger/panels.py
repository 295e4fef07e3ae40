"""Claims of the separation-rank paper, each of which is drawn in one panel.

A check takes the formula or witness that it judges as a keyword, so a test can hand it a true or a
false one and see the verdict change.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from rnnscope.claims import Claim, Context, Drawing, Finding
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


def diagonal(axes: Axes, values: np.ndarray) -> None:
    """Draw the line on which the two axes agree."""
    ends = [values.min(), values.max()]
    axes.plot(ends, ends, color="0.7", linewidth=1, zorder=0)


def paired_bars(axes: Axes, heights: Mapping[str, Sequence[int]], ticks: Sequence[str]) -> None:
    """Draw two labelled series side by side."""
    places = np.arange(len(ticks))
    for label, shift, colour in zip(
        heights, (-0.2, 0.2), (PRINTED_COLOUR, TRUE_COLOUR), strict=True
    ):
        axes.bar(places + shift, heights[label], 0.4, color=colour, label=label)
    axes.set_xticks(places, ticks)
