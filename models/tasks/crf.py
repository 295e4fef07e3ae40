"""A linear-chain conditional random field (Lafferty, McCallum and Pereira 2001)."""

import torch
from torch import Tensor, nn

from .encoder import within

# Finite, so that no gradient is NaN, and small enough for float16.
_FORBIDDEN = -1e4


class CRF(nn.Module):
    """Scores a path of tags as the sum of its emissions and its transitions.

    ``allowed[i, j]`` says whether tag j may follow tag i. It has a last row and column for the
    sentence's edge, so the last row holds the starts and the last column the ends.
    """

    allowed: Tensor

    def __init__(self, allowed: Tensor) -> None:
        super().__init__()
        self.transitions = nn.Parameter(torch.zeros(allowed.shape))
        self.register_buffer("allowed", allowed, persistent=False)

    def log_likelihood(self, emissions: Tensor, tags: Tensor, lengths: Tensor) -> Tensor:
        """Return each path's log-probability, from (batch, longest, tags) emissions."""
        starts, moves, ends = self._scores()
        emissions, real = emissions.to(moves.dtype), within(lengths)
        last = torch.arange(len(tags), device=tags.device), lengths - 1
        path = starts[tags[:, 0]] + ends[tags[last]]
        path = path + (emissions.gather(2, tags[..., None])[..., 0] * real).sum(dim=1)
        path = path + (moves[tags[:, :-1], tags[:, 1:]] * real[:, 1:]).sum(dim=1)
        first, *others = emissions.unbind(dim=1)
        totals = [starts + first]
        for emitted in others:
            totals.append((totals[-1][:, :, None] + moves).logsumexp(dim=1) + emitted)
        return path - (torch.stack(totals, dim=1)[last] + ends).logsumexp(dim=1)

    def decode(self, emissions: Tensor, lengths: Tensor) -> list[list[int]]:
        """Return each sentence's best path, by Viterbi's algorithm."""
        starts, moves, ends = self._scores()
        best, pointers = starts + emissions[:, 0], []
        for time in range(1, emissions.shape[1]):
            reached, came_from = (best[:, :, None] + moves).max(dim=1)
            best = torch.where((time < lengths)[:, None], reached + emissions[:, time], best)
            pointers.append(came_from)
        steps = torch.stack(pointers).tolist() if pointers else []
        paths = [[tag] for tag in (best + ends).argmax(dim=1).tolist()]
        for row, (path, length) in enumerate(zip(paths, lengths.tolist(), strict=True)):
            for step in reversed(steps[: length - 1]):
                path.append(step[row][path[-1]])
        return [path[::-1] for path in paths]

    def _scores(self) -> tuple[Tensor, Tensor, Tensor]:
        scores = self.transitions.masked_fill(~self.allowed, _FORBIDDEN)
        return scores[-1, :-1], scores[:-1, :-1], scores[:-1, -1]
