"""Recognising torch's own units, for which the solver has warm starts and a floor."""

from functools import partial

import torch
from torch import Tensor, nn

from ..action import Action
from ..recurrent import Layer, RecurrentAction
from .calls import CalledAction
from .states import normal

# Each of torch's modules with its unit. A plain RNN's is its nonlinearity.
STOCK: dict[type[nn.Module], str | None] = {
    **dict.fromkeys([nn.GRU, nn.GRUCell], "gru"),
    **dict.fromkeys([nn.LSTM, nn.LSTMCell], "lstm"),
    **dict.fromkeys([nn.RNN, nn.RNNCell], None),
}
_SCALES = (0.01, 0.3, 1.0, 3.0, 30.0, 1000.0)
_DRAWS = 4  # for each scale of the words and each of the states


def from_weights(module: nn.Module, backward: bool = False) -> RecurrentAction:
    """Return what torch's ``forward`` computes; of a bidirectional module, the first layer."""
    unit = next(name for stock, name in STOCK.items() if isinstance(module, stock))
    suffixes = [""]
    if isinstance(module, nn.RNNBase):
        depth = 1 if module.bidirectional else module.num_layers
        suffixes = [f"_l{level}{'_reverse' * backward}" for level in range(depth)]
    layers = [
        Layer._make(getattr(module, name + suffix, None) for name in Layer._fields)
        for suffix in suffixes
    ]
    return RecurrentAction(unit or str(module.nonlinearity), layers)


def recognise(action: CalledAction, word: Tensor) -> RecurrentAction | None:
    """Return the torch unit inside a module, if the whole module is seen to compute just that.

    The module has run by now, so pruning and its like have put their weights in place.
    """
    parts = action.cell.modules() if isinstance(action.cell, nn.Module) else ()
    units = [part for part in parts if isinstance(part, tuple(STOCK))]
    if len(units) != 1 or (action.backward and not getattr(units[0], "bidirectional", False)):
        return None
    if not any(hasattr(units[0], name) for name in ("weight_ih", "weight_ih_l0")):
        return None
    stock = from_weights(units[0], action.backward)
    if any(layer.weight_hh is None for layer in stock.layers) or stock.dtype != word.dtype:
        return None
    if (stock.input_size, stock.state_size) != (len(word), action.state_size):
        return None
    scales = torch.cartesian_prod(*[word.new_tensor(_SCALES)] * 2).repeat(_DRAWS, 1)
    words = scales[:, :1] * normal(word, 0, len(scales), stock.input_size)
    states = scales[:, 1:] * normal(word, 1, len(scales), stock.state_size)
    wanted = stock(words, states)
    # Rounding grows with the gates' inputs, and an error in a gate is multiplied by the state.
    gates = torch.cat([stock.gates(words), *stock.recurrences(states)], 1)
    rounding = 32 * torch.finfo(word.dtype).eps * gates.abs().amax(1).clamp(min=1)
    slack = rounding * torch.maximum(wanted.abs(), states.abs()).amax(1).clamp(min=1)
    misses = (action(words.clone(), states) - wanted).abs().amax(1)
    stock.redraw = partial(_untrained, action, word)
    return stock if (misses <= slack).all() else None


def _untrained(action: CalledAction, word: Tensor, seed: int) -> Action | None:
    """Draw the module itself afresh, since its unit alone knows none of its constraints."""
    if (twin := action.untrained(seed)) is None:
        return None
    twin(word, word.new_zeros(action.state_size or 0))
    return recognise(twin, word) or twin
