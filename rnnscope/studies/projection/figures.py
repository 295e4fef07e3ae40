"""Loss against the latent dimension for several networks, as in the Lie paper's Figures 5 to 12."""

from collections.abc import Iterator

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from rnnscope.report.figures import new_figure
from rnnscope.text import READINGS

from ..gru_grid.strata import THRESHOLD, TOLERANCE
from .plan import NAME, TESTS
from .summary import Projections

_STYLES = {"free": ("C3", "o-"), "orthonormal": ("C0", "s-"), "random": ("C7", "x--")}


def figures(found: Projections) -> Iterator[tuple[str, Figure]]:
    """Draw the curves under each reading."""
    for reading in READINGS:
        yield f"{NAME}-{reading.replace('_', '-')}", draw_curves(found, reading)


def draw_curves(found: Projections, reading: str) -> Figure:
    """Draw a row for each network and a column for each test. A band spans the repeats."""
    figure = new_figure(1 + 2 * len(TESTS), 1.2 + 1.8 * len(found.networks))
    panels = figure.subplots(
        len(found.networks), len(TESTS), sharex=True, sharey=True, squeeze=False
    )
    for row, network in zip(panels, found.networks, strict=True):
        for axes, test in zip(row, TESTS, strict=True):
            for kind, (colour, style) in _STYLES.items():
                curve = network.scans[reading, kind].curves[test]
                losses = curve.losses.clip(min=TOLERANCE)
                axes.plot(curve.dimensions, curve.mean, style, c=colour, ms=4, label=f"{kind} P")
                band = (losses.min(1), losses.max(1))
                axes.fill_between(curve.dimensions, *band, color=colour, alpha=0.2, linewidth=0)
            axes.axhline(max(network.unprojected[reading, test], TOLERANCE), c="C2", label="no P")
            axes.axhline(THRESHOLD, color="black", linestyle=":", label="threshold")
        row[0].set_ylabel(f"{network.name}\n{network.accuracy:.1%} accurate")
    for top, bottom, test in zip(panels[0], panels[-1], TESTS, strict=True):
        top.set_title(test.replace("_", " "), fontsize="medium")
        bottom.set_xlabel("p")
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:g}%"))
    axes.yaxis.set_minor_locator(NullLocator())  # So many panels draw minor ticks slowly.
    title = f"loss with {READINGS[reading]}; a band spans the repeats; the axis stops at 0.01%"
    handles = axes.get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower center", ncols=5, title=title)
    return figure
