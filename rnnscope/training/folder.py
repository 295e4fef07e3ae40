"""Training a model into a folder, which is never overwritten unasked and resumes a killed run."""

import dataclasses
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from rnnscope import models
from rnnscope.errors import UserError
from rnnscope.files import as_stored

from .family import Data, Family, Job

_DESCRIPTION = "checkpoint.json"
_FIRST_STAGE = "backward/resume.safetensors"
_RESUME_FILES = ("resume.safetensors", _FIRST_STAGE, "forward/resume.safetensors")


def train_into(family: Family, job: Job, data: Data, *, overwrite: bool) -> dict[str, Any]:
    """Train or resume, save the checkpoint, and return a summary with the held-out result."""
    folder = job.folder
    record = {
        "data": {"name": data.name, "checksum": data.checksum, **data.division},
        "request": {"model": job.model, **job.options},
    }
    if not overwrite:
        _protect_other_model(folder, record)
        _protect_other_run(folder, staged=bool(job.options.get("pretraining_epochs")))
    try:
        try:
            checkpoint, results = family.train(job, data)
        except models.CheckpointError as error:
            if not any((folder / name).is_file() for name in _RESUME_FILES):
                raise  # The fault is in another checkpoint, which an option names.
            if not overwrite:
                raise UserError(f"{error} (--overwrite does that)") from None
            _forget_run(folder)
            checkpoint, results = family.train(job, data)
    except models.DivergedError as error:
        if error.checkpoint is None or not error.history.epochs:
            _forget_run(folder)
            raise UserError(f"{error}. No checkpoint was written") from None
        _save(error.checkpoint, folder, record | {"diverged": True})
        raise UserError(f"{error}. Those weights are saved in {folder}") from None
    _save(checkpoint, folder, record)
    family.export(checkpoint, folder)
    return {
        "model": job.model,
        "data": data.description,
        "vocabulary": len(checkpoint.vocabulary or ()),
        "tokenizer": checkpoint.tokenizer and checkpoint.tokenizer.kind,
        "parameters": sum(weight.numel() for weight in checkpoint.model.parameters()),
        "seed": job.seed,
        "out": folder,
        **results,
    }


def _protect_other_model(folder: Path, record: Mapping[str, Any]) -> None:
    """Allow only the same request again, or another try at a model that diverged on this data."""
    path = folder / _DESCRIPTION
    if not path.exists():
        return
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        details = json.loads(path.read_bytes())["details"]
        wanted = as_stored(record)
        retry = (
            details.get("diverged") and details["request"]["model"] == wanted["request"]["model"]
        )
        if details["data"] == wanted["data"] and (retry or details["request"] == wanted["request"]):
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


def _save(checkpoint: models.Checkpoint, folder: Path, record: Mapping[str, Any]) -> None:
    dataclasses.replace(checkpoint, details={**checkpoint.details, **record}).save(folder)
    _forget_run(folder)


def _forget_run(folder: Path) -> None:
    for path in (folder / name for name in _RESUME_FILES):
        if path.is_file():
            path.unlink()
            if path.parent != folder and not any(path.parent.iterdir()):
                path.parent.rmdir()
