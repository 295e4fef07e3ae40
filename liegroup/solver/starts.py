"""Warm starts: choose gates that would give the targets, and regress them on the input weights.

A saturated gate has no gradient and traps a search, so each chosen gate stays within an ``edge``.
For the identity, a word that shuts every update gate is tried as well.
"""

from collections.abc import Callable

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor

from ..actions.calls import normal
from .objective import Context, GatedMap, GRUMap, Objective, UnitwiseMap, WordMap

_SHARPEST = 0.9995
_ROUNDS = 12
_DRAWS = 192
_MAX_NUMBERS = 2**24  # in all the Jacobians together
_NEARLY_SHUT = (1e-5, 2e-2)  # a unit's move, over the state's size; below, rounding takes over


def warm_starts(objective: Objective) -> list[Tensor]:
    """Return words from which the search is likely to go well, if the cell is a single layer."""
    layer = objective.map
    if not isinstance(layer, UnitwiseMap):
        return []
    if isinstance(layer, GRUMap):
        return _gru_starts(layer, objective)
    if layer.action.kind == "LSTM":
        return _lstm_starts(layer, objective.context, objective.targets)
    wanted = objective.targets  # h′ = relu(a + u) or tanh(a + u)
    if layer.action.kind == "tanh RNN":
        wanted = wanted.clamp(-0.99, 0.99).atanh()
    return [_projector(layer, (1.0,))((wanted - objective.context[1]).mean(1))]


def _projector(layer: GatedMap, emphasis: tuple[float, ...]) -> Callable[..., Tensor]:
    """Return the ridge regression from gate inputs to a word, with a weight for each gate."""
    if layer.free:
        return lambda *gates: torch.cat(gates, -1).nan_to_num(0, 0, 0)
    weight = layer.action.weight
    scale = weight.new_tensor(emphasis).repeat_interleave(layer.action.hidden_size)[:, None]
    weighted = weight * scale.square()
    gram = weight.T @ weighted
    gram.diagonal().add_(1e-4 * gram.diagonal().mean() + 1e-30)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky_ex(gram).L)
    resting = layer.gates(weight.new_zeros(layer.size))

    def project(*gates: Tensor) -> Tensor:
        return ((torch.cat(gates, -1) - resting) @ weighted @ inverse).nan_to_num(0, 0, 0)

    return project


def _gru_starts(layer: GatedMap, objective: Objective) -> list[Tensor]:
    """Return starts for h′ = (1 − z) c + z h, with update gate z and candidate c."""
    context, targets, still = objective.context, objective.targets, objective.still
    if targets.shape[1] == 1:
        starts = [_gru_start_for_one(layer, context, targets[:, 0])]
    else:
        starts = _gru_starts_for_many(layer, context, targets)
    # Where the targets are the states themselves, only the update gates matter: shut them.
    # With one state and m ≥ n, a far shorter word does it.
    if still.any() and (targets.shape[1] > 1 or layer.size < layer.action.hidden_size):
        starts.append(torch.where(still[:, None], _shut(layer, context[2]), 0))
    return starts


def _shut(layer: GatedMap, update_h: Tensor) -> Tensor:
    """Return words that put every z above 0.999, or as near to it as least squares comes."""
    wanted = 7 - update_h.amin(1)
    words = _projector(layer, (0.001, 1.0, 0.001))(0 * wanted, wanted, 0 * wanted)
    if (layer.gates(words).chunk(3, -1)[1] - wanted).min() > -2:
        return words
    direction = shortest_positive(layer.action.weight.chunk(3)[1].cpu().double().numpy())
    if direction is None:
        return words
    lacking = wanted - layer.gates(0 * words).chunk(3, -1)[1]
    return lacking.amax(1, keepdim=True).clamp(min=0) * words.new_tensor(direction)


def _gru_starts_for_many(layer: GatedMap, context: Context, targets: Tensor) -> list[Tensor]:
    """Regress each unit's target on its state: the slope is z, and the intercept (1 − z) c."""
    states, reset_h, update_h, candidate_h = context
    state, target, slope = states.mean(1), targets.mean(1), _slope(states, targets)
    unexplained = targets - target[:, None] - slope[:, None] * (states - state[:, None])
    quality = 1 - unexplained.norm(dim=(1, 2)) / targets.norm(dim=(1, 2))
    reset_x = -reset_h.mean(1)
    recurrence = ((reset_x[:, None] + reset_h).sigmoid_() * candidate_h).mean(1)
    project, starts = _projector(layer, (0.5, 0.5, 1.0)), []
    for least in (0.85, 0.95):
        edge = quality[:, None].clamp(least, _SHARPEST)
        update = slope.clamp(1 - edge, edge)
        candidate = ((target - update * state) / (1 - update)).clamp(-edge, edge)
        update_x = update.logit() - update_h.mean(1)
        starts.append(project(reset_x, update_x, candidate.atanh() - recurrence))
    return starts


def _gru_start_for_one(layer: GatedMap, context: Context, target: Tensor) -> Tensor:
    """Project back and forth between the gates that give the target and those that a word gives.

    Any r will do, and any z small enough, so each round keeps those of the last word where it can.
    """
    state, reset_h, update_h, candidate_h = (part[:, 0] for part in context)
    target = target.clamp(-_SHARPEST, _SHARPEST)
    # Beyond this z, no candidate within the edge could make up the difference.
    side = torch.where(target > state, 1, -1)
    edge = ((1 + side * target) / 2).clamp(min=0.9)
    most = ((edge - side * target) / (edge - side * state)).clamp(1 - _SHARPEST, 0.9).logit()
    project = _projector(layer, (0.03, 0.3, 1.0))
    words = earlier = state.new_zeros(len(state), layer.size)
    for _ in range(_ROUNDS):
        reset_x, update_x, _ = layer.gates(torch.lerp(earlier, words, 1.7)).chunk(3, -1)
        opening = torch.minimum(update_x + update_h, most)
        candidate = torch.addcmul(target, target - state, opening.exp())  # (t − z h) / (1 − z)
        candidate.clamp_(-_SHARPEST, _SHARPEST)
        candidate_x = candidate.add_(1).div_(2).logit_().div_(2)  # atanh
        candidate_x.addcmul_((reset_x + reset_h).sigmoid_(), candidate_h, value=-1)
        earlier, words = words, project(reset_x, opening - update_h, candidate_x)
    return words


def _lstm_starts(layer: GatedMap, context: Context, targets: Tensor) -> list[Tensor]:
    """Return starts for c′ = f c + i g and h′ = o tanh c′."""
    states, recurrence = context
    memory, (hidden, wanted) = states.chunk(2, -1)[1], targets.chunk(2, -1)
    if targets.shape[1] == 1:
        slope = ((memory * wanted + 0.05) / (memory.square() + 0.1))[:, 0]
    else:
        slope = _slope(memory, wanted)
    squashed = wanted.tanh()
    ratio = ((hidden * squashed).mean(1) + 1e-6) / (squashed.square().mean(1) + 2e-6)
    project, starts = _projector(layer, (0.3, 1.0, 1.0, 0.5)), []
    for edge in (0.85, 0.98):
        forget, output = slope.clamp(1 - edge, edge), ratio.clamp(1 - edge, edge)
        added = wanted.mean(1) - forget * memory.mean(1)
        input = added.abs().sqrt().clamp(0.5, edge)
        cell = (added / input).clamp(-edge, edge)
        gates = torch.cat([input.logit(), forget.logit(), cell.atanh(), output.logit()], -1)
        starts.append(project(gates - recurrence.mean(1)))
    return starts


def shutting_words(word_map: WordMap, context: Context) -> Tensor | None:
    """Return ever longer words in the direction that keeps every unit still, if one is found.

    A gated cell keeps its state only for words far from zero, in a narrow cone that descent misses.
    But where a gate σ(w·x) is nearly shut, its unit moves by about exp(−w·x). So the gradient of
    −log ‖move‖ is w, and the shortest x with w·x ≥ 1 for all the units points into the cone. Each w
    is read off random words: fewer for a large cell, and none once n × max(m, n) passes 350,000.
    """
    state = context[0][:1, :1]
    draws = min(_DRAWS, _MAX_NUMBERS // (state.numel() * max(word_map.size, state.numel())))
    if draws < _DRAWS // 4:
        return None
    states = context[0].flatten(0, 1)
    states = states[torch.linspace(0, len(states) - 1, draws).long(), None]
    words = normal(state, 0, draws, word_map.size)
    size = states.abs().amax(-1)

    def moves(scale: float) -> tuple[Tensor, Tensor]:
        move = (word_map.outputs(scale * words, (states,)) - states)[:, 0]
        return move, (move.abs() > _NEARLY_SHUT[0] * size) & (move.abs() < _NEARLY_SHUT[1] * size)

    # Long words saturate the other gates, whose slopes would blur w.
    counts = {4.0**power: int(moves(4.0**power)[1].sum()) for power in range(-3, 7)}
    scale = max(one for one, count in counts.items() if 2 * count >= max(counts.values()))
    move, shut = moves(scale)
    slopes = -word_map.jacobian(scale * words, (states,))[:, 0] / move[..., None]
    gates = torch.where(shut[..., None], slopes, torch.nan).nanmedian(0).values
    gates = gates[gates.isfinite().all(1) & gates.any(1)]
    direction = shortest_positive(gates.cpu().double().numpy()) if len(gates) else None
    if direction is None:
        return None
    return state.new_tensor([2, 4, 8, 12, 16, 32, 64])[:, None] * state.new_tensor(direction)


def shortest_positive(matrix: np.ndarray) -> np.ndarray | None:
    """Return the shortest x with A x ≥ 1, or None if there is none.

    This is Lawson and Hanson's least-distance program, solved through non-negative least squares.

    >>> shortest_positive(np.array([[2.0, 0.0], [0.0, 1.0]])).round(6)
    array([0.5, 1. ])
    >>> shortest_positive(np.array([[1.0], [-1.0]])) is None
    True
    """
    stacked = np.vstack([matrix.T, np.ones(len(matrix))])
    goal = np.zeros(len(stacked))
    goal[-1] = 1
    word = matrix.T @ nnls(stacked, goal, maxiter=50 * len(matrix))[0]
    least = (matrix @ word).min()
    return word / least if least > 1e-13 * np.abs(matrix).max() ** 2 else None


def _slope(states: Tensor, targets: Tensor) -> Tensor:
    """Regress each unit's target on its state; ½ where the state does not vary."""
    centred = states - states.mean(1, keepdim=True)
    return ((centred * targets).mean(1) + 1e-9) / (centred.square().mean(1) + 2e-9)
