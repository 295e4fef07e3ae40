"""The training loop and its settings."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rnnscope_core.borrowing import device_of
from rnnscope_core.results import Progress

from ..errors import DivergedError, ModelError, check_int, non_negative, positive
from .batches import shuffled_batches, sorted_batches, split_long
from .devices import choose_device, evaluating, half_precision, record_training, seeded
from .resume import Epoch, History, ResumeFile, Run

_MIN_SCALE = 2**-8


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
        Run the forward pass under autocast. Time it first: it can make a small model slower.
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


def train(
    model: nn.Module,
    examples: Sequence[Any],
    options: TrainingOptions | None = None,
    *,
    validation: Sequence[Any] | None = None,
    length: Callable[[Any], int] = len,
    score: Callable[[Any, Sequence[Any]], float] | None = None,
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

    Training is in the weights' dtype on every device, unless ``mixed_precision=True`` asks for
    bfloat16. On CUDA that becomes float16 with loss scaling before Ampere, and for a model that
    holds an nn.LSTM, nn.GRU or nn.RNN.
    """
    options = options or TrainingOptions()
    _require_examples("training", examples)
    if validation is not None:
        _require_examples("validation", validation)
    elif score is not None:
        raise ModelError("a score needs validation examples")
    run = _start(model, options)
    saved = None
    if folder is not None:
        fixed = {**asdict(options), **(settings or {})}
        del fixed["device"], fixed["mixed_precision"]
        saved = ResumeFile(folder, model, examples, validation, fixed)
        saved.restore(run)
    lengths = [length(examples[index]) for index in range(len(examples))]

    def validated(loss: float, validation: Sequence[Any]) -> Epoch:
        held_out = mean_loss(model, validation, batch_size=options.batch_size, length=length)
        _finite("the validation loss", held_out)
        if score is None:
            return Epoch(loss, held_out)
        with evaluating(model):
            return Epoch(loss, held_out, _finite("the score", float(score(model, validation))))

    try:
        while not _finished(run.history, options):
            random = np.random.default_rng([options.seed, len(run.history.epochs)])
            batches = shuffled_batches(lengths, options.batch_size, random)
            batches = split_long(batches, lengths, model)
            with seeded(int(random.integers(2**63)), device_of(model)), torch.enable_grad():
                loss = _train_epoch(run, examples, batches, options, progress)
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
    examples: Sequence[Any],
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


def _start(model: nn.Module, options: TrainingOptions) -> Run:
    if not callable(getattr(model, "loss", None)):
        raise ModelError(f"the trainer calls model.loss(examples); {type(model).__name__} has none")
    device = choose_device(options.device)
    weights = [weight for weight in model.to(device).parameters() if weight.requires_grad]
    if not weights:
        raise ModelError("the model has no weights to train")
    optimizer = torch.optim.AdamW(
        weights,
        lr=options.learning_rate,
        weight_decay=options.weight_decay,
        fused=device.type in ("cpu", "cuda") and all(w.is_floating_point() for w in weights),
    )
    mixed = options.mixed_precision
    precision = half_precision(device, model) if mixed else weights[0].dtype
    record_training(device_of(model), precision)
    scaled = mixed and precision == torch.float16
    return Run(
        model, optimizer, torch.amp.GradScaler(device.type, enabled=scaled), _copy_weights(model)
    )


def _finished(history: History, options: TrainingOptions) -> bool:
    done = len(history.epochs)
    stalled = options.patience is not None and done - history.best_epoch >= options.patience
    return stalled or done >= options.epochs


def _train_epoch(
    run: Run,
    examples: Sequence[Any],
    batches: list[list[int]],
    options: TrainingOptions,
    progress: Progress | None,
) -> float:
    done = len(run.history.epochs)
    device = device_of(run.model)
    half = half_precision(device, run.model)
    total, counted = 0.0, 0
    run.model.train()
    for number, batch in enumerate(batches, start=1):
        elapsed = (done + (number - 1) / len(batches)) / options.epochs
        rate = options.learning_rate * (1 - elapsed if options.decay else 1)
        with torch.autocast(device.type, half, enabled=options.mixed_precision):
            loss, count = _loss(run.model, [examples[index] for index in batch])
        if count:
            total, counted = total + _finite("the loss", loss.item()) * count, counted + count
            # Unweighted, a token in a batch of short sentences would count for more than others.
            _update(run, loss * (count * number / counted), rate, options.clip)
        if progress:
            progress(f"epoch {done + 1} of {options.epochs}", number, len(batches))
    if not all(weight.isfinite().all() for weight in run.model.parameters()):
        raise _NotFinite("a weight is no longer finite")
    return _mean(total, counted)


def _update(run: Run, loss: Tensor, rate: float, clip: float | None) -> None:
    (group,) = run.optimizer.param_groups
    group["lr"] = rate
    run.optimizer.zero_grad()
    run.scaler.scale(loss).backward()
    run.scaler.unscale_(run.optimizer)
    norm = nn.utils.get_total_norm([w.grad for w in group["params"] if w.grad is not None])
    # In float16 an overflow is routine: the scaler skips the step and halves its scale. A gradient
    # that no scale makes finite would have it skip every step.
    if not run.scaler.is_enabled() or run.scaler.get_scale() < _MIN_SCALE:
        _finite("the gradient's norm", norm.item())
    if clip is not None and norm > clip:
        nn.utils.clip_grads_with_norm_(group["params"], clip, norm)
    run.scaler.step(run.optimizer)
    run.scaler.update()


def _loss(model: Any, examples: list[Any]) -> tuple[Tensor, int]:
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


def _require_examples(role: str, examples: Sequence[Any]) -> None:
    if len(examples) == 0:
        raise ModelError(f"there are no {role} examples")
