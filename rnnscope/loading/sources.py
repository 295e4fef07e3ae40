"""Telling what kind of model a path or a name stands for, and opening it."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from torch import nn

import seprank
from rnnscope import models
from rnnscope.errors import UserError
from seprank.errors import SeprankError
from seprank.measuring.calling import hub

from .cells import cell_of_module, cell_of_weights
from .functions import Function, function_of_hub, function_of_stored, function_of_users
from .networks import function_of_weights
from .records import Hints, LoadedModel
from .scripts import build, is_script
from .vocabulary import VocabularyFile, choose_tokenizer, choose_unknown, read_vocabulary
from .weights import find_recurrent, read_weights

_FOR_ANY_MODEL = ("direction", "initial_state")
_FOR_READING_TEXT = ("vocabulary", "first_id", "tokenizer", "lowercase", "unknown")


def load_model(
    source: str | Path, hints: Hints | None = None, *, unusable: Mapping[str, str] | None = None
) -> LoadedModel:
    """Open a model, refusing to guess where its files are unclear.

    ``source`` is a ``"checkpoint"``, a ``"state dict"``, the name or folder of a
    ``"Hugging Face model"``, or a ``"Python file"`` with the function that builds a model, as
    ``FILE.py:FUNCTION``. ``unusable`` gives a reason for each of these kinds that the caller
    cannot use. Such a source is refused before anything is read, run or downloaded.
    """
    source, hints, unusable = os.fspath(source), hints or Hints(), unusable or {}
    kind = _kind(source, hints, by_name="Hugging Face model" not in unusable)
    if kind in unusable:
        raise UserError(f"{source} is taken for a {kind}: {unusable[kind]}")
    if kind == "state dict":
        return _from_state_dict(source, hints)
    if kind == "checkpoint":
        return _from_checkpoint(source, hints, models.Checkpoint.load(source))
    return (_from_script if kind == "Python file" else _from_hugging_face)(source, hints)


def _kind(source: str, hints: Hints, *, by_name: bool) -> str:
    path = Path(source)
    if is_script(source):
        return "Python file"
    if not path.exists():
        if by_name and not source.startswith((".", "/", "~")):
            return "Hugging Face model"
        raise UserError(f"there is no checkpoint at {source}: no such folder or file")
    if path.is_dir():
        foreign = (path / "config.json").is_file() and not (path / "checkpoint.json").is_file()
        return "Hugging Face model" if foreign else "checkpoint"
    beside_ours = hints.vocabulary is None and (path.parent / "checkpoint.json").is_file()
    ours = beside_ours and (path.match("checkpoint.json") or path.match("weights-*.safetensors"))
    return "checkpoint" if ours else "state dict"


def _from_checkpoint(source: str, hints: Hints, stored: models.Checkpoint) -> LoadedModel:
    _refuse_hints(hints, f"{source} records its own")
    cannot_read = _refusing(f"{source} has no vocabulary or no tokenizer, so it cannot read text")
    vocabulary = stored.vocabulary
    tokenize = stored.tokenizer or (str.split if isinstance(stored.model, models.Tracker) else None)
    ids = {token: number for number, token in enumerate(vocabulary or ())}
    return LoadedModel(
        source=source,
        module=stored.model.cpu().eval(),
        find_cell=partial(cell_of_module, stored.model, source, hints),
        find_function=_whole(hints, function_of_stored, stored.model, source, stored.labels),
        tokenize=tokenize if ids and tokenize else cannot_read,
        ids=ids,
        unknown=ids[vocabulary.unknown] if vocabulary and vocabulary.unknown is not None else None,
        checkpoint=stored,
    )


def _from_state_dict(source: str, hints: Hints) -> LoadedModel:
    weights = read_weights(Path(source))
    recurrent = find_recurrent(weights, hints.rnn)
    listed, reading = _reading(hints, f"{source} holds {recurrent}, but a state dict has no tokens")
    cell = partial(cell_of_weights, weights, recurrent, listed, hints) if listed else None
    return LoadedModel(
        source=source,
        find_cell=cell or reading["tokenize"],
        find_function=partial(function_of_weights, weights, recurrent, listed, hints),
        **reading,
    )


def _from_script(source: str, hints: Hints) -> LoadedModel:
    built = build(source)
    if isinstance(built, models.Checkpoint):
        return _from_checkpoint(source, hints, built)
    _refuse_hints(
        hints, f"{source} builds its own layers", but=(*_FOR_READING_TEXT, "rnn", "embedding")
    )
    module = built.cpu().eval() if isinstance(built, nn.Module) else None
    if hub.is_hugging_face(module) and hints.vocabulary is None:
        with suppress(SeprankError):  # Made from a configuration, it has no tokenizer.
            return _with_tokenizer(source, hints, module, hub.stored_tokenizer(module))
    no_cell = _refusing(f"{source} returns a function, which has no cell to take; return a module")
    return LoadedModel(
        source=source,
        module=module,
        find_cell=no_cell if module is None else partial(cell_of_module, module, source, hints),
        find_function=_whole(hints, function_of_users, built),
        labels=_labels(module),
        **_reading(hints, f"{source} returns a model without tokens")[1],
    )


def _reading(hints: Hints, lack: str) -> tuple[VocabularyFile | None, dict[str, Any]]:
    """Return the user's vocabulary, and the fields of a ``LoadedModel`` that follow from it."""
    if hints.vocabulary is None:
        advice = "give them with --vocabulary FILE (one token a line, or JSON)"
        return None, {"tokenize": _refusing(f"{lack}; {advice}"), "ids": {}}
    listed = read_vocabulary(hints.vocabulary, hints.first_id)
    notes: list[str] = []
    return listed, {
        "tokenize": choose_tokenizer(listed.ids, hints, notes),
        "ids": listed.ids,
        "unknown": choose_unknown(listed.ids, hints.unknown, notes),
        "notes": tuple(notes),
    }


def _whole(hints: Hints, wrap: Callable[..., Function], *arguments: Any) -> Callable[[], Function]:
    """Wrap a model that runs its own code, and so cannot be given another start."""
    if hints.initial_state is not None:
        return _refusing("--initial-state is for a foreign state dict; this model has its own")
    return partial(wrap, *arguments)


def _refusing(reason: str) -> Callable[..., NoReturn]:
    def refuse(*_: Any) -> NoReturn:
        raise UserError(reason)

    return refuse


def _refuse_hints(hints: Hints, reason: str, but: tuple[str, ...] = ()) -> None:
    for name, hint in vars(hints).items():
        if hint is not None and name not in (*_FOR_ANY_MODEL, *but):
            raise UserError(f"--{name.replace('_', '-')} is for a foreign state dict; {reason}")


def _from_hugging_face(source: str, hints: Hints) -> LoadedModel:
    _refuse_hints(hints, f"{source} records its own")
    model = hub.load_model("classifier" if hub.is_classifier(source) else "causal model", source)
    if not _labels(model):
        seprank.CausalScorer(model)  # Refuses a model that looks ahead.
    return _with_tokenizer(source, hints, model, hub.load_tokenizer(source))


def _with_tokenizer(source: str, hints: Hints, model: Any, tokenizer: Any) -> LoadedModel:
    return LoadedModel(
        source=source,
        module=model,
        find_cell=partial(cell_of_module, model, source, hints),
        find_function=_whole(hints, function_of_hub, model, tokenizer, _labels(model)),
        tokenize=lambda text: tokenizer.convert_ids_to_tokens(hub.plain_ids(tokenizer, text)),
        ids=tokenizer.get_vocab(),
        labels=_labels(model),
        hub_tokenizer=tokenizer,
    )


def _labels(model: Any) -> tuple[str, ...]:
    """Return the classes of a Hugging Face classifier. Any other model has none."""
    if not (hub.is_hugging_face(model) and hub.is_classifier(model)):
        return ()
    return tuple(str(model.config.id2label[at]) for at in range(model.config.num_labels))
