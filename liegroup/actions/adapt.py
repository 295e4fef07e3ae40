"""Turning the caller's module or function into an action, without touching it."""

import copy

import torch
from torch import Tensor, nn

from ..errors import LiegroupError
from .action import Action, CallableAction, Cell
from .recurrent import Layer, RecurrentAction

# Each of torch's modules with its unit. A plain RNN's is its nonlinearity.
_STOCK: dict[type[nn.Module], str | None] = {
    **dict.fromkeys([nn.GRU, nn.GRUCell], "gru"),
    **dict.fromkeys([nn.LSTM, nn.LSTMCell], "lstm"),
    **dict.fromkeys([nn.RNN, nn.RNNCell], None),
}


def as_action(module: Cell) -> Action:
    """Return a cell as a function of words and flat states.

    >>> action = as_action(nn.LSTM(5, 3, num_layers=2))
    >>> action.description, action.input_size, action.state_size
    ('2-layer LSTM', 5, 12)
    >>> action(torch.zeros(7, 5), torch.zeros(7, 12)).shape
    torch.Size([7, 12])

    Parameters
    ----------
    module
        nn.GRU, nn.LSTM or nn.RNN of any depth, one of their Cell forms, or any differentiable
        ``cell(x, h) -> h`` that takes batches shaped (batch, m) and (batch, n) and treats their
        rows independently. A module that reads whole sequences may give its cell by ``as_cell()``.

    Returns
    -------
    Action
        Its state is h of each layer from the bottom up, then for an LSTM c of each layer. A module
        is copied, in evaluation mode and in at least float32, so the caller's is left as it was.
    """
    if isinstance(module, Action):
        return module
    if isinstance(module, type) or not callable(module):
        raise LiegroupError(
            f"a cell must be a torch recurrent module or a callable cell(x, h); got {module!r:.80}"
        )
    if callable(as_cell := getattr(module, "as_cell", None)):
        module = as_cell()
    if not isinstance(module, nn.Module):
        return CallableAction(module, getattr(module, "__name__", type(module).__name__))
    if isinstance(module, nn.RNNBase) and module.bidirectional:
        raise LiegroupError(
            "a cell must read in one direction, since a word acts on the state before it; got a "
            f"bidirectional {type(module).__name__}. Copy one direction's weights to a module of "
            "its own"
        )
    if any(map(nn.parameter.is_lazy, module.parameters())):
        raise LiegroupError("a cell must have its weights; got a lazy module that has never run")
    if not all(weight.isfinite().all() for weight in module.parameters()):
        raise LiegroupError("a cell's weights must be finite; got NaN or an infinity")
    frozen = _frozen_copy(module)
    if isinstance(frozen, nn.RNNBase | nn.RNNCellBase) and _is_stock(frozen):
        return _from_weights(frozen)
    return _ModuleAction(frozen)


class _ModuleAction(CallableAction):
    """A module that must be called, because its own code or a hook decides what it computes."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__(self._call, type(module).__name__)
        self._module = module
        weight = next(module.parameters(), None)
        if weight is not None:
            self.dtype, self.device = weight.dtype, weight.device
        if isinstance(module, nn.RNNBase | nn.RNNCellBase):
            depth = getattr(module, "num_layers", 1)
            self._widths = [depth * (getattr(module, "proj_size", 0) or module.hidden_size)]
            if isinstance(module, nn.LSTM | nn.LSTMCell):
                self._widths.append(depth * module.hidden_size)
            self.input_size, self.state_size = module.input_size, sum(self._widths)
        elif all(isinstance(getattr(module, f"{n}_size", None), int) for n in ("input", "state")):
            self.input_size, self.state_size = module.input_size, module.state_size  # type: ignore[assignment]

    def _call(self, words: Tensor, states: Tensor) -> Tensor:
        module = self._module
        if isinstance(module, nn.LSTMCell):
            return torch.cat(module(words, states.chunk(2, -1)), -1)
        if not isinstance(module, nn.RNNBase):
            return module(words, states)
        parts = tuple(
            part.unflatten(-1, (module.num_layers, -1)).transpose(0, 1).contiguous()
            for part in states.split(self._widths, -1)
        )
        sequence = words.unsqueeze(1 if module.batch_first else 0)
        if isinstance(module, nn.LSTM):
            parts = module(sequence, parts)[1]
        else:
            parts = (module(sequence, parts[0])[1],)
        return torch.cat([part.transpose(0, 1).flatten(1) for part in parts], -1)

    def untrained(self, seed: int = 0) -> Action | None:
        """Reset each submodule; redraw a weight that this misses at its present spread."""
        if self.dtype is None:
            return None
        twin = _frozen_copy(self._module).cpu()
        before = [weight.clone() for weight in twin.parameters()]
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            torch.default_generator.manual_seed(seed + 0x7717)
            # Children first, so that a parent's own scheme has the last word.
            resettable = [part for part in twin.modules() if hasattr(part, "reset_parameters")]
            for part in reversed(resettable):
                part.reset_parameters()  # type: ignore[operator]
            for old, weight in zip(before, twin.parameters(), strict=True):
                if torch.equal(old, weight) and weight.is_floating_point():
                    weight.copy_(old.mean() + old.std(correction=0) * torch.randn_like(old))
        return _ModuleAction(twin.to(self.device))


def _frozen_copy(module: nn.Module) -> nn.Module:
    # Pruning and weight normalisation leave computed tensors on a module, which deepcopy refuses.
    computed = {
        id(value): value.detach().clone()
        for part in module.modules()
        for value in [*vars(part).values(), *getattr(part, "_flat_weights", ())]
        if isinstance(value, Tensor) and not value.is_leaf
    }
    with torch.inference_mode(False):
        frozen = copy.deepcopy(module, computed).eval()
        for weight in frozen.parameters():  # A scripted module has no requires_grad_ of its own.
            weight.detach_()
        if any(weight.element_size() < 4 for weight in frozen.parameters()):
            frozen.float()
    return frozen


def _is_stock(module: nn.Module) -> bool:
    hooked = module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module)
    return not hooked and any(type(module).forward is stock.forward for stock in _STOCK)


def _from_weights(module: nn.RNNBase | nn.RNNCellBase) -> RecurrentAction:
    unit = next(name for stock, name in _STOCK.items() if isinstance(module, stock))
    stacked = isinstance(module, nn.RNNBase)
    suffixes = [f"_l{level}" for level in range(module.num_layers)] if stacked else [""]  # type: ignore[arg-type]
    layers = [
        Layer._make(getattr(module, name + suffix, None) for name in Layer._fields)
        for suffix in suffixes
    ]
    return RecurrentAction(unit or str(module.nonlinearity), layers)
