"""A start that shuts the gates of a cell whose weights are not known.

A gated cell keeps its state only for words far from zero, in a narrow cone that descent misses.
But where a gate σ(w·x) is nearly shut, its unit moves by about exp(−w·x). So the gradient of
−log ‖move‖ is w, and the shortest x with w·x ≥ 1 for all the units points into the cone.

This start is tried where an identity stalls, and kept only if it solves the problem. Each unit's w
is read off 192 random words. Large cells get fewer, and the step is skipped once n × max(m, n)
passes about 350,000.
"""

import torch
from torch import Tensor

from .maps import Context, WordMap
from .starts import shortest_positive

_DRAWS = 192
_MOST_NUMBERS = 2**24  # in all the Jacobians together
_NEARLY_SHUT = (1e-5, 2e-2)  # a unit's move, over the state's size; below, rounding takes over


def shutting_words(word_map: WordMap, context: Context) -> Tensor | None:
    """Return ever longer words in the direction that keeps every unit still, if one is found."""
    state = context[0][:1, :1]
    draws = min(_DRAWS, _MOST_NUMBERS // (state.numel() * max(word_map.size, state.numel())))
    if draws < _DRAWS // 4:
        return None
    states = context[0].flatten(0, 1)
    states = states[torch.linspace(0, len(states) - 1, draws).long(), None]
    generator = torch.Generator().manual_seed(0)
    words = torch.randn(draws, word_map.size, generator=generator, device="cpu").to(state)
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
