"""Taking the recurrent cell and its word vectors out of a module or a state dict."""

from typing import Any

import torch
from torch import Tensor, nn

from liegroup.actions import Action, as_action
from liegroup.actions.modules.copies import uncompiled
from liegroup.actions.modules.words import word_vectors
from liegroup.inputs import read_initial_state
from rnnscope.errors import UserError
from rnnscope.models import LastStateClassifier

from .records import Cell, Hints
from .vocabulary import VocabularyFile
from .weights import Recurrent, Weights, find_embeddings, list_tensors
from .wiring import recurrent_parts, watch

_MOST_LISTED = 20


def cell_of_module(model: nn.Module, source: str, hints: Hints) -> Cell:
    """Return the model's one recurrent part, with its own start unless that is zero."""
    model = uncompiled(model)
    parts = [hints.rnn] if hints.rnn else recurrent_parts(model)
    table = next((part for part in model.modules() if isinstance(part, nn.Embedding)), None)
    if len(parts) > 1:
        raise UserError(
            f"the {type(model).__name__} in {source} holds {len(parts)} recurrent parts: "
            f"{', '.join(parts)}. For a model from FILE.py:FUNCTION, choose one with --rnn NAME"
        )
    if not parts or table is None:
        config, kind = getattr(model, "config", None), type(model).__name__
        raise UserError(
            "the command probes a model with an nn.Embedding and a recurrent layer or cell, such "
            f"as a plain GRU or LSTM; {source} holds a "
            f"{config.get('architecture', kind) if isinstance(config, dict) else kind}. Name a "
            "cell of your own with --rnn NAME, or call liegroup.check_axioms from Python"
        )
    rnn, weights = _part(model, parts[0], "--rnn"), model.state_dict()
    notes: list[str] = []
    words, start = _inputs(model, parts[0], table, hints, notes)
    action = _module_action(rnn, words, start, hints.direction, notes)
    if start is None:
        start = getattr(rnn, "initial_state", weights.get("initial_state"))
    if start is not None:
        start = read_initial_state(action, start, words.to(action.dtype))
    if start is None or not start.any() or hints.initial_state is not None:
        start = choose_start(action, weights, hints.initial_state, notes)
    head = model.head if isinstance(model, LastStateClassifier) else None
    return Cell(action, words, start, hints.direction == "backward", notes, head)


def _part(model: nn.Module, name: str, flag: str) -> nn.Module:
    parts = dict(model.named_modules(remove_duplicate=False))
    if name not in parts:
        names = ", ".join(list(filter(None, parts))[:_MOST_LISTED])
        raise UserError(f"{flag} must name a part of the model ({names}); got {name!r}")
    return parts[name]


def _inputs(
    model: nn.Module, name: str, table: nn.Embedding, hints: Hints, notes: list[str]
) -> tuple[Tensor, Any]:
    """Return the word vectors, and the first state if the model is seen to give one."""
    if hints.embedding is not None:
        return word_vectors(_part(model, hints.embedding, "--embedding")), None
    # Our own models hand their embedding's vectors straight to the layer.
    if not type(model).__module__.startswith("rnnscope.models."):
        if seen := watch(model, name, table.num_embeddings):
            notes.append(f"took the cell from {name}, and the words from what the model gives it")
            return seen
        notes.append(
            f"model(ids) was not seen to give {name} one vector for each id, so the words are "
            "assumed to reach it as its first nn.Embedding returns them; --embedding names another"
        )
    return word_vectors(table), None


def _module_action(
    rnn: nn.Module, words: Tensor, start: Any, direction: str | None, notes: list[str]
) -> Action:
    name = getattr(rnn, "description", type(uncompiled(rnn)).__name__)
    if not getattr(rnn, "bidirectional", False):
        if direction == "backward":
            raise UserError(
                f"--direction backward needs a bidirectional layer; this {name} reads only forward"
            )
    elif direction is None:
        raise UserError(
            f"a bidirectional {name} holds two actions; choose one with --direction forward or "
            "--direction backward"
        )
    action = as_action(rnn, words, initial_state=start, direction=direction)
    if action.state_size is None:
        raise UserError(
            f"the state of {name} cannot be told: model(ids) must hand it a state, or it must "
            "start by itself when its state is None"
        )
    action.description = getattr(rnn, "description", action.description)
    if (order := getattr(rnn, "order", 1)) > 1:
        notes.append(f"the state is h and its derivatives, {order} rows in all, scored together")
    notes += [note[0].lower() + note[1:-1] for note in action.notes]
    return action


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
