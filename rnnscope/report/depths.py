"""The depth that an adaptive model spends on each word."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps, font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from .figures import new_figure

__all__ = ["depth_figure"]

MAX_TEXTS = 12
_MAX_TOKENS = 120
_LONGEST_TOKEN = 30
_COLUMNS = 96
_FONT, _POINTS = "DejaVu Sans Mono", 10
_COLUMN_INCHES = 0.602 * _POINTS / 72  # That font's characters are 0.602 em wide.
_LINE_INCHES, _LEGEND_INCHES = 0.5, 0.6
_BAR = 0.17


def depth_figure(
    texts: Sequence[tuple[Sequence[str], np.ndarray]],
    max_depth: int,
    captions: Sequence[str] | None = None,
) -> Figure:
    """Draw what ``TextClassifier.depths`` returns, for the first 12 texts and 120 tokens of each.

    A bar over each word shows its depth when read forwards, and one under it when read backwards.
    """
    texts = texts[:MAX_TEXTS]
    colours = colormaps["YlGnBu"](np.linspace(0.18, 0.9, max_depth))
    figure = new_figure(_COLUMNS * _COLUMN_INCHES, 1)
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1))
    line = _LEGEND_INCHES / _LINE_INCHES
    for number, (tokens, depths) in enumerate(texts):
        if captions is not None:
            _write(axes, 1, line + 0.2, _drawable(captions[number], _COLUMNS - 2), colour="0.4")
            line += 0.4
        line = _draw_text(axes, line, tokens, colours[depths - 1]) + 0.2
    axes.set(xlim=(0, _COLUMNS), ylim=(line, 0))
    axes.set_axis_off()
    figure.set_figheight(line * _LINE_INCHES)
    both = any(depths.shape[1] == 2 for _, depths in texts)
    axes.legend(
        handles=[Patch(color=colour, label=str(n)) for n, colour in enumerate(colours, start=1)],
        title="Depth at each word" + (", read forwards (above) and backwards (below)" * both),
        loc="upper center",
        ncols=max_depth,
        frameon=False,
    )
    return figure


def _draw_text(axes: Axes, line: float, tokens: Sequence[str], colours: np.ndarray) -> float:
    """Draw one text from that line on, and return the next free line."""
    words = [_drawable(token, _LONGEST_TOKEN) for token in tokens[:_MAX_TOKENS]]
    bars = list(colours[:_MAX_TOKENS])
    if len(tokens) > _MAX_TOKENS:
        words.append(f"(+{len(tokens) - _MAX_TOKENS} more)")
        bars.append([])
    column = 1
    for word, pair in zip(words, bars, strict=True):
        if column + len(word) > _COLUMNS - 1:
            column, line = 1, line + 1
        _write(axes, column, line + 0.5, word)
        for top, colour in zip((0.3 - _BAR, 0.7), pair, strict=False):
            corner = (column - 0.3, line + top)
            axes.add_patch(Rectangle(corner, len(word) + 0.6, _BAR, facecolor=colour))
        column += len(word) + 1
    return line + 1


def _write(axes: Axes, column: float, line: float, text: str, colour: str = "black") -> None:
    style = {"family": _FONT, "size": _POINTS}
    axes.text(column, line, text, style, color=colour, va="center_baseline", parse_math=False)


def _drawable(text: str, limit: int) -> str:
    """Spell out the characters that the font lacks, and cut the result to ``limit``."""
    font = font_manager.get_font(font_manager.findfont(_FONT))
    shown = "".join(
        c if c.isprintable() and font.get_char_index(ord(c)) else ascii(c)[1:-1] for c in text
    )
    return shown if len(shown) <= limit else shown[: limit - 1] + "…"
