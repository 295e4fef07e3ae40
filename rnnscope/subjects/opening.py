"""Opening one of our checkpoints, or a foreign state dict with its vocabulary."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path

import torch
from torch import Tensor, nn

from liegroup.actions import Action, as_action
from rnnscope import models
from rnnscope.errors import UserError

from .subject import Subject
from .vocabulary import read_vocabulary
from .weights import (
    Recurrent,
    Weights,
    find_embeddings,
    find_recurrent,
    list_tensors,
    read_weights,
)

_UNKNOWN_TOKENS = ("<unk>", "[unk]", "<oov>", "[oov]", "_unk", "<unknown>", "@@unknown@@")
_CELLS = (nn.RNNBase, models.TransportRNN)
_WITH_A_HEAD = (models.GRUClassifier, models.TransportClassifier)
_FOR_ANY_MODEL = ("direction", "initial_state")


@dataclass(frozen=True, kw_only=True)
class Hints:
    """What a file may leave open. Each field is the command's flag of that name."""

    vocabulary: Path | None = None
    first_id: int | None = None
    rnn: str | None = None
    embedding: str | None = None
    nonlinearity: str | None = None
    tokenizer: str | None = None
    lowercase: bool | None = None
    unknown: str | None = None
    direction: str | None = None
    initial_state: str | None = None


def open_model(path: Path, hints: Hints) -> Subject:
    """Open a checkpoint's folder or a state dict's file, refusing to guess where it is unclear."""
    if not path.exists():
        raise UserError(f"there is no checkpoint or state dict at {path}")
    beside_ours = hints.vocabulary is None and (path.parent / "checkpoint.json").is_file()
    ours = beside_ours and (path.match("checkpoint.json") or path.match("weights-*.safetensors"))
    return _from_checkpoint(path, hints) if path.is_dir() or ours else _from_state_dict(path, hints)


def _from_checkpoint(path: Path, hints: Hints) -> Subject:
    stored = models.Checkpoint.load(path)
    for field in fields(hints):
        if field.name not in _FOR_ANY_MODEL and getattr(hints, field.name) is not None:
            flag = field.name.replace("_", "-")
            raise UserError(f"--{flag} is for a foreign state dict; {path} records its own")
    model, vocabulary = stored.model, stored.vocabulary
    cells = [name for name, part in model.named_modules() if isinstance(part, _CELLS)]
    tables = [part for part in model.modules() if isinstance(part, nn.Embedding)]
    if len(cells) != 1 or not tables:
        kind = getattr(model, "config", {}).get("architecture", type(model).__name__)
        raise UserError(
            f"the command probes a model built on a plain GRU or LSTM, or a TransportRNN; {path} "
            f"holds a {kind}. For any other cell, call liegroup.check_axioms from Python"
        )
    if vocabulary is None or stored.tokenizer is None:
        raise UserError(f"{path} has no vocabulary or no tokenizer, so it cannot read text")
    weights = model.state_dict()
    start: Tensor | None
    if isinstance(rnn := model.get_submodule(cells[0]), models.TransportRNN):
        action, notes = _transport_action(rnn, hints)
        start = rnn.initial_state.detach().flatten()
    else:
        action, notes = _action(find_recurrent(weights, cells[0]), hints)
        start = weights.get("initial_state")
    if start is None or not start.any() or hints.initial_state is not None:
        start = _initial_state(action, weights, hints.initial_state, notes)
    return Subject(
        action,
        tables[0].weight.detach(),
        start,
        stored.tokenizer,
        ids={token: number for number, token in enumerate(vocabulary)},
        unknown=None if vocabulary.unknown is None else vocabulary[vocabulary.unknown],
        backward=hints.direction == "backward",
        readout=model.head if isinstance(model, _WITH_A_HEAD) else None,
        trained_on=stored.details.get("data"),
        notes=tuple(notes),
    )


def _from_state_dict(path: Path, hints: Hints) -> Subject:
    weights = read_weights(path)
    recurrent = find_recurrent(weights, hints.rnn)
    if hints.vocabulary is None:
        raise UserError(
            f"{path} holds {recurrent}, but a state dict has no tokens; give them with "
            "--vocabulary FILE (one token a line, or JSON)"
        )
    listed = read_vocabulary(hints.vocabulary, hints.first_id)
    name = find_embeddings(weights, hints.embedding, width=recurrent.input_size, rows=listed.rows)
    spare = len(weights[name]) - listed.rows
    if spare and not listed.numbered:
        raise UserError(
            f"{hints.vocabulary} lists {listed.rows} tokens, but {list_tensors(weights, [name])} "
            f"has {spare} more rows; give the first token's row with --first-id {spare} if the "
            "special tokens come first, or --first-id 0 if they come last"
        )
    action, notes = _action(recurrent, hints)
    notes.insert(0, f"took the cell from {recurrent} and the words from {name}")
    if extra := [key for key in recurrent.neighbours(weights) if key != name]:
        notes.append(
            f"{recurrent.name} also holds {list_tensors(weights, extra)}. If these take part in "
            f"a step, it is no plain {recurrent.kind}: probe it with liegroup.check_axioms"
        )
    return Subject(
        action,
        weights[name].to(action.dtype),
        _initial_state(action, weights, hints.initial_state, notes),
        _tokenizer(listed.ids, hints, notes),
        ids=listed.ids,
        unknown=_unknown(listed.ids, hints.unknown, notes),
        backward=hints.direction == "backward",
        notes=tuple(notes),
    )


def _action(recurrent: Recurrent, hints: Hints) -> tuple[Action, list[str]]:
    action = as_action(recurrent.one_direction(hints.direction).build(hints.nonlinearity))
    if recurrent.bidirectional and recurrent.layers > 1:
        return action, ["only the first layer is probed: the higher ones read both directions"]
    return action, []


def _transport_action(rnn: models.TransportRNN, hints: Hints) -> tuple[Action, list[str]]:
    if hints.direction not in (None, "forward"):
        raise UserError(f"the network reads only forward; got --direction {hints.direction}")
    action = as_action(rnn)
    action.description = f"order-{rnn.order} transport, {rnn.connection} connection"
    whole = [f"the state is h and its derivatives, {rnn.order} rows in all, scored together"]
    return action, whole if rnn.order > 1 else []


def _initial_state(
    action: Action, weights: Weights, choice: str | None, notes: list[str]
) -> Tensor:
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


def _tokenizer(
    ids: Mapping[str, int], hints: Hints, notes: list[str]
) -> Callable[[str], list[str]]:
    words = [token for token in ids if token.isalpha()]
    kind = hints.tokenizer or ("tweet" if any(len(word) > 1 for word in words) else "characters")
    lowercase = hints.lowercase
    if lowercase is None:  # A few capitals, such as UNK or N, mark special tokens.
        capitals = sum(word != word.lower() for word in words)
        lowercase = capitals <= 0.02 * len(words)
    if hints.tokenizer is None or hints.lowercase is None:
        case = "--lowercase" if lowercase else "--keep-case"
        notes.append(f"text is read as with --tokenizer {kind} {case}")
    if kind == "characters":
        return lambda text: list(text.lower() if lowercase else text)
    return models.Tokenizer(kind, lowercase)


def _unknown(ids: Mapping[str, int], token: str | None, notes: list[str]) -> int | None:
    if token is None:
        usual = (one for one in ids if one.lower() in _UNKNOWN_TOKENS or one == "UNK")
        token = next(usual, None)
        fate = "are dropped" if token is None else f"become {token}"
        notes.append(f"tokens outside the vocabulary {fate}; see --unknown")
    if not token:
        return None
    if token not in ids:
        raise UserError(f"--unknown must be a token of the vocabulary, or empty; got {token!r}")
    return ids[token]
