"""Figures of measured separation ranks."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from seprank import Measurement

from .figures import new_figure

CAPTION = "The spectrum at each cut, and the effective rank against the cut and the sample's size."


def measurement_figure(measurements: Sequence[Measurement], *, title: str = "") -> Figure:
    """Draw one model's spectra, and its rank and effective rank against cut and sample size."""
    figure = new_figure(12, 3.8)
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
    if title:
        figure.suptitle(title, parse_math=False)
    return figure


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
