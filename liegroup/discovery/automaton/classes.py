"""A model's classes on sequences, within the limits on queries and length."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ...errors import LiegroupError
from ..queries import Queries
from .machine import Words

SHORTEST = 8
"""Every model must take sequences this long, and every machine is tested on them."""

_NOT_A_NUMBER = -2
_NUMBERS_AT_ONCE = 2**22


class Stopped(Exception):
    """Learning met a limit. The message says which, as a clause."""


class Classes:
    """The class that a model gives each sequence. ``notes`` holds what the user should know."""

    def __init__(self, queries: Queries, max_queries: int) -> None:
        self.queries, self.words, self.max_queries = queries, len(queries.ids), max_queries
        self.notes: list[str] = []
        self.reserved = 0
        self._most_read = math.inf
        sample = queries.every(np.random.default_rng(0).integers(self.words, size=(16, SHORTEST)))
        self._threshold: float | None = None
        if queries.outputs == 1:
            self._read_one_column(sample)
        self._classify(sample, SHORTEST)

    def last(self, sequences: Sequence[Words]) -> np.ndarray:
        """Return the class after each sequence. Their lengths may differ."""
        return self.after(sequences, np.empty((1, 0), np.int64), 1)[:, 0]

    def after(self, prefixes: Sequence[Words], suffixes: np.ndarray, kept: int) -> np.ndarray:
        """Return a row for each prefix: its last ``kept`` classes with each of the suffixes."""
        found = np.empty((len(prefixes), len(suffixes) * kept), np.int32)
        by_length = defaultdict(list)
        for row, prefix in enumerate(prefixes):
            by_length[len(prefix)].append(row)
        for rows in by_length.values():
            heads = np.array([prefixes[row] for row in rows], np.int64)
            whole = np.hstack([heads.repeat(len(suffixes), 0), np.tile(suffixes, (len(rows), 1))])
            found[rows] = self.ending(whole, kept).reshape(len(rows), -1)
        return found

    def ending(self, sequences: np.ndarray, kept: int) -> np.ndarray:
        """Return the classes at the last ``kept`` positions, as (batch, kept)."""
        queries, (count, length) = self.queries, sequences.shape
        if (longest := self.longest(length)) < length:
            raise Stopped(f"the model takes no sequence longer than {longest:,} words")
        if kept > 1 and not queries.is_causal:
            stops = range(length - kept + 1, length + 1)
            return np.hstack([self.ending(sequences[:, :stop], 1) for stop in stops])
        if queries.asked + count > self.max_queries - self.reserved:
            raise Stopped(f"it needs more than max_queries={self.max_queries:,} sequences")
        if queries.read + sequences.size > self._most_read:
            raise Stopped("refining the machine kept adding states, and left disagreements")
        step = max(1, _NUMBERS_AT_ONCE // (queries.outputs * length))
        parts = (sequences[start : start + step] for start in range(0, count, step))
        outputs = (
            queries.every(part)[:, -kept:] if kept > 1 else queries.last(part)[:, None]
            for part in parts
        )
        return np.concatenate([self._classify(output, length) for output in outputs])

    def longest(self, wanted: int) -> int:
        """Return ``wanted``, or the greatest length below it that the model takes."""
        if (longest := self.queries.longest(wanted)) < wanted:
            self._note(f"The model takes at most {longest:,} words ({self.queries.refusal}).")
        return longest

    @contextmanager
    def briefly(self, words: float) -> Iterator[None]:
        """Stop whatever gives the model more than this many further words.

        The words do not count against an outer limit.
        """
        before, start = self._most_read, self.queries.read
        self._most_read = start + words
        try:
            yield
        finally:
            self._most_read = before + self.queries.read - start

    def _read_one_column(self, sample: np.ndarray) -> None:
        if stated := self.queries.model.outputs:
            self._threshold = {"logits": 0.0, "probabilities": 0.5}.get(stated, math.log(0.5))
            return
        if (sample >= 0).all() and (sample == sample.round()).all():
            self._note("The model gives one whole number, which was read as the class.")
            return
        self._threshold = 0.5 if ((sample >= 0) & (sample <= 1)).all() else 0.0
        what = "a probability" if self._threshold else "a logit"
        self._note(f"The one output was read as {what}: above {self._threshold:g} is class 1.")

    def _classify(self, outputs: np.ndarray, length: int) -> np.ndarray:
        best = outputs.argmax(-1)  # argmax stops at a NaN, so the largest output reveals one.
        largest = np.take_along_axis(outputs, best[..., None], -1)[..., 0]
        if (broken := np.isnan(largest)).any():
            if length <= SHORTEST:
                raise LiegroupError(f"the model gave NaN within {length} words, so it has no class")
            self._note("The model gave NaN on some long sequences. Those count as disagreements.")
        if self._threshold is not None:
            best = largest > self._threshold
        elif outputs.shape[-1] == 1:
            best = np.nan_to_num(largest).round().clip(0, 2**31 - 1)
        return np.where(broken, _NOT_A_NUMBER, best).astype(np.int32)

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)
