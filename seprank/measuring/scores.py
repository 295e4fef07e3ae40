"""Filling the matrix of scores, and finding how much noise they carry."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rnnscope_core.results import Progress as Progress

from ..errors import SeprankError
from ..tensor.entries import FLOAT64_EPSILON, Array, is_instance
from .samples import Ids

_FLOAT32_EPSILON = float(np.finfo(np.float32).eps)
_RESCORED_BATCHES = (1, 2, 5, 11, 29)
# A score's rounding error, in units of ε × its size × √length. Terms of a logit may cancel.
_ROUNDING = {"probability": 0.5, "logit": 2.0}
# Lowest set bits of float64 sums of float32 terms; those of true float64 values are near 2**-52.
_FLOAT32_GRAIN = 2.0**-38
_MASKED = 1e8  # A log-probability this far below the rest is a stand-in for -inf, as -1e9 often is.


@dataclass(frozen=True)
class Scores:
    """The score of every pair, and a standard deviation for the error of each.

    ``float32_errors`` is what the errors would be if a function of unknown precision had worked in
    float32. ``rescoring`` is the deviation between calls, and ``grain`` the usual size of a score's
    last non-zero bit, relative to the score.
    """

    values: Array
    errors: Array
    float32_errors: Array | None
    rescoring: float
    grain: float
    notes: tuple[str, ...] = ()


def score_sample(
    score: Any,
    prefixes: Ids,
    suffixes: Ids,
    kind: str,
    batch_size: int,
    random: np.random.Generator,
    progress: Progress,
) -> Scores:
    """Score every prefix with every suffix, and a few pairs again, whole and in other batches."""
    caller = _Caller(score, kind)
    cached = hasattr(score, "score_pairs")
    if cached:
        values = caller.checked(score.score_pairs(prefixes, suffixes, progress))
    else:
        values = whole_pairs(caller, prefixes, suffixes, batch_size, progress)
    if kind == "probability":
        values[values < values.max() - _MASKED] = -np.inf
    finite = np.isfinite(values)
    if not finite.any():
        raise SeprankError("every score is -inf: the model gives the whole sample probability 0")

    cells = np.flatnonzero(finite)
    differences = []
    for size in _RESCORED_BATCHES:
        chosen = cells[random.integers(len(cells), size=min(size, batch_size))]
        rows, columns = np.divmod(chosen, len(suffixes))
        again = caller(np.hstack([prefixes[rows], suffixes[columns]]))
        differences.append(again - values[rows, columns])
    rescoring = _root_mean_square(np.concatenate(differences)) / math.sqrt(2)
    if not math.isfinite(rescoring):
        raise SeprankError("a pair's score was finite once, and -inf when it was scored again")

    noise = rescoring
    if hasattr(score, "hidden_noise"):
        noise = max(noise, score.hidden_noise(np.hstack([prefixes[rows], suffixes[columns]])))
    grain = _grain(values[finite])
    epsilon = max(caller.epsilon, _FLOAT32_EPSILON if grain > _FLOAT32_GRAIN else 0.0)
    sizes = np.where(finite, np.abs(values), 0)
    usual = _root_mean_square(sizes) if kind == "logit" else max(np.median(sizes[finite]), 1)
    relative = _ROUNDING[kind] * epsilon * math.sqrt(prefixes.shape[1] + suffixes.shape[1])
    if cached and rescoring > max(0.01, 100 * relative * usual):
        raise SeprankError(
            f"scores change by about {rescoring:.2g} when sentences are scored again, so the model "
            "is random, or it keeps a state between calls, or its state does not carry the prefix"
        )
    rounding = relative * np.maximum(sizes, usual)
    doubtful = not cached and epsilon < _FLOAT32_EPSILON
    coarse = np.maximum(rounding * (_FLOAT32_EPSILON / epsilon), rescoring) if doubtful else None
    notes = tuple(getattr(score, "notes", ()))
    return Scores(values, np.maximum(rounding, noise), coarse, rescoring, grain, notes)


def whole_pairs(
    score: Callable[[Ids], Array], prefixes: Ids, suffixes: Ids, batch_size: int, progress: Progress
) -> Array:
    """Score every pair as a whole sentence."""
    values = np.empty(len(prefixes) * len(suffixes))
    for start in range(0, len(values), batch_size):
        stop = min(start + batch_size, len(values))
        rows, columns = np.divmod(np.arange(start, stop), len(suffixes))
        values[start:stop] = score(np.hstack([prefixes[rows], suffixes[columns]]))
        progress("scoring", stop, len(values))
    return values.reshape(len(prefixes), len(suffixes))


class _Caller:
    """Calls a scoring function, checks what comes back, and notes its coarsest dtype."""

    def __init__(self, score: Any, kind: str) -> None:
        self.score, self.kind = score, kind
        self.epsilon = max(getattr(score, "score_epsilon", 0.0), FLOAT64_EPSILON)

    def __call__(self, ids: Ids) -> Array:
        return self.checked(self.score(ids))

    def checked(self, result: Any) -> Array:
        if is_instance(result, "torch", "Tensor"):
            import torch

            if result.is_complex():
                raise SeprankError("score must return one real number a sentence; got complex ones")
            if result.is_floating_point():
                self.epsilon = max(self.epsilon, torch.finfo(result.dtype).eps)
            result = result.detach().cpu().double()
        values = np.asarray(result)
        if values.dtype.kind == "f":
            self.epsilon = max(self.epsilon, float(np.finfo(values.dtype).eps))
        allowed = np.isfinite(values) | (np.isneginf(values) & (self.kind == "probability"))
        if not allowed.all():
            raise SeprankError(
                "scores must not be NaN or infinite, but for the log-probability -inf; "
                f"got {values[~allowed][0]}"
            )
        return values.astype(np.float64)


def _grain(values: Array) -> float:
    """This tells float32 results, and sums of them, that arrive as float64."""
    mantissas = np.ldexp(np.frexp(values[values != 0])[0], 53).astype(np.int64)
    return float(np.median(mantissas & -mantissas)) * 2.0**-53 if len(mantissas) else 0.0


def _root_mean_square(values: Array) -> float:
    largest = float(np.abs(values).max())
    if not 0 < largest < math.inf:
        return largest
    return largest * math.sqrt(np.mean((values / largest) ** 2))
