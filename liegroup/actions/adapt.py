"""Turning the caller's module or function into an action, without touching it."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from rnnscope_core.borrowing import device_of, unwrapped
from rnnscope_core.calling import users_code
from rnnscope_core.copies import frozen_copy
from rnnscope_core.errors import LiegroupError
from rnnscope_core.precision import distance

from ..precision import probing
from .action import Action, Array, Cell, Embeddings, NestLike, read_state, read_tensor
from .calls import CalledAction, check_stepwise, find_call, normal, one_direction
from .recurrent import STOCK, RecurrentAction, from_weights

_SCALES = (0.01, 0.3, 1.0, 3.0, 30.0, 1000.0)
_DRAWS = 4  # for each scale of the words and each of the states
_IDS_A_CALL = 4096


@probing()
def as_action(
    module: Cell,
    embeddings: Embeddings | None = None,
    *,
    initial_state: NestLike | None = None,
    direction: str | None = None,
) -> Action:
    """Return a cell as a function of words and flat states.

    >>> action = as_action(nn.LSTM(5, 3, num_layers=2))
    >>> action.description, action.input_size, action.state_size
    ('2-layer LSTM', 5, 12)
    >>> action(torch.zeros(7, 5), torch.zeros(7, 12)).shape
    torch.Size([7, 12])

    :doc:`/how-to/axioms` says which cells work, and which are refused.

    Parameters
    ----------
    module
        nn.GRU, nn.LSTM or nn.RNN of any depth, one of their Cell forms, a layer that is called
        like them, or any differentiable ``cell(x, h) -> h`` that treats the rows of a batch
        independently. A module may also give its cell by ``as_cell()``.
    embeddings, initial_state
        They show the size of a word and the form of a state, where the cell does not tell them.
        A state may be a tensor of any shape, real or complex, or a nest of tuples and dicts.
    direction
        "forward" or "backward", for a bidirectional module.

    Returns
    -------
    Action
        Its state is the cell's tensors end to end: h of each layer from the bottom up, then for an
        LSTM c of each layer. A complex number is its real part, then its imaginary part. A module
        is copied, in evaluation mode and in at least float32, so the caller's is left as it was.
    """
    if direction not in (None, "forward", "backward"):
        raise LiegroupError(f"direction must be forward or backward; got {direction!r}")
    backward = direction == "backward"
    if isinstance(module, Action):
        if direction is not None and backward != module.backward:
            raise LiegroupError(f"this action does not read {direction}; pass its module instead")
        return module
    cell = _copy_of(_cell_of(module))
    bidirectional = getattr(cell, "bidirectional", False)
    called = CalledAction(cell)
    if bidirectional and direction is None:
        raise LiegroupError(
            f"a bidirectional {called.description} holds two actions; choose one with "
            'direction="forward" or "backward" (in the command, --direction forward)'
        )
    if backward and not bidirectional:
        raise LiegroupError(
            f'direction="backward" needs a bidirectional module; got {called.description}'
        )
    is_stock = isinstance(cell, nn.Module) and _is_stock(cell)
    if is_stock and not bidirectional:
        return from_weights(unwrapped(cell))
    if embeddings is not None:
        word = read_embeddings(embeddings, called)[-1]
    elif called.input_size is not None:
        word = torch.ones(called.input_size, dtype=called.dtype, device=called.device)
    else:
        return called
    called.call = find_call(called, word, read_state("initial_state", initial_state))
    if called.call is not None:
        called.input_size, called.state_size = len(word), sum(called.call.sizes)
    if bidirectional:
        called.direction = one_direction(called, word, backward)
        called.state_size = len(called.direction.places)
    check_stepwise(called, word)
    stock = from_weights(unwrapped(cell), backward) if is_stock else None
    action = stock or (called.call and recognise(called, word)) or called
    action.direction = called.direction
    if called.direction:
        action.description = f"{direction} {action.description}"
    return action


def _cell_of(module: Cell) -> Cell:
    """Follow ``as_cell()``, unless a hook or a subclass makes a layer differ from its cell."""
    if isinstance(module, type) or not callable(module):
        raise LiegroupError(
            f"a cell must be a torch recurrent module or a callable cell(x, h); got {module!r:.80}"
        )
    if not callable(as_cell := getattr(module, "as_cell", None)):
        return module
    if isinstance(module, nn.Module) and hasattr(module, "batch_first"):
        kind = type(unwrapped(module))
        owner = next((base for base in kind.__mro__ if "as_cell" in vars(base)), kind)
        if _is_hooked(module) or kind.forward is not getattr(owner, "forward", kind.forward):
            return module
    cell = as_cell()
    return cell if type(cell) is type(module) else _cell_of(cell)


def _is_hooked(module: nn.Module) -> bool:
    """Whether something other than its class's ``forward`` may decide what a module returns."""
    inner = unwrapped(module)
    hooks = [one._forward_hooks or one._forward_pre_hooks for one in (module, inner)]
    return any(hooks) or "forward" in vars(inner)


def _is_stock(module: nn.Module) -> bool:
    """Whether it is one of torch's own, with no hooks and no tied weights."""
    uses = list(module.named_parameters(remove_duplicate=False))
    tied = len(list(module.parameters())) < len(uses)
    return type(unwrapped(module)) in STOCK and not (tied or _is_hooked(module))


def _copy_of(cell: Cell) -> Cell:
    if not isinstance(cell, nn.Module):
        return cell
    if any(map(nn.parameter.is_lazy, cell.parameters())):
        raise LiegroupError("a cell must have its weights; got a lazy module that has never run")
    if not all(weight.isfinite().all() for weight in cell.parameters()):
        raise LiegroupError("a cell's weights must be finite; got NaN or an infinity")
    return frozen_copy(cell)


def recognise(action: CalledAction, word: Tensor) -> RecurrentAction | None:
    """Return the torch unit inside a module, if the whole module is seen to compute just that.

    The module has run by now, so pruning and its like have put their weights in place.
    """
    parts = action.cell.modules() if isinstance(action.cell, nn.Module) else ()
    units = [part for part in parts if isinstance(part, STOCK)]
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


def read_embeddings(embeddings: Embeddings, like: Action | Tensor) -> Tensor:
    """Return the word vectors as a matrix, in the dtype and on the device of ``like``."""
    return read_tensor("embeddings", word_vectors(embeddings), "(vocabulary, m)", (2,), like)


@probing()
def word_vectors(embeddings: Embeddings) -> Array:
    """Return what a copy of a module gives for each id. Anything else is returned as it is."""
    if not isinstance(embeddings, nn.Module):
        return embeddings
    module, name = frozen_copy(embeddings), type(embeddings).__name__
    sizes = (getattr(part, "num_embeddings", None) for part in module.modules())
    if (size := next(filter(None, sizes), None)) is None:
        raise LiegroupError(
            f"embeddings must be a matrix, or a module that holds an nn.Embedding; got a {name}"
        )
    with users_code("the embedding"):
        return look_up(lambda ids: module(ids.to(device_of(module))), size)


def look_up(embed: Callable[[Tensor], Tensor], count: int) -> Tensor:
    """Return the vector of each id below ``count``, refusing vectors that vary within a text."""

    def rows(ids: Tensor) -> Tensor:
        vectors = embed(ids)
        return vectors.reshape(ids.numel(), vectors.shape[-1])

    table = torch.cat([rows(ids[:, None]) for ids in torch.arange(count).split(_IDS_A_CALL)])
    # Symmetric, so that it does not matter which axis is the batch.
    texts = (count - 1 - torch.arange(3) - torch.arange(3)[:, None]) % count
    if distance(rows(texts), table[texts.flatten()]) > 1e-4:
        raise LiegroupError(
            "each word must have one vector; here it changes with the word's place or neighbours"
        )
    return table
