"""The information that several models carry across gaps, as tables, JSON and a figure."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator

from rnnscope.text import UNTRAINED_CONTROL
from rnnscope_core.results import Table, printable
from seprank import ContextUse
from seprank.measuring.context import Information, context_blocks, plus_minus

_BASELINES = {
    "n-gram": "The trigram is a baseline that sees only the last two tokens.",
    "untrained": UNTRAINED_CONTROL,
}
_STYLES = {
    "n-gram": {"color": "black", "linestyle": "--"},
    "untrained": {"color": "0.55", "linestyle": ":"},
}
_LONGEST_NAME, _LONGEST_TICK = 32, 20
_COLOURS = 10


class Curve(NamedTuple):
    """What one model carries across each gap. ``role`` is model, n-gram or untrained."""

    name: str
    role: str
    found: ContextUse


@dataclass(frozen=True)
class Comparison:
    """Curves on one sample, with the models before the baselines. Gaps are counted in ``unit``."""

    curves: Sequence[Curve]
    unit: str = "tokens"
    notes: Sequence[str] = ()

    @property
    def models(self) -> list[Curve]:
        return [curve for curve in self.curves if curve.role == "model"]

    @property
    def differences(self) -> list[tuple[str, dict[int, Information]]]:
        """Each later model less the first."""
        first, *others = self.models
        return [(other.name, other.found.minus(first.found)) for other in others]

    def to_dict(self) -> dict[str, Any]:
        """Return the value of the report's key ``context``."""
        return {
            "unit": self.unit,
            "curves": [
                {"name": name, "role": role, **found.to_dict()} for name, role, found in self.curves
            ],
            "differences": [
                {
                    "name": name,
                    "less": self.curves[0].name,
                    "gaps": [{"gap": gap, **each.to_dict()} for gap, each in by_gap.items()],
                }
                for name, by_gap in self.differences
            ],
            "notes": list(self.notes),
        }

    def tables(self) -> Iterator[str | Table]:
        """Yield the tables, and the paragraphs that explain them."""
        name, _, first = self.curves[0]
        yield "This measures how well a model tells a sentence's true opening from others."
        yield from context_blocks([(curve.name, curve.found) for curve in self.curves], self.unit)
        if baselines := [_BASELINES[role] for _, role, _ in self.curves if role in _BASELINES]:
            yield " ".join(baselines)
        if differences := self.differences:
            yield (
                f"The next table gives each model's information minus that of {name}, on the same "
                "sentences. A * marks a clear difference, whose interval excludes 0."
            )
            rows = [
                [other, *(plus_minus(each, "+") + _star(each) for each in by_gap.values())]
                for other, by_gap in differences
            ]
            yield Table.of_numbers(["model", *(f"gap {gap}" for gap in first)], rows)


def _star(found: Information) -> str:
    return "" if found.interval[0] <= 0 <= found.interval[1] else " *"


def draw_context(figure: Figure | SubFigure, comparison: Comparison) -> None:
    """Draw the curves. One model's go beside its spectra, and several beside their differences."""
    models = comparison.models
    curves, *others = figure.subplots(1, 2 if len(models) == 1 else 3)
    shades = colours(len(models))
    for number, (name, role, found) in enumerate(comparison.curves):
        style = _STYLES.get(role) or {"color": shades[number]}
        _draw_information(curves, found, label=short(name), **style)
    # An untrained model can lie far below 0, and would flatten the rest.
    ends = [0, *(end for each in models for one in each.found.values() for end in one.interval)]
    span, (low, high) = max(ends) - min(ends), curves.get_ylim()
    curves.set_ylim(max(low, min(ends) - span / 2) if span else low, high)
    curves.set(title="Information, with its 95% interval", ylabel="information (nats)")
    lines = curves.get_lines()
    legend = curves.legend(lines, [line.get_label() for line in lines], fontsize="small")
    for text in legend.get_texts():
        text.set_parse_math(False)

    against_gap = [curves]
    if len(models) == 1:
        _draw_spectra(others[0], comparison)
    else:
        for colour, (_, by_gap) in zip(shades[1:], comparison.differences, strict=True):
            _draw_information(others[0], by_gap, color=colour)
        others[0].set(title="Less the first model, paired", ylabel="difference (nats)")
        against_gap.append(others[0])
        _draw_in_order(others[1], comparison)
    for axes in against_gap:
        axes.axhline(0, color="0.85", zorder=0)
        axes.set(xlabel=f"gap ({comparison.unit})", xticks=list(models[0].found))


def draw_curve(axes: Axes, by_gap: Mapping[int, Sequence[float]], **style: Any) -> None:
    """Draw an estimate at each gap, in a band. Each is given with the two ends of its interval."""
    gaps, (values, low, high) = list(by_gap), np.reshape(list(by_gap.values()), (-1, 3)).T
    axes.plot(gaps, values, **style)
    axes.vlines(gaps, low, high, color=style["color"], alpha=0.5)
    axes.fill_between(gaps, low, high, color=style["color"], alpha=0.1, linewidth=0)


def _draw_information(axes: Axes, by_gap: Mapping[int, Information], **style: Any) -> None:
    curve = {gap: (one.information, *one.interval) for gap, one in by_gap.items()}
    draw_curve(axes, curve, marker=".", **style)


def _draw_spectra(axes: Axes, comparison: Comparison) -> None:
    found = comparison.models[0].found
    for (gap, each), colour in zip(found.items(), colours(len(found), ordered=True), strict=True):
        places = np.arange(len(each.singular_values)) + 1
        axes.plot(places, each.singular_values, ".-", color=colour, label=f"gap {gap}")
    axes.set(title="Scaled spectrum at each gap", xlabel="index", ylabel="singular value")
    axes.set(yscale="log", ylim=(1e-4, 1.5))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(fontsize="small")


def _draw_in_order(axes: Axes, comparison: Comparison) -> None:
    models = comparison.models
    for gap, colour in zip(
        models[0].found, colours(len(models[0].found), ordered=True), strict=True
    ):
        values = [curve.found[gap].information for curve in models]
        axes.plot(values, "o-", color=colour, markersize=4, label=f"gap {gap}")
    names = [short(curve.name, _LONGEST_TICK) for curve in models]
    axes.set_xticks(range(len(models)), names, rotation=30, ha="right", parse_math=False)
    axes.set(title="The models in the order given", ylabel="information (nats)")
    axes.legend(fontsize="small")


def colours(count: int, *, ordered: bool = False) -> list[Any]:
    """Return distinct colours, or a scale of them for many things or for things in order."""
    if ordered or count > _COLOURS:
        return list(colormaps["viridis"](np.linspace(0, 0.85, count)))
    return [f"C{number}" for number in range(count)]


def short(name: str, limit: int = _LONGEST_NAME) -> str:
    """Return the end of a name, to fit a figure."""
    return printable(name if len(name) <= limit else "…" + name[1 - limit :])
