"""Taking the recurrent cell and its word vectors out of a module or a state dict."""

from typing import Any

import torch
from torch import Tensor

from liegroup.actions import Action, as_action
from liegroup.actions.extract import extract_cell, find_part
from rnnscope.errors import UserError
from rnnscope.models import LastStateClassifier
from rnnscope_core.model import SequenceModel

from .records import Cell, Hints
from .vocabulary import VocabularyFile
from .weights import Recurrent, Weights, find_embeddings, list_tensors


def cell_of_model(model: SequenceModel, hints: Hints, sentences: Any = ()) -> Cell:
    """Return the model's one recurrent part, with its own start unless that is zero."""
    module: Any = model.source
    table = None if hints.embedding is None else find_part(model, hints.embedding, "--embedding")
    action, words, start, notes = extract_cell(
        model, table, sentences=sentences, part=hints.rnn, direction=hints.direction
    )
    if start is None or hints.initial_state is not None:
        start = choose_start(action, module.state_dict(), hints.initial_state, notes)
    head = module.head if isinstance(module, LastStateClassifier) else None
    return Cell(action, words, start, notes, head)


def cell_of_weights(
    weights: Weights, recurrent: Recurrent, listed: VocabularyFile, hints: Hints, _: Any = ()
) -> Cell:
    """Rebuild the cell, with its word vectors."""
    name = find_words(weights, recurrent, listed, hints)
    action = as_action(recurrent.build(hints.nonlinearity), direction=hints.direction)
    notes = [f"took the cell from {recurrent} and the words from {name}"]
    if extra := [key for key in recurrent.neighbours(weights) if key != name]:
        notes.append(
            f"{recurrent.name} also holds {list_tensors(weights, extra)}. If these take part in "
            f"a step, it is no plain {recurrent.kind}: probe it with liegroup.check_axioms"
        )
    start = choose_start(action, weights, hints.initial_state, notes)
    return Cell(action, weights[name].to(action.dtype), start, notes)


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
