"""A recurrent network that reads a task's words and gives its state after each."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from .._checks import one_of, whole
from .._limits import checked_depth
from ..architectures import ARCHITECTURES, build_layer, having
from ..checkpoints import Checkpoint, storable
from ..text import Vocabulary
from ..training.devices import device_of, evaluating
from .catalogue import tracking_task
from .task import TrackingTask

_WORDS_A_BATCH = 2**14


def tracking_cells() -> list[str]:
    """Return the architectures whose layer reads from left to right, a step for each word."""
    records = {name: ARCHITECTURES[name] for name in having("layer")}
    return [
        name for name, one in records.items() if one.probed and "bidirectional" not in one.arguments
    ]


def read_task(task: TrackingTask | str | Mapping[str, Any]) -> TrackingTask:
    """Return the task, given itself, its name or its ``config``."""
    if isinstance(task, TrackingTask):
        return task
    return tracking_task(**task) if isinstance(task, Mapping) else tracking_task(task)


def has_many_classes(task: TrackingTask) -> bool:
    """Say whether a task is too large for the settings that suit parity and S3."""
    return task.outputs > 24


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
        if width is None:
            width = 128 if has_many_classes(task) else 32
        width, depth = whole("width", width), checked_depth(depth)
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
