"""Asking a model for its outputs, which is all that discovery needs of it."""

import itertools
import math
import numbers
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, wraps
from typing import Any, TypeGuard, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from rnnscope_core import hub
from rnnscope_core.errors import LiegroupError, ModelFailedError
from rnnscope_core.model import Model, SequenceModel, open_model
from rnnscope_core.precision import epsilon_of
from rnnscope_core.results import about

Ids = tuple[int, ...]
Word = int | Ids
Text = str | Iterable[int]
"""Ids, or a string for the model's tokenizer."""
_Discover = TypeVar("_Discover", bound=Callable[..., Any])
_TRIAL_ROWS = 32
MAX_WORDS = 10_000


def opening_the_model(discover: _Discover) -> _Discover:
    """Keep the model open for the whole search, and add to the report what was assumed of it."""

    @wraps(discover)
    def run(model: Model, *arguments: Any, **options: Any) -> Any:
        with (opened := open_model(model)).running():
            report = discover(opened, *arguments, **options)
        notes = (*report.notes, *assumed(opened))
        return replace(report, verdict=about(opened.subject, report.verdict), notes=notes)

    return cast(_Discover, run)


def assumed(model: SequenceModel) -> list[str]:
    """Return what was assumed of a model, as sentences."""
    return [f"{note[0].upper()}{note[1:]}." for note in model.notes]


class Queries:
    """A model's outputs on sequences of word numbers, where number i stands for ``words[i]``.

    A word is an id or a phrase of several. Each sequence is read between ``prefix`` and ``suffix``,
    and only the outputs ``classes`` are kept. With a tokenizer, all of these may be strings.

    ``asked`` counts the sequences given to the model. ``refusal`` is the error that the model gave
    on the shortest input that it was seen not to take.
    """

    def __init__(
        self,
        model: Model,
        words: int | Iterable[int | Text],
        prefix: Text = (),
        suffix: Text = (),
        classes: Iterable[int | str] | None = None,
        trial_length: int = 3,
    ) -> None:
        self.model = opened = open_model(model)
        self.phrases, self.prefix, self.suffix = _read_prompt(opened, words, prefix, suffix)
        self.count, self.asked = len(self.phrases), 0
        self._sizes = np.array([len(phrase) for phrase in self.phrases])
        single = self._sizes.max() == 1
        self.words = tuple(phrase[0] if single else phrase for phrase in self.phrases)
        self._table = np.full((self.count, self._sizes.max()), -1)
        self._table[np.arange(self._sizes.max()) < self._sizes[:, None]] = np.hstack(self.phrases)
        examples = np.random.default_rng(0).integers(self.count, size=(_TRIAL_ROWS, trial_length))
        batches = (ids for _, ids in self.batches(examples))
        outputs = opened.examine(max(batches, key=len)).outputs
        self.classes = read_classes(opened, classes)
        self.model = opened if self.classes is None else opened.selecting(self.classes)
        self.outputs = self.model.output_size * (1 + outputs.is_complex())
        self.precision = epsilon_of([outputs.real])
        self._taken, self._refused, self.refusal = 0, math.inf, ""

    @property
    def prompt(self) -> dict[str, Any]:
        """The ``prefix``, ``suffix`` and ``classes``, as a report keeps them."""
        classes = self.classes and tuple(self.classes)
        return {"prefix": self.prefix, "suffix": self.suffix, "classes": classes}

    def batches(
        self, sequences: np.ndarray, max_rows: Callable[[int], int] | None = None
    ) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Yield rows that have equally many ids, and those ids with the prefix and suffix.

        ``max_rows(length)`` limits the size of a batch.
        """
        totals = self._sizes[sequences].sum(axis=1)
        for total in np.unique(totals):
            rows = np.flatnonzero(totals == total)
            padded = self._table[sequences[rows]]
            sides = (np.array(side, np.int64) for side in (self.prefix, self.suffix))
            before, after = (np.tile(side, (len(rows), 1)) for side in sides)
            ids = np.hstack([before, padded[padded >= 0].reshape(len(rows), total), after])
            step = max_rows(ids.shape[1]) if max_rows else len(rows)
            for start in range(0, len(rows), step):
                yield rows[start : start + step], torch.from_numpy(ids[start : start + step])

    def ends(self, sequences: np.ndarray) -> np.ndarray:
        """Return the position of each word's last id."""
        return len(self.prefix) + self._sizes[sequences].cumsum(axis=1) - 1

    def longest(self, wanted: int) -> int:
        """Return ``wanted``, or the greatest length below it that the model takes."""
        trial = wanted
        while self._taken < min(wanted, self._refused - 1):
            trial = int(min(trial, self._refused - 1))
            try:
                self.last(np.full((1, trial), self._sizes.argmax()))
                self._taken = trial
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
        if self.suffix or not self.model.every_position:
            return False
        sequences = np.random.default_rng(0).integers(self.count, size=(8, self.longest(6)))
        whole = self._gather(sequences, every=True)
        if not np.isfinite(whole).all():
            return False
        slack = max(100 * self.precision, 1e-9) * np.abs(whole).max()
        stops = [stop for stop in (1, 2, 4) if stop < sequences.shape[1]]
        gaps = (self.last(sequences[:, :stop]) - whole[:, stop - 1] for stop in stops)
        return all(np.abs(gap).max() <= slack for gap in gaps)

    def _gather(self, sequences: np.ndarray, *, every: bool) -> np.ndarray:
        count, length = sequences.shape
        found = np.empty((count, length, self.outputs) if every else (count, self.outputs))
        self.asked += count
        for rows, ids in self.batches(sequences, self.model.batch_size if every else None):
            if every:
                places = np.arange(len(rows))[:, None], self.ends(sequences[rows])
                found[rows] = as_numbers(self.model(ids))[places]
            else:
                found[rows] = as_numbers(self.model.last(ids))
        if self._sizes.min() == self._sizes.max():  # Or longer phrases may yet be refused.
            self._taken = max(self._taken, length)
        return found


def as_numbers(values: Tensor) -> np.ndarray:
    """Return values in float64. A complex number becomes its two parts."""
    values = torch.view_as_real(values).flatten(-2) if values.is_complex() else values
    return values.cpu().double().numpy()


def _read_prompt(
    model: SequenceModel, words: object, prefix: Text, suffix: Text
) -> tuple[list[Ids], Ids, Ids]:
    """Return the ids of each word, of the prefix and of the suffix."""
    words = words.tolist() if hasattr(words, "tolist") else words
    if _is_id(words):  # A count, which leaves out a tokenizer's special tokens.
        special = set(model.tokenizer.all_special_ids if model.tokenizer else ())
        ordinary = (one for one in itertools.count() if one not in special)
        words = itertools.islice(ordinary, min(words, MAX_WORDS + 1))
    listed = list(words) if isinstance(words, Iterable) and not isinstance(words, str) else []
    if len(listed) > MAX_WORDS:
        raise LiegroupError(f"discovery takes at most {MAX_WORDS:,} words; got more")
    phrases = [_ids(model, "each of words", word) for word in listed]
    if not (phrases and all(phrases) and len(set(phrases)) == len(phrases)):
        raise LiegroupError(
            f"words must be how many there are, or distinct ids or phrases; got {words!r:.60}"
        )
    before, after = _ids(model, "prefix", prefix), _ids(model, "suffix", suffix)
    if all(isinstance(word, str) for word in listed):
        _check_joins(
            model, listed, *(one if isinstance(one, str) else "" for one in (prefix, suffix))
        )
    if list(before[: len(model.before)]) == model.before:  # The model reads these in any case.
        before = before[len(model.before) :]
    return phrases, before, after


def read_classes(model: SequenceModel, classes: object) -> list[int] | None:
    """Return the output columns that count as answers."""
    if classes is None:
        return None
    listed = list(classes) if isinstance(classes, Iterable) and not isinstance(classes, str) else []
    found = [_ids(model, "each of classes", one) for one in listed]
    for given, ids in zip(listed, found, strict=True):
        if len(ids) != 1 or ids[0] >= model.output_size:
            raise LiegroupError(
                f"each of classes must be one of the {model.output_size:,} outputs, or one token; "
                f"{given!r} is {list(ids)}"
            )
    if len(set(found)) < max(len(found), 1):
        raise LiegroupError(f"classes must list distinct outputs; got {classes!r:.60}")
    return [one for (one,) in found]


def _ids(model: SequenceModel, name: str, given: Any) -> Ids:
    if isinstance(given, str):
        if model.tokenizer is None:
            raise LiegroupError(f"{name} must be ids, as the model has no tokenizer; got {given!r}")
        ids = hub.plain_ids(model.tokenizer, given)
        unknown = model.tokenizer.unk_token
        if model.tokenizer.unk_token_id in ids and unknown not in given:
            raise LiegroupError(f"the model's tokenizer does not know all of {given!r:.60}")
        return tuple(ids)
    given = given.tolist() if hasattr(given, "tolist") else given
    ids = list(given) if isinstance(given, Iterable) else [given]
    if not all(map(_is_id, ids)):
        raise LiegroupError(f"{name} must be ids, counted from 0; got {given!r:.60}")
    return tuple(map(int, ids))


def _check_joins(model: SequenceModel, words: list[str], prefix: str, suffix: str) -> None:
    """Each piece is made into ids alone, which must give the ids of the text as a whole."""
    tried = [one for pair in itertools.product(words[:8], repeat=2) for one in pair]
    pieces = [piece for piece in (prefix, *tried, *words[8:], suffix) if piece]
    apart = [one for piece in pieces for one in hub.plain_ids(model.tokenizer, piece)]
    if all(hub.plain_ids(model.tokenizer, space.join(pieces)) != apart for space in ("", " ")):
        raise LiegroupError(
            "the tokenizer splits the words otherwise when they are joined. Put each space at the "
            "start of a word or of the suffix, as in ' heads', and none at the end"
        )


def _is_id(value: object) -> TypeGuard[int]:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) >= 0
