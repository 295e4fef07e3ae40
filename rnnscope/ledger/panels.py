"""Claims of the separation-rank paper, each of which is drawn in one panel.

A check takes the formula or witness that it judges as a keyword, so a test can hand it a true or a
false one and see the verdict change.
"""

from collections.abc import Callable
from typing import Any

from matplotlib.axes import Axes

from rnnscope.claims import Claim, Context, Finding
from rnnscope.report.figures import subplots
from rnnscope.report.page import Picture

Draw = Callable[[Axes, Finding], str]
"""Draws a finding on the axes, and returns the caption."""

PRINTED_COLOUR, TRUE_COLOUR = "C3", "C0"


def rank_claim(*, judge: Callable[[Context], Finding], draw: Draw, **declared: Any) -> Claim:
    """Make a claim whose figure is one panel, which gets a legend if it has labels."""

    def figure(_: Context, finding: Finding) -> Picture:
        canvas, axes = subplots(5, 3.3)
        caption = draw(axes, finding)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(fontsize="small")
        return Picture(canvas, caption)

    return Claim(paper="seprank", check=judge, figure=figure, **declared)
