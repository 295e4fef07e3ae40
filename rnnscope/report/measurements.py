"""The report and the figures of measured context and separation ranks."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator

from rnnscope.errors import UserError
from rnnscope.files import write_atomically
from rnnscope.text import SEPARATION_RANK
from rnnscope_core.results import Table, plain, printable
from seprank import ContextAblation, ContextUse, Measurement
from seprank.measuring.context import plus_minus
from seprank.measuring.measurement import rank_blocks

from .ablation import Ablations
from .context import Comparison, Curve, draw_context
from .figures import new_figure
from .page import Block, CommandResult, Picture, Section

__all__ = ["context_figure", "measurement_figure", "write_measurements"]

_CAUTION = (
    "The effective rank is no measure of context used: it grows with the sample, and with sharper "
    "logits whether or not they are right."
)
_ROW = (12, 3.8)
_ABLATION = (
    "The gain is what context beyond the gap is worth, with its 95% interval. The loss by position "
    "is that of some of the longest documents, with two standard errors over positions."
)
_CURVES = "Left: the information that each model carries across a gap."
_ONE_MODEL = (
    f"{_CURVES} Right: the singular values of the model's scores. If only the first is large, the "
    "prefix hardly changes the predictions."
)
_SEVERAL_MODELS = (
    f"{_CURVES} Middle: each model's information minus the first model's. Right: the same values "
    "as on the left, with a line for each gap."
)
_CAPTION = (
    "Left: the singular values at each cut. Middle: the effective rank at each cut. Right: how "
    "both ranks grow with the sample."
)


class Ranks(NamedTuple):
    """One model's measurement at each cut. ``about`` says what was measured, and on what."""

    found: Sequence[Measurement]
    about: Mapping[str, Any]

    @property
    def name(self) -> str:
        return self.about.get("subject") or self.about.get("model") or "the model"

    def to_dict(self) -> dict[str, Any]:
        if not self.found:
            return dict(self.about)
        first = self.found[0]
        sample = {"kind": first.kind, "size": len(first.scores), "length": first.length}
        return {**self.about, **sample, "cuts": [each.to_dict() for each in self.found]}


@dataclass(frozen=True)
class MeasuredModels(CommandResult):
    """The context that models use, and their ranks. ``context_notes`` say why any has none."""

    format = "rnnscope.measure"
    title = "The context that a model uses"

    _ranks: Sequence[Ranks]
    _heading: str = ""
    context: Comparison | None = None
    context_notes: Sequence[str] = ()
    ablation: Ablations | None = None

    @property
    def notes(self) -> list[str]:  # type: ignore[override]
        """Whatever casts doubt on the curves, the data or a cut."""
        notes = list(self.context_notes)
        if self.ablation:
            notes += _named([(name, found.notes) for name, found in self.ablation.named])
        if self.context:
            notes += self.context.notes
            notes += _named([(curve.name, curve.found.notes) for curve in self.context.models])
        doubts = []
        for found, about in self._ranks:
            on_cuts = (f"cut {each.cut}: {note}" for each in found for note in each.notes)
            doubts.append((about.get("model", ""), [*about.get("notes", ()), *on_cuts]))
        return list(dict.fromkeys(notes + _named(doubts)))

    def to_dict(self) -> dict[str, Any]:
        """Return what ``report.json`` holds. The first model's fields stand at the top."""
        first, *others = plain(list(self._ranks))
        return super().to_dict() | {"other_models": others} | first

    def save(
        self, folder: Path, command: str, figure_format: str = "png", *, text: bool = True
    ) -> None:
        """Write the report, and an ablation's targets as ``tokens.csv``."""
        super().save(folder, command, figure_format, text=text)
        if self.ablation:
            write_atomically(folder / "tokens.csv", self.ablation.csv())

    def _page(self) -> Iterator[Block]:
        first, *others = self._ranks
        if self.ablation:
            yield from (found.verdict for _, found in self.ablation.named)
        if first.found:
            yield " ".join(self._answer())
        if self._heading:
            yield self._heading
        if self.ablation:
            yield from (self._ablation_pictures, *self.ablation.blocks(), self.ablation.shaded)
        if self.context:
            blocks: list[Block] = [*self.context.tables(), self._context_pictures]
            yield Section("Contrastive information", blocks)
        if first.found:
            tables = _compared(self._ranks) if others else _in_full(first)
            blocks = [*_opening(first.found[0]), *tables, _CAUTION, self._rank_pictures]
            yield Section("Separation rank", blocks)

    def _answer(self) -> Iterator[str]:
        """Give the first model's information across the widest gap, and its highest rank."""
        if self.context:
            name, _, found = self.context.curves[0]
            yield (
                f"Across a gap of {max(found)} {self.context.unit}, the contrastive information of "
                f"{name} is {plus_minus(found[max(found)])} nats."
            )
        first, *others = self._ranks
        best = max(first.found, key=lambda each: each.rank)
        yield f"At cut {best.cut}, the separation rank of {first.name} is at least {best.rank}."
        if others:
            yield f"The tables compare all {len(self._ranks)} models."

    def _ablation_pictures(self) -> Iterator[Picture]:
        if self.ablation:
            self.ablation.draw(figure := new_figure(*self.ablation.size))
            yield Picture(figure, _ABLATION, "context")

    def _context_pictures(self) -> Iterator[Picture]:
        if self.context:
            draw_context(figure := new_figure(*_ROW), self.context)
            yield Picture(figure, _SEVERAL_MODELS if self.context.models[1:] else _ONE_MODEL)

    def _rank_pictures(self) -> Iterator[Picture]:
        for found, about in self._ranks:
            title = about["model"] if len(self._ranks) > 1 else ""
            yield Picture(measurement_figure(found, title=title), _CAPTION)

    def figure(self, title: str) -> Figure:
        """Draw the context used, and below it the ranks of each model that it does not compare."""
        compared = [curve.name for curve in self.context.models] if self.context else []
        ranks = [
            each
            for each in self._ranks
            if each.found and (len(compared) < 2 or each.about["model"] not in compared)
        ]
        sizes = [self.ablation.size] if self.ablation else []
        widths, heights = zip(*sizes, *[_ROW] * (len(ranks) + bool(compared)), strict=True)
        figure = new_figure(max(widths), sum(heights))
        rows = list(figure.subfigures(len(heights), squeeze=False, height_ratios=heights).flat)
        if self.ablation:
            self.ablation.draw(rows.pop(0))
        if self.context:
            draw_context(rows.pop(0), self.context)
        for row, (found, about) in zip(rows, ranks, strict=True):
            _draw_ranks(row, found)
            if len(self._ranks) > 1:
                _entitle(row, about["model"])
        _entitle(figure, title)
        return figure


def _named(notes: Sequence[tuple[str, Sequence[str]]]) -> list[str]:
    """Give a note once if it holds for every model, and else under its model's name."""
    named = (
        note if all(note in others for _, others in notes) else f"{name}: {note}"
        for name, own in notes
        for note in own
    )
    return list(dict.fromkeys(named))


def _compared(models: Sequence[Ranks]) -> Iterator[str | Table]:
    yield "Effective rank, with the rank in brackets:"
    rows = [
        [one.name, *(f"{each.effective_rank:.2f} ({each.rank})" for each in one.found)]
        for one in models
    ]
    yield Table.of_numbers(["model", *(f"cut {each.cut}" for each in models[0].found)], rows)


def _in_full(model: Ranks) -> Iterator[str | Table]:
    found = model.found
    yield from rank_blocks(found)
    yield "Effective rank on smaller parts of the sample, with the rank in brackets:"
    headers = ["cut", *(f"{part.prefixes} × {part.suffixes}" for part in found[0].growth)]
    rows = [
        [each.cut, *(f"{part.effective_rank:.2f} ({part.rank:.4g})" for part in each.growth)]
        for each in found
    ]
    yield Table(headers, rows, right=headers)


def _opening(found: Measurement) -> Iterator[str]:
    """Say what the separation rank is, and how it was measured."""
    matrix = "scaled probabilities" if found.kind == "probability" else "centred logits"
    height, width = found.scores.shape
    yield SEPARATION_RANK
    yield (
        f"To measure it, the model scores each of {height} prefixes with each of {width} suffixes, "
        f"{found.length} tokens in all. The cut is the prefix's length. The rank of this matrix of "
        f"{matrix} is a lower bound on the separation rank. It counts the singular values above "
        "the noise floor, which is what rounding could cause. The effective rank counts them by "
        "their size, so that faint ones add little."
    )


def write_measurements(
    folder: str | os.PathLike[str],
    measurements: Measurement | Sequence[Measurement],
    *,
    title: str = "",
    about: Mapping[str, Any] | None = None,
    command: str = "",
) -> None:
    """Write ``report.html`` and ``report.json`` for one model's cuts, as ``rnnscope measure`` does.

    ``about`` adds fields to the JSON, and the page shows its ``"notes"``. ``command`` is shown as
    the way to repeat the run.
    """
    report = MeasuredModels([Ranks(_listed(measurements), about or {})], title)
    report.save(Path(folder).expanduser(), command, text=False)


def context_figure(
    results: Mapping[str, ContextAblation] | Mapping[str, ContextUse], *, title: str = ""
) -> Figure:
    """Draw results of `seprank.ablate_context`, or of `seprank.context_use`, by name.

    Several must share their documents and options.
    """
    named = [(str(name), results[name]) for name in results] if isinstance(results, Mapping) else []
    gains = [(name, found) for name, found in named if isinstance(found, ContextAblation)]
    curves = [Curve(name, "model", found) for name, found in named if isinstance(found, ContextUse)]
    if not named or len(named) not in (len(gains), len(curves)):
        raise UserError("results must map names to what ablate_context or context_use returned")
    if gains:
        Ablations(gains).draw(figure := new_figure(*Ablations(gains).size))
    else:
        draw_context(figure := new_figure(*_ROW), Comparison(curves))
    _entitle(figure, title)
    return figure


def measurement_figure(
    measurements: Measurement | Sequence[Measurement], *, title: str = ""
) -> Figure:
    """Draw one model's spectra, and its rank and effective rank against cut and sample size."""
    figure = new_figure(*_ROW)
    _draw_ranks(figure, _listed(measurements))
    _entitle(figure, title)
    return figure


def _entitle(figure: Figure | SubFigure, title: str) -> None:
    if title:
        figure.suptitle(printable(title), parse_math=False)


def _draw_ranks(figure: Figure | SubFigure, measurements: Sequence[Measurement]) -> None:
    spectra, by_cut, by_size = figure.subplots(1, 3)
    for number, found in enumerate(measurements):
        colour = f"C{number % 10}"
        _draw_spectrum(spectra, found, colour)
        _draw_growth(by_size, found, colour)
        low, high = found.interval or (found.effective_rank,) * 2
        by_cut.vlines(found.cut, low, high, color=colour)
        by_cut.plot(found.cut, found.effective_rank, "o", color=colour)

    spectra.set(title="Scaled spectrum (dotted: noise floor)", xlabel="index", yscale="log")
    spectra.set_ylabel("singular value")
    spectra.legend(fontsize="small", ncols=1 + len(measurements) // 8)
    by_cut.set(title="Effective rank, with its 95% interval", xlabel="tokens before the cut")
    by_cut.set(xlim=(0, measurements[0].length), ylim=(0, by_cut.get_ylim()[1] * 1.05))
    by_size.plot([], [], "k--", label="rank above the floor")
    by_size.plot([], [], "ko-", label="effective rank")
    by_size.axline((0, 0), slope=1, color="0.85", linewidth=4, zorder=0, label="sample size")
    by_size.set(title="Growth with the sample", xlabel="prefixes", xlim=0, ylim=0)
    by_size.legend(fontsize="small")
    for axes in (spectra, by_cut, by_size):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _listed(measurements: Measurement | Sequence[Measurement]) -> list[Measurement]:
    found = list(measurements) if isinstance(measurements, Sequence) else [measurements]
    if not found or not all(isinstance(each, Measurement) for each in found):
        raise UserError("measurements must be what seprank.measure or measure_cuts returned")
    if len({(each.kind, each.length, each.scores.shape) for each in found}) > 1:
        raise UserError("measurements must share their kind, their length and the sample's size")
    return found


def _draw_spectrum(axes: Axes, found: Measurement, colour: str) -> None:
    # Past the limit the values are zero for any model, and would look like a gap in this one.
    values = found.singular_values[: found.limit]
    values = values[values > 0]
    axes.plot(np.arange(len(values)) + 1, values, ".-", color=colour, label=f"cut {found.cut}")
    axes.axhline(found.noise_floor or np.finfo(float).eps, color=colour, linestyle=":")


def _draw_growth(axes: Axes, found: Measurement, colour: str) -> None:
    sizes = [part.prefixes for part in found.growth]
    axes.plot(sizes, [part.rank for part in found.growth], "--", color=colour)
    axes.plot(sizes, [part.effective_rank for part in found.growth], "o-", color=colour)
