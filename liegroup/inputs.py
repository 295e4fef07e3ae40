"""Checking what the caller hands in, and putting it in the cell's dtype and on its device."""

import functools
import inspect
import operator
import sys
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from rnnscope_core.calling import users_code
from rnnscope_core.checks import Checks
from rnnscope_core.errors import LiegroupError

from .actions.action import Action, Cell, NestLike, flat_state, read_tensor
from .actions.adapt import as_action, read_embeddings, word_vectors
from .actions.extract import extract_cell, is_whole_model

Sentence = tuple[int, ...]
Sentences = Iterable[Iterable[int]]
_Function = TypeVar("_Function", bound=Callable[..., Any])

_CHECKS = Checks(LiegroupError)
check_int = _CHECKS.integer
check_positive = _CHECKS.positive
check_non_negative = _CHECKS.non_negative
read_choice = _CHECKS.one_of


def keywords_of(options: type, without: Collection[str] = ()) -> Callable[[_Function], _Function]:
    """Give a function the fields of a dataclass as its ``**options``, and refuse any other."""

    def decorate(function: _Function) -> _Function:
        *own, _ = inspect.signature(function).parameters.values()
        fields = inspect.signature(options).parameters.values()
        shared = [field for field in fields if field.name not in without]
        signature = inspect.signature(function).replace(parameters=[*own, *shared])

        @functools.wraps(function)
        def checked(*args: Any, **keywords: Any) -> Any:
            signature.bind(*args, **keywords)
            return function(*args, **keywords)

        checked.__signature__ = signature  # type: ignore[attr-defined]
        return cast(_Function, checked)

    return decorate


def read_inputs(
    cell: Cell,
    embeddings: Any,
    sentences: Sentences | None,
    initial_state: NestLike | None = None,
    direction: str | None = None,
) -> tuple[Action, Tensor, list[Sentence], Tensor]:
    """Return the action, the embeddings, the sentences that are not empty and the first state.

    The sentences are in the order in which the action reads them. A whole model needs no
    embeddings, so its sentences may come second.
    """
    if sentences is None:
        embeddings, sentences = None, embeddings
    if is_whole_model(cell, embeddings):
        sentences = read_sentences(sentences, sys.maxsize)
        found = extract_cell(cell, embeddings, sentences=sentences, direction=direction)
        cell, embeddings, own, notes = found
        initial_state = own if initial_state is None else initial_state
        start_note = "Reading starts from the paper's 1/√n, as no loss is relative to a zero state."
        cell.assumed = (f"T{notes[0][1:]}.", *[start_note] * (initial_state is None))
    embeddings = word_vectors(embeddings)
    action = as_action(cell, embeddings, initial_state=initial_state, direction=direction)
    table = read_embeddings(embeddings, action)
    start = _read_start(action, initial_state, table)
    try_out(action, table[[0, -1]], start.expand(2, -1))
    rows = read_sentences(sentences, len(table))
    return action, table, [row[::-1] for row in rows] if action.backward else rows, start


def _read_start(action: Action, state: NestLike | None, table: Tensor) -> Tensor:
    """Return the flat state that reading starts from, which by default is the paper's."""
    if state is not None:
        flat = flat_state(action, "initial_state", state)
        return read_tensor("initial_state", flat, "(n,), or as the cell takes it", (1,), table)
    if action.state_size is None:
        raise LiegroupError(
            f"initial_state is required, since {action.description} does not tell the size of "
            "its state; the paper's is torch.full((n,), n ** -0.5)"
        )
    return table.new_full((action.state_size,), action.state_size**-0.5)


def try_out(action: Action, words: Tensor, states: Tensor) -> None:
    """Call the cell on two rows, so that one that cannot be searched is refused at once."""
    for what, wanted, size in (
        ("takes words", action.input_size, words.shape[1]),
        ("has flat states", action.state_size, states.shape[1]),
    ):
        if wanted not in (None, size):
            raise LiegroupError(f"this {action.description} {what} of size {wanted}; got {size}")
    words = words.clone().requires_grad_()
    rule = (
        f"cell(x, h) must take x shaped {tuple(words.shape)} and h shaped {tuple(states.shape)}, "
        f"in {states.dtype}"
    )
    with users_code(f"{rule}; {action.description}"):
        with torch.enable_grad():
            first, second = action(words, states), action(words, states)
            # The cell's own weights may require a gradient where x has none.
            differentiable = first.requires_grad and (
                torch.autograd.grad(first.sum(), words, allow_unused=True)[0] is not None
            )
        # Each row again, beside a changed neighbour.
        apart = [
            action(words + change, states * (1 - change / 2))[row]
            for row, change in enumerate(words.new_tensor([[[0], [1]], [[1], [0]]]))
        ]
    if not differentiable:
        raise LiegroupError(f"a cell must be differentiable in x; {action.description} is not")
    if not torch.allclose(first, second, rtol=1e-4, atol=1e-6, equal_nan=True):
        raise LiegroupError(
            f"a cell must give the same state each time; {action.description} does not. "
            "Is its dropout on?"
        )
    if not torch.allclose(first, torch.stack(apart), rtol=1e-3, atol=1e-4, equal_nan=True):
        raise LiegroupError(
            f"a cell must treat the rows of a batch independently; {action.description} mixes "
            "them. Does it normalise over the batch, or read the batch as a sequence?"
        )


def check_seed(value: int) -> int:
    """Return a seed that both NumPy and torch take."""
    return check_int("seed", value, 0, 2**62 - 1)


def read_choices(name: str, values: Iterable[str], choices: Collection[str]) -> tuple[str, ...]:
    """Return some of the choices, each once, in the caller's order."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise LiegroupError(f"{name} must be a list of names; got {values!r}")
    return tuple(dict.fromkeys(read_choice(f"each of {name}", one, choices) for one in values))


def read_sentences(sentences: Sentences, vocabulary: int) -> list[Sentence]:
    """Return the sentences that are not empty, as tuples of ids below ``vocabulary``."""
    if isinstance(sentences, str) or not isinstance(sentences, Iterable):
        raise LiegroupError(f"sentences must be lists of word ids; got {sentences!r:.60}")
    rows = []
    for index, sentence in enumerate(sentences):
        ids = sentence.tolist() if isinstance(sentence, Tensor | np.ndarray) else sentence
        try:
            row = tuple(map(operator.index, ids))
        except TypeError as error:
            raise LiegroupError(
                f"sentences must be lists of word ids; sentence {index} is {sentence!r:.60}"
            ) from error
        if row and not 0 <= min(row) <= max(row) < vocabulary:
            raise LiegroupError(
                f"word ids must lie in 0..{vocabulary - 1}, the rows of the embeddings; "
                f"sentence {index} holds {min(row) if min(row) < 0 else max(row)}"
            )
        if row:
            rows.append(row)
    if not rows:
        raise LiegroupError("sentences must hold at least one word; got none")
    return rows
