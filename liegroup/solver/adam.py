"""The paper's search: a fixed number of gradient steps from one start."""

import torch
from torch import Tensor
from torch.linalg import vector_norm

from .objective import Objective
from .options import Options


def adam(objective: Objective, words: Tensor, options: Options) -> Tensor:
    """Return the best word that each problem met on the way."""
    words = words.clone()
    best, best_loss = words.clone(), torch.full_like(objective.floor, torch.inf)
    optimiser = torch.optim.Adam([words], lr=options.learning_rate)
    for _ in range(options.steps("adam") + 1):
        loss, words.grad = objective.loss_and_gradient(words)
        best = torch.where((loss < best_loss)[:, None], words, best)
        best_loss = torch.minimum(loss, best_loss)
        optimiser.step()
        words.copy_(within(words, options.limit))
    return best


def within(words: Tensor, limit: float | None) -> Tensor:
    """Shorten the words that are longer than the limit."""
    if limit is None:
        return words
    return words * (limit / vector_norm(words, dim=-1, keepdim=True)).clamp(max=1)
