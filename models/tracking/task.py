"""What a state-tracking task is: words that move a state, and what is shown of it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._checks import whole
from ..errors import ModelError


class TrackingTask(ABC):
    """Each word moves a state, and the target after each word shows the state or a part of it.

    Calling a task on ids (batch, length) gives its exact outputs (batch, length, outputs), with
    classes as one-hot rows. So a task also serves as a model that is never wrong.

    Attributes
    ----------
    words, word_names
        How many words there are, and what each is called.
    outputs, output_names
        How many classes or numbers are shown, and what each is called.
    numeric
        Whether the targets are numbers. If not, they are classes.
    config
        The arguments from which ``tracking_task`` makes this task again.
    """

    numeric: bool
    name: str
    config: Mapping[str, Any]

    def __init__(self, word_names: Sequence[str], output_names: Sequence[str]) -> None:
        self.word_names, self.output_names = tuple(word_names), tuple(output_names)
        self.words, self.outputs = len(word_names), len(output_names)

    def sample(self, count: int, length: int, seed: int = 0) -> tuple[Tensor, Tensor]:
        """Return ``count`` sequences of words drawn uniformly, and their :meth:`targets`."""
        random = np.random.default_rng(whole("seed", seed, least=0))
        shape = whole("count", count), whole("length", length)
        ids = torch.from_numpy(random.integers(self.words, size=shape))
        return ids, self.targets(ids)

    def targets(self, ids: Any) -> Tensor:
        """Return classes (batch, length), or numbers (batch, length, outputs) in float64.

        They are on the device of ``ids``. MPS has no float64, and gets float32.
        """
        ids = torch.as_tensor(ids)
        if ids.ndim != 2 or ids.dtype not in (torch.int64, torch.int32):
            raise ModelError(
                f"ids must be integers shaped (batch, length); got {ids.dtype} {tuple(ids.shape)}"
            )
        if (outside := ids[(ids < 0) | (ids >= self.words)]).numel():
            raise ModelError(f"{self.name} has words 0 to {self.words - 1}; got {int(outside[0])}")
        targets = torch.from_numpy(self._follow(ids.cpu().numpy()))
        return (targets.float() if self.numeric and ids.is_mps else targets).to(ids.device)

    def __call__(self, ids: Any) -> Tensor:
        targets = self.targets(ids)
        if self.numeric:
            return targets
        rows = torch.zeros(*targets.shape, self.outputs, device=targets.device)
        return rows.scatter_(-1, targets[..., None], 1.0)

    def __repr__(self) -> str:
        shown = "numbers" if self.numeric else "classes"
        return f"<TrackingTask {self.name}: {self.words:,} words, {self.outputs:,} {shown}>"

    @abstractmethod
    def _follow(self, ids: np.ndarray) -> np.ndarray: ...


class FiniteTask(TrackingTask):
    """Word w sends state s to ``transitions[s, w]``. The start is state 0.

    ``shown`` names each state's class. Classes are numbered in the order that they first appear.
    """

    numeric = False

    def __init__(
        self, word_names: Sequence[str], transitions: np.ndarray, shown: Sequence[str]
    ) -> None:
        numbers = {name: number for number, name in enumerate(dict.fromkeys(shown))}
        super().__init__(word_names, list(numbers))
        self.transitions, self.classes = transitions, np.array([numbers[one] for one in shown])

    def _follow(self, ids: np.ndarray) -> np.ndarray:
        found, states = np.empty(ids.shape, np.int64), np.zeros(len(ids), np.int64)
        for position, words in enumerate(ids.T):
            found[:, position] = states = self.transitions[states, words]
        return self.classes[found]


class LinearTask(TrackingTask):
    """Word w multiplies a column vector by ``matrices[w]``. Its first coordinates are shown."""

    numeric = True

    def __init__(
        self, matrices: Mapping[str, np.ndarray], start: Sequence[float], shown: Sequence[str]
    ) -> None:
        super().__init__(list(matrices), shown)
        self.matrices, self.start = np.stack(list(matrices.values())), np.array(start, float)

    def _follow(self, ids: np.ndarray) -> np.ndarray:
        found, states = np.empty((*ids.shape, self.outputs)), np.tile(self.start, (len(ids), 1))
        for position, words in enumerate(ids.T):
            states = np.einsum("bij,bj->bi", self.matrices[words], states)
            found[:, position] = states[:, : self.outputs]
        return found
