"""Asking a model for its outputs, which is all that discovery needs of it."""

import math
import numbers
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from rnnscope_core.errors import LiegroupError, ModelFailedError
from rnnscope_core.model import open_model
from rnnscope_core.precision import epsilon_of
from rnnscope_core.results import about

Model = Any
"""Anything that ``rnnscope.open_model`` takes."""

_Discover = TypeVar("_Discover", bound=Callable[..., Any])
_TRIAL_SHAPE = (32, 3)
MAX_WORDS = 10_000
_WORDS_A_CALL = 2**14
_NUMBERS_A_CALL = 2**22


def opening_the_model(discover: _Discover) -> _Discover:
    """Keep the model open for the whole search, and add to the report what was assumed of it."""

    @wraps(discover)
    def run(model: Model, *arguments: Any, **options: Any) -> Any:
        with (opened := open_model(model)).running():
            report = discover(opened, *arguments, **options)
        notes = (*report.notes, *(f"{note[0].upper()}{note[1:]}." for note in opened.notes))
        return replace(report, verdict=about(opened.subject, report.verdict), notes=notes)

    return cast(_Discover, run)


class Queries:
    """A model's outputs on sequences of word numbers, where number i stands for ``ids[i]``.

    ``asked`` counts the sequences given to the model, and ``read`` their words. ``refusal`` is the
    error that the model gave on the shortest input that it was seen not to take.
    """

    def __init__(self, model: Model, words: int | Iterable[int]) -> None:
        self.model, self.ids, self.asked, self.read = open_model(model), _read_words(words), 0, 0
        examples = np.random.default_rng(0).choice(self.ids, size=_TRIAL_SHAPE)
        outputs = self.model.examine(torch.from_numpy(examples)).outputs
        self.outputs = self.model.output_size * (1 + outputs.is_complex())
        self.precision = epsilon_of([_real(outputs)])
        self._taken, self._refused, self.refusal = 0, math.inf, ""

    def longest(self, wanted: int) -> int:
        """Return ``wanted``, or the greatest length below it that the model takes."""
        trial = wanted
        while self._taken < min(wanted, self._refused - 1):
            trial = int(min(trial, self._refused - 1))
            try:
                self.last(np.zeros((1, trial), np.int64))
            except ModelFailedError as error:
                cause = error.__cause__ or error
                self._refused, self.refusal = trial, f"{type(cause).__name__}: {cause!s:.100}"
            trial = int(self._taken + min(self._refused, wanted) + 1) // 2
        return min(wanted, self._taken)

    def last(self, sequences: np.ndarray) -> np.ndarray:
        """Return the output after each sequence of (batch, length), as (batch, k)."""
        return self._gather(sequences, every=False)

    def every(self, sequences: np.ndarray) -> np.ndarray:
        """Return the output after each prefix of each sequence, as (batch, length, k)."""
        if self.is_causal:
            return self._gather(sequences, every=True)
        stops = range(1, sequences.shape[1] + 1)
        return np.stack([self.last(sequences[:, :stop]) for stop in stops], axis=1)

    @cached_property
    def is_causal(self) -> bool:
        """Whether one call gives every prefix's output, so that :meth:`every` is cheap."""
        if not self.model.every_position:
            return False
        sequences = np.random.default_rng(0).integers(len(self.ids), size=(8, 6))
        whole = self._gather(sequences, every=True)
        slack = max(100 * self.precision, 1e-9) * np.abs(whole).max()
        gaps = (self.last(sequences[:, :stop]) - whole[:, stop - 1] for stop in (1, 2, 4))
        return all(np.abs(gap).max() <= slack for gap in gaps)

    def _gather(self, sequences: np.ndarray, *, every: bool) -> np.ndarray:
        count, length = sequences.shape
        found = np.empty((count, length, self.outputs) if every else (count, self.outputs))
        step = max(1, min(_WORDS_A_CALL, _NUMBERS_A_CALL // self.outputs) // length)
        for start in range(0, count, step):
            ids = torch.from_numpy(self.ids[sequences[start : start + step]])
            self.asked, self.read = self.asked + len(ids), self.read + ids.numel()
            output = _real(self.model(ids))
            found[start : start + step] = (
                (output if every else output[:, -1]).cpu().double().numpy()
            )
            self._taken = max(self._taken, length)
        return found


def _real(outputs: Tensor) -> Tensor:
    return torch.view_as_real(outputs).flatten(-2) if outputs.is_complex() else outputs


def _read_words(words: Any) -> np.ndarray:
    words = words.tolist() if hasattr(words, "tolist") else words
    ids = range(words) if _is_whole(words) else list(words) if isinstance(words, Iterable) else []
    if len(ids) > MAX_WORDS:
        raise LiegroupError(f"discovery takes at most {MAX_WORDS:,} words; got {len(ids):,}")
    if not (ids and all(_is_whole(one) and one >= 0 for one in ids) and len(set(ids)) == len(ids)):
        raise LiegroupError(
            f"words must be how many there are, or a list of distinct ids; got {words!r:.60}"
        )
    return np.array(ids, dtype=np.int64)


def _is_whole(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)
