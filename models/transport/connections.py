"""The maps R_w by which a word carries a state one step along its sentence."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn.functional import linear

from liegroup import so

Weights = Mapping[str, Tensor]


class GRUConnection:
    """R_w is a GRU's step. The weights have nn.GRU's names, shapes and order of gates."""

    # A GRU's biases move it off the zero state, so h can start there.
    starts_at_zero = True

    @staticmethod
    def shapes(input_size: int, hidden_size: int) -> dict[str, tuple[int, ...]]:
        gates = 3 * hidden_size
        return {
            "weight_ih_l0": (gates, input_size),
            "weight_hh_l0": (gates, hidden_size),
            "bias_ih_l0": (gates,),
            "bias_hh_l0": (gates,),
        }

    @staticmethod
    def prepare(weights: Weights, words: Tensor) -> Tensor:
        """Return what ``move`` needs of each of (tokens, m) words: its share of the gates."""
        return linear(words, weights["weight_ih_l0"], weights["bias_ih_l0"])

    @staticmethod
    def move(weights: Weights, prepared: Tensor, states: Tensor) -> Tensor:
        """Return R_w of (batch, order, hidden) states."""
        size = states.shape[-1]
        gates_x, candidate_x = prepared[:, None].split([2 * size, size], -1)
        own = linear(states, weights["weight_hh_l0"], weights["bias_hh_l0"])
        gates_h, candidate_h = own.split([2 * size, size], -1)
        reset, update = (gates_x + gates_h).sigmoid().chunk(2, -1)
        return torch.lerp(torch.addcmul(candidate_x, reset, candidate_h).tanh(), states, update)


class LinearConnection:
    """R_w = exp(Σ (W w)_μ Γ_μ), over the generators Γ of so(N). It has no bias, so R_0 = 1."""

    starts_at_zero = False

    @staticmethod
    def shapes(input_size: int, hidden_size: int) -> dict[str, tuple[int, ...]]:
        return {"weight_ih_l0": (so.dimension(hidden_size), input_size)}

    @staticmethod
    def prepare(weights: Weights, words: Tensor) -> Tensor:
        """Return each word's rotation. One that is not finite gives NaN, as in any other layer."""
        coordinates = linear(words, weights["weight_ih_l0"])
        broken = ~coordinates.isfinite().all(-1, keepdim=True)
        precision = torch.promote_types(words.dtype, torch.float32)
        rotations = so.exp(so.to_skew(coordinates.masked_fill(broken, 0).to(precision)))
        return rotations.masked_fill(broken[..., None], torch.nan).to(words.dtype)

    @staticmethod
    def move(weights: Weights, prepared: Tensor, states: Tensor) -> Tensor:
        return states @ prepared.mT


CONNECTIONS: dict[str, type[GRUConnection] | type[LinearConnection]] = {
    "gru": GRUConnection,
    "linear": LinearConnection,
}
