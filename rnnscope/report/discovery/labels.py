"""What the figures share: users' words as labels, colours, and an axis of lengths."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..figures import new_figure

MOST_IN_LEGEND = 12


def short(text: str, most: int = 20) -> str:
    r"""Fit a user's word on one short line, with its control characters spelt out.

    >>> print(short("a\nb"), short("unbelievable", 5))
    a\nb unbe…
    """
    text = "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text)
    return text if len(text) <= most else text[: most - 1] + "…"


def colours(count: int) -> np.ndarray:
    """Return a colour for each state. Neighbours in number get unlike ones."""
    if count <= 10:
        return colormaps["tab10"](np.arange(count))
    return colormaps["turbo"](0.08 + 0.86 * (np.arange(count) * 0.618034 % 1))


def legend(axes: Axes, handles: Sequence[Any], labels: Sequence[str], **options: Any) -> None:
    """Add a legend in which ``$`` starts no mathematics and ``_`` hides no entry."""
    drawn = axes.legend(handles, ["."] * len(labels), frameon=False, **options)
    for text, label in zip(drawn.get_texts(), labels, strict=True):
        text.set(text=short(label), parse_math=False)


def by_length(values: Mapping[int, float], learnt: int | None, label: str) -> tuple[Figure, Axes]:
    """Plot a score against the length, and shade the lengths that were used to learn."""
    figure = new_figure(7, 3.2)
    axes, lengths = figure.subplots(), sorted(values)
    axes.plot(lengths, [values[length] for length in lengths], "o-", label=label)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("words in a fresh sequence")
    axes.grid(alpha=0.3)
    if learnt:
        left = min(axes.get_xlim()[0], learnt / 1.2)
        axes.axvspan(left, learnt, color="0.9", zorder=0, label="lengths used to learn")
        axes.set_xlim(left=left)
    axes.legend()
    return figure, axes
