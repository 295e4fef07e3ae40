"""A machine that was found: its diagram, the model's states beside it, and their agreement."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, FancyArrowPatch
from matplotlib.ticker import PercentFormatter

from liegroup import AutomatonReport
from liegroup.display import listed

from ..figures import new_figure
from .labels import by_length, legend, short
from .layout import choose_words, place_states, shortest_paths

MOST_DRAWN = 128
_MOST_IN_LEGEND = 12
_ARROWS = (("#222222", "-"), ("#b2182b", "--"), ("#2166ac", "-."), ("#1b7837", ":"))


class Cloud(NamedTuple):
    """The model's vector after each of some sequences, with the state or class that each has.

    The vectors are ``hidden`` states, or else outputs. ``longest`` is the greatest length read.
    """

    vectors: np.ndarray
    groups: np.ndarray
    hidden: bool
    longest: int


def draw_machine(
    report: AutomatonReport, cloud: Cloud, words: Sequence[str], classes: Callable[[int], str]
) -> tuple[Figure, str]:
    """Draw the diagram, if there is a machine, beside the cloud. Return it with its caption."""
    machine = report.machine
    if machine is None:
        figure = new_figure(7, 4.6)
        shown = np.unique(cloud.groups)
        cloud = cloud._replace(groups=np.searchsorted(shown, cloud.groups))
        names = [classes(one) for one in shown]
        return figure, _draw_cloud(figure.subplots(), cloud, names, "the model's class")
    names = [f"{state}: {classes(one)}" for state, one in enumerate(machine.outputs)]
    regular = report.kind == "group" and report.order == len(names)
    if len(names) <= _MOST_IN_LEGEND:
        figure = new_figure(10, 4.8)
        left, right = figure.subplots(1, 2, width_ratios=[1, 1.1])
    else:
        figure = new_figure(8.5, 13)
        left, right = figure.subplots(2, 1, height_ratios=[8, 5])
    title = "Cayley graph" if regular else "State diagram"
    left.set_title(f"{title} of {short(report.name, 40)}" if regular and report.name else title)
    caption = _draw_diagram(left, np.asarray(machine.transitions), machine.start, words)
    by = "the group's element" if regular else "the machine's state"
    return figure, f"{caption} {_draw_cloud(right, cloud, names, by)}"


def draw_agreement(report: AutomatonReport) -> Figure:
    """Draw how often the machine gives the model's class, against the length."""
    figure, axes = by_length(report.agreement, report.learning_length, "the machine")
    guess = sorted(report.baseline.items())
    axes.plot(*zip(*guess, strict=True), ":", color="0.3", label="always the commonest class")
    axes.legend()
    axes.set(ylabel="agreement with the model", ylim=(-0.03, 1.03))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _colours(count: int) -> np.ndarray:
    if count <= 10:
        return colormaps["tab10"](np.arange(count))
    return colormaps["turbo"](0.08 + 0.86 * (np.arange(count) * 0.618034 % 1))


def _draw_diagram(axes: Axes, transitions: np.ndarray, start: int, words: Sequence[str]) -> str:
    total, chosen = len(transitions), choose_words(transitions, start)
    reached = list(shortest_paths(transitions[:, chosen], start))
    caption = "Each arrow is a word, and a line without a head goes both ways. The start is ringed."
    if len(chosen) < len(words):
        share = "every state" if len(reached) == total else f"{len(reached):,} of {total:,} states"
        names = listed([f"“{short(words[word])}”" for word in chosen])
        caption += f" Of {len(words):,} words, only {names} {'are' if chosen[1:] else 'is'} drawn"
        caption += f", enough to reach {share}."
    kept = np.arange(total)
    if total > MOST_DRAWN:
        kept = np.array(reached[: MOST_DRAWN // 2])
        caption += f" Only the {len(kept)} states nearest the start are drawn."
    numbers = np.full(total, -1)
    numbers[kept] = np.arange(len(kept))
    moves, first = numbers[transitions[kept][:, chosen]], int(numbers[start])
    points = place_states(np.where(moves < 0, np.arange(len(kept))[:, None], moves), first)
    radius = min(0.11, 0.27 / len(kept) ** 0.5, 2.4 / len(kept) + 0.012)
    _draw_arrows(axes, moves, points, radius)
    for state, point, colour in zip(kept, points, _colours(total)[kept], strict=True):
        ring = 2.5 * (state == start)
        axes.add_patch(Circle(point, radius, fc=colour, ec="black", lw=ring, zorder=3))
        ink = "black" if colour[:3] @ (0.3, 0.6, 0.1) > 0.5 else "white"
        size = 11 if len(kept) <= _MOST_IN_LEGEND else 8 if len(kept) <= 64 else 6
        axes.text(*point, str(state), color=ink, size=size, ha="center", va="center_baseline")
    axes.update_datalim([*(points - 4 * radius), *(points + 4 * radius)])
    axes.margins(0.01)
    axes.set_aspect("equal", "datalim")
    axes.autoscale_view()
    axes.set_axis_off()
    handles = [Line2D([], [], color=colour, ls=style) for colour, style in _ARROWS[: len(chosen)]]
    shown = [words[word] for word in chosen]
    legend(axes, handles, shown, loc="upper center", bbox_to_anchor=(0.5, 0.03), ncols=4)
    if len(chosen) < len(words):
        axes.get_legend().set_title(f"{len(chosen)} of the {len(words):,} words")
    return caption


def _draw_arrows(axes: Axes, moves: np.ndarray, points: np.ndarray, radius: float) -> None:
    """Draw each word's moves. Arrows that join the same two states bend apart."""
    places = points @ np.array([1, 1j])
    joining: dict[tuple[int, int], list[tuple[int, int, int]]] = {}
    for (state, word), target in np.ndenumerate(moves):
        if target >= state or (target >= 0 and moves[target, word] != state):
            pair = min(state, target), max(state, target)
            joining.setdefault(pair, []).append((word, state, target))
    for arrows in joining.values():
        for number, (word, state, target) in enumerate(arrows):
            offset, (colour, style) = number - (len(arrows) - 1) / 2, _ARROWS[word]
            tail, head = places[state], places[target]
            if state == target:
                outward = np.exp(1j * (np.angle(tail) + 1.3 * offset))
                turns, bend = (outward * np.exp(0.5j), outward * np.exp(-0.5j)), -2.4
            else:
                bend = 0.4 * offset * (1 if state < target else -1)
                along, turn = (head - tail) / abs(head - tail), np.exp(1j * np.arctan(2 * bend))
                turns = along / turn, -along * turn
            ends = tail + radius * turns[0], head + radius * turns[1]
            both_ways = state != target and moves[target, word] == state
            look: dict[str, Any] = {"color": colour, "shrinkA": 0, "shrinkB": 0}
            look |= {"connectionstyle": f"arc3,rad={bend}", "mutation_scale": 8 + 70 * radius}
            path = [(end.real, end.imag) for end in ends]
            axes.add_patch(FancyArrowPatch(*path, arrowstyle="-", ls=style, lw=1.4, **look))
            if not both_ways:  # Apart from the line, or the head would be dashed too.
                axes.add_patch(FancyArrowPatch(*path, arrowstyle="-|>", lw=0, **look))


def _draw_cloud(axes: Axes, cloud: Cloud, names: Sequence[str], by: str) -> str:
    what = "hidden states" if cloud.hidden else "outputs"
    axes.set_title(f"{what.capitalize()}, coloured by {by}")
    finite = np.isfinite(cloud.vectors).all(axis=1)
    if finite.sum() < 2:
        axes.set_axis_off()
        return f"The {what} are not finite, so they are not drawn."
    groups, centred = cloud.groups[finite], cloud.vectors[finite] - cloud.vectors[finite].mean(0)
    values, vectors = _principal(centred)
    colours = _colours(len(names))
    axes.scatter(*vectors.T, c=colours[groups], s=12, alpha=0.7, linewidths=0)
    axes.set(xlabel="first principal component", ylabel="second principal component")
    if len(names) <= _MOST_IN_LEGEND:
        handles = [Line2D([], [], color=colour, marker="o", ls="") for colour in colours]
        title = "class" if by.endswith("class") else "state: class"
        legend(axes, handles, names, title=title, loc="center left", bbox_to_anchor=(1, 0.5))
    caption = f"The points are the model's {what} after {len(groups):,} random sequences of up to "
    caption += f"{cloud.longest} words, coloured by {by}."
    if not cloud.hidden:
        caption += " The model gives no hidden state to show."
    if total := np.square(centred).sum():
        caption += f" The plane holds {values.sum() / total:.0%} of their variance."
    return caption


def _principal(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first two components' sums of squares, and each point's place along them."""
    left, singular, _ = np.linalg.svd(np.pad(centred, ((0, 0), (0, 1))), full_matrices=False)
    return singular[:2] ** 2, left[:, :2] * singular[:2]
