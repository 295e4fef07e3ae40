"""Taking the recurrent cell and its word vectors out of a module or a state dict."""

import torch
from torch import Tensor, nn

from liegroup.actions import Action, as_action
from rnnscope.errors import UserError
from rnnscope.models import LastStateClassifier, LayerCell, probed_layers

from .records import Cell, Hints
from .vocabulary import VocabularyFile
from .weights import Recurrent, Weights, find_embeddings, find_recurrent, list_tensors


def cell_of_module(model: nn.Module, source: str, hints: Hints) -> Cell:
    """Return the model's one plain cell, with its own start unless that is zero."""
    cells = probed_layers(model)
    tables = [part for part in model.modules() if isinstance(part, nn.Embedding)]
    if len(cells) != 1 or not tables:
        config, kind = getattr(model, "config", None), type(model).__name__
        raise UserError(
            f"the command probes a model built on a plain GRU or LSTM, or a TransportRNN; {source} "
            f"holds a {config.get('architecture', kind) if isinstance(config, dict) else kind}. "
            "For any other cell, call liegroup.check_axioms from Python"
        )
    weights, words = model.state_dict(), tables[0].weight.detach()
    if isinstance(rnn := model.get_submodule(cells[0]), nn.RNNBase):
        action, notes = _action(find_recurrent(weights, cells[0]), hints)
        start = weights.get("initial_state")
    else:
        action, notes = _layer_action(rnn, words, hints)
        start = getattr(rnn, "initial_state", None)
        start = None if start is None else start.detach().flatten()
    if start is None or not start.any() or hints.initial_state is not None:
        start = choose_start(action, weights, hints.initial_state, notes)
    head = model.head if isinstance(model, LastStateClassifier) else None
    return Cell(action, words, start, hints.direction == "backward", notes, head)


def cell_of_weights(
    weights: Weights, recurrent: Recurrent, listed: VocabularyFile, hints: Hints
) -> Cell:
    """Rebuild the cell, with its word vectors."""
    name = find_words(weights, recurrent, listed, hints)
    action, notes = _action(recurrent, hints)
    notes.insert(0, f"took the cell from {recurrent} and the words from {name}")
    if extra := [key for key in recurrent.neighbours(weights) if key != name]:
        notes.append(
            f"{recurrent.name} also holds {list_tensors(weights, extra)}. If these take part in "
            f"a step, it is no plain {recurrent.kind}: probe it with liegroup.check_axioms"
        )
    start = choose_start(action, weights, hints.initial_state, notes)
    return Cell(action, weights[name].to(action.dtype), start, hints.direction == "backward", notes)


def find_words(
    weights: Weights, recurrent: Recurrent, listed: VocabularyFile | None, hints: Hints
) -> str:
    """Name the table that fits the cell, and the vocabulary if there is one."""
    rows = listed.rows if listed else 1
    name = find_embeddings(weights, hints.embedding, width=recurrent.input_size, rows=rows)
    spare = len(weights[name]) - rows
    if spare and listed and not listed.numbered:
        raise UserError(
            f"{hints.vocabulary} lists {rows} tokens, but {list_tensors(weights, [name])} "
            f"has {spare} more rows; give the first token's row with --first-id {spare} if the "
            "special tokens come first, or --first-id 0 if they come last"
        )
    return name


def _action(recurrent: Recurrent, hints: Hints) -> tuple[Action, list[str]]:
    action = as_action(recurrent.one_direction(hints.direction).build(hints.nonlinearity))
    if recurrent.bidirectional and recurrent.layers > 1:
        return action, ["only the first layer is probed: the higher ones read both directions"]
    return action, []


def _layer_action(rnn: nn.Module, words: Tensor, hints: Hints) -> tuple[Action, list[str]]:
    if hints.direction not in (None, "forward"):
        raise UserError(f"the network reads only forward; got --direction {hints.direction}")
    action = as_action(rnn if hasattr(rnn, "as_cell") else LayerCell(rnn, words))
    action.description = getattr(rnn, "description", type(rnn).__name__)
    order = getattr(rnn, "order", 1)
    whole = [f"the state is h and its derivatives, {order} rows in all, scored together"]
    return action, whole if order > 1 else []


def choose_start(action: Action, weights: Weights, choice: str | None, notes: list[str]) -> Tensor:
    """Return the state that ``--initial-state`` names."""
    size = action.state_size or 0
    if choice is None:
        notes.append(
            "reading starts from the paper's 1/√n, since no loss is relative to a zero state; "
            "--initial-state takes zero, or the name of a learned start"
        )
    if choice in (None, "uniform", "zero"):
        return torch.full((size,), 0.0 if choice == "zero" else size**-0.5, dtype=action.dtype)
    names = str(choice).split(",")
    if any(name not in weights for name in names) or size != sum(
        weights[name].numel() for name in names
    ):
        small = [name for name, tensor in weights.items() if tensor.numel() in (size, size / 2)]
        raise UserError(
            f"--initial-state must be uniform, zero, or tensors of {size} numbers in all (h,c for "
            f"an LSTM); got {choice!r}. Of a size to fit: {list_tensors(weights, small) or 'none'}"
        )
    return torch.cat([weights[name].flatten() for name in names]).to(action.dtype)
