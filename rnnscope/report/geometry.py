"""Figures 13 to 16 of Cantrell (2018) beside shuffled sentences, and the initial state's fading."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from liegroup.geometry import ActionSimilarity, InitialStateEffect, WordGeometry
from liegroup.geometry.words import AVERAGES, FAMILIES, Distribution

from .figures import new_figure

_PANELS = {
    "(a) between vectors": ("random_pairs", "cooccurring_pairs", "adjacent_tangents"),
    "(b) against an average": ("word_to_average", "word_to_sentence", "tangent_to_sentence"),
}
_BINS = 50


def draw_norms(geometry: WordGeometry) -> Figure:
    """Figure 13: the norms of the average vectors."""
    figure = new_figure(6, 3.8)
    axes = figure.subplots()
    _histograms(axes, {AVERAGES[name]: one for name, one in geometry.norms.items()}, None)
    axes.set(xlabel="Euclidean norm", title="Norms of the average vectors")
    return figure


def draw_cosines(geometry: WordGeometry) -> Figure:
    """Figure 14: the six families of cosines."""
    return _two_panels(geometry.cosines, "cosine", (-1, 1))


def draw_distances(geometry: WordGeometry) -> Figure:
    """Figure 15: the six families of distances."""
    return _two_panels(geometry.distances, "Euclidean distance", None)


def draw_similarity(similarity: ActionSimilarity) -> Figure:
    """Figure 16: Eq. 3.3 against cosine and distance, with a column for each kind of pair."""
    samples = {
        "random pairs of words": similarity.random,
        "pairs within a sentence": similarity.cooccurring,
        "pairs within a shuffled sentence": similarity.shuffled,
    }
    figure = new_figure(10, 6)
    grid = figure.subplots(2, 3, sharey=True, sharex="row")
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
    return figure


def draw_initial_state(effect: InitialStateEffect) -> Figure:
    """The gap between the states from two starts, word by word."""
    figure = new_figure(6, 3.8)
    axes = figure.subplots()
    for name, start in effect.starts.items():
        changed = "" if start.changed is None else f" ({start.changed:.1%} of predictions change)"
        words = range(1, len(start.gap_by_word) + 1)
        axes.plot(words, start.gap_by_word, marker=".", label=name + changed)
    axes.set(xlabel="words read", ylabel="|h′ − h| / |h|", title="Reading from another start")
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(fontsize="small")
    return figure


def _two_panels(
    families: Mapping[str, Distribution], quantity: str, span: tuple[float, float] | None
) -> Figure:
    figure = new_figure(10, 4)
    for axes, (title, names) in zip(figure.subplots(1, 2), _PANELS.items(), strict=True):
        _histograms(axes, {FAMILIES[name]: families[name] for name in names}, span)
        axes.set(xlabel=quantity, title=title)
    return figure


def _histograms(
    axes: Axes, distributions: Mapping[str, Distribution], span: tuple[float, float] | None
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
