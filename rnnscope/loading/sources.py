"""Telling what kind of model a path or a name stands for, and opening it."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import NoReturn

import seprank
from rnnscope import models
from rnnscope.errors import UserError

from .cells import cell_of_module, cell_of_weights
from .records import Hints, LoadedModel
from .vocabulary import choose_tokenizer, choose_unknown, read_vocabulary
from .weights import find_recurrent, read_weights

_FOR_ANY_MODEL = ("direction", "initial_state")


def load_model(
    source: str | Path, hints: Hints | None = None, *, unusable: Mapping[str, str] | None = None
) -> LoadedModel:
    """Open a model, refusing to guess where its files are unclear.

    ``source`` is a ``"checkpoint"``, a ``"state dict"``, or the name or folder of a causal
    ``"Hugging Face model"``. ``unusable`` gives a reason for each of these kinds that the caller
    cannot use. Such a source is refused before anything is read or downloaded.
    """
    source, hints, unusable = os.fspath(source), hints or Hints(), unusable or {}
    kind = _kind(source, hints, hub="Hugging Face model" not in unusable)
    if kind in unusable:
        raise UserError(f"{source} is taken for a {kind}: {unusable[kind]}")
    if kind == "state dict":
        return _from_state_dict(source, hints)
    model = (_from_checkpoint if kind == "checkpoint" else _from_hugging_face)(source, hints)
    for name, hint in vars(hints).items():
        if hint is not None and name not in _FOR_ANY_MODEL:
            flag = name.replace("_", "-")
            raise UserError(f"--{flag} is for a foreign state dict; {source} records its own")
    return model


def _kind(source: str, hints: Hints, *, hub: bool) -> str:
    path = Path(source)
    if not path.exists():
        if hub and not source.startswith((".", "/", "~")):
            return "Hugging Face model"
        raise UserError(f"there is no checkpoint at {source}: no such folder or file")
    if path.is_dir():
        foreign = (path / "config.json").is_file() and not (path / "checkpoint.json").is_file()
        return "Hugging Face model" if foreign else "checkpoint"
    beside_ours = hints.vocabulary is None and (path.parent / "checkpoint.json").is_file()
    ours = beside_ours and (path.match("checkpoint.json") or path.match("weights-*.safetensors"))
    return "checkpoint" if ours else "state dict"


def _from_checkpoint(source: str, hints: Hints) -> LoadedModel:
    def cannot_read(text: str) -> NoReturn:
        raise UserError(f"{source} has no vocabulary or no tokenizer, so it cannot read text")

    stored = models.Checkpoint.load(source)
    vocabulary = stored.vocabulary
    ids = {token: number for number, token in enumerate(vocabulary or ())}
    return LoadedModel(
        source=source,
        module=stored.model,
        find_cell=partial(cell_of_module, stored.model, source, hints),
        tokenize=stored.tokenizer if ids and stored.tokenizer else cannot_read,
        ids=ids,
        unknown=ids[vocabulary.unknown] if vocabulary and vocabulary.unknown is not None else None,
        checkpoint=stored,
    )


def _from_state_dict(source: str, hints: Hints) -> LoadedModel:
    weights = read_weights(Path(source))
    recurrent = find_recurrent(weights, hints.rnn)
    if hints.vocabulary is None:
        raise UserError(
            f"{source} holds {recurrent}, but a state dict has no tokens; give them with "
            "--vocabulary FILE (one token a line, or JSON)"
        )
    listed = read_vocabulary(hints.vocabulary, hints.first_id)
    notes: list[str] = []
    return LoadedModel(
        source=source,
        find_cell=partial(cell_of_weights, weights, recurrent, listed, hints),
        tokenize=choose_tokenizer(listed.ids, hints, notes),
        ids=listed.ids,
        unknown=choose_unknown(listed.ids, hints.unknown, notes),
        notes=tuple(notes),
    )


def _from_hugging_face(source: str, hints: Hints) -> LoadedModel:
    opened = seprank.CausalScorer(source)
    return LoadedModel(
        source=source,
        module=opened.model,
        find_cell=partial(cell_of_module, opened.model, source, hints),
        tokenize=lambda text: opened.tokenizer.convert_ids_to_tokens(opened.encode(text)),
        ids=opened.tokenizer.get_vocab(),
    )
