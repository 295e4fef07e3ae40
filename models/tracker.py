"""A recurrent network that gives a task's state after each word, and its training."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ._limits import build_within_limit, checked_depth
from .architectures import ARCHITECTURES, architectures_with, build_layer
from .checkpoints import Checkpoint, storable
from .errors import DivergedError, check_int, one_of, positive
from .text import Vocabulary
from .tracking import TrackingTask, tracking_task
from .training import Progress, choose_device, device_of, evaluating, record_training, seeded

_WORDS_A_BATCH = 2**14
MAX_LENGTH = 4096
MAX_WORDS_A_STEP = 2**20

_FIRST_LENGTH = 2
_SHORT = 6
_SOLVED = 2e-4
_VALIDATION_BATCHES = 8
_CHECK_EVERY = 25


def tracking_cells() -> list[str]:
    """Return the architectures whose layer reads from left to right, a step for each word."""
    records = {name: ARCHITECTURES[name] for name in architectures_with("layer")}
    return [
        name for name, one in records.items() if one.probed and "bidirectional" not in one.arguments
    ]


def read_task(task: TrackingTask | str | Mapping[str, Any]) -> TrackingTask:
    """Return the task, given itself, its name or its ``config``."""
    if isinstance(task, TrackingTask):
        return task
    return tracking_task(**task) if isinstance(task, Mapping) else tracking_task(task)


class _Curriculum(NamedTuple):
    steps: int
    width: int
    learned: float  # The loss at which the length grows,
    growth: float  # and by what factor.
    early_decay: float = 0.0  # Weight decay, while sequences are shorter than _SHORT.
    later_rate: float = 1.0  # The share of the learning rate that is used after that.


def _curriculum(task: TrackingTask) -> _Curriculum:
    if task.outputs > 24:  # Too many classes for the settings that suit parity and S3.
        return _Curriculum(4000, 128, learned=0.3, growth=1.3, early_decay=0.3, later_rate=0.2)
    return _Curriculum(2000, 32, learned=0.005 if task.numeric else 0.1, growth=2)


@storable
class Tracker(nn.Module):
    """An embedding, a recurrent layer and a decoder: ids (batch, length) to (batch, length, k).

    The decoder is linear for numbers. For classes it has one hidden layer, because a linear
    cell cannot itself give each state a direction of its own. The default ``width`` is 32, or
    128 for more than 24 classes.

    >>> Tracker("S3", "gru", width=16)(torch.tensor([[1, 4]])).shape
    torch.Size([1, 2, 6])

    Attributes
    ----------
    task
        The :class:`TrackingTask`.
    steps
        How many steps of ``train_tracker`` made these weights.
    """

    steps: Tensor

    def __init__(
        self,
        task: TrackingTask | str | Mapping[str, Any],
        cell: str = "gru",
        *,
        width: int | None = None,
        depth: int = 1,
    ) -> None:
        super().__init__()
        task, cell = read_task(task), one_of("the cell", cell, tracking_cells())
        width = _curriculum(task).width if width is None else check_int("width", width)
        depth = checked_depth(depth)
        self.task = task
        self.config = {"task": dict(task.config), "cell": cell, "width": width, "depth": depth}
        self.embedding = nn.Embedding(task.words, width)
        self.layer = build_layer(cell, width, width, depth, batch_first=True)
        hidden = [] if task.numeric else [nn.Linear(width, width), nn.GELU()]
        self.decoder = nn.Sequential(*hidden, nn.Linear(width, task.outputs))
        self.register_buffer("steps", torch.tensor(0))

    def states(self, ids: Tensor) -> Tensor:
        """Return the top layer's outputs, (batch, length, width)."""
        return self.layer(self.embedding(ids))[0]

    def forward(self, ids: Tensor) -> Tensor:
        """Map ids (batch, length) to the outputs after each word, (batch, length, outputs)."""
        return self.decoder(self.states(ids))

    def as_cell(self) -> nn.Module:
        """Return the recurrent layer, which ``liegroup`` probes in this network's place."""
        return self.layer

    def score(self, length: int, *, count: int = 512, seed: int = 0) -> float:
        """Return the accuracy after ``length`` words, on ``count`` fresh sequences.

        On a numeric task it is the relative error instead, so lower is better: the root mean
        square of the error over that of the targets.
        """
        return float(self.scores(length, count=count, seed=seed)[-1])

    def scores(self, length: int, *, count: int = 512, seed: int = 0) -> Tensor:
        """Return the :meth:`score` at each length from 1 to ``length``."""
        ids, targets = self.task.sample(count, length, seed)
        size, total = max(1, _WORDS_A_BATCH // length), torch.zeros(length, dtype=torch.float64)
        with evaluating(self):
            for batch, wanted in zip(ids.split(size), targets.split(size), strict=True):
                outputs = self(batch.to(device_of(self))).cpu()
                if self.task.numeric:
                    total += (outputs - wanted).square().sum((0, 2))
                else:
                    total += (outputs.argmax(-1) == wanted).sum(0)
        return (total / targets.square().sum((0, 2))).sqrt() if self.task.numeric else total / count

    def checkpoint(self, **details: Any) -> Checkpoint:
        """Return this network with the names of its words and outputs, ready to be saved."""
        names = Vocabulary(self.task.word_names)
        return Checkpoint(self, names, None, list(self.task.output_names), details)


def train_tracker(
    task: TrackingTask | str,
    cell: str = "gru",
    *,
    width: int | None = None,
    depth: int = 1,
    length: int = 40,
    steps: int | None = None,
    words_per_step: int = 1024,
    learning_rate: float = 0.01,
    seed: int = 0,
    device: str = "cpu",
    progress: Progress | None = None,
) -> Tracker:
    """Return a :class:`Tracker` trained on a task, in eval mode.

    Every step of Adam draws new sequences. They start with 2 words, and the length doubles
    whenever the loss is low. After half of the ``steps`` the length doubles on a timetable, so
    that even a network that fails spends the last quarter at the full ``length``. The learning
    rate falls to zero over the second half.

    With more than 24 classes, a network tends to memorise the products of two words and get no
    further. So the length then grows by 30% at a time, and the weights decay until it reaches 6.
    From there on the learning rate is a fifth.

    On a task with classes, training stops once the cross-entropy is below 0.0002 on fresh
    sequences of the full length. No longer sequence is ever looked at.

    Parameters
    ----------
    cell
        The name of an architecture, such as ``"gru"``, ``"lstm"`` or ``"deltanet-negative"``.
    width, steps
        By default 32 and 2,000, or 128 and 4,000 with more than 24 classes.
    words_per_step
        The batch's size times its length. So short sequences come in large batches.
    seed
        Fixes the first weights and the data.
    """
    task = read_task(task)
    curriculum = _curriculum(task)
    length = check_int("length", length, max=MAX_LENGTH)
    steps = curriculum.steps if steps is None else check_int("steps", steps)
    words_per_step = check_int("words_per_step", words_per_step, max=MAX_WORDS_A_STEP)
    learning_rate, seed = positive("learning_rate", learning_rate), check_int("seed", seed, min=0)
    with seeded(seed):
        model = build_within_limit(lambda: Tracker(task, cell, width=width, depth=depth))
    model.to(choose_device(device))
    record_training(device_of(model), model.embedding.weight.dtype)
    optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.99), fused=True)
    random, now = np.random.default_rng(seed), min(_FIRST_LENGTH, length)
    for step in range(1, steps + 1):
        now = max(now, round(length ** min(1, 4 * (step / steps) - 2)))
        early = now < min(length, _SHORT)
        rate = learning_rate * min(1, 2 * (1 - (step - 1) / steps))
        optimizer.param_groups[0].update(
            lr=rate if early else rate * curriculum.later_rate,
            weight_decay=curriculum.early_decay if early else 0,
        )
        with torch.enable_grad():
            loss = _loss(model, words_per_step, now, random)
            loss.backward()
        if not nn.utils.clip_grad_norm_(model.parameters(), 1.0).isfinite():
            raise DivergedError(
                f"training stopped at step {step}: the gradient is not finite. Try a learning "
                f"rate below {learning_rate:g}"
            )
        optimizer.step()
        optimizer.zero_grad()
        model.steps += 1
        if progress:
            progress("training", step, steps)
        if now < length:
            now = min(round(curriculum.growth * now), length) if loss < curriculum.learned else now
        elif not task.numeric and step % _CHECK_EVERY == 0 and loss < _SOLVED:
            with evaluating(model):
                held_out = _loss(model, _VALIDATION_BATCHES * words_per_step, length, random)
            if held_out < _SOLVED:
                break
    return model.eval()


def _loss(model: Tracker, words: int, length: int, random: np.random.Generator) -> Tensor:
    seed = int(random.integers(2**62, 2**63))  # Huge, so that no test chooses the same.
    ids, targets = model.task.sample(max(1, words // length), length, seed)
    outputs = model(ids.to(device_of(model)))
    if model.task.numeric:
        return nn.functional.mse_loss(outputs, targets.to(outputs))
    return nn.functional.cross_entropy(outputs.flatten(0, 1), targets.flatten().to(outputs.device))
