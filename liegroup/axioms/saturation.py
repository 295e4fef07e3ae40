"""A GRU's identity by saturation: any x with W_z x > 0 shuts every update gate as it grows."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from ..actions.recurrent import RecurrentAction
from ..actions.units import GRU
from ..solver.starts import shortest_positive
from .probe import Probe, as_array


@dataclass(frozen=True)
class Saturation:
    """Whether an identity comes from the shape of the cell alone, trained or not.

    Attributes
    ----------
    feasible
        Whether some x has W_z x > 0. If none has, that proves nothing about the identity.
    loss, norm, norm_ratio
        The identity's loss at the shortest multiple of that x which satisfies it (the longest
        tried, if none does), its |x|, and that over the median real word's. NaN if not feasible.
    """

    feasible: bool
    loss: float = math.nan
    norm: float = math.nan
    norm_ratio: float = math.nan


def saturation(probe: Probe) -> Saturation | None:
    """Build the identity without a search; None unless the cell is a single GRU layer."""
    action = probe.action
    if not isinstance(action, RecurrentAction) or action.unit is not GRU or not action.unitwise:
        return None
    direction = shortest_positive(as_array(action.weight.chunk(3)[1]))
    if direction is None:
        return Saturation(feasible=False)
    trial, word = probe.trial("identity"), torch.tensor(direction).to(probe.embeddings)
    for _ in range(41):  # the least gate input runs from 1 to 1,024
        loss, norm = float(np.nanmean(trial.score(word))), word.norm()
        if loss < probe.options.threshold:
            break
        word = word * 2**0.25
    return Saturation(True, loss, float(norm), float(norm / probe.word_norms.median()))
