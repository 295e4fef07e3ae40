"""Eq. 3.1's loss for a batch of problems: the mean over states of |R_x h − t| / |t|."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.linalg import vector_norm

from ..actions import Action
from .maps import Context, WordMap, word_map


@dataclass(frozen=True)
class Objective:
    """A batch of problems.

    ``weights`` is 1 / (|t| × states counted) for each state, and 0 for a state left out. Under a
    ``projection`` P, both the miss and the target are multiplied by P first (Eq. 3.2). No word has
    a loss below ``floor``.
    """

    map: WordMap
    context: Context
    targets: Tensor
    weights: Tensor
    floor: Tensor
    projection: Tensor | None = None

    @classmethod
    def of(
        cls,
        action: Action,
        input_size: int,
        states: Tensor,
        targets: Tensor,
        *,
        projection: Tensor | None = None,
        min_norm: float = 0.0,
    ) -> "Objective":
        """Pose R_x h = t. Targets whose norm is zero or below ``min_norm`` are left out."""
        weights = target_weights(targets, projection, min_norm)
        box = action.reach(states) if projection is None else None
        if box is None:
            floor = weights.new_zeros(len(weights))
        else:
            # A margin for rounding, so that the floor is never above a loss that can be reached.
            slack = 8 * torch.finfo(targets.dtype).eps * targets.abs()
            outside = ((targets - targets.clamp(*box)).abs() - slack).clamp(min=0)
            floor = (vector_norm(outside, dim=-1) * weights).sum(1)
        return cls(word_map(action, input_size), (states,), targets, weights, floor, projection)

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def posed(self) -> Tensor:
        """Which problems have a target that counts."""
        return (self.weights > 0).any(1)

    def prepared(self) -> "Objective":
        """Return the objective ready to be evaluated; this takes several times the memory."""
        return replace(self, context=self.map.prepare(self.context))

    def projected(self, projection: Tensor) -> "Objective":
        """Return the same problems under a projection, where the floor no longer holds."""
        weights = target_weights(self.targets * (self.weights > 0)[..., None], projection, 0)
        return replace(self, weights=weights, floor=0 * self.floor, projection=projection)

    def take(self, rows: Tensor) -> "Objective":
        """Return some of the problems."""
        return replace(
            self,
            context=tuple(part[rows] for part in self.context),
            targets=self.targets[rows],
            weights=self.weights[rows],
            floor=self.floor[rows],
        )

    def misses(self, outputs: Tensor) -> Tensor:
        """Return (R_x h − t) P."""
        misses = outputs - self.targets
        return misses if self.projection is None else misses @ self.projection

    def total(self, norms: Tensor) -> Tensor:
        """Return each problem's loss from the norms of its misses; infinity in place of NaN."""
        return (norms * self.weights).sum(1).nan_to_num(torch.inf, torch.inf)

    def loss(self, words: Tensor) -> Tensor:
        """Return each problem's loss."""
        return self.total(vector_norm(self.misses(self.map.outputs(words, self.context)), dim=-1))

    def loss_and_gradient(self, words: Tensor) -> tuple[Tensor, Tensor]:
        """Return each problem's loss, and its gradient in the word."""
        outputs, pull = self.map.pullback(words, self.context)
        misses = self.misses(outputs)
        norms = vector_norm(misses, dim=-1)
        cotangent = misses.mul_(torch.where(norms > 0, self.weights / norms, 0)[..., None])
        if self.projection is not None:
            cotangent = cotangent @ self.projection.T
        return self.total(norms), pull(cotangent).nan_to_num(0, 0, 0)

    def score(self, words: Tensor) -> Tensor:
        """Return the loss of an objective that is not yet prepared; NaN where none is posed."""
        return torch.where(self.posed, self.prepared().loss(words), torch.nan)


def target_weights(targets: Tensor, projection: Tensor | None, min_norm: float) -> Tensor:
    """Return each state's weight in its problem's loss."""
    norms = vector_norm(targets if projection is None else targets @ projection, dim=-1)
    counted = (norms >= min_norm) & (norms > torch.finfo(norms.dtype).tiny ** 0.5)
    return torch.where(counted, 1 / (norms * counted.sum(1, keepdim=True)), 0)
