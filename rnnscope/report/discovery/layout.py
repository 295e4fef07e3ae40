"""Which words of a machine to draw, and where its states go. Transitions are (states, words)."""

import math
from itertools import combinations

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import breadth_first_order, shortest_path

MOST_ARROWS = 4
_ALWAYS_DRAWN = 3
_PAIRS_AMONG = 60
_SMALL = 12


def shortest_paths(transitions: np.ndarray, start: int) -> dict[int, tuple[int, ...]]:
    """Return a shortest sequence of words to each state that is reached, nearest first."""
    paths: dict[int, tuple[int, ...]] = {start: ()}
    waiting, rows = [start], transitions.tolist()
    for state in waiting:
        for word, target in enumerate(rows[state]):
            if target not in paths:
                paths[target] = (*paths[state], word)
                waiting.append(target)
    return paths


def choose_words(transitions: np.ndarray, start: int) -> list[int]:
    """Return all the words if they are few, or else a few that reach as many states as they can.

    Of pairs that reach every state, one with short cycles is taken, since it draws best.
    """
    states, words = transitions.shape
    if words <= _ALWAYS_DRAWN:
        return list(range(words))

    def reach(chosen: list[int]) -> int:
        return len(shortest_paths(transitions[:, chosen], start))

    def size(pair: tuple[int, int]) -> tuple[int, ...]:
        first, second = transitions[:, pair].T
        cycles = [len(_orbit(one, start)) for one in (first, second, second[first])]
        return sum(cycles), min(cycles[:2]), cycles[2]

    distinct = sorted(np.unique(transitions, axis=1, return_index=True)[1].tolist())
    if alone := [word for word in distinct if reach([word]) == states]:
        chosen = alone[:1]
    else:
        pairs = sorted(combinations(distinct[:_PAIRS_AMONG], 2), key=size)
        chosen = next((list(pair) for pair in pairs if reach(list(pair)) == states), [])
    while len(chosen) < MOST_ARROWS and reach(chosen) < states:
        chosen.append(max(distinct, key=lambda word: reach([*chosen, word])))
    # A word that merges states is what keeps a monoid from being a group, so one is shown.
    merging = [word for word in distinct if len(set(transitions[:, word])) < states]
    if merging and len(chosen) < MOST_ARROWS and not set(merging) & set(chosen):
        chosen.append(merging[0])
    return list(dict.fromkeys(chosen))


def nearest_states(transitions: np.ndarray, start: int, count: int) -> np.ndarray:
    """Return at most ``count`` states around the start, following arrows either way."""
    near = breadth_first_order(
        _graph(transitions), start, directed=False, return_predecessors=False
    )
    return near[:count]


def place_states(transitions: np.ndarray, start: int) -> np.ndarray:
    """Return a point in the unit disc for each state.

    The cycles of one word become rings, where there are one or two. Otherwise a small machine
    makes one ring, and a large one keeps its distances as well as the plane allows.
    """
    states = len(transitions)
    moves = max(transitions.T, key=lambda one: len(_orbit(one, start)))
    outer = _orbit(moves, start)
    others = (one for one in transitions.T if one[start] not in outer)
    across = next(others, moves)
    inner = _orbit(moves, int(across[start]))
    if 2 < len(outer) == len(inner) and len({*outer, *inner}) == states == 2 * len(outer):
        inner = across[outer].tolist() if set(across[outer]) == set(inner) else inner
        # Arrows that cross the centre would run through the inner ring, unless that is turned.
        turn = 1 if across[inner[0]] == start else 1.4 * np.exp(-1j * np.pi / len(outer))
        return _rings([outer, inner], [1, turn * 0.42 if states <= _SMALL else 1 - 4 / len(outer)])
    if len(outer) == states or states <= _SMALL:
        return _rings([list(dict.fromkeys([*outer, *range(states)]))], [1])
    return _by_distance(transitions)


def _orbit(moves: np.ndarray, state: int) -> list[int]:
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


def _graph(transitions: np.ndarray) -> csr_matrix:
    states, words = transitions.shape
    edges = np.repeat(np.arange(states), words), transitions.ravel()
    return csr_matrix((np.ones(states * words), edges), shape=(states, states))


def _by_distance(transitions: np.ndarray) -> np.ndarray:
    """Keep the graph's distances on a plane or on a globe, whichever crosses fewer arrows."""
    graph = _graph(transitions)
    distances = shortest_path(graph, directed=False, unweighted=True)
    distances[np.isinf(distances)] = distances[np.isfinite(distances)].max() + 1
    centring = np.eye(len(distances)) - 1 / len(distances)
    values, vectors = np.linalg.eigh(-centring @ distances**2 @ centring)
    ball = vectors[:, -3:] * np.sqrt(np.abs(values[-3:]))
    layouts = _relaxed(ball[:, 2] + 1j * ball[:, 1], distances), _opened(ball)
    return _spread(min(layouts, key=lambda points: _crossings(points, *graph.nonzero())))


def _relaxed(points: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Lower the stress of Kamada and Kawai (1989), in which near pairs count most."""
    points = points + 1e-3 * np.exp(1j * np.arange(len(points)))
    weights = (distances > 0) / np.maximum(distances, 1) ** 2
    for _ in range(300):
        wanted = points + distances * np.exp(1j * np.angle(points[:, None] - points))
        points = (points + (weights * wanted).sum(axis=1) / weights.sum(axis=1)) / 2
    return points - points.mean()


def _crossings(points: np.ndarray, tails: np.ndarray, heads: np.ndarray) -> int:
    tail, along = points[tails, None], (points[heads] - points[tails])[:, None].conj()
    parts = ((points[tails] - tail) * along).imag * ((points[heads] - tail) * along).imag < -1e-9
    return int((parts & parts.T).sum())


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
