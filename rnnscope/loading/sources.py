"""Telling what kind of model a path or a name stands for, and opening it."""

import importlib.util
import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn

import seprank
from liegroup.actions.extract import extract_cell, find_part
from rnnscope import models
from rnnscope.errors import UserError
from rnnscope.models import Checkpoint, seeded
from rnnscope.outputs import shown
from rnnscope_core import hub
from rnnscope_core.calling import users_code
from rnnscope_core.model import SequenceModel, open_model

from .networks import StateDict, choose_start
from .records import Cell, Hints, LoadedModel
from .vocabulary import listed_by, with_vocabulary

_FOR_ANY_MODEL = ("direction", "initial_state")
_FOR_A_SCRIPT = ("vocabulary", "first_id", "tokenizer", "lowercase", "unknown", "rnn", "embedding")
_GIVE_TOKENS = "give them with --vocabulary FILE (one token a line, or JSON)"
_SCRIPT = re.compile(r"(?P<file>.+\.py)(?::(?P<function>[^:/\\]*))?", re.DOTALL)
_MODULE = "rnnscope_users_file"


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
    if kind == "Hugging Face model":
        return _from_hugging_face(source, hints)
    built = Checkpoint.load(source) if kind == "checkpoint" else build(source)
    if isinstance(built, Checkpoint):
        return _from_checkpoint(source, hints, built)
    _refuse_hints(hints, f"{source} builds its own layers", but=_FOR_A_SCRIPT)
    opened = open_model(built)
    loaded = _with_code(source, hints, opened)
    listed = listed_by(hints, opened.module.state_dict())
    return with_vocabulary(loaded, listed, hints) if listed else loaded


def load_models(sources: Sequence[str], hints: Hints) -> list[LoadedModel]:
    """Open several models. Those whose names would be alike are told apart by their order."""
    loaded = [load_model(source, hints) for source in sources]
    names = Counter(model.subject or model.source for model in loaded)
    return [
        replace(one, source=f"{one.source} ({at})", subject=one.subject and f"{one.subject} ({at})")
        if names[one.subject or one.source] > 1
        else one
        for at, one in enumerate(loaded, start=1)
    ]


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


def _from_state_dict(source: str, hints: Hints) -> LoadedModel:
    stored = StateDict(Path(source), hints)
    lack = f"{source} holds {stored.recurrent}, but a state dict has no tokens"
    refuse = _refusing(f"{lack}; {_GIVE_TOKENS}")
    loaded = LoadedModel(
        source=shown(source),
        subject=stored.subject,
        find_cell=stored.find_cell if stored.listed else refuse,
        open=stored.open,
        tokenize=refuse,
    )
    return with_vocabulary(loaded, stored.listed, hints) if stored.listed else loaded


def _from_hugging_face(source: str, hints: Hints) -> LoadedModel:
    _refuse_hints(hints, f"{source} records its own")
    model = hub.load_model("classifier" if hub.is_classifier(source) else "causal model", source)
    tokenizer = hub.load_tokenizer(source)
    if not hub.is_classifier(model):
        seprank.CausalScorer(model, tokenizer=tokenizer)  # Refuses a model that looks ahead.
    return _with_code(source, hints, open_model(model, tokenizer=tokenizer))


def _from_checkpoint(source: str, hints: Hints, stored: Checkpoint) -> LoadedModel:
    _refuse_hints(hints, f"{source} records its own")
    opened, vocabulary = open_model(stored.model.eval()), stored.vocabulary
    loaded = _with_code(source, hints, opened, stored.labels or ())
    classifies = hasattr(stored.model, "architecture") and hasattr(stored.model, "logits")
    cannot_open = _refusing(
        f"{source} holds a {type(stored.model).__name__}, which is no tracker, classifier or "
        "language model; wrap it in a function of ids, and name that as FILE.py:FUNCTION"
    )
    cannot_read = _refusing(f"{source} has no vocabulary or no tokenizer, so it cannot read text")
    tokenize = stored.tokenizer or (str.split if isinstance(stored.model, models.Tracker) else None)
    ids = {token: number for number, token in enumerate(vocabulary or ())}
    return replace(
        loaded,
        open=loaded.open if classifies or opened.role or loaded.task else cannot_open,
        tokenize=tokenize if ids and tokenize else cannot_read,
        ids=ids,
        unknown=ids[vocabulary.unknown] if vocabulary and vocabulary.unknown is not None else None,
        checkpoint=stored,
    )


def _with_code(
    source: str, hints: Hints, model: SequenceModel, labels: Sequence[object] = ()
) -> LoadedModel:
    """Describe a model that has code of its own, and perhaps a Hugging Face tokenizer."""
    inner, tokenizer = model.source, model.tokenizer
    task = inner.task if isinstance(inner, models.Tracker) else inner
    if not isinstance(task, models.TrackingTask):
        task = None
    else:
        labels, model.vocabulary_size = task.output_names, task.words
    if model.role == "classifier":
        labels = [inner.config.id2label[at] for at in range(inner.config.num_labels)]
    own_start = _refusing("--initial-state is for a foreign state dict; this model has its own")
    loaded = LoadedModel(
        source=shown(source),
        module=model.module.cpu(),
        find_cell=partial(_cell_of_model, model, hints),
        open=(lambda: model) if hints.initial_state is None else own_start,
        tokenize=_refusing(f"{source} returns a model without tokens; {_GIVE_TOKENS}"),
        labels=tuple(map(str, labels)),
        task=task,
    )
    if tokenizer is None:
        return loaded
    return replace(
        loaded,
        tokenize=lambda text: tokenizer.convert_ids_to_tokens(hub.plain_ids(tokenizer, text)),
        ids=tokenizer.get_vocab(),
        unknown=tokenizer.unk_token_id,
    )


def _cell_of_model(
    model: SequenceModel, hints: Hints, sentences: Sequence[Sequence[int]] = ()
) -> Cell:
    """Return the model's one recurrent part, with its own start unless that is zero."""
    module = model.source
    table = None if hints.embedding is None else find_part(model, hints.embedding, "--embedding")
    action, words, start, notes = extract_cell(
        model, table, sentences=sentences, part=hints.rnn, direction=hints.direction
    )
    if start is None or hints.initial_state is not None:
        start = choose_start(action, module.state_dict(), hints.initial_state, notes)
    head = module.head if isinstance(module, models.LastStateClassifier) else None
    return Cell(action, words, start, notes, head)


def _refusing(reason: str) -> Callable[..., NoReturn]:
    def refuse(*_: object) -> NoReturn:
        raise UserError(reason)

    return refuse


def _refuse_hints(hints: Hints, reason: str, but: tuple[str, ...] = ()) -> None:
    for name, hint in vars(hints).items():
        if hint is not None and name not in (*_FOR_ANY_MODEL, *but):
            raise UserError(f"--{name.replace('_', '-')} is for a foreign state dict; {reason}")


def is_script(source: str) -> bool:
    """Whether a source names a Python file, with a function or without."""
    return _SCRIPT.fullmatch(source) is not None and not Path(source).is_dir()


def build(source: str) -> Checkpoint | Callable[..., object]:
    """Run the file, call its function without arguments, and return the model or checkpoint.

    The file can import its neighbours, as a script can. Torch's draws are seeded.
    """
    parts = _SCRIPT.fullmatch(source)
    if parts is None or not parts["function"]:
        raise UserError(
            f"name the function that builds the model, as FILE.py:FUNCTION; got {source}"
        )
    path, name = Path(parts["file"]).resolve(), parts["function"]
    spec = importlib.util.spec_from_file_location(_MODULE, path)
    if not (path.is_file() and spec and spec.loader):
        raise UserError(f"there is no Python file at {parts['file']}")
    module = sys.modules[_MODULE] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    try:
        with users_code(source), seeded(0):
            spec.loader.exec_module(module)
            function = getattr(module, name, None)
            built = function() if callable(function) else None
    finally:
        sys.path.remove(str(path.parent))
    if not callable(function):
        raise UserError(f"{parts['file']} defines no function {name}")
    if not (callable(built) or isinstance(built, Checkpoint)):
        raise UserError(
            f"{source} must return a module, a function of ids or a Checkpoint; got "
            f"{type(built).__name__}"
        )
    return built
