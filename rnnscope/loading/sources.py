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
from typing import Any, NoReturn

import seprank
from liegroup.actions.extract import extract_cell, find_part
from rnnscope import models
from rnnscope.errors import UserError
from rnnscope.models import Checkpoint, seeded
from rnnscope.outputs import shown
from rnnscope_core import hub
from rnnscope_core.calling import users_code
from rnnscope_core.model import SequenceModel, open_model

from .networks import cell_of_weights, choose_start, rebuilt_model
from .records import Cell, Hints, LoadedModel
from .vocabulary import VocabularyFile, choose_reading, choose_unknown, read_vocabulary
from .weights import RECURRENT, Weights, find_recurrent, one_set, read_weights

_FOR_ANY_MODEL = ("direction", "initial_state")
_FOR_READING_TEXT = ("vocabulary", "first_id", "tokenizer", "lowercase", "unknown")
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
    if kind == "checkpoint":
        loaded = _from_checkpoint(source, hints, models.Checkpoint.load(source))
    else:
        loaders = {"state dict": _from_state_dict, "Python file": _from_script}
        loaded = loaders.get(kind, _from_hugging_face)(source, hints)
    return replace(loaded, source=shown(source))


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


def _from_checkpoint(source: str, hints: Hints, stored: models.Checkpoint) -> LoadedModel:
    _refuse_hints(hints, f"{source} records its own")
    cannot_read = _refusing(f"{source} has no vocabulary or no tokenizer, so it cannot read text")
    vocabulary = stored.vocabulary
    tokenize = stored.tokenizer or (str.split if isinstance(stored.model, models.Tracker) else None)
    ids = {token: number for number, token in enumerate(vocabulary or ())}
    opened = open_model(stored.model.cpu().eval())
    fields = _fields(source, hints, opened, stored.labels or ())
    classifies = hasattr(stored.model, "architecture") and hasattr(stored.model, "logits")
    if not (classifies or opened.role or fields["task"]):
        fields["open"] = _refusing(
            f"{source} holds a {type(stored.model).__name__}, which is no tracker, classifier or "
            "language model; wrap it in a function of ids, and name that as FILE.py:FUNCTION"
        )
    return LoadedModel(
        **fields,
        tokenize=tokenize if ids and tokenize else cannot_read,
        ids=ids,
        unknown=ids[vocabulary.unknown] if vocabulary and vocabulary.unknown is not None else None,
        checkpoint=stored,
    )


def _from_state_dict(source: str, hints: Hints) -> LoadedModel:
    stored = read_weights(Path(source))
    recurrent = find_recurrent(stored, hints.rnn)
    weights = one_set(stored, recurrent.name)
    lack = f"{source} holds {recurrent}, but a state dict has no tokens"
    listed, reading = _reading(hints, lack, weights)
    cell = partial(cell_of_weights, weights, recurrent, listed, hints) if listed else None
    subject = f"the network rebuilt from {Path(source).name}"

    def rebuild() -> SequenceModel:
        model = rebuilt_model(weights, recurrent, listed, hints)
        model.subject = subject
        return model

    find_cell = cell or reading["tokenize"]
    return LoadedModel(source=source, subject=subject, find_cell=find_cell, open=rebuild, **reading)


def _from_script(source: str, hints: Hints) -> LoadedModel:
    built = build(source)
    if isinstance(built, models.Checkpoint):
        return _from_checkpoint(source, hints, built)
    _refuse_hints(
        hints, f"{source} builds its own layers", but=(*_FOR_READING_TEXT, "rnn", "embedding")
    )
    opened = open_model(built)
    opened.module.cpu()
    if opened.tokenizer is not None and hints.vocabulary is None:
        return _with_tokenizer(source, hints, opened)
    lack = f"{source} returns a model without tokens"
    reading = _reading(hints, lack, opened.module.state_dict())[1]
    return LoadedModel(**_fields(source, hints, opened), **reading)


def _fields(
    source: str, hints: Hints, model: SequenceModel, labels: Sequence[Any] = ()
) -> dict[str, Any]:
    """Return the fields of a ``LoadedModel`` that follow from a model with code of its own."""
    inner: Any = model.source
    task = inner.task if isinstance(inner, models.Tracker) else inner
    if not isinstance(task, models.TrackingTask):
        task = None
    else:
        labels, model.vocabulary_size = task.output_names, task.words
    if model.role == "classifier":
        labels = [inner.config.id2label[at] for at in range(inner.config.num_labels)]
    own_start = _refusing("--initial-state is for a foreign state dict; this model has its own")
    return {
        "source": source,
        "module": model.module,
        "find_cell": partial(_cell_of_model, model, hints),
        "open": (lambda: model) if hints.initial_state is None else own_start,
        "labels": tuple(map(str, labels)),
        "task": task,
    }


def _cell_of_model(model: SequenceModel, hints: Hints, sentences: Any = ()) -> Cell:
    """Return the model's one recurrent part, with its own start unless that is zero."""
    module: Any = model.source
    table = None if hints.embedding is None else find_part(model, hints.embedding, "--embedding")
    action, words, start, notes = extract_cell(
        model, table, sentences=sentences, part=hints.rnn, direction=hints.direction
    )
    if start is None or hints.initial_state is not None:
        start = choose_start(action, module.state_dict(), hints.initial_state, notes)
    head = module.head if isinstance(module, models.LastStateClassifier) else None
    return Cell(action, words, start, notes, head)


def _reading(
    hints: Hints, lack: str, weights: Weights
) -> tuple[VocabularyFile | None, dict[str, Any]]:
    """Return the user's vocabulary, and the fields of a ``LoadedModel`` that follow from it."""
    if hints.vocabulary is None:
        advice = "give them with --vocabulary FILE (one token a line, or JSON)"
        return None, {"tokenize": _refusing(f"{lack}; {advice}"), "ids": {}}
    tables = (one for key, one in weights.items() if not RECURRENT.fullmatch(key))
    heights = {len(one) for one in tables if getattr(one, "ndim", 0) == 2}
    listed = read_vocabulary(hints.vocabulary, hints.first_id, heights)
    choose = partial(choose_reading, listed, hints)
    notes: list[str] = []
    return listed, {
        "tokenize": lambda text: choose([text])[0](text),
        "choose_reading": choose,
        "ids": listed.ids,
        "unknown": choose_unknown(listed.ids, hints.unknown, notes),
        "notes": tuple(notes),
    }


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
    tokenizer = hub.load_tokenizer(source)
    if not hub.is_classifier(model):
        seprank.CausalScorer(model, tokenizer=tokenizer)  # Refuses a model that looks ahead.
    return _with_tokenizer(source, hints, open_model(model, tokenizer=tokenizer))


def _with_tokenizer(source: str, hints: Hints, model: SequenceModel) -> LoadedModel:
    tokenizer = model.tokenizer
    return LoadedModel(
        **_fields(source, hints, model),
        tokenize=lambda text: tokenizer.convert_ids_to_tokens(hub.plain_ids(tokenizer, text)),
        ids=tokenizer.get_vocab(),
        unknown=tokenizer.unk_token_id,
    )


def is_script(source: str) -> bool:
    """Whether a source names a Python file, with a function or without."""
    return _SCRIPT.fullmatch(source) is not None and not Path(source).is_dir()


def build(source: str) -> Any:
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
