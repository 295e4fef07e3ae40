"""Drawing a sample of prefixes and suffixes, scoring it, and finding the noise in the scores."""

import math
from collections.abc import Callable, Iterable, Sequence, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rnnscope_core.results import Progress

from ..bounds import checked_cut
from ..errors import SeprankError, TooLargeError, check_int
from ..tensor.entries import FLOAT64_EPSILON, Array, is_instance

Ids = NDArray[np.int64]
Score = Callable[[Ids], Any]
"""From (batch, length) ids to (batch,) scores."""

MAX_SAMPLE = 2048
FLOAT32_EPSILON = float(np.finfo(np.float32).eps)
_RESCORED_BATCHES = (1, 2, 5, 11, 29)
# A score's rounding error, in units of ε × its size × √length. Terms of a logit may cancel.
_ROUNDING = {"probability": 0.5, "logit": 2.0}
# Lowest set bits of float64 sums of float32 terms; those of true float64 values are near 2**-52.
_FLOAT32_GRAIN = 2.0**-38
MASKED = 1e8  # A log-probability this far below the rest is a stand-in for -inf, as -1e9 often is.


def read_ids(name: str, given: Any) -> Ids:
    """Return a 2-D array of ids, or refuse it by name."""
    try:
        ids = np.asarray(given.cpu() if hasattr(given, "cpu") else given)
    except ValueError:
        raise SeprankError(f"{name} must all have one length; got ragged rows") from None
    if ids.size == 0:
        raise SeprankError(f"{name} must not be empty; got shape {ids.shape}")
    if ids.ndim != 2 or ids.dtype.kind not in "iu":
        raise SeprankError(
            f"{name} must be integer ids of shape (count, length), not ragged; "
            f"got {ids.dtype} of shape {ids.shape}"
        )
    ids = ids.astype(np.int64)
    if ids.min() < 0:
        raise SeprankError(f"ids count from 0; {name} hold {ids.min()}, outside any vocabulary")
    return ids


def read_gaps(given: Any, least: int) -> list[int]:
    """Return the distinct gaps in order, or refuse them."""
    if isinstance(given, str) or not np.iterable(given) or not (given := list(given)):
        raise SeprankError(f"gaps must list one gap or more, as ({least}, 2) or [4]; got {given!r}")
    return sorted({check_int("a gap", gap, min=least) for gap in given})


def read_sample(name: str, given: Any) -> Ids:
    """Return one side of a sample."""
    ids = read_ids(name, given)
    if len(ids) > MAX_SAMPLE:
        raise TooLargeError(f"a sample may have {MAX_SAMPLE:,} {name}; got {len(ids):,}")
    return ids


def draw_sample(
    sentences: Iterable[Sequence[int]],
    *,
    size: int,
    length: int,
    cut: int | None = None,
    seed: int = 0,
) -> tuple[Ids, Ids]:
    """Return ``size`` prefixes and ``size`` suffixes, each from a sentence of its own.

    >>> draw_sample([[1, 2, 3, 4], [5, 6], [7, 8, 9]], size=1, length=3, cut=2)
    (array([[1, 2]]), array([[9]]))

    A prefix is the first ``cut`` ids of a sentence, and a suffix runs from there to ``length``.
    Shorter sentences are passed over, and so are repeats. No prefix meets its own suffix: such a
    pair is far likelier than the rest, and enough of them make any matrix look full in rank. One
    seed picks the same sentences at every cut.
    """
    size = check_int("size", size, max=MAX_SAMPLE)
    length = check_int("length", length, min=2)
    cut = checked_cut(cut, length)
    long = (ids for ids in sentences if _count(ids) >= length)
    starts = list(dict.fromkeys(_start(ids, length) for ids in long))
    if len(starts) < 2 * size:
        raise SeprankError(
            f"a sample of {size} needs {2 * size} sentences of {length} or more tokens that begin "
            f"differently; got {len(starts)}. Lower the size or the length"
        )
    order = np.random.default_rng(check_int("seed", seed, min=0)).permutation(len(starts))
    chosen = read_ids("sentences", [starts[index] for index in order[: 2 * size]])
    return chosen[0::2, :cut], chosen[1::2, cut:]


def _count(ids: Any) -> int:
    if isinstance(ids, str) or not isinstance(ids, Sized):
        raise SeprankError(f"each sentence must be a list of ids; got {ids!r:.60}")
    return len(ids)


def _start(ids: Any, length: int) -> tuple[int, ...]:
    return tuple(ids[:length].tolist() if hasattr(ids, "tolist") else ids[:length])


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
    score: Score,
    prefixes: Ids,
    suffixes: Ids,
    kind: str,
    batch_size: int,
    random: np.random.Generator,
    progress: Progress,
) -> Scores:
    """Score every prefix with every suffix, and a few pairs again, whole and in other batches."""
    caller = CheckedScore(score, kind)
    if cached := getattr(score, "score_pairs", None):
        values = caller.checked(cached(prefixes, suffixes, progress))
    else:
        values = whole_pairs(caller, prefixes, suffixes, batch_size, progress)
    if kind == "probability":
        values[values < values.max() - MASKED] = -np.inf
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
    epsilon = max(caller.epsilon, FLOAT32_EPSILON if grain > _FLOAT32_GRAIN else 0.0)
    sizes = np.where(finite, np.abs(values), 0)
    usual = _root_mean_square(sizes) if kind == "logit" else max(np.median(sizes[finite]), 1)
    relative = _ROUNDING[kind] * epsilon * math.sqrt(prefixes.shape[1] + suffixes.shape[1])
    if cached and rescoring > max(0.01, 100 * relative * usual):
        raise SeprankError(
            f"scores change by about {rescoring:.2g} when sentences are scored again, so the model "
            "is random, or it keeps a state between calls, or its state does not carry the prefix"
        )
    rounding = relative * np.maximum(sizes, usual)
    doubtful = not cached and epsilon < FLOAT32_EPSILON
    coarse = np.maximum(rounding * (FLOAT32_EPSILON / epsilon), rescoring) if doubtful else None
    notes = tuple(getattr(score, "notes", ()))
    return Scores(values, np.maximum(rounding, noise), coarse, rescoring, grain, notes)


def whole_pairs(
    score: Score, prefixes: Ids, suffixes: Ids, batch_size: int, progress: Progress
) -> Array:
    """Score every pair as a whole sentence."""
    values = np.empty(len(prefixes) * len(suffixes))
    for start in range(0, len(values), batch_size):
        stop = min(start + batch_size, len(values))
        rows, columns = np.divmod(np.arange(start, stop), len(suffixes))
        values[start:stop] = score(np.hstack([prefixes[rows], suffixes[columns]]))
        progress("scoring", stop, len(values))
    return values.reshape(len(prefixes), len(suffixes))


class CheckedScore:
    """Calls a scoring function, checks what comes back, and notes its coarsest dtype."""

    def __init__(self, score: Score, kind: str) -> None:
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
