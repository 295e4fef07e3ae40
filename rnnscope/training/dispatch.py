"""The work of ``train`` and ``predict``, which each hand the model to its family.

A model's folder is never overwritten unasked, resumes a killed run, and holds one run at a time.
"""

import dataclasses
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from rnnscope import models
from rnnscope.corpora import Split
from rnnscope.errors import UserError
from rnnscope.files import as_stored, write_atomically
from rnnscope.outputs import Folder, Output
from rnnscope_core.results import printable

from .classifiers import Classifiers
from .family import Answer, Data, Family, Query, Row, TrainingJob
from .language import LanguageModels, WordRotations
from .options import Option
from .tasks import Sentiment, Tasks
from .tracking import Trackers

FAMILIES = (Classifiers(), LanguageModels(), WordRotations(), Tasks(), Sentiment(), Trackers())
_UNUSABLE = dict.fromkeys(
    ("state dict", "Hugging Face model"), "rnnscope predict applies a folder from rnnscope train"
)
_DESCRIPTION = "checkpoint.json"
_FIRST_STAGE = "backward/resume.safetensors"
_RESUME_FILES = ("resume.safetensors", _FIRST_STAGE, "forward/resume.safetensors")
_LOCK_FILE = ".training.lock"


def family_of(model: str) -> Family:
    """Return the family that trains a model, which may have been added since this was imported."""
    offered = {name: family for family in FAMILIES for name in family.models}
    if model not in offered:
        raise UserError(f"--model must be one of {', '.join(offered)}; got {model}")
    return offered[model]


def train_model(job: TrainingJob, *, overwrite: bool, note: Callable[..., None]) -> dict[str, Any]:
    """Read the data, train the model into its folder, and return the summary."""
    family = family_of(job.model)
    inputs = job.source, job.options.get("embeddings")
    exports = Folder(job.folder, inputs, overwrite, family.exports, "checkpoint")
    accepted = (*family.accepts(job.model), *family.reading)
    _refuse_others([*job.options, *job.reading], accepted, job.model)
    with reserved(job.folder):
        data = family.load(job)
        note(*data.notes)
        summary = _train_into(family, job, data, overwrite=overwrite)
        exports.keep_only([job.folder / name for name in family.exports])
        return summary


def apply_model(
    model: Path,
    source: str,
    options: Mapping[str, Any],
    *,
    out: Output | None,
    device: str,
    note: Callable[..., None],
) -> Answer:
    """Apply a checkpoint to a text or a file, and save the answer in ``out`` if that is set."""
    from rnnscope.loading import load_model

    loaded = load_model(model, unusable=_UNUSABLE)
    name = type(loaded.module).__name__
    family = next((family for family in FAMILIES if name in family.stored), None)
    if family is None or loaded.checkpoint is None:
        raise UserError(f"{model} holds a {name}, which rnnscope predict does not apply")
    _refuse_others(options, family.predicting, f"{model}, which holds a {name}")
    answer = family.predict(Query(loaded.checkpoint, model, source, options, device, note))
    if out is not None:
        with out.writing() as path:
            write_atomically(path, _saved(answer, out.path.suffix.lower(), name))
        note(f"Wrote {path}.", prefix="")
    return answer


def _refuse_others(given: Iterable[str], options: Iterable[Option], model: str) -> None:
    """Refuse an option that the model would ignore."""
    accepted = {option.name: option.flag for option in options}
    for name in given:
        if name not in accepted:
            own = f"; models of its kind take {', '.join(accepted.values())}" if accepted else ""
            raise UserError(f"--{name.replace('_', '-')} does not apply to {model}{own}")


def _saved(answer: Answer, ending: str, model: str) -> Iterable[str]:
    if ending == ".json":
        return (f"{piece}\n" for piece in answer.json_lines())
    if ending != ".csv":
        return (f"{printable(line)}\n" for line in answer.lines)
    if answer.table is None:
        raise UserError(f"a {model}'s predictions are no table; end --out in .json or .txt")
    return answer.csv_lines()


def _train_into(family: Family, job: TrainingJob, data: Data, *, overwrite: bool) -> dict[str, Any]:
    """Train or resume, save the checkpoint, and return a summary with the held-out result."""
    folder = job.folder
    record = {
        "data": {"name": data.name, "checksum": data.checksum, "seed": job.seed, **data.shares},
        "request": {"model": job.model, **job.options},
    }
    if not overwrite:
        _protect_other_model(folder, record)
        _protect_other_run(folder, staged=bool(job.options.get("pretraining_epochs")))
    try:
        try:
            checkpoint, results = family.train(job, data.content)
        except models.CheckpointError as error:
            if not any((folder / name).is_file() for name in _RESUME_FILES):
                raise  # The fault is in another checkpoint, which an option names.
            if not overwrite:
                raise UserError(f"{error} (--overwrite does that)") from None
            _forget_run(folder)
            checkpoint, results = family.train(job, data.content)
    except models.DivergedError as error:
        if error.checkpoint is None or not error.history.epochs:
            _forget_run(folder)
            raise UserError(f"{error}. No checkpoint was written") from None
        _save(error.checkpoint, folder, record | {"diverged": True})
        raise UserError(f"{error}. Those weights are saved in {folder}") from None
    _save(checkpoint, folder, record)
    model: Any = checkpoint.model
    for name in family.exports:
        model.export(folder / name)
    return {
        "model": job.model,
        "data": data.description,
        "vocabulary": len(checkpoint.vocabulary or ()),
        "tokenizer": checkpoint.tokenizer and checkpoint.tokenizer.kind,
        "parameters": sum(weight.numel() for weight in model.parameters()),
        "seed": job.seed,
        "out": folder,
        **(_count_rows(data.content) if isinstance(data.content, Split) else {}),
        **results,
    }


def _count_rows(split: Split[Any]) -> dict[str, Any]:
    seen, rows = {*split.train.texts, *split.validation.texts}, vars(split).items()
    repeats = sum(text in seen for text in split.test.texts)
    return {"rows": {name: len(part) for name, part in rows}, "test_texts_seen": repeats}


def _protect_other_model(folder: Path, record: Row) -> None:
    """Allow only the same request again, or another try at a model that diverged on this data."""
    path = folder / _DESCRIPTION
    if not path.exists():
        return
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        details = json.loads(path.read_bytes())["details"]
        wanted = as_stored(record)
        before, now = details["request"], wanted["request"]
        retry = details.get("diverged") and before["model"] == now["model"]
        if details["data"] == wanted["data"] and (retry or before == now):
            return
    raise UserError(f"{folder} holds another model; choose another --out, or pass --overwrite")


def _protect_other_run(folder: Path, *, staged: bool) -> None:
    """Runs with and without pretraining start in different files, so neither sees the other's."""
    found = [name for name in _RESUME_FILES if (folder / name).is_file()]
    if found and staged != (_FIRST_STAGE in found):
        raise UserError(
            f"{folder} holds an unfinished run with different --pretraining-epochs; repeat that "
            "run's command to resume it, or pass --overwrite"
        )


def _save(checkpoint: "models.Checkpoint", folder: Path, record: Row) -> None:
    dataclasses.replace(checkpoint, details={**checkpoint.details, **record}).save(folder)
    _forget_run(folder)


def _forget_run(folder: Path) -> None:
    for path in (folder / name for name in _RESUME_FILES):
        if path.is_file():
            path.unlink()
            if path.parent != folder and not any(path.parent.iterdir()):
                path.parent.rmdir()


@contextmanager
def reserved(folder: Path) -> Iterator[None]:
    """Hold the folder, or refuse at once. Folders made for a run that saves nothing are removed.

    The system holds the lock for this process, so the file that a killed run leaves locks nothing.
    """
    from filelock import FileLock, Timeout

    made = list(takewhile(lambda place: not place.exists(), (folder, *folder.parents)))
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / _LOCK_FILE
    try:
        held = FileLock(path, timeout=0).acquire()
    except Timeout:
        raise UserError(
            f"another run is training into {folder}; wait for it, or choose another --out"
        ) from None
    try:
        with held:
            try:
                yield
            finally:
                # Only the holder may remove it. Windows refuses, and filelock then does it.
                with suppress(OSError):
                    path.unlink()
    finally:
        with suppress(OSError):
            for place in made:
                place.rmdir()
