"""The training loop: its settings, its history, and the file from which it is taken up again."""

import hashlib
import json
import math
import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors
import torch
from torch import Tensor, nn

from rnnscope_core.borrowing import device_of
from rnnscope_core.results import Block, Progress, Result, Table

from .._files import require_format, tensors_to_bytes, to_json, write_atomically
from ..errors import CheckpointError, DivergedError, ModelError, check_int, non_negative, positive
from .batches import shuffled_batches, sorted_batches, split_long
from .devices import choose_device, evaluating, half_precision, record_training, seeded

Example = TypeVar("Example")

_MIN_SCALE = 2**-8
_FORMAT = "rnnscope training state"
_VERSION = 1
# A file's checksum is that of all its bytes, with this in the checksum's own place.
_BLANK = "?" * 64


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """How to train: AdamW on batches of like length.

    Attributes
    ----------
    decay
        Lower the learning rate in a straight line, to zero at the end of the last epoch.
    clip
        The largest norm of the gradient, or None for no limit.
    patience
        Stop after this many epochs without a better validation result. None never stops early.
    device
        ``"auto"`` is a CUDA GPU if there is one, else the CPU.
    mixed_precision
        Run the forward pass under autocast, in bfloat16. On CUDA that becomes float16 with loss
        scaling before Ampere, and for a model that holds an nn.LSTM, nn.GRU or nn.RNN. Otherwise
        training is in the weights' dtype. Time it first: it can make a small model slower.
    seed
        Fixes the order of batches and dropout. Use ``seeded`` to fix the first weights too.
    """

    epochs: int = 10
    batch_size: int = 64
    learning_rate: float = 3e-3
    decay: bool = True
    weight_decay: float = 0.0
    clip: float | None = 1.0
    patience: int | None = 3
    device: str = "auto"
    mixed_precision: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        checked = {
            "epochs": check_int("epochs", self.epochs),
            "batch_size": check_int("batch_size", self.batch_size),
            "learning_rate": positive("learning_rate", self.learning_rate),
            "weight_decay": non_negative("weight_decay", self.weight_decay),
            "clip": None if self.clip is None else positive("clip", self.clip),
            "patience": None if self.patience is None else check_int("patience", self.patience),
            "mixed_precision": bool(self.mixed_precision),
            "seed": check_int("seed", self.seed, min=0),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)


@dataclass(frozen=True)
class Epoch:
    """One pass over the data. ``loss`` is its running mean, with dropout and penalties on."""

    loss: float
    validation_loss: float | None = None
    score: float | None = None


@dataclass(frozen=True)
class History(Result):
    """The finished epochs of a run, in order."""

    epochs: tuple[Epoch, ...] = ()

    @property
    def best_epoch(self) -> int:
        """The epoch whose weights are kept, counted from 1; 0 stands for the first weights.

        It has the highest score, and among those the lowest validation loss. Without validation
        data it is the last.
        """
        if not self.epochs or self.epochs[-1].validation_loss is None:
            return len(self.epochs)
        merits = [(epoch.score or 0.0, -(epoch.validation_loss or 0.0)) for epoch in self.epochs]
        return merits.index(max(merits)) + 1

    def _blocks(self) -> list[Block]:
        rows = [
            [str(number), *("" if value is None else f"{value:.4g}" for value in astuple(epoch))]
            for number, epoch in enumerate(self.epochs, 1)
        ]
        return [
            f"Epochs finished: {len(rows):,}. The weights kept are from epoch {self.best_epoch:,}.",
            Table.abridged(["epoch", "loss", "validation loss", "score"], rows),
        ]


def train(
    model: nn.Module,
    examples: Sequence[Example],
    options: TrainingOptions | None = None,
    *,
    validation: Sequence[Example] | None = None,
    length: Callable[[Any], int] = len,
    score: Callable[[Any, Sequence[Example]], float] | None = None,
    folder: str | os.PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
) -> History:
    """Train ``model`` in place, and leave it on the chosen device, in eval mode, at its best epoch.

    Parameters
    ----------
    model
        A module with a method ``loss(examples) -> (mean, count)``: the mean loss of a list of
        examples, and how many things (texts, tokens) it averages over.
    examples, validation
        Whatever ``model.loss`` reads. Validation picks the best epoch and stops the run early.
    length
        Gives an example's length, by which batches are sorted.
    score
        ``score(model, validation)``, higher being better. Without it the loss decides.
    folder
        The run is saved here after every epoch, and the same call takes it up again. Its weights
        replace the model's, even if it had finished, so give each run a folder of its own.
    settings
        A resumed run must have the same model, data and options, and the same values here.
    progress
        Called as ``progress(stage, done, total)`` after every batch.

    Raises
    ------
    DivergedError
        If a loss or gradient is not finite. The model then holds the best weights so far.

    Notes
    -----
    Examples are shuffled into pools of 50 batches, and sorted by length within a pool. Each batch
    is weighted by its ``count``. The best epoch has the highest score, and then the lowest loss.

    A resumed run gives the same bits as an unbroken one. It is kept in ``resume.safetensors``. A
    file from other data or settings is refused, as is one whose SHA-256 does not match. The file
    does not record the first weights, the contents of a file of embeddings, or your own code.
    """
    options = options or TrainingOptions()
    _require_examples("training", examples)
    if validation is not None:
        _require_examples("validation", validation)
    elif score is not None:
        raise ModelError("a score needs validation examples")
    run = Run(model, options)
    saved = None
    if folder is not None:
        fixed = {**asdict(options), **(settings or {})}
        del fixed["device"], fixed["mixed_precision"]
        saved = ResumeFile(folder, model, examples, validation, fixed)
        saved.restore(run)
    lengths = [length(examples[index]) for index in range(len(examples))]

    def validated(loss: float, validation: Sequence[Example]) -> Epoch:
        held_out = mean_loss(model, validation, batch_size=options.batch_size, length=length)
        _finite("the validation loss", held_out)
        if score is None:
            return Epoch(loss, held_out)
        with evaluating(model):
            return Epoch(loss, held_out, _finite("the score", float(score(model, validation))))

    try:
        while not run.finished:
            random = np.random.default_rng([options.seed, len(run.history.epochs)])
            batches = shuffled_batches(lengths, options.batch_size, random)
            batches = split_long(batches, lengths, model)
            with seeded(int(random.integers(2**63)), run.device), torch.enable_grad():
                loss = run.train_epoch(examples, batches, progress)
                epoch = Epoch(loss) if validation is None else validated(loss, validation)
            run.history = History((*run.history.epochs, epoch))
            if run.history.best_epoch == len(run.history.epochs):
                run.kept = _copy_weights(model)
            if saved:
                saved.save(run)
    except _NotFinite as cause:
        best = run.history.best_epoch
        kept = f"the weights of epoch {best}" if best else "its first weights"
        error = DivergedError(
            f"training stopped in epoch {len(run.history.epochs) + 1}: {cause}. The model keeps "
            f"{kept}; try a learning rate below {options.learning_rate:g}"
        )
        error.history = run.history
        raise error from None
    finally:
        model.load_state_dict(run.kept)
        model.zero_grad()
        model.eval()
    return run.history


def mean_loss(
    model: nn.Module,
    examples: Sequence[Example],
    *,
    batch_size: int = 64,
    length: Callable[[Any], int] = len,
) -> float:
    """Return the loss over all examples, without dropout; a language model's log-perplexity."""
    _require_examples("held-out", examples)
    lengths = [length(examples[index]) for index in range(len(examples))]
    total, counted = 0.0, 0
    with evaluating(model):
        for batch in sorted_batches(lengths, check_int("batch_size", batch_size), model):
            loss, count = _loss(model, [examples[index] for index in batch])
            if count:
                total, counted = total + loss.item() * count, counted + count
    return _mean(total, counted)


class _NotFinite(Exception):
    pass


class Run:
    """All that the next epoch depends on. Its random numbers come from the seed and its number."""

    def __init__(self, model: nn.Module, options: TrainingOptions) -> None:
        if not callable(getattr(model, "loss", None)):
            raise ModelError(
                f"the trainer calls model.loss(examples); {type(model).__name__} has none"
            )
        device = choose_device(options.device)
        weights = [weight for weight in model.to(device).parameters() if weight.requires_grad]
        if not weights:
            raise ModelError("the model has no weights to train")
        self.model, self.options, self.device = model, options, device_of(model)
        self.history, self.kept = History(), _copy_weights(model)
        self.optimizer = torch.optim.AdamW(
            weights,
            lr=options.learning_rate,
            weight_decay=options.weight_decay,
            fused=device.type in ("cpu", "cuda") and all(w.is_floating_point() for w in weights),
        )
        self.half = half_precision(device, model)
        record_training(self.device, self.half if options.mixed_precision else weights[0].dtype)
        scaled = options.mixed_precision and self.half == torch.float16
        self.scaler = torch.amp.GradScaler(device.type, enabled=scaled)

    @property
    def finished(self) -> bool:
        done, patience = len(self.history.epochs), self.options.patience
        stalled = patience is not None and done - self.history.best_epoch >= patience
        return stalled or done >= self.options.epochs

    def train_epoch(
        self, examples: Sequence[Example], batches: list[list[int]], progress: Progress | None
    ) -> float:
        """Take a step on each batch, and return the mean loss."""
        done, options = len(self.history.epochs), self.options
        total, counted = 0.0, 0
        self.model.train()
        for number, batch in enumerate(batches, start=1):
            elapsed = (done + (number - 1) / len(batches)) / options.epochs
            rate = options.learning_rate * (1 - elapsed if options.decay else 1)
            with torch.autocast(self.device.type, self.half, enabled=options.mixed_precision):
                loss, count = _loss(self.model, [examples[index] for index in batch])
            if count:
                total, counted = total + _finite("the loss", loss.item()) * count, counted + count
                # Unweighted, a token in a batch of short sentences would count more than others.
                self._update(loss * (count * number / counted), rate)
            if progress:
                progress(f"epoch {done + 1} of {options.epochs}", number, len(batches))
        if not all(weight.isfinite().all() for weight in self.model.parameters()):
            raise _NotFinite("a weight is no longer finite")
        return _mean(total, counted)

    def _update(self, loss: Tensor, rate: float) -> None:
        (group,) = self.optimizer.param_groups
        group["lr"] = rate
        self.optimizer.zero_grad()
        self.scaler.scale(loss).backward()
        self.scaler.unscale_(self.optimizer)
        norm = nn.utils.get_total_norm([w.grad for w in group["params"] if w.grad is not None])
        # In float16 an overflow is routine: the scaler skips the step and halves its scale. A
        # gradient that no scale makes finite would have it skip every step.
        if not self.scaler.is_enabled() or self.scaler.get_scale() < _MIN_SCALE:
            _finite("the gradient's norm", norm.item())
        if self.options.clip is not None and norm > self.options.clip:
            nn.utils.clip_grads_with_norm_(group["params"], self.options.clip, norm)
        self.scaler.step(self.optimizer)
        self.scaler.update()


def _loss(model: Any, examples: list[Example]) -> tuple[Tensor, int]:
    result = model.loss(examples)
    if not isinstance(result, tuple) or len(result) != 2:
        raise ModelError(f"model.loss must return (mean, count); got a {type(result).__name__}")
    return result[0], int(result[1])


def _finite(name: str, value: float) -> float:
    if not math.isfinite(value):
        raise _NotFinite(f"{name} is {'NaN' if math.isnan(value) else 'infinite'}")
    return value


def _mean(total: float, count: int) -> float:
    if count == 0:
        raise ModelError("the examples hold nothing to predict: every batch's count was 0")
    return total / count


def _copy_weights(model: nn.Module) -> dict[str, Tensor]:
    return {name: value.detach().clone() for name, value in model.state_dict().items()}


def _require_examples(role: str, examples: Sequence[Example]) -> None:
    if len(examples) == 0:
        raise ModelError(f"there are no {role} examples")


class ResumeFile:
    """Where a run is saved, and what a saved run must match to be taken up again."""

    def __init__(
        self,
        folder: str | os.PathLike[str],
        model: nn.Module,
        examples: Sequence[Example],
        validation: Sequence[Example] | None,
        settings: Mapping[str, Any],
    ) -> None:
        self.path = Path(folder) / "resume.safetensors"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        shapes = [(name, *value.shape) for name, value in model.state_dict().items()]
        frozen = [name for name, value in model.named_parameters() if not value.requires_grad]
        self.identity = {
            "model": _digest([type(model).__name__, getattr(model, "config", 0), shapes, frozen]),
            "training data": _digest(examples),
            "validation data": _digest(validation),
            **json.loads(to_json(settings)),
        }

    def save(self, run: Run) -> None:
        tensors = {f"model/{name}": value for name, value in run.model.state_dict().items()}
        tensors |= {f"kept/{name}": value for name, value in run.kept.items()}
        for index, moments in run.optimizer.state_dict()["state"].items():
            tensors |= {f"{index}/{name}": value for name, value in moments.items()}
        document = {
            "format": _FORMAT,
            "version": _VERSION,
            "identity": self.identity,
            "epochs": run.history.epochs,
            "scaler": run.scaler.state_dict(),
        }
        content = tensors_to_bytes(tensors, {"run": to_json(document), "sha256": _BLANK})
        checksum = hashlib.sha256(content).hexdigest()
        write_atomically(self.path, content.replace(_BLANK.encode(), checksum.encode(), 1))

    def restore(self, run: Run) -> None:
        """Bring ``run`` to the saved epoch, if one is saved."""
        if not self.path.exists():
            return
        document, groups = self._read()
        saved = document["identity"]
        changed = [name for name, value in self.identity.items() if saved.get(name) != value]
        if changed:
            raise CheckpointError(
                f"{self.path} is from a run with different {', '.join(changed)}; repeat that "
                "run's settings to resume it, or delete the file to start afresh"
            )
        run.model.load_state_dict(groups.pop("model"))
        run.kept = groups.pop("kept")
        moments = {int(index): tensors for index, tensors in groups.items()}
        run.optimizer.load_state_dict(run.optimizer.state_dict() | {"state": moments})
        if document["scaler"]:
            run.scaler.load_state_dict(document["scaler"])
        run.history = History(tuple(Epoch(**epoch) for epoch in document["epochs"]))

    def _read(self) -> tuple[dict[str, Any], dict[str, dict[str, Tensor]]]:
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        try:
            with safetensors.safe_open(self.path, framework="pt", device="cpu") as stored:
                metadata = stored.metadata() or {}
                document = json.loads(metadata.get("run", "null"))
                for key in stored.keys():  # noqa: SIM118 (it is not iterable)
                    group, _, name = key.partition("/")
                    groups[group][name] = stored.get_tensor(key).clone()
        except (safetensors.SafetensorError, json.JSONDecodeError) as error:
            raise self._damaged(error) from None
        require_format(document, _FORMAT, _VERSION, self.path)
        if (checksum := metadata.get("sha256")) is not None:  # The earliest files have none.
            content = self.path.read_bytes().replace(checksum.encode(), _BLANK.encode(), 1)
            if hashlib.sha256(content).hexdigest() != checksum:
                raise self._damaged("its checksum does not match")
        return document, groups

    def _damaged(self, cause: object) -> CheckpointError:
        return CheckpointError(
            f"{self.path} is truncated or damaged ({cause}); delete it to start afresh"
        )


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=_contents).encode()).hexdigest()


def _contents(value: Any) -> Any:
    """Describe what JSON cannot by its contents, never by an address that changes between runs."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if is_dataclass(value):
        return [getattr(value, one.name) for one in fields(value)]
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, set | frozenset):
        return sorted(map(_digest, value))
    if hasattr(value, "__len__") and hasattr(value, "__getitem__"):
        return [value[index] for index in range(len(value))]
    return getattr(value, "__dict__", None) or type(value).__name__
