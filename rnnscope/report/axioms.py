"""The probe's losses as figures: each test beside its controls, and against the dimension p."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from liegroup import AxiomReport, ProjectionReport
from rnnscope.text import READINGS

from . import geometry
from .figures import new_figure
from .page import Picture

_SMALLEST = 1e-4  # The solver stops here, so smaller losses are drawn at this one.
_CONTROLS = {
    "untrained": ("untrained twin", "s", "C1"),
    "limited": ("no longer than real words", "^", "C2"),
    "do_nothing": ("doing nothing", "x", "C3"),
    "true_group": ("a true group", "+", "C7"),
}
_PROJECTION = "Each test's loss against the dimension p, for a fitted projection and a random one"
CAPTIONS = {
    "losses": "Each test's mean loss with its 95% interval, and under it the controls' losses. "
    "A test holds to the left of the dotted line.",
    "projection-all-states": f"{_PROJECTION}, with one word for all states.",
    "projection-per-state": f"{_PROJECTION}, with a word for each state.",
    "norms": "The lengths of average word vectors.",
    "cosines": "Cosines between word vectors, in real sentences and in shuffled ones. "
    "A tangent is the step from one word to the next.",
    "distances": "Distances between word vectors, in real sentences and in shuffled ones.",
    "similarity": "How differently two words act, against their cosine and their distance. "
    "The table's correlation by angle is that by cosine, with the other sign.",
    "initial-state": "How quickly the state forgets where it started.",
}
"""By the figure's name."""


def pictures(part: str, found: Mapping[str, Any]) -> list[Picture]:
    """Draw one part of what `rnnscope axioms` found."""
    figures = {}
    if part == "axioms":
        figures["losses"] = draw_losses(found)
    elif part == "projection":
        for reading, report in found.items():
            figures[f"projection-{reading.replace('_', '-')}"] = draw_projection(report)
    elif part == "geometry":
        figures["norms"] = geometry.draw_norms(found["words"])
        figures["cosines"] = geometry.draw_cosines(found["words"])
        figures["distances"] = geometry.draw_distances(found["words"])
        figures["similarity"] = geometry.draw_similarity(found["actions"])
        figures["initial-state"] = geometry.draw_initial_state(found["initial_state"])
    return [Picture(figure, CAPTIONS[name], name) for name, figure in figures.items()]


def draw_losses(reports: Mapping[str, AxiomReport], tests: Sequence[str] = ()) -> Figure:
    """The loss of those tests, or of all, with its interval, in a panel for each reading."""
    tests = tests or list(next(iter(reports.values())))
    figure = new_figure(2 + 3.5 * len(reports), 1.6 + 0.4 * len(tests))
    panels = figure.subplots(1, len(reports), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (reading, report) in zip(panels, reports.items(), strict=True):
        rows, results = np.arange(len(tests)), [report[test] for test in tests]
        losses = _shown([result.loss for result in results])
        ends = _shown([result.interval for result in results]).T
        axes.errorbar(losses, rows, xerr=abs(ends - losses), fmt="o", label="the model")
        for name, (label, marker, colour) in _CONTROLS.items():
            found = [result.controls.get(name) for result in results]
            if any(found):
                values = _shown([one.loss if one else np.nan for one in found])
                axes.plot(values, rows + 0.25, marker, color=colour, fillstyle="none", label=label)
        axes.axvline(report.threshold, color="black", linestyle=":", label="threshold")
        axes.set(
            xscale="log", xlabel="loss", title=READINGS[reading], ylim=(len(tests) - 0.4, -0.5)
        )
        axes.set_yticks(rows, [test.replace("_", " ") for test in tests])
        axes.xaxis.set_major_formatter(FuncFormatter(_per_cent))
    _legend_below(figure, panels[0])
    return figure


def draw_projection(report: ProjectionReport) -> Figure:
    """Each test's loss against p, for the fitted P and a random one, as in Figures 5 to 12."""
    tests = list(report.unprojected)
    columns = min(4, len(tests))
    rows = -(-len(tests) // columns)
    figure = new_figure(max(6, 2.6 * columns), 0.8 + 2.3 * rows)
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    for axes, test in zip(panels, tests, strict=False):
        found = [report[dimension][test] for dimension in report.dimensions]
        axes.plot(report.dimensions, _shown([one.loss for one in found]), "o-", label="fitted P")
        axes.fill_between(report.dimensions, *_shown([one.interval for one in found]).T, alpha=0.2)
        random = _shown([one.random_loss for one in found])
        axes.plot(report.dimensions, random, "s--", fillstyle="none", label="random P")
        axes.axhline(max(report.unprojected[test], _SMALLEST), color="C2", label="no P")
        axes.axhline(report.threshold, color="black", linestyle=":", label="threshold")
        axes.set(yscale="log", xlabel="p", title=test.replace("_", " "))
        axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
        axes.yaxis.set_major_formatter(FuncFormatter(_per_cent))
    for axes in panels[len(tests) :]:
        axes.remove()
    figure.supylabel(f"loss with {READINGS[report.reading]}")
    _legend_below(figure, panels[0])
    return figure


def _shown(losses: list) -> np.ndarray:
    values = np.array(losses, dtype=float)
    return np.where(np.isfinite(values), np.maximum(values, _SMALLEST), np.nan)


def _per_cent(value: float, position: object) -> str:
    return f"{'≤' if np.isclose(value, _SMALLEST) else ''}{100 * value:g}%"


def _legend_below(figure: Figure, axes: Axes) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
