"""What the mathematical claims share: how one is declared, drawn and worded."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from rnnscope.claims import Basis, Claim, Context, Drawing, Finding, Verdict

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_Check = TypeVar("_Check", bound=Callable[..., Finding])

Draw = Callable[["Axes", Finding], str]
"""Draws a finding on the axes, and returns the caption."""

PRINTED_COLOUR, TRUE_COLOUR = "C3", "C0"


class Topic(list[Claim]):
    """The claims of one file."""

    def declare(
        self, name: str, statement: str, *, formula: str, basis: Basis, draw: Draw
    ) -> Callable[[_Check], _Check]:
        """Add the claim that the decorated function checks."""

        def figure(_: Context, finding: Finding) -> Drawing:
            from rnnscope.report.figures import new_figure

            axes = (canvas := new_figure(5, 3.3)).subplots()
            caption = draw(axes, finding)
            if axes.get_legend_handles_labels()[0]:
                axes.legend(fontsize="small")
            return canvas, caption

        def add(check: _Check) -> _Check:
            self.append(
                Claim(
                    id=name,
                    paper="seprank",
                    statement=statement,
                    formula=formula,
                    basis=basis,
                    check=check,
                    figure=figure,
                )
            )
            return check

        return add


def after_repair(*, printed_holds: bool, repair_holds: bool) -> Verdict:
    """Call a statement a misprint only if it is false and its repair is true."""
    if printed_holds:
        return Verdict.CONFIRMED
    return Verdict.MISPRINT if repair_holds else Verdict.REFUTED


def diagonal(axes: "Axes", values: np.ndarray) -> None:
    """Draw the line on which the two axes agree."""
    ends = [values.min(), values.max()]
    axes.plot(ends, ends, color="0.7", linewidth=1, zorder=0)


def listed(items: Iterable[object]) -> str:
    """Join items with commas."""
    return ", ".join(map(str, items))
