"""The figure and the page of measured context and separation ranks."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator

from rnnscope.errors import UserError
from rnnscope.files import write_atomically
from rnnscope_core.results import printable, strict_json
from seprank import ContextUse, Measurement

from .context.figure import draw_context
from .context.text import Comparison, Curve
from .figures import new_figure
from .measurement_text import Ranks, Report
from .page import Block, Command, Picture, Section, as_notes, write_page

__all__ = ["context_figure", "measurement_figure", "write_measurements"]

_ROW = (12, 3.8)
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
    write_report(folder, Report([Ranks(_listed(measurements), about or {})]), title, command)


def write_report(folder: str | os.PathLike[str], report: Report, title: str, command: str) -> None:
    """Write ``report.html`` and ``report.json``."""
    folder = Path(folder).expanduser()
    write_atomically(folder / "report.json", strict_json(report.document()) + "\n")
    page: list[Block] = [title] if title else []
    if report.context:
        figure = new_figure(*_ROW)
        draw_context(figure, report.context)
        picture = Picture(figure, _SEVERAL_MODELS if report.context.models[1:] else _ONE_MODEL)
        page.append(Section("Context used", [*report.context.tables(), picture]))
    ranks: list[Block] = [*report.rank_tables()]
    for found, about in report.ranks:
        name = about["model"] if len(report.ranks) > 1 else ""
        ranks.append(Picture(measurement_figure(found, title=name), _CAPTION))
    page.append(Section("Separation rank", ranks))
    page += [Section("Notes", notes)] if (notes := as_notes(report.remarks())) else []
    page += [Section("To repeat this run", [Command(command)])] if command else []
    heading = (
        "Context used, and the measured rank" if report.context else "The measured separation rank"
    )
    write_page(folder / "report.html", heading, page)


def report_figure(report: Report, title: str) -> Figure:
    """Draw the context used, and below it the ranks of each model that it does not compare."""
    compared = [curve.name for curve in report.context.models] if report.context else []
    ranks = [
        each for each in report.ranks if len(compared) < 2 or each.about["model"] not in compared
    ]
    count = len(ranks) + bool(compared)
    figure = new_figure(_ROW[0], _ROW[1] * count)
    rows = list(figure.subfigures(count, squeeze=False).flat)
    if report.context:
        draw_context(rows.pop(0), report.context)
    for row, (found, about) in zip(rows, ranks, strict=True):
        _draw_ranks(row, found)
        if len(report.ranks) > 1:
            _entitle(row, about["model"])
    _entitle(figure, title)
    return figure


def context_figure(results: Mapping[str, ContextUse], *, title: str = "") -> Figure:
    """Draw results of `seprank.context_use`, by name. Several must share their sample."""
    named = list(results.items()) if isinstance(results, Mapping) else []
    if not named or not all(isinstance(found, ContextUse) for _, found in named):
        raise UserError("results must map names to what seprank.context_use returned")
    figure = new_figure(*_ROW)
    draw_context(figure, Comparison([Curve(str(name), "model", found) for name, found in named]))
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
