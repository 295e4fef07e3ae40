"""Scoring each sentence's suffixes after every sentence's prefix."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from ...errors import SeprankError
from ...tensor.entries import Array
from ..samples import Ids
from ..scores import _FLOAT32_EPSILON, _MASKED, Progress, _Caller, whole_pairs

Words = Sequence[Sequence[int]]

_BATCH = 256
_NUMBERS_IN_A_CALL = 2**20
_ROUNDING = 4  # Scores this many roundings apart are taken to be equal.


class PairScorer:
    """Finds log p(suffix j | prefix i, gap j) at each gap, with a scorer or a plain function."""

    def __init__(self, score: Any, gaps: Sequence[int], prefix: int, suffix: int) -> None:
        self.score, self.prefix, self.caller = score, prefix, _Caller(score, "probability")
        self.spans = [(gap, gap + suffix) for gap in gaps]

    def __call__(self, sentences: Sequence[Words], progress: Progress) -> tuple[Array, float]:
        """Return the (gaps, i, j) scores, and the log-probability of all that follows the prefixes.

        A score is NaN where the model leaves it undefined, as its condition has probability 0.
        """
        count = len(sentences)
        prefixes = [list(chain(*words[: self.prefix])) for words in sentences]
        rests = [words[self.prefix :] for words in sentences]
        # ends[j, k] counts the ids in the first k words after prefix j.
        ends = np.array([np.cumsum([0, *map(len, words)]) for words in rests])
        padded = np.zeros((count, ends.max()), dtype=np.int64)
        for row, words in zip(padded, rests, strict=True):
            ids = list(chain(*words))
            row[: len(ids)] = ids

        read = self._by_token if hasattr(self.score, "continuations") else self._by_difference
        scores = np.empty((len(self.spans) + 1, count, count))
        spans = [*self.spans, (0, ends.shape[1] - 1)]
        lengths, done, largest = np.array([len(ids) for ids in prefixes]), 0, 0.0
        step = max(_NUMBERS_IN_A_CALL // padded.size, 1)
        for length in np.unique(lengths):
            alike = np.flatnonzero(lengths == length)
            for rows in np.split(alike, range(step, len(alike), step)):

                def within(
                    stage: str, part: int, whole: int, at: int = done, of: int = len(rows)
                ) -> None:
                    progress(stage, at + of * part // whole, count)

                heads = np.array([prefixes[row] for row in rows], dtype=np.int64)
                scores[:, rows], size = read(heads, padded, ends, spans, within)
                done, largest = done + len(rows), max(largest, size)
        own = float(np.nan_to_num(scores[-1].diagonal(), nan=-np.inf, neginf=-np.inf).sum())
        rounding = _ROUNDING * min(self.caller.epsilon, _FLOAT32_EPSILON) * largest
        for matrix in scores[:-1]:
            _level(matrix, rounding)
        return scores[:-1], own

    def _by_token(
        self, heads: Ids, rests: Ids, ends: Ids, spans: list[tuple[int, int]], progress: Progress
    ) -> tuple[Array, float]:
        logs = self.score.continuations(heads, rests, progress=progress)
        logs = _unmasked(self.caller.checked(logs))
        places = np.arange(rests.shape[1])
        inside = (
            (ends[:, [first]] <= places) & (places < ends[:, [last]]) for first, last in spans
        )
        found = np.array([logs.sum(axis=2, where=chosen) for chosen in inside])
        return found, _largest(found)

    def _by_difference(
        self, heads: Ids, rests: Ids, ends: Ids, spans: list[tuple[int, int]], progress: Progress
    ) -> tuple[Array, float]:
        stops = sorted({*chain(*spans)})
        totals = np.empty((len(stops), len(heads), len(rests)))
        for number, stop in enumerate(stops):
            for length in np.unique(ends[:, stop]):
                columns = np.flatnonzero(ends[:, stop] == length)
                tails = rests[columns if length else columns[:1], :length]
                found = whole_pairs(self.caller, heads, tails, _BATCH, lambda *_: None)
                totals[number][:, columns] = found
            progress("scoring", number + 1, len(stops))
        if totals.min() >= 0 and totals.max() > 0:
            raise SeprankError(
                "score must give log-probabilities, and none of these is negative: "
                "take the logarithm of a probability, and negate a loss"
            )
        total = dict(zip(stops, _unmasked(totals), strict=True))
        with np.errstate(invalid="ignore"):
            found = np.array([total[last] - total[first] for first, last in spans])
        if np.isposinf(found).any():
            raise SeprankError(
                "score gave some words probability 0, and then more to a longer text"
            )
        return found, _largest(totals)


def _unmasked(logs: Array) -> Array:
    logs[logs < -_MASKED] = -np.inf
    return logs


def _largest(values: Array) -> float:
    return float(np.abs(values).max(where=np.isfinite(values), initial=0))


def _level(matrix: Array, rounding: float) -> None:
    """Make equal the columns that differ by rounding alone, so that they count for exactly 0."""
    with np.errstate(invalid="ignore"):
        spread = np.fmax.reduce(matrix) - np.fmin.reduce(matrix)
    matrix[(spread <= rounding) & ~np.isnan(matrix)] = 0
