"""The figure of the information carried across gaps."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator

from rnnscope_core.results import printable

from .text import Comparison

_BASELINES = {
    "n-gram": {"color": "black", "linestyle": "--"},
    "untrained": {"color": "0.55", "linestyle": ":"},
}
_LONGEST_NAME, _LONGEST_TICK = 32, 20
_COLOURS = 10


def draw_context(figure: Figure | SubFigure, comparison: Comparison) -> None:
    """Draw the curves. One model's go beside its spectra, and several beside their differences."""
    models = comparison.models
    curves, *others = figure.subplots(1, 2 if len(models) == 1 else 3)
    colours = _colours(len(models))
    for number, (name, role, found) in enumerate(comparison.curves):
        style = _BASELINES.get(role) or {"color": colours[number]}
        _draw_curve(curves, found, label=_short(name), **style)
    # An untrained model can lie far below 0, and would flatten the rest.
    ends = [0, *(end for each in models for one in each.found.values() for end in one.interval)]
    span, (low, high) = max(ends) - min(ends), curves.get_ylim()
    curves.set_ylim(max(low, min(ends) - span / 2) if span else low, high)
    curves.set(title="Context used, with its 95% interval", ylabel="information (nats)")
    lines = curves.get_lines()
    legend = curves.legend(lines, [line.get_label() for line in lines], fontsize="small")
    for text in legend.get_texts():
        text.set_parse_math(False)

    against_gap = [curves]
    if len(models) == 1:
        _draw_spectra(others[0], comparison)
    else:
        for colour, (_, by_gap) in zip(colours[1:], comparison.differences, strict=True):
            _draw_curve(others[0], by_gap, color=colour)
        others[0].set(title="Less the first model, paired", ylabel="difference (nats)")
        against_gap.append(others[0])
        _draw_in_order(others[1], comparison)
    for axes in against_gap:
        axes.axhline(0, color="0.85", zorder=0)
        axes.set(xlabel=f"gap ({comparison.unit})", xticks=list(models[0].found))


def _draw_curve(axes: Axes, by_gap: Mapping[int, Any], **style: Any) -> None:
    gaps, (low, high) = list(by_gap), np.transpose([each.interval for each in by_gap.values()])
    axes.plot(gaps, [each.information for each in by_gap.values()], marker=".", **style)
    axes.vlines(gaps, low, high, color=style["color"], alpha=0.5)
    axes.fill_between(gaps, low, high, color=style["color"], alpha=0.1, linewidth=0)


def _draw_spectra(axes: Axes, comparison: Comparison) -> None:
    found = comparison.models[0].found
    for (gap, each), colour in zip(found.items(), _shades(len(found)), strict=True):
        places = np.arange(len(each.singular_values)) + 1
        axes.plot(places, each.singular_values, ".-", color=colour, label=f"gap {gap}")
    axes.set(title="Scaled spectrum at each gap", xlabel="index", ylabel="singular value")
    axes.set(yscale="log", ylim=(1e-4, 1.5))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(fontsize="small")


def _draw_in_order(axes: Axes, comparison: Comparison) -> None:
    models = comparison.models
    for gap, colour in zip(models[0].found, _shades(len(models[0].found)), strict=True):
        values = [curve.found[gap].information for curve in models]
        axes.plot(values, "o-", color=colour, markersize=4, label=f"gap {gap}")
    names = [_short(curve.name, _LONGEST_TICK) for curve in models]
    axes.set_xticks(range(len(models)), names, rotation=30, ha="right", parse_math=False)
    axes.set(title="The models in the order given", ylabel="information (nats)")
    axes.legend(fontsize="small")


def _colours(count: int) -> list[Any]:
    return [f"C{number}" for number in range(count)] if count <= _COLOURS else _shades(count)


def _shades(count: int) -> list[Any]:
    return list(colormaps["viridis"](np.linspace(0, 0.85, count)))


def _short(name: str, most: int = _LONGEST_NAME) -> str:
    return printable(name if len(name) <= most else "…" + name[1 - most :])
