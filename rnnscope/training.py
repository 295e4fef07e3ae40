"""Training a named model on a corpus into a folder, as ``rnnscope train`` does."""

import dataclasses
import inspect
import json
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from rnnscope import models
from rnnscope.corpora import Labelled, PlainText, Split
from rnnscope.errors import UserError
from rnnscope.files import strict_json
from rnnscope.progress import Progress

_DESCRIPTION = "checkpoint.json"
_FIRST_STAGE = "backward/resume.safetensors"
_RESUME_FILES = ("resume.safetensors", _FIRST_STAGE, "forward/resume.safetensors")


@dataclasses.dataclass(frozen=True)
class Request:
    """What to train. ``options`` are TextClassifier's, and hold only what the user set."""

    model: str
    options: Mapping[str, Any]
    seed: int
    validation: float
    test: float


def train_into(
    folder: Path,
    corpus: Labelled | PlainText,
    request: Request,
    *,
    device: str,
    overwrite: bool,
    progress: Progress,
) -> dict[str, Any]:
    """Train or resume, save the checkpoint, and return a summary with the held-out result."""
    split: Split[Any] = corpus.split(
        seed=request.seed, validation=request.validation, test=request.test
    )
    shares = {"seed": request.seed, "validation": request.validation, "test": request.test}
    record = {
        "data": {"name": corpus.name, "checksum": corpus.checksum, **shares},
        "request": {"model": request.model, **request.options},
    }
    if not overwrite:
        _protect_other_model(folder, record)
        _protect_other_run(folder, staged=bool(request.options.get("pretraining_epochs")))
    trainer = _classifier if isinstance(corpus, Labelled) else _language_model
    common: dict[str, Any] = {"device": device, "folder": folder, "progress": progress}
    try:
        try:
            checkpoint, results = trainer(split, request, **common)
        except models.CheckpointError as error:
            if not overwrite:
                raise UserError(f"{error} (--overwrite does that)") from None
            _forget_run(folder)
            checkpoint, results = trainer(split, request, **common)
    except models.DivergedError as error:
        if error.checkpoint is None or not error.history.epochs:
            _forget_run(folder)
            raise UserError(f"{error}. No checkpoint was written") from None
        _save(error.checkpoint, folder, record | {"diverged": True})
        raise UserError(f"{error}. Those weights are saved in {folder}") from None
    _save(checkpoint, folder, record)
    seen = {*split.train.texts, *split.validation.texts}
    return {
        "model": request.model,
        "data": corpus.description,
        "rows": {part: len(getattr(split, part)) for part in ("train", "validation", "test")},
        "test_texts_seen": sum(text in seen for text in split.test.texts),
        "vocabulary": len(checkpoint.vocabulary or ()),
        "parameters": sum(weight.numel() for weight in checkpoint.model.parameters()),
        "seed": request.seed,
        "out": folder,
        **results,
    }


def _classifier(
    split: Split[Labelled], request: Request, *, device: str, folder: Path, progress: Progress
) -> tuple[models.Checkpoint, dict[str, Any]]:
    _refuse_others(request, inspect.signature(models.TextClassifier).parameters)
    classifier = models.TextClassifier(
        request.model, **request.options, validation_fraction=0, device=device, seed=request.seed
    )
    validation = (split.validation.texts, split.validation.labels) if split.validation else None
    classifier.fit(
        split.train.texts,
        split.train.labels,
        validation=validation,
        folder=folder,
        progress=progress,
    )
    test, limit = split.test, classifier.max_length
    texts = (*split.train.texts, *split.validation.texts, *test.texts)
    ((commonest, _),) = Counter(split.train.labels).most_common(1)
    return classifier.to_checkpoint(), {
        "max_length": limit,
        "cut_short": sum(len(classifier.tokenizer_(text)) > limit for text in texts)
        if limit
        else 0,
        "labels": classifier.classes_.tolist(),
        "epochs": [dataclasses.asdict(epoch) for epoch in classifier.history_.epochs],
        "best_epoch": classifier.history_.best_epoch,
        "test_accuracy": classifier.score(test.texts, test.labels) if test else None,
        "majority_accuracy": test.labels.count(commonest) / len(test) if test else None,
    }


def _language_model(
    split: Split[PlainText], request: Request, *, device: str, folder: Path, progress: Progress
) -> tuple[models.Checkpoint, dict[str, Any]]:
    accepted = inspect.signature(models.train_language_model).parameters
    _refuse_others(request, {*accepted, "hidden_size", "lowercase"})
    options = dict(request.options)
    if "hidden_size" in options:
        options["width"] = options.pop("hidden_size")
    kind = "whitespace" if split.train.tokenised else "tweet"
    tokenizer = models.Tokenizer(kind, lowercase=options.pop("lowercase", True))
    checkpoint = models.train_language_model(
        split.train.texts,
        request.model,
        validation=split.validation.texts or None,
        tokenizer=tokenizer,
        device=device,
        seed=request.seed,
        folder=folder,
        progress=progress,
        **options,
    )
    model: Any = checkpoint.model
    test = [checkpoint.encode(text) for text in split.test.texts]
    return checkpoint, {
        "epochs": checkpoint.details["history"],
        "best_epoch": checkpoint.details["best_epoch"],
        "test_perplexity": model.perplexity(test) if test else None,
    }


def _refuse_others(request: Request, accepted: Any) -> None:
    for name in request.options:
        if name not in accepted:
            raise UserError(f"--{name.replace('_', '-')} does not apply to {request.model}")


def _protect_other_model(folder: Path, record: Mapping[str, Any]) -> None:
    """Allow only the same request again, or another try at a model that diverged on this data."""
    path = folder / _DESCRIPTION
    if not path.exists():
        return
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        details = json.loads(path.read_bytes())["details"]
        wanted = json.loads(strict_json(record))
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
