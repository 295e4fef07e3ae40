"""A machine's state diagram: which words to draw, where the states go, and the arrows.

Transitions are (states, words), and the start is state 0. Of more than three words, up to four are
drawn that reach the states. Of more than 64 states, the 40 nearest the start are drawn.
"""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import networkx as nx
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, FancyArrowPatch

from liegroup.discovery.automaton.machine import prefixes
from rnnscope_core.results import listed

MAX_DRAWN = 64
_NEAREST = 40
_ARROWS = (("#222222", "-"), ("#b2182b", "--"), ("#2166ac", "-."), ("#1b7837", ":"))
MAX_ARROWS = 4
_ALWAYS_DRAWN = 3
_PAIRS_AMONG = 60
_SMALL = 12
MAX_IN_LEGEND = 12


def draw_diagram(axes: Axes, transitions: np.ndarray, words: Sequence[str]) -> str:
    """Draw the machine, and return a caption that says what was left out."""
    total, chosen = len(transitions), choose_words(transitions)
    reached = prefixes(transitions[:, chosen])
    caption = "Each arrow is a word, and a line without a head goes both ways. The start is ringed."
    if len(chosen) < len(words):
        share = "every state" if len(reached) == total else f"{len(reached):,} of {total:,} states"
        names = listed([f"“{short(words[word])}”" for word in chosen])
        caption += f" Of {len(words):,} words, only {names} {'are' if chosen[1:] else 'is'} drawn"
        caption += f", enough to reach {share}."
    kept = np.arange(total)
    if total > MAX_DRAWN:
        kept = np.array(list(nx.bfs_tree(_graph(transitions[:, chosen]), 0))[:_NEAREST])
        caption += f" Only the {len(kept)} states nearest the start are drawn."
        axes.set_title(f"{axes.get_title()}: {len(kept)} of {total:,} states, around the start")
    numbers = np.full(total, -1)
    numbers[kept] = np.arange(len(kept))
    moves = numbers[transitions[kept][:, chosen]]
    points = place_states(np.where(moves < 0, np.arange(len(kept))[:, None], moves))
    radius = min(0.11, 0.27 / len(kept) ** 0.5, 2.4 / len(kept) + 0.012)
    _draw_arrows(axes, moves, points, radius)
    for state, point, colour in zip(kept, points, colours(total)[kept], strict=True):
        ring = 2.5 * (state == 0)
        axes.add_patch(Circle(point, radius, fc=colour, ec="black", lw=ring, zorder=3))
        ink = "black" if colour[:3] @ (0.3, 0.6, 0.1) > 0.5 else "white"
        size = 11 if len(kept) <= MAX_IN_LEGEND else 8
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


def choose_words(transitions: np.ndarray) -> list[int]:
    """Return all the words if they are few, or else a few that reach as many states as they can.

    Of pairs that reach every state, one with short cycles is taken, since it draws best.
    """
    states, words = transitions.shape
    if words <= _ALWAYS_DRAWN:
        return list(range(words))

    def reach(chosen: list[int]) -> int:
        return len(prefixes(transitions[:, chosen]))

    def size(pair: tuple[int, int]) -> tuple[int, ...]:
        first, second = transitions[:, pair].T
        cycles = [len(_orbit(one)) for one in (first, second, second[first])]
        return sum(cycles), min(cycles[:2]), cycles[2]

    distinct = sorted(np.unique(transitions, axis=1, return_index=True)[1].tolist())
    if alone := [word for word in distinct if reach([word]) == states]:
        chosen = alone[:1]
    else:
        pairs = sorted(combinations(distinct[:_PAIRS_AMONG], 2), key=size)
        chosen = next((list(pair) for pair in pairs if reach(list(pair)) == states), [])
    while len(chosen) < MAX_ARROWS and reach(chosen) < states:
        chosen.append(max(distinct, key=lambda word: reach([*chosen, word])))
    # A word that merges states is what keeps a monoid from being a group, so one is shown.
    merging = [word for word in distinct if len(set(transitions[:, word])) < states]
    if merging and len(chosen) < MAX_ARROWS and not set(merging) & set(chosen):
        chosen.append(merging[0])
    return list(dict.fromkeys(chosen))


def place_states(transitions: np.ndarray) -> np.ndarray:
    """Return a point in the unit disc for each state.

    The cycles of one word become rings, where there are one or two. Otherwise a small machine
    makes one ring, and a large one keeps its distances as well as the plane allows.
    """
    states = len(transitions)
    moves = max(transitions.T, key=lambda one: len(_orbit(one)))
    outer = _orbit(moves)
    others = (one for one in transitions.T if one[0] not in outer)
    across = next(others, moves)
    inner = _orbit(moves, int(across[0]))
    if 2 < len(outer) == len(inner) and len({*outer, *inner}) == states == 2 * len(outer):
        inner = across[outer].tolist() if set(across[outer]) == set(inner) else inner
        # Arrows that cross the centre would run through the inner ring, unless that is turned.
        turn = 1 if across[inner[0]] == 0 else 1.4 * np.exp(-1j * np.pi / len(outer))
        return _rings([outer, inner], [1, turn * 0.42 if states <= _SMALL else 1 - 4 / len(outer)])
    if len(outer) == states or states <= _SMALL:
        return _rings([list(dict.fromkeys([*outer, *range(states)]))], [1])
    return _by_distance(transitions)


def _orbit(moves: np.ndarray, state: int = 0) -> list[int]:
    seen: dict[int, None] = {}
    while state not in seen:
        seen[state], state = None, int(moves[state])
    return list(seen)


def _rings(rings: list[list[int]], radii: list[complex]) -> np.ndarray:
    points = np.zeros(sum(map(len, rings)), complex)
    for ring, radius in zip(rings, radii, strict=True):
        first = 1j if len(ring) > 2 else -1
        points[ring] = radius * first * np.exp(-2j * np.pi * np.arange(len(ring)) / len(ring))
    return np.column_stack([points.real, points.imag])


def _graph(transitions: np.ndarray) -> nx.Graph:
    graph = nx.empty_graph(len(transitions))
    graph.add_edges_from((state, int(to)) for (state, _), to in np.ndenumerate(transitions))
    return graph


def _by_distance(transitions: np.ndarray) -> np.ndarray:
    """Keep the graph's distances: on a globe if it is that of a polyhedron, and else on a plane."""
    graph = _graph(transitions)
    distances = nx.floyd_warshall_numpy(graph)
    distances[np.isinf(distances)] = distances[np.isfinite(distances)].max() + 1
    apart = {state: dict(enumerate(row)) for state, row in enumerate(distances)}
    ball = nx.kamada_kawai_layout(graph, apart, nx.random_layout(graph, dim=3, seed=0), dim=3)
    if nx.is_planar(graph) and nx.node_connectivity(graph) >= 3:  # Steinitz's theorem.
        return _spread(_opened(np.array([*ball.values()])))
    flat = nx.kamada_kawai_layout(graph, apart, {state: ball[state][:2] for state in graph})
    return _spread(np.array([*flat.values()]) @ [1, 1j])


def _opened(ball: np.ndarray) -> np.ndarray:
    """Open a ball of points out on the plane, as a map of the world around one pole does."""
    ball = ball / (np.linalg.norm(ball, axis=1, keepdims=True) + 1e-12)
    # The far pole is torn open, so it goes where no state lies near.
    poles = np.random.default_rng(0).normal(size=(2000, 3))
    poles /= np.linalg.norm(poles, axis=1, keepdims=True)
    pole = poles[(poles @ ball.T).max(axis=1).argmin()]
    plane = np.linalg.svd(pole[None])[2][1:]
    flat = (ball @ plane.T) @ np.array([1, 1j])
    return np.arccos(np.clip(-ball @ pole, -1, 1)) * np.exp(1j * np.angle(flat))


def _spread(points: np.ndarray) -> np.ndarray:
    """Push apart the points that would overlap."""
    count = len(points)
    points = points / np.abs(points).max() + 1e-3 * np.exp(1j * np.arange(count))
    least = 1.25 / math.sqrt(count)
    for _ in range(100):
        apart = points[:, None] - points
        lengths = np.abs(apart) + 1e-12
        points = points + (apart / lengths * np.maximum(least - lengths, 0)).sum(axis=1) / 3
    points /= np.abs(points).max()
    return np.column_stack([points.real, points.imag])


def short(text: str, limit: int = 20) -> str:
    r"""Fit a user's word on one short line, with its control characters spelt out.

    >>> print(short("a\nb"), short("unbelievable", 5))
    a\nb unbe…
    """
    text = "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def colours(count: int) -> np.ndarray:
    """Return a colour for each state. Neighbours in number get unlike ones."""
    if count <= 10:
        return colormaps["tab10"](np.arange(count))
    return colormaps["turbo"](0.08 + 0.86 * (np.arange(count) * 0.618034 % 1))


def legend(axes: Axes, handles: Sequence[Line2D], labels: Sequence[str], **options: Any) -> None:
    """Add a legend in which ``$`` starts no mathematics and ``_`` hides no entry."""
    drawn = axes.legend(handles, ["."] * len(labels), frameon=False, **options)
    for text, label in zip(drawn.get_texts(), labels, strict=True):
        text.set(text=short(label), parse_math=False)
