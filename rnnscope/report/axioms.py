"""The figures of `rnnscope axioms`: the tests' losses, and the words' geometry.

Their numbers are those of Cantrell (2018).
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from rnnscope.text import READINGS

from .figures import new_figure, subplots
from .page import Picture

if TYPE_CHECKING:
    from liegroup import AxiomReport, ProjectionReport
    from liegroup.geometry.effects import ActionSimilarity, InitialStateEffect
    from liegroup.geometry.words import Distribution, WordGeometry

_SMALLEST = 1e-4  # The solver stops here, so smaller losses are drawn at this one.
_CONTROLS = {
    "untrained": ("untrained twin", "s", "C1"),
    "limited": ("no longer than real words", "^", "C2"),
    "do_nothing": ("doing nothing", "x", "C3"),
    "true_group": ("a true group", "+", "C7"),
}
_PANELS = {
    "(a) between vectors": ("random_pairs", "cooccurring_pairs", "adjacent_tangents"),
    "(b) against an average": ("word_to_average", "word_to_sentence", "tangent_to_sentence"),
}
_BINS = 50
_Span = tuple[float, float] | None


def pictures(part: str, found: Mapping[str, Any]) -> Iterator[Picture]:
    """Draw one part of what `rnnscope axioms` found."""
    if part == "axioms":
        yield draw_losses(found)
    elif part == "projection":
        yield from map(draw_projection, found.values())
    elif part == "geometry":
        yield from (draw(found["words"]) for draw in (draw_norms, draw_cosines, draw_distances))
        yield draw_similarity(found["actions"])
        yield draw_initial_state(found["initial_state"])


def draw_losses(reports: Mapping[str, "AxiomReport"], tests: Sequence[str] = ()) -> Picture:
    """The loss of those tests, or of all, with its interval, in a panel for each reading."""
    tests = tests or list(next(iter(reports.values())))
    size = 2 + 3.5 * len(reports), 1.6 + 0.4 * len(tests)
    figure, (panels,) = subplots(*size, 1, len(reports), sharex=True, sharey=True, squeeze=False)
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
        axes.set(xscale="log", xlabel="loss", title=READINGS[reading], ylim=(rows[-1] + 0.6, -0.5))
        axes.set_yticks(rows, [test.replace("_", " ") for test in tests])
        axes.xaxis.set_major_formatter(_per_cent)
    _legend_below(figure, panels[0])
    caption = "Each test's mean loss with its 95% interval, and under it the controls' losses."
    return Picture(figure, f"{caption} A test holds to the left of the dotted line.", "losses")


def draw_projection(report: "ProjectionReport") -> Picture:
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
        axes.yaxis.set_major_formatter(_per_cent)
    for axes in panels[len(tests) :]:
        axes.remove()
    figure.supylabel(f"loss with {READINGS[report.reading]}")
    _legend_below(figure, panels[0])
    caption = "Each test's loss against the dimension p, for a fitted projection and a random one"
    name = f"projection-{report.reading.replace('_', '-')}"
    return Picture(figure, f"{caption}, with {READINGS[report.reading]}.", name)


def _shown(losses: list) -> np.ndarray:
    values = np.array(losses, dtype=float)
    return np.where(np.isfinite(values), np.maximum(values, _SMALLEST), np.nan)


def _per_cent(value: float, position: object) -> str:
    return f"{'≤' if np.isclose(value, _SMALLEST) else ''}{100 * value:g}%"


def _legend_below(figure: Figure, axes: Axes) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)


def draw_norms(geometry: "WordGeometry") -> Picture:
    """Figure 13: the norms of the average vectors."""
    from liegroup.geometry.words import AVERAGES

    figure, axes = subplots(6, 3.8)
    _histograms(axes, {AVERAGES[name]: one for name, one in geometry.norms.items()})
    axes.set(xlabel="Euclidean norm", title="Norms of the average vectors")
    return Picture(figure, "The lengths of average word vectors.", "norms")


def draw_cosines(geometry: "WordGeometry") -> Picture:
    """Figure 14: the six families of cosines."""
    caption = "Cosines between word vectors, in real sentences and in shuffled ones."
    caption += " A tangent is the step from one word to the next."
    return Picture(_two_panels(geometry.cosines, "cosine", (-1, 1)), caption, "cosines")


def draw_distances(geometry: "WordGeometry") -> Picture:
    """Figure 15: the six families of distances."""
    caption = "Distances between word vectors, in real sentences and in shuffled ones."
    return Picture(_two_panels(geometry.distances, "Euclidean distance"), caption, "distances")


def draw_similarity(similarity: "ActionSimilarity") -> Picture:
    """Figure 16: Eq. 3.3 against cosine and distance, with a column for each kind of pair."""
    samples = {
        "random pairs of words": similarity.random,
        "pairs within a sentence": similarity.cooccurring,
        "pairs within a shuffled sentence": similarity.shuffled,
    }
    figure, grid = subplots(10, 6, 2, 3, sharey=True, sharex="row")
    for column, (title, sample) in zip(grid.T, samples.items(), strict=True):
        rows = [
            ("cosine", sample.cosine, -sample.by_cosine),
            ("distance", sample.distance, sample.by_distance),
        ]
        for axes, (name, values, correlation) in zip(column, rows, strict=True):
            for label, chosen in [("later states", ~sample.initial), ("initial", sample.initial)]:
                points = values[chosen], sample.difference[chosen]
                axes.scatter(*points, s=5, alpha=0.5, linewidths=0, label=label)
            axes.set_xlabel(f"{name} (rank correlation {correlation:.2f})")
            axes.xaxis.set_major_locator(MaxNLocator(5))
        column[0].set_title(title)
    figure.supylabel(r"$|R_{w_1}h - R_{w_2}h|\ /\ |h|$")
    grid[1, 0].legend(title="h", markerscale=3, loc="upper left")
    caption = "How differently two words act, against their cosine and their distance."
    caption += " The table's correlation by angle is that by cosine, with the other sign."
    return Picture(figure, caption, "similarity")


def draw_initial_state(effect: "InitialStateEffect") -> Picture:
    """The gap between the states from two starts, word by word."""
    figure, axes = subplots(6, 3.8)
    for name, start in effect.starts.items():
        changed = "" if start.changed is None else f" ({start.changed:.1%} of predictions change)"
        words = range(1, len(start.gap_by_word) + 1)
        axes.plot(words, start.gap_by_word, marker=".", label=name + changed)
    axes.set(xlabel="words read", ylabel="|h′ − h| / |h|", title="Reading from another start")
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(fontsize="small")
    return Picture(figure, "How quickly the state forgets where it started.", "initial-state")


def _two_panels(
    families: Mapping[str, "Distribution"], quantity: str, span: _Span = None
) -> Figure:
    from liegroup.geometry.words import FAMILIES

    figure = new_figure(10, 4)
    for axes, (title, names) in zip(figure.subplots(1, 2), _PANELS.items(), strict=True):
        _histograms(axes, {FAMILIES[name]: families[name] for name in names}, span)
        axes.set(xlabel=quantity, title=title)
    return figure


def _histograms(
    axes: Axes, distributions: Mapping[str, "Distribution"], span: _Span = None
) -> None:
    parts = [part for one in distributions.values() for part in (one.values, one.shuffled)]
    largest = max(part.max(initial=0) for part in parts if part is not None)
    low, high = span or (0, largest or 1)
    edges = np.linspace(low, high, _BINS + 1)
    for number, (label, one) in enumerate(distributions.items()):
        colour = f"C{number}"
        if len(one.values) == 1:
            axes.axvline(one.mean, color=colour, label=label)
        elif len(one.values):
            axes.stairs(*np.histogram(one.values, edges, density=True), color=colour, label=label)
        if one.shuffled is not None and len(one.shuffled) > 1:
            heights = np.histogram(one.shuffled, edges, density=True)[0]
            axes.stairs(heights, edges, color=colour, fill=True, alpha=0.2)
    axes.fill([], [], color="grey", alpha=0.3, label="shaded: shuffled sentences")
    axes.set_ylabel("density")
    axes.set_ylim(0, 1.4 * axes.get_ylim()[1])  # room for the legend
    axes.legend(fontsize="small", loc="upper right")
