"""Whether the word that passes a test is the only one that does."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.linalg import vector_norm

from ..axioms.probe import Probe, Trial
from ..solver import search
from ..solver.objective import Objective

_PROBLEMS = 8
_STARTS = 6
_FLAT = 0.1  # of the threshold: what a step of one word's length may change in a flat direction
_APART = 0.25  # of a word's length: how far two solutions must lie to count as two


@dataclass(frozen=True)
class Uniqueness:
    """Evidence on whether a solution is the only one, over some problems that have one.

    Attributes
    ----------
    unique
        False if most problems have a second solution or a null direction. True if they have
        neither, which a search cannot prove. None if no problem was solved.
    problems
        How many solved problems were examined.
    null_dimension
        The median number of directions in which the Jacobian says that a step of one real word's
        length moves the states by under a tenth of the threshold.
    spread
        The median distance from a solution to the farthest other that restarts found, in real
        words' median norm.
    """

    unique: bool | None
    verdict: str
    problems: int = 0
    null_dimension: float = math.nan
    spread: float = math.nan


def uniqueness(probe: Probe, trial: Trial, words: Tensor) -> Uniqueness:
    """Look for other solutions beside ``words``: near them by the Jacobian, far by restarts."""
    threshold = probe.options.threshold
    rows = (trial.held_out.score(words) < threshold).nonzero()[:_PROBLEMS, 0]
    if not len(rows):
        return Uniqueness(None, "No solution was found, so the question does not arise.")
    fit, held_out, words = trial.fit.take(rows), trial.held_out.take(rows), words[rows]
    length = float(probe.word_norms.median()) or 1.0
    nulls = _null_dimensions(fit, words, _FLAT * threshold / length)
    spreads = _spreads(probe, fit, held_out, words, length) / length
    null, spread = float(np.median(nulls)), float(np.median(spreads))
    several = bool(np.mean((nulls > 0) | (spreads > _APART)) > 0.5)
    flat = f"{null:g} of {words.shape[1]} directions leave the states unchanged"
    apart = f"restarts find solutions {spread:.3g} word lengths apart"
    if not several:
        verdict = "Unique, as far as restarts and the Jacobian show."
    elif not null:
        verdict = f"Locally unique only: no direction is null, but {apart}."
    else:
        verdict = f"Not unique: {flat}, and {apart}."
    return Uniqueness(not several, verdict, len(rows), null, spread)


def _null_dimensions(objective: Objective, words: Tensor, least_slope: float) -> np.ndarray:
    dimensions = []
    for row in torch.arange(len(words), device=words.device)[:, None]:
        one = objective.take(row).prepared()
        # Scaled so that |J v| is the root mean square, over states, of the relative change.
        scale = one.weights * (one.weights > 0).sum().sqrt()
        jacobian = one.map.jacobian(words[row], one.context) * scale[..., None, None]
        slopes = torch.linalg.svdvals(jacobian.flatten(0, 2).nan_to_num(0, 0, 0))
        dimensions.append(words.shape[1] - int((slopes > least_slope).sum()))
    return np.array(dimensions)


def _spreads(
    probe: Probe, fit: Objective, held_out: Objective, words: Tensor, length: float
) -> np.ndarray:
    rows = torch.arange(len(words), device=words.device).repeat(_STARTS)
    noise = probe.corpus.generator("uniqueness").normal(size=(len(rows), words.shape[1]))
    steps = torch.nn.functional.normalize(words.new_tensor(noise), dim=1)
    reach = torch.logspace(0, 1, _STARTS).repeat_interleave(len(words))[:, None].to(words)
    starts = words[rows] + length * reach * steps
    options = replace(probe.options, restarts=0)
    others = search(fit.take(rows), options, starts[:, None], own_starts=False).words
    solved = held_out.take(rows).score(others) < options.threshold
    distances = torch.where(solved, vector_norm(others - words[rows], dim=1), 0)
    return distances.reshape(_STARTS, -1).amax(0).cpu().numpy()
