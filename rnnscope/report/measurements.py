"""The report and the figures of measured context and separation ranks."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator

from rnnscope.errors import UserError
from rnnscope.text import SEPARATION_RANK, UNTRAINED_CONTROL
from rnnscope_core.results import Table, plain, printable
from seprank import ContextAblation, ContextUse, Measurement
from seprank.measuring.context import Information, context_blocks, plus_minus
from seprank.measuring.gains import gap_records
from seprank.measuring.measurement import rank_blocks

from .ablation import Ablations, colours, draw_curve, name_curves
from .figures import name_models, new_figure, short
from .page import Block, CommandResult, Picture, Section

__all__ = ["context_figure", "measurement_figure", "write_measurements"]

_CAUTION = (
    "The effective rank is no measure of context used: it grows with the sample, and with sharper "
    "logits whether or not they are right."
)
_ROW = (12, 3.8)
_BASELINES = {
    "n-gram": "The trigram is a baseline that sees only the last two tokens.",
    "untrained": UNTRAINED_CONTROL,
}
_STYLES: dict[str, dict[str, object]] = {
    "n-gram": {"color": "black", "linestyle": "--"},
    "untrained": {"color": "0.55", "linestyle": ":"},
}
_CURVES = "Left: the information that each model carries across a gap."
_ONE_MODEL = (
    f"{_CURVES} Right: the singular values of the model's scores. If only the first is large, the "
    "prefix hardly changes the predictions."
)
_SEVERAL_MODELS = (
    f"{_CURVES} Middle: each model's information minus the first model's. Right: the same values "
    "as on the left, with a line for each gap."
)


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

    size = _ROW

    @property
    def caption(self) -> str:
        return _SEVERAL_MODELS if self.models[1:] else _ONE_MODEL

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
        curves = [{"name": name, "role": role, **one.to_dict()} for name, role, one in self.curves]
        differences = [
            {"name": name, "less": self.curves[0].name, "gaps": gap_records(by_gap)}
            for name, by_gap in self.differences
        ]
        notes = list(self.notes)
        return {"unit": self.unit, "curves": curves, "differences": differences, "notes": notes}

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

    def draw(self, figure: Figure | SubFigure) -> None:
        """Draw the curves, beside one model's spectra or several models' differences."""
        models = self.models
        curves, *others = figure.subplots(1, 2 if len(models) == 1 else 3)
        shades = colours(len(models))
        for number, (name, role, found) in enumerate(self.curves):
            style = _STYLES.get(role) or {"color": shades[number]}
            _draw_information(curves, found, label=short(name), **style)
        # An untrained model can lie far below 0, and would flatten the rest.
        ends = [0, *(end for each in models for one in each.found.values() for end in one.interval)]
        span, (low, high) = max(ends) - min(ends), curves.get_ylim()
        curves.set_ylim(max(low, min(ends) - span / 2) if span else low, high)
        curves.set(title="Information, with its 95% interval", ylabel="information (nats)")
        name_curves(curves)

        against_gap = [curves]
        if len(models) == 1:
            _draw_spectra(others[0], models[0].found)
        else:
            for colour, (_, by_gap) in zip(shades[1:], self.differences, strict=True):
                _draw_information(others[0], by_gap, color=colour)
            others[0].set(title="Less the first model, paired", ylabel="difference (nats)")
            against_gap.append(others[0])
            _draw_in_order(others[1], models)
        for axes in against_gap:
            axes.axhline(0, color="0.85", zorder=0)
            axes.set(xlabel=f"gap ({self.unit})", xticks=list(models[0].found))


def _star(found: Information) -> str:
    return "" if found.interval[0] <= 0 <= found.interval[1] else " *"


def _draw_information(axes: Axes, by_gap: Mapping[int, Information], **style: Any) -> None:
    curve = {gap: (one.information, *one.interval) for gap, one in by_gap.items()}
    draw_curve(axes, curve, marker=".", **style)


def _draw_spectra(axes: Axes, found: ContextUse) -> None:
    for (gap, each), colour in zip(found.items(), colours(len(found), ordered=True), strict=True):
        places = np.arange(len(each.singular_values)) + 1
        axes.plot(places, each.singular_values, ".-", color=colour, label=f"gap {gap}")
    axes.set(title="Scaled spectrum at each gap", xlabel="index", ylabel="singular value")
    axes.set(yscale="log", ylim=(1e-4, 1.5))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(fontsize="small")


def _draw_in_order(axes: Axes, models: Sequence[Curve]) -> None:
    gaps = list(models[0].found)
    for gap, colour in zip(gaps, colours(len(gaps), ordered=True), strict=True):
        values = [curve.found[gap].information for curve in models]
        axes.plot(values, "o-", color=colour, markersize=4, label=f"gap {gap}")
    name_models(axes, (curve.name for curve in models))
    axes.set(title="The models in the order given", ylabel="information (nats)")
    axes.legend(fontsize="small")


@dataclass(frozen=True)
class Ranks:
    """One model's measurement at each cut. ``about`` says what was measured, and on what."""

    found: Sequence[Measurement]
    about: Mapping[str, Any]

    size = _ROW
    caption = (
        "Left: the singular values at each cut. Middle: the effective rank at each cut. Right: how "
        "both ranks grow with the sample."
    )

    @property
    def name(self) -> str:
        return self.about.get("subject") or self.about.get("model") or "the model"

    def to_dict(self) -> dict[str, Any]:
        if not self.found:
            return dict(self.about)
        first = self.found[0]
        sample = {"kind": first.kind, "size": len(first.scores), "length": first.length}
        return {**self.about, **sample, "cuts": [each.to_dict() for each in self.found]}

    def draw(self, figure: Figure | SubFigure) -> None:
        spectra, by_cut, by_size = figure.subplots(1, 3)
        for number, found in enumerate(self.found):
            colour = f"C{number % 10}"
            # Past the limit the values are zero for any model, and would look like a gap here.
            values = found.singular_values[: found.limit]
            values, label = values[values > 0], f"cut {found.cut}"
            spectra.plot(np.arange(len(values)) + 1, values, ".-", color=colour, label=label)
            spectra.axhline(found.noise_floor or np.finfo(float).eps, color=colour, linestyle=":")

            low, high = found.interval or (found.effective_rank,) * 2
            by_cut.vlines(found.cut, low, high, color=colour)
            by_cut.plot(found.cut, found.effective_rank, "o", color=colour)

            sizes = [part.prefixes for part in found.growth]
            by_size.plot(sizes, [part.rank for part in found.growth], "--", color=colour)
            by_size.plot(sizes, [part.effective_rank for part in found.growth], "o-", color=colour)

        spectra.set(title="Scaled spectrum (dotted: noise floor)", xlabel="index", yscale="log")
        spectra.set_ylabel("singular value")
        spectra.legend(fontsize="small", ncols=1 + len(self.found) // 8)
        by_cut.set(title="Effective rank, with its 95% interval", xlabel="tokens before the cut")
        by_cut.set(xlim=(0, self.found[0].length), ylim=(0, by_cut.get_ylim()[1] * 1.05))
        by_size.plot([], [], "k--", label="rank above the floor")
        by_size.plot([], [], "ko-", label="effective rank")
        by_size.axline((0, 0), slope=1, color="0.85", linewidth=4, zorder=0, label="sample size")
        by_size.set(title="Growth with the sample", xlabel="prefixes", xlim=0, ylim=0)
        by_size.legend(fontsize="small")
        for axes in (spectra, by_cut, by_size):
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))


Part = Ablations | Comparison | Ranks
"""A part of the report. It draws itself at its ``size`` in inches, and has a ``caption``."""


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
            notes += _named([(found.subject, found.notes) for found in self.ablation.results])
        if self.context:
            notes += self.context.notes
            notes += _named([(curve.name, curve.found.notes) for curve in self.context.models])
        warnings = []
        for one in self._ranks:
            on_cuts = (f"cut {each.cut}: {note}" for each in one.found for note in each.notes)
            warnings.append((one.about.get("model", ""), [*one.about.get("notes", ()), *on_cuts]))
        return list(dict.fromkeys(notes + _named(warnings)))

    def to_dict(self) -> dict[str, Any]:
        """Return what ``report.json`` holds. The first model's fields stand at the top."""
        first, *others = plain(list(self._ranks))
        return super().to_dict() | {"other_models": others} | first

    def _documents(self, blocks: list[Block]) -> dict[str, str]:
        """Add an ablation's targets to the report's files."""
        targets = {"tokens.csv": self.ablation.csv()} if self.ablation else {}
        return super()._documents(blocks) | targets

    def _page(self) -> Iterator[Block]:
        first, *others = self._ranks
        if self.ablation:
            yield from (found.verdict for found in self.ablation.results)
        if first.found:
            yield " ".join(self._answer())
        if self._heading:
            yield self._heading
        if self.ablation:
            yield partial(_picture, self.ablation, name="context")
            yield from (*self.ablation.blocks(), self.ablation.shaded)
        if self.context:
            blocks: list[Block] = [*self.context.tables(), partial(_picture, self.context)]
            yield Section("Contrastive information", blocks)
        if first.found:
            tables = _compared(self._ranks) if others else _in_full(first)
            blocks = [*_opening(first.found[0]), *tables, _CAUTION]
            blocks += [partial(_picture, one, self._title(one)) for one in self._ranks]
            yield Section("Separation rank", blocks)

    def _answer(self) -> Iterator[str]:
        """Give the first model's information across the widest gap, and its highest rank."""
        if self.context:
            name, _, found = self.context.curves[0]
            gap, unit = max(found), self.context.unit
            yield (
                f"Across a gap of {gap} {unit.removesuffix('s' * (gap == 1))}, the contrastive "
                f"information of {name} is {plus_minus(found[gap])} nats."
            )
        first, *others = self._ranks
        best = max(first.found, key=lambda each: each.rank)
        yield f"At cut {best.cut}, the separation rank of {first.name} is at least {best.rank}."
        if others:
            yield f"The tables compare all {len(self._ranks)} models."

    def _title(self, part: Part) -> str:
        return part.about["model"] if isinstance(part, Ranks) and self._ranks[1:] else ""

    def figure(self, title: str) -> Figure:
        """Draw the context used, and below it the ranks of each model that it does not compare."""
        compared = [curve.name for curve in self.context.models] if self.context else []
        ranks = [
            each
            for each in self._ranks
            if each.found and (len(compared) < 2 or each.about["model"] not in compared)
        ]
        parts = [part for part in (self.ablation, self.context, *ranks) if part]
        figure = _figure(parts, title)
        for row, part in zip(figure.subfigs, parts, strict=False):
            _entitle(row, self._title(part))
        return figure


def _figure(parts: Sequence[Part], title: str) -> Figure:
    """Draw the parts one below the other."""
    widths, heights = zip(*(part.size for part in parts), strict=True)
    figure = new_figure(max(widths), sum(heights))
    if len(parts) > 1:
        figure.subfigures(len(parts), height_ratios=heights)
    rows: list[Figure | SubFigure] = [*figure.subfigs] or [figure]
    for row, part in zip(rows, parts, strict=True):
        part.draw(row)
    _entitle(figure, title)
    return figure


def _picture(part: Part, title: str = "", name: str = "") -> list[Picture]:
    return [Picture(_figure([part], title), part.caption, name)]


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
    gains = [replace(one, subject=name) for name, one in named if isinstance(one, ContextAblation)]
    curves = [Curve(name, "model", found) for name, found in named if isinstance(found, ContextUse)]
    if not named or len(named) not in (len(gains), len(curves)):
        raise UserError("results must map names to what ablate_context or context_use returned")
    return _figure([Ablations(gains) if gains else Comparison(curves)], title)


def measurement_figure(
    measurements: Measurement | Sequence[Measurement], *, title: str = ""
) -> Figure:
    """Draw one model's spectra, and its rank and effective rank against cut and sample size."""
    return _figure([Ranks(_listed(measurements), {})], title)


def _entitle(figure: Figure | SubFigure, title: str) -> None:
    if title:
        figure.suptitle(printable(title), parse_math=False)


def _listed(measurements: Measurement | Sequence[Measurement]) -> list[Measurement]:
    found = list(measurements) if isinstance(measurements, Sequence) else [measurements]
    if not found or not all(isinstance(each, Measurement) for each in found):
        raise UserError("measurements must be what seprank.measure or measure_cuts returned")
    if len({(each.kind, each.length, each.scores.shape) for each in found}) > 1:
        raise UserError("measurements must share their kind, their length and the sample's size")
    return found
