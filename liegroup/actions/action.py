"""What the rest of the library needs of a cell: an action of words on flat states.

A cell's own state is a tensor of any shape, real or complex, or a nest of tuples, lists and dicts
of them. A flat real vector stands for it everywhere else.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rnnscope_core.errors import LiegroupError
from rnnscope_core.states import Nest, NestLike, map_parts, named_parts

Cell = Callable[[Tensor, Any], Any] | nn.Module
Array = Tensor | np.ndarray | Sequence
Embeddings = Array | nn.Module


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


def read_tensor(
    name: str, value: object, shape: str, axes: Collection[int], like: Action | Tensor
) -> Tensor:
    """Return a finite, detached copy in the dtype of ``like``, or else in its own float dtype."""
    tensor = _as_tensor(value, f"{name} must be an array of numbers shaped {shape}")
    if tensor.ndim not in axes or not tensor.numel():
        raise LiegroupError(f"{name} must be shaped {shape}; got {tuple(tensor.shape)}")
    if tensor.is_complex():
        raise LiegroupError(f"{name} must be real; got {tensor.dtype}")
    dtype = like.dtype or torch.promote_types(tensor.dtype, torch.float32)
    # Apple's GPUs have no float64, so a tensor leaves one before its dtype changes.
    tensor = (tensor.cpu() if tensor.is_mps else tensor).to(like.device or tensor.device, dtype)
    if not (tensor * 0).sum().isfinite():
        raise LiegroupError(f"{name} must be finite; got NaN or an infinity")
    return tensor.clone()


def read_state(name: str, state: NestLike | None) -> Nest:
    """Return the same nest, of tensors."""
    if isinstance(state, Mapping) and not parts_of(state):
        raise LiegroupError(f"{name} must hold numbers; got {state!r:.60}")
    rule = f"{name} must be an array of numbers, or a tuple of them"
    return map_parts(state, lambda _, part: _as_tensor(part, rule))


def _as_tensor(value: object, rule: str) -> Tensor:
    try:
        return value.detach() if isinstance(value, Tensor) else torch.tensor(np.array(value))
    except (TypeError, ValueError, RuntimeError) as error:
        raise LiegroupError(f"{rule}; got {value!r:.60}") from error


def parts_of(state: object) -> list[Tensor]:
    """Return the arrays of a nest."""
    return list(named_parts(state).values())


def flatten(state: Nest, leading: int = 0) -> Tensor:
    """Lay the parts end to end, after ``leading`` axes. A complex number takes two places."""
    parts = (
        torch.view_as_real(part.resolve_conj()) if part.is_complex() else part[..., None]
        for part in parts_of(state)
    )
    return torch.cat([part.flatten(leading) for part in parts], -1)


def flat_state(action: Action, name: str, state: NestLike) -> Tensor:
    """Flatten one state. Of a bidirectional module's, keep the action's own direction."""
    flat = flatten(read_state(name, state))
    if action.direction and len(flat) == action.direction.size:
        return flat[list(action.direction.places)]
    return flat


def is_flat(state: Nest) -> bool:
    """Whether a state, without a batch axis, is its own flat vector."""
    return isinstance(state, Tensor) and state.ndim <= 1 and not state.is_complex()
