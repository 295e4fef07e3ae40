"""Training a tracker on fresh sequences, which start short and grow as it learns."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from .._checks import positive, whole
from .._limits import build_within_limit
from ..errors import DivergedError
from ..training import choose_device, seeded
from ..training.devices import device_of, evaluating, record_training
from ..training.trainer import Progress
from .task import TrackingTask
from .tracker import Tracker, has_many_classes, read_task

MOST_LENGTH = 4096
MOST_WORDS_A_STEP = 2**20

_FIRST_LENGTH = 2
_SHORT = 6
_SOLVED = 2e-4
_VALIDATION_BATCHES = 8
_CHECK_EVERY = 25


class _Recipe(NamedTuple):
    steps: int
    learned: float  # The loss at which the length grows,
    growth: float  # and by what factor.
    early_decay: float = 0.0  # Weight decay, while sequences are shorter than _SHORT.
    later_rate: float = 1.0  # The share of the learning rate that is used after that.


_NUMBERS = _Recipe(2000, 0.005, 2)
_FEW_CLASSES = _Recipe(2000, 0.1, 2)
_MANY_CLASSES = _Recipe(4000, 0.3, 1.3, early_decay=0.3, later_rate=0.2)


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
    recipe = _NUMBERS if task.numeric else _MANY_CLASSES if has_many_classes(task) else _FEW_CLASSES
    length = whole("length", length, most=MOST_LENGTH)
    steps = recipe.steps if steps is None else whole("steps", steps)
    words_per_step = whole("words_per_step", words_per_step, most=MOST_WORDS_A_STEP)
    learning_rate, seed = positive("learning_rate", learning_rate), whole("seed", seed, least=0)
    with seeded(seed):
        model = build_within_limit(lambda: Tracker(task, cell, width=width, depth=depth))
    model.to(choose_device(device))
    record_training(device_of(model), model.embedding.weight.dtype)
    optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.99), fused=True)
    seeds, now = _seeds(seed), min(_FIRST_LENGTH, length)
    for step in range(1, steps + 1):
        now = max(now, round(length ** min(1, 4 * (step / steps) - 2)))
        early = now < min(length, _SHORT)
        rate = learning_rate * min(1, 2 * (1 - (step - 1) / steps))
        optimizer.param_groups[0].update(
            lr=rate if early else rate * recipe.later_rate,
            weight_decay=recipe.early_decay if early else 0,
        )
        with torch.enable_grad():
            loss = _loss(model, words_per_step, now, next(seeds))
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
            now = min(round(recipe.growth * now), length) if loss < recipe.learned else now
        elif not task.numeric and step % _CHECK_EVERY == 0 and loss < _SOLVED:
            with evaluating(model):
                held_out = _loss(model, _VALIDATION_BATCHES * words_per_step, length, next(seeds))
            if held_out < _SOLVED:
                break
    return model.eval()


def _seeds(seed: int) -> Iterator[int]:
    """Give the batches' seeds. They are huge, so that a seed chosen for a test is none of them."""
    random = np.random.default_rng(seed)
    while True:
        yield int(random.integers(2**62, 2**63))


def _loss(model: Tracker, words: int, length: int, seed: int) -> Tensor:
    ids, targets = model.task.sample(max(1, words // length), length, seed)
    outputs = model(ids.to(device_of(model)))
    if model.task.numeric:
        return nn.functional.mse_loss(outputs, targets.to(outputs))
    return nn.functional.cross_entropy(outputs.flatten(0, 1), targets.flatten().to(outputs.device))
