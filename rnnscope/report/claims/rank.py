"""A figure for each mathematical claim of the separation-rank paper, from its finding."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes

import seprank
from rnnscope.claims.claim import Finding

_PRINTED, _TRUE = "C3", "C0"


def _spectra(axes: Axes, finding: Finding) -> str:
    for components, values in finding.figures["spectra"].items():
        shown = np.maximum(values, np.finfo(float).eps ** 1.25)
        axes.semilogy(np.arange(len(values)) + 1, shown, ".-", label=f"K = {components}")
    axes.set(xlabel="index", ylabel="singular value")
    return "Random mixtures of K components, cut in the middle. The values near 10⁻¹⁷ are rounding."


def _fooling_set(axes: Axes, finding: Finding) -> str:
    counts = np.array(finding.figures["counts"])
    axes.imshow(counts, cmap="Blues", vmax=3 * counts.max())
    for (row, column), count in np.ndenumerate(counts):
        axes.text(
            column, row, f"{count}/{counts.sum()}" if count else "0", ha="center", va="center"
        )
    rows, columns = np.reshape(finding.figures["fooling_set"], (-1, 2)).T
    axes.scatter(columns, rows, s=900, facecolors="none", edgecolors=_PRINTED)
    axes.set(xlabel="right word", ylabel="left word", xticks=[], yticks=[])
    return "No component can cover two ringed entries without putting mass on a zero."


def _row_numbers(axes: Axes, finding: Finding) -> str:
    rows = finding.figures["rows"]
    words = ["1, 1", "1, 2", "2, 1", "2, 2"]
    axes.axhspan(0.5, len(words) + 0.5, color="0.92", label="the matrix's rows")
    axes.plot(words, rows["printed"], "x", color=_PRINTED, label="as printed")
    axes.plot(words, rows["repaired"], "o", color=_TRUE, fillstyle="none", label="repaired")
    axes.set(xlabel="the left words", ylabel="row")
    return "Two words on the left and three on the right, at m = 2."


def _profiles(axes: Axes, finding: Finding) -> str:
    labels = ["words 1 = 2 and 3 = 4", "words 2 = 3"]
    for ranks, label in zip(finding.figures["profiles"], labels, strict=True):
        axes.plot(np.arange(len(ranks)) + 1, ranks, "o-", label=label)
    axes.set(xlabel="words before the cut", ylabel="rank", xticks=[1, 2, 3], yticks=range(5))
    return "The rank at each cut of two distributions over four words, at m = 3."


def _against_upper_bound(reading: str | None = None) -> Callable[[Axes, Finding], str]:
    def draw(axes: Axes, finding: Finding) -> str:
        swept = finding.readings.get(reading or "", finding)
        upper, claimed = np.array(swept.figures["pairs"], dtype=float).T
        over = claimed > upper
        axes.loglog(upper[~over], claimed[~over], ".", color=_TRUE, label="possible")
        if over.any():
            axes.loglog(upper[over], claimed[over], "x", color=_PRINTED, label="impossible")
        _diagonal(axes, upper)
        if upper.max() < 10:
            axes.set(xscale="linear", yscale="linear")
        axes.set(xlabel="proved upper bound", ylabel="claimed lower bound")
        return "The architectures tried. No rank can lie above the line."

    return draw


def _exponents(axes: Axes, finding: Finding) -> str:
    counted = finding.figures["counted"]
    axes.loglog(counted, finding.figures["printed"], "x", color=_PRINTED, label="as printed")
    axes.loglog(counted, finding.figures["repaired"], ".", color=_TRUE, label="repaired")
    _diagonal(axes, np.array(counted))
    axes.set(xlabel="multisets, counted one by one", ylabel="F")
    return "Each k and L up to 6."


def _table_cells(axes: Axes, finding: Finding) -> str:
    cells = finding.figures["cells"]
    places = [cell["depth"] + 0.15 * (cell["width"] - 15.5) for cell in cells]
    for key, label, marker, colour in (
        ("printed", "Table 2", "x", _PRINTED),
        ("paper_bound", "Eq. 23", ".", _TRUE),
        ("upper_bound", "proved upper bound", "_", "black"),
    ):
        axes.semilogy(places, [cell[key] for cell in cells], marker, color=colour, label=label)
    axes.set(xlabel="depth L", ylabel="rank", xticks=[1, 2, 3, 4])
    return "At each depth, widths 14 to 17 from left to right. Both bounds are for an unlimited m."


def _growth_in_width(axes: Axes, finding: Finding) -> str:
    widths = range(1, 101)
    for depth in (1, 2, 3, 4):
        exponent = seprank.multiset(3, depth - 1)
        bounds = [float(seprank.multiset(width, exponent)) for width in widths]
        axes.loglog(widths, bounds, label=f"L = {depth}")
    axes.set(xlabel="width R", ylabel="Eq. 23, below its cap")
    return "At n = 6. The slope tends to the degree, which is 1 only for one layer."


def _growth_in_depth(axes: Axes, finding: Finding) -> str:
    usual = finding.readings["uncapped_usual_sizes"].figures
    deeper, wider = usual["deeper_log10"], usual["wider_log10"]
    depths = np.arange(len(deeper)) + 1
    axes.plot(depths, deeper, "o-", color=_TRUE, label="L layers")
    axes.plot(depths[1:], wider, "s--", color="C1", label="L − 1 wider layers, as many parameters")
    axes.set(xlabel="depth L", ylabel="log₁₀ of Eq. 23, uncapped", xticks=depths)
    return "What survives: at usual sizes, a layer buys more than its parameters do as width."


def _halting_depths(axes: Axes, finding: Finding) -> str:
    for name, label, shift, colour in (
        ("printed", "as printed", -0.2, _PRINTED),
        ("repaired", "Graves's rule", 0.2, _TRUE),
    ):
        runs = finding.figures[name]
        axes.bar(np.arange(len(runs)) + 1 + shift, runs, 0.4, color=colour, label=label)
    axes.set(xlabel="steps taken", ylabel="runs")
    return "Where each rule stops, on the same random probabilities."


def _diagonal(axes: Axes, values: np.ndarray) -> None:
    ends = [values.min(), values.max()]
    axes.plot(ends, ends, color="0.7", linewidth=1, zorder=0)


DRAWINGS: dict[str, Callable[[Axes, Finding], str]] = {
    "svd-factorisation": _spectra,
    "probabilistic-rank": _fooling_set,
    "matricization-index": _row_numbers,
    "equal-cut": _profiles,
    "single-layer": _against_upper_bound("as_printed"),
    "two-layers": _against_upper_bound(),
    "eq8-exponent": _exponents,
    "depth-bound": _against_upper_bound("vocabulary"),
    "depth-bound-square": _against_upper_bound(),
    "depth-bound-continuous": _against_upper_bound(),
    "table-2": _table_cells,
    "growth-in-width": _growth_in_width,
    "growth-in-depth": _growth_in_depth,
    "halting-rule": _halting_depths,
}
"""By claim. Each draws on the axes and returns the caption."""
