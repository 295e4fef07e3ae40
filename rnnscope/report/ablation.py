"""What far context is worth to some models: tables, a figure, a shaded text and a CSV file."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import LogFormatter, NullLocator, ScalarFormatter
from matplotlib.typing import ColorType

from rnnscope_core.results import Table
from seprank import ContextAblation
from seprank.measuring.gains import Gain, gap_records
from seprank.tensor.entries import Array

from .figures import short
from .page import Block, Section, Shaded
from .tables import csv_line

_PASSAGES, _LEAD = 6, 12
_FULL_SHADE = 3.0  # nats
_PANELS = 3
_PANEL = (4.2, 3.6)
_COLOURS = 10


@dataclass(frozen=True)
class Ablations:
    """Results on the same windows, each with its model's name as its subject.

    ``spelled(document)`` gives the text of each of a document's tokens or words, and ``rows`` its
    place in the data.
    """

    results: Sequence[ContextAblation]
    spelled: Callable[[int], Sequence[str]] | None = None
    rows: Sequence[int] = ()

    caption = (
        "The gain is what context beyond the gap is worth, with its 95% interval. The loss by "
        "position is that of some of the longest documents, with two standard errors over "
        "positions."
    )

    @property
    def differences(self) -> list[tuple[str, dict[int, Gain]]]:
        """Each later model's gain less the first's."""
        return [(found.subject, found.minus(self.results[0])) for found in self.results[1:]]

    @property
    def size(self) -> tuple[float, float]:
        """The width and height of the figure, in inches."""
        rows, columns = self._grid()
        return max(columns * _PANEL[0], 9), rows * _PANEL[1]

    def to_dict(self) -> dict[str, Any]:
        """Return the value of the report's key ``ablation``."""
        models = [{"name": found.subject, **found.to_dict()} for found in self.results]
        differences = [{"name": name, "gaps": gap_records(one)} for name, one in self.differences]
        return {"models": models, "differences": differences}

    def blocks(self) -> Iterator[Block]:
        """Yield each model's tables, and then the paired differences."""
        first, *others = self.results
        for found in self.results:
            tables = [one for one in found.tables() if found is first or isinstance(one, Table)]
            yield from [Section(found.subject, tables)] if others else tables
        if differences := self.differences:
            rows = [[gap, *(by_gap[gap] for _, by_gap in differences)] for gap in first]
            table = Table.of_numbers(["gap", *(name for name, _ in differences)], rows, left=())
            lead = f"Each model's gain less that of {first.subject}, on the same windows:"
            yield Section("Paired differences", [lead, table])

    def shaded(self) -> Iterator[Block]:
        """Yield some of the first model's targets at its reach, each shaded by its gain."""
        found = self.results[0]
        if not (self.spelled and found.reach):
            return
        at, passages = found[found.reach], []
        shown = np.unique(np.linspace(0, at.windows - 1, _PASSAGES).astype(int))
        for documents, places, gains in zip(
            *(one[shown] for one in (at.scored.document, at.scored.position, at.token_gains)),
            strict=True,
        ):
            pieces = self.spelled(documents[0])
            lead = "…" + "".join(pieces[max(places[0] - _LEAD, 0) : places[0]])
            targets = list(zip(pieces[places[0] : places[-1] + 1], gains, strict=False))
            passages.append(Shaded(lead, targets, _FULL_SHADE))
        caption = (
            f"These windows are spread evenly over the sample at a gap of {found.reach:,}. Green "
            f"marks what far context helps {found.subject} to predict, and red what it hinders. "
            f"Full colour is {_FULL_SHADE:.0f} nats. The grey text is not scored. tokens.csv has "
            "every target."
        )
        yield Section("Where the gain is", [caption, *passages])

    def csv(self) -> str:
        """Return every model's targets, with their text and their document's place in the data."""
        assert self.spelled
        lines = [csv_line(["model", "text", *self.results[0].token_table().headers])]
        for found in self.results:
            for gap, document, position, *figures in found.token_table().rows:
                text, place = self.spelled(document)[position], self.rows[document]  # type: ignore[arg-type, call-overload]
                rounded = (round(one, 4) for one in figures)  # type: ignore[call-overload]
                lines.append(csv_line([found.subject, text, gap, place, position, *rounded]))
        return "".join(lines)

    def draw(self, figure: Figure | SubFigure) -> None:
        """Draw the gains, the loss by position, any differences, and each model's layers."""
        panels = iter(figure.subplots(*self._grid(), squeeze=False).flat)
        gains, losses, first = next(panels), next(panels), self.results[0]
        shades, nats = colours(len(self.results)), f"nats a {first.unit.removesuffix('s')}"
        for found, colour in zip(self.results, shades, strict=True):
            draw_gains(gains, found, color=colour, label=short(found.subject))
            _draw_positions(losses, found.loss_by_position, colour)
        gains.set(title="Gain from context beyond the gap", ylabel=nats)
        if self.results[1:]:
            name_curves(gains)
        losses.set(title="Loss by position", xlabel=f"position ({first.unit})", ylabel=nats)
        against_gap = [gains]
        if differences := self.differences:
            against_gap.append(paired := next(panels))
            for (_, by_gap), colour in zip(differences, shades[1:], strict=True):
                draw_gains(paired, by_gap, color=colour)
            paired.set(title="Less the first model, paired", ylabel=nats)
        for found in self._by_layer():
            against_gap.append(layers := next(panels))
            _draw_layers(layers, found)
            layers.set_title(f"{short(found.subject, 24)}: layers swapped", parse_math=False)
            layers.set_ylabel(nats)
        for axes in against_gap:
            gap_axis(axes, list(first), first.unit)
        for unused in panels:
            unused.set_visible(False)

    def _by_layer(self) -> list[ContextAblation]:
        return [found for found in self.results if next(iter(found.values())).layers]

    def _grid(self) -> tuple[int, int]:
        count = 2 + bool(self.results[1:]) + len(self._by_layer())
        return math.ceil(count / _PANELS), 2 if count == 4 else min(count, _PANELS)


def draw_gains(axes: Axes, by_gap: Mapping[int, Gain], **style: Any) -> None:
    """Draw a curve with its 95% intervals. A gap with too little text is left out."""
    known = {gap: one for gap, one in by_gap.items() if math.isfinite(one.interval[0])}
    curve = {gap: (one.gain, *one.interval) for gap, one in known.items()}
    draw_curve(axes, curve, marker="o", markersize=3, **style)


def gap_axis(axes: Axes, gaps: Sequence[int], unit: str) -> None:
    """Put the gaps on a logarithmic axis."""
    axes.axhline(0, color="0.85", zorder=0)
    ticks = gaps[:: 1 + len(gaps) // 11]
    axes.set(xscale="log", xlabel=f"gap ({unit})", xlim=(gaps[0] / 1.3, gaps[-1] * 1.3))
    axes.set_xticks(ticks, map(str, ticks), fontsize="small")
    axes.xaxis.set_minor_locator(NullLocator())


def draw_curve(axes: Axes, by_gap: Mapping[int, Sequence[float]], **style: Any) -> None:
    """Draw an estimate at each gap, in a band. Each is given with the two ends of its interval."""
    gaps, (values, low, high) = list(by_gap), np.reshape(list(by_gap.values()), (-1, 3)).T
    axes.plot(gaps, values, **style)
    axes.vlines(gaps, low, high, color=style["color"], alpha=0.5)
    axes.fill_between(gaps, low, high, color=style["color"], alpha=0.1, linewidth=0)


def name_curves(axes: Axes) -> None:
    """Add a legend of every curve so far, in which the models' names stay plain text."""
    lines = axes.get_lines()
    legend = axes.legend(lines, [str(line.get_label()) for line in lines], fontsize="small")
    for text in legend.get_texts():
        text.set_parse_math(False)


def colours(count: int, *, ordered: bool = False) -> list[ColorType]:
    """Return distinct colours, or a scale of them for many things or for things in order."""
    if ordered or count > _COLOURS:
        return list(colormaps["viridis"](np.linspace(0, 0.85, count)))
    return [f"C{number}" for number in range(count)]


def _draw_positions(axes: Axes, losses: Array, colour: ColorType) -> None:
    """Draw means over stretches of positions, as single ones are noisy."""
    known = np.flatnonzero(np.isfinite(losses))
    edges = [2**power for power in range(4, 24) if 1.25 * 2**power < len(known)]
    parts = np.array_split(known, edges) if len(known) > 64 else np.array_split(known, 8)
    parts = [part for part in parts if len(part)]
    places, means = [part.mean() + 1 for part in parts], [losses[part].mean() for part in parts]
    errors = [2 * losses[part].std() / len(part) ** 0.5 for part in parts]
    axes.errorbar(places, means, errors, fmt="o-", markersize=3, color=colour)
    axes.set_xscale("log")
    axes.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=LogFormatter())


def _draw_layers(axes: Axes, found: ContextAblation) -> None:
    """Draw each layer alone as a solid line, and with all those above it as a dashed one."""
    layers = next(iter(found.values())).layers
    firsts = list(dict.fromkeys(layer.name.partition("–")[0] for layer in layers))
    shades = dict(zip(firsts, colours(len(firsts), ordered=True), strict=True))
    gaps = [gap for gap in found if math.isfinite(found[gap].interval[0])]
    for number, layer in enumerate(layers):
        style, colour = "-" if number < len(firsts) else "--", shades[layer.name.partition("–")[0]]
        gains = [found[gap].layers[number].gain for gap in gaps]
        axes.plot(gaps, gains, style, color=colour, label=layer.name)
    axes.legend(fontsize="x-small", ncols=2)
