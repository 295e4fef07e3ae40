"""Taking the cell and its word vectors out of a whole model, and checking them against it."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rnnscope_core.calling import table_sizes
from rnnscope_core.errors import LiegroupError, ModelFailedError
from rnnscope_core.model import SequenceModel, open_model
from rnnscope_core.precision import FLOAT32_EPSILON, distance, tolerance
from rnnscope_core.sites import recurrent_parts

from ..precision import probing
from .action import Action, Cell, Embeddings, Nest, flat_state
from .adapt import as_action, look_up, read_embeddings

_MAX_LISTED = 20
_MAX_TRIED = 128


class Extracted(NamedTuple):
    """A model's cell. ``start`` is its own flat first state, or None if that is zero or unknown."""

    action: Action
    embeddings: Tensor
    start: Tensor | None
    notes: list[str]


def is_whole_model(cell: Cell | SequenceModel, embeddings: Embeddings | None) -> bool:
    """Whether a model of ids stands where a cell is asked for."""
    if embeddings is None or isinstance(cell, SequenceModel):
        return True
    if isinstance(cell, nn.Module) and table_sizes(cell) and not hasattr(cell, "as_cell"):
        with suppress(ModelFailedError):
            return bool(recurrent_parts(cell) and open_model(cell).output_size)
    return False


@probing()
def extract_cell(
    model: Cell | SequenceModel,
    embeddings: Embeddings | None = None,
    *,
    sentences: Sequence[Sequence[int]] = (),
    part: str | None = None,
    direction: str | None = None,
) -> Extracted:
    """Return a model's recurrent part, with the vectors and the first state that it is given.

    The model's states must follow from these, word by word, also on the commonest ids of the
    ``sentences``. ``embeddings`` that the caller gives take the place of the model's own. They are
    the only way into a model that cannot be watched.
    """
    model = open_model(model)
    part = _only_part(model.inner) if part is None else part
    layer, count = find_part(model, part, "--rnn"), max(table_sizes(model.module), default=0)
    try:
        with model.running():
            words, start = _inputs(model, part, model.vocabulary_size or count)
            action = _action(layer, words, start, direction)
            start = _checked_start(model, part, action, words, start, sentences)
        notes = [f"took the cell from {part}, and the words from what the model gives it"]
    except (ModelFailedError, _UnseenError) as error:
        if embeddings is None and type(model.module).__module__.startswith("rnnscope.models."):
            # These hand their embedding's vectors straight to the layer.
            embeddings = next(
                one for one in model.module.modules() if isinstance(one, nn.Embedding)
            )
        if embeddings is None:
            raise LiegroupError(
                f"the words that reach {part} cannot be seen: {error}. Give the embeddings "
                "(--embedding, in the command)"
            ) from error
        action, start = _action(layer, embeddings, None, direction), None
        notes = [f"took the cell from {part}, which could not be compared with the whole model"]
    if (order := getattr(layer, "order", 1)) > 1:
        notes.append(f"the state is h and its derivatives, {order} rows in all, scored together")
    words = words if embeddings is None else read_embeddings(embeddings, action)
    return Extracted(action, words, start if start is not None and start.any() else None, notes)


class _UnseenError(LiegroupError):
    """The part is not handed one vector for each id."""


def find_part(model: SequenceModel, name: str, flag: str) -> nn.Module:
    """Return the part that the user names."""
    parts = dict(model.inner.named_modules(remove_duplicate=False))
    if not name or name not in parts:
        listed = ", ".join(list(parts)[1:_MAX_LISTED])
        raise LiegroupError(f"{flag} must name a part of the model ({listed}); got {name!r}")
    return parts[name]


def _only_part(module: nn.Module) -> str:
    found, kind = recurrent_parts(module), type(module).__name__
    if isinstance(module, torch.jit.ScriptModule):
        raise LiegroupError("TorchScript hides a model's layers; give the module it was made from")
    if len(found) > 1:
        raise LiegroupError(
            f"this {kind} holds {len(found)} recurrent parts: {', '.join(found)}. Give one of them "
            "as the cell, with its embeddings (--rnn NAME, in the command)"
        )
    if not found:
        raise LiegroupError(
            "the axioms are about a recurrent layer or cell, such as a plain GRU or LSTM, and none "
            f"was found inside this {kind}. Give your cell(x, h) with its embeddings "
            "(--rnn NAME, in the command)"
        )
    return found[0]


def _inputs(model: SequenceModel, part: str, count: int) -> tuple[Tensor, Nest | None]:
    """Return the vector that the part is given for each id, and the first state."""

    def embed(ids: Tensor) -> Tensor:
        vectors = [visit.vectors for visit in model.watch(part, ids, finish=False)]
        if (seen := sum(map(len, vectors))) != ids.numel():
            raise _UnseenError(f"it is given {seen} vectors for {ids.numel()} ids")
        return torch.cat(vectors)

    if not count:
        raise _UnseenError("the model has no nn.Embedding that tells how many there are")
    words = look_up(embed, count)
    return words, model.watch(part, torch.zeros(1, 1, dtype=torch.long), finish=False)[0].state


def _action(
    layer: nn.Module, words: Embeddings, start: Nest | None, direction: str | None
) -> Action:
    action = as_action(layer, words, initial_state=start, direction=direction)
    if action.state_size is None:
        raise LiegroupError(
            f"the state of {action.description} cannot be told: the model must hand it a state, "
            "or it must start by itself when its state is None"
        )
    action.description = getattr(layer, "description", action.description)
    return action


def _checked_start(
    model: SequenceModel,
    part: str,
    action: Action,
    words: Tensor,
    start: Nest | None,
    sentences: Sequence[Sequence[int]],
) -> Tensor | None:
    """Refuse a cell that does not give the model's own states. Return the flat first state."""
    trial, words = model.examine(), words.to(action.device, action.dtype)
    slack = tolerance(max(trial.epsilon, FLOAT32_EPSILON))

    def flat(state: Nest) -> list[Tensor]:
        vector = flat_state(action, "the state", state).to(words)
        return [vector] * (len(vector) == action.state_size)

    def following(states: list[Tensor] | None, ids: Tensor) -> list[Tensor]:
        """Return the readings of the part's last result that follow from one of ``states``."""
        result = model.watch(part, (ids.flip(0) if action.backward else ids)[None])[-1].result
        pieces = result[::-1] if isinstance(result, tuple | list) else ()
        found = [one for piece in (result, *pieces) if piece is not None for one in flat(piece)]
        wanted = [action(words[ids[-1]], state) for state in states or ()]
        return [
            one for one in found if not states or any(distance(w, one) <= slack for w in wanted)
        ]

    own = getattr(model.inner.get_submodule(part), "initial_state", None)
    first = flat(start) if start is not None else flat(own) if isinstance(own, Tensor) else []
    counts = Counter(one for sentence in sentences for one in sentence if one < len(words))
    common = [one for one, _ in counts.most_common(_MAX_TRIED)] * 2
    tried = (torch.tensor(common[at : at + 4]) for at in range(0, len(counts), 2))
    for row in (*trial.rows[:3], *tried):
        states = first
        for stop in range(1, len(row) + 1):
            if not (states := following(states, row[:stop])):
                raise LiegroupError(
                    f"after {stop} words the model's state is not what {part} gives on its words "
                    "alone. Does the model change the state between steps, or reorder its words? "
                    "Give its whole step as cell(x, h), with the embeddings"
                )
    return first[0] if first else None
