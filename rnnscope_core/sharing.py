"""Reading many sequences that begin alike, with each common opening read once."""

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

if TYPE_CHECKING:
    from .model import SequenceModel

_WORTH_SHARING = 2 * 10**8  # Weights times tokens. Less work costs less than finding the openings.
_MAX_SHARE = 0.7


def last_outputs(model: "SequenceModel", ids: Tensor) -> Tensor:
    """Return the (batch, k) outputs after ids that have their frame."""
    size = model.batch_size(ids.shape[1], last=True)
    if model.weight_count * ids.numel() < _WORTH_SHARING or not model.resumes or model.steps_by_row:
        return torch.cat([_plainly(model, part) for part in ids.split(size)])
    distinct, rows = ids.unique(dim=0, return_inverse=True)  # Sorted, so like rows are neighbours.
    return torch.cat([_sharing(model, part) for part in distinct.split(size)])[rows]


def _plainly(model: "SequenceModel", ids: Tensor) -> Tensor:
    return model._call(ids, None, False, ids.new_tensor([-1]))[0][:, -1]


def _sharing(model: "SequenceModel", ids: Tensor) -> Tensor:
    """Read sorted rows in a few pieces, each for the openings that differ by its end."""
    # branch[i, t] numbers the distinct opening of t + 1 ids that row i has.
    differs = (ids[1:] != ids[:-1]).cumsum(1) > 0
    branch = torch.nn.functional.pad(differs.cumsum(0), (0, 0, 1, 0))
    counts, stops = (branch[-1] + 1).cpu().numpy(), [0]
    while stops[-1] < ids.shape[1]:
        stops.append(int(np.searchsorted(counts, 1.5 * counts[stops[-1]], side="right")))
    shared_tokens = counts[np.array(stops[1:]) - 1] @ np.diff(stops)
    if not model.resumes or shared_tokens > _MAX_SHARE * ids.numel():
        return _plainly(model, ids)
    state = None
    for start, stop in pairwise(stops):
        numbers = torch.arange(counts[stop - 1], device=ids.device)
        first = torch.searchsorted(branch[:, stop - 1].contiguous(), numbers)
        state = state and state.select(branch[first, start - 1])
        outputs, state = model._resume(ids[first, start:stop], state, ids.new_tensor([-1]))
    if ids.shape[1] > model._known.shared_to:
        if not model.examine().agree(outputs[-1:, -1], _plainly(model, ids[-1:])):
            model._known.axes = {}
            return _plainly(model, ids)
        model._known.shared_to = ids.shape[1]
    return outputs[:, -1]
