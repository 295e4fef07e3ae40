"""A machine that was found: its diagram, the model's states beside it, and their agreement.

The diagram is the Cayley graph where the states are the group's elements. Of more than three words,
it draws up to four that reach the states. Of more than 64 states, it draws the 40 nearest the
start. The caption says so.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, FancyArrowPatch
from matplotlib.ticker import PercentFormatter

from liegroup import AutomatonReport
from rnnscope_core.results import listed

from ..figures import new_figure
from .cloud import Cloud, draw_cloud
from .labels import MOST_IN_LEGEND, by_length, colours, legend, short
from .layout import choose_words, nearest_states, place_states, shortest_paths

MOST_DRAWN = 64
_NEAREST = 40
_ARROWS = (("#222222", "-"), ("#b2182b", "--"), ("#2166ac", "-."), ("#1b7837", ":"))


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
        return figure, draw_cloud(figure.subplots(), cloud, names, "class")
    names = [f"{state}: {classes(one)}" for state, one in enumerate(machine.outputs)]
    regular = report.kind == "group" and report.order == len(names) == len(machine.recurring()[0])
    if len(names) <= MOST_IN_LEGEND:
        figure = new_figure(10, 4.8)
        left, right = figure.subplots(1, 2, width_ratios=[1, 1.1])
    else:
        figure = new_figure(8.5, 13)
        left, right = figure.subplots(2, 1, height_ratios=[8, 5])
    title = "Cayley graph" if regular else "State diagram"
    left.set_title(f"{title} of {short(report.name, 40)}" if regular and report.name else title)
    caption = _draw_diagram(left, np.asarray(machine.transitions), machine.start, words)
    by = "element" if regular else "state"
    return figure, f"{caption} {draw_cloud(right, cloud, names, by)}"


def draw_agreement(report: AutomatonReport) -> Figure:
    """Draw how often the machine gives the model's class, against the length."""
    figure, axes = by_length(report.agreement, report.learning_length, "the machine")
    guess = sorted(report.baseline.items())
    axes.plot(*zip(*guess, strict=True), ":", color="0.3", label="always the commonest class")
    axes.legend()
    axes.set(ylabel="agreement with the model", ylim=(-0.03, 1.03))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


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
        kept = nearest_states(transitions[:, chosen], start, _NEAREST)
        caption += f" Only the {len(kept)} states nearest the start are drawn."
        axes.set_title(f"{axes.get_title()}: {len(kept)} of {total:,} states, around the start")
    numbers = np.full(total, -1)
    numbers[kept] = np.arange(len(kept))
    moves, first = numbers[transitions[kept][:, chosen]], int(numbers[start])
    points = place_states(np.where(moves < 0, np.arange(len(kept))[:, None], moves), first)
    radius = min(0.11, 0.27 / len(kept) ** 0.5, 2.4 / len(kept) + 0.012)
    _draw_arrows(axes, moves, points, radius)
    for state, point, colour in zip(kept, points, colours(total)[kept], strict=True):
        ring = 2.5 * (state == start)
        axes.add_patch(Circle(point, radius, fc=colour, ec="black", lw=ring, zorder=3))
        ink = "black" if colour[:3] @ (0.3, 0.6, 0.1) > 0.5 else "white"
        size = 11 if len(kept) <= MOST_IN_LEGEND else 8
        axes.annotate(str(state), point, color=ink, size=size, ha="center", va="center_baseline")
    axes.update_datalim([*(points - 3.6 * radius), *(points + 3.6 * radius)])
    axes.margins(0.01)
    axes.set_aspect("equal", "datalim")
    axes.autoscale_view()
    axes.set_axis_off()
    handles = [Line2D([], [], color=colour, ls=style) for colour, style in _ARROWS[: len(chosen)]]
    shown = [words[word] for word in chosen]
    title = f"{len(chosen)} of the {len(words):,} words" if len(chosen) < len(words) else None
    legend(
        axes, handles, shown, title=title, loc="upper center", bbox_to_anchor=(0.5, 0.03), ncols=4
    )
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
                outward = np.exp(1j * (np.angle(tail) + 1.7 * offset))
                turns, bend = (outward * np.exp(0.5j), outward * np.exp(-0.5j)), -4.0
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
