"""What the rest of the library needs of a cell."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

Cell = Callable[[Tensor, Any], Any] | nn.Module


class Direction(NamedTuple):
    """One direction of a bidirectional module: its ``places`` in a flat state of that ``size``.

    It is not ``whole`` if higher layers, which read both directions, are left out.
    """

    backward: bool
    places: tuple[int, ...]
    size: int
    whole: bool


class Action(ABC):
    """The map R_x h of a word x of size m on a flat state h of size n.

    Call it as ``action(x, h)``; the leading axes of the two broadcast. The sizes, the dtype and
    the device are None where the cell does not tell them.
    """

    description: str
    input_size: int | None = None
    state_size: int | None = None
    dtype: torch.dtype | None = None
    device: torch.device | None = None
    direction: Direction | None = None
    assumed: tuple[str, ...] = ()

    @property
    def backward(self) -> bool:
        """Whether its module reads each sentence from the end."""
        return self.direction is not None and self.direction.backward

    @property
    def notes(self) -> list[str]:
        """What was assumed, and what of the module is left out."""
        part = "Only the first layer is probed: the higher ones read both directions."
        return [*self.assumed, *[part] * bool(self.direction and not self.direction.whole)]

    @abstractmethod
    def __call__(self, words: Tensor, states: Tensor) -> Tensor:
        """Return the states after one word each."""

    def __repr__(self) -> str:
        return f"<Action: {self.description}>"

    def untrained(self, seed: int = 0) -> "Action | None":
        """Return the same architecture with fresh weights, or None if it has no weights."""
        return None

    def reach(self, states: Tensor) -> tuple[Tensor, Tensor] | None:
        """Return a box (low, high) that holds R_x h for every x, or None if none is known."""
        return None

    def read(
        self, embeddings: Tensor, sentences: Sequence[Sequence[int]], states: Tensor
    ) -> Tensor:
        """Return ``states``, shaped (sentences, states each, n), after their whole sentences."""
        order = sorted(range(len(sentences)), key=lambda row: -len(sentences[row]))
        moved = states[order]
        for step in range(max(map(len, sentences), default=0)):
            ids = [sentences[row][step] for row in order if step < len(sentences[row])]
            moved[: len(ids)] = self(embeddings[ids][:, None], moved[: len(ids)])
        result = torch.empty_like(moved)
        result[order] = moved
        return result
