"""A model seen as a machine: its classes, within limits on queries, time and length."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from rnnscope_core.errors import LiegroupError

from ..queries import Queries
from .machine import NOT_A_NUMBER, Machine, Words

UNASKED = NOT_A_NUMBER - 1
SHORT = 8
"""Every machine is tested on sequences this long, unless the model is meant for shorter ones."""
_USUAL_LENGTH, _SLOW_LENGTH = 256, 16
_SLOW_WORD, _SLOW_SECONDS = 1e-3, 80
_OVERHEAD = 3  # A query takes about as long as this many further words would.
_MIN_WORDS_A_CALL = 256  # A small call takes as long as this many words in a large one.
_NUMBERS_AT_ONCE = 2**22


class Stopped(Exception):
    """Learning met a limit. The message says which, as a clause."""


class Spent(Stopped):
    """A stage has used its share of the work. It may go on with a further share."""


class Sample(NamedTuple):
    """Sequences shaped (count, length), and the model's class after each prefix that was asked."""

    sequences: np.ndarray
    given: np.ndarray

    @property
    def asked(self) -> np.ndarray:
        """Where ``given`` holds a class."""
        return self.given != UNASKED

    def missed(self, machine: Machine) -> np.ndarray:
        """Return where the machine gives another class than the model."""
        return (machine.outputs[machine.run(self.sequences)] != self.given) & self.asked

    def error(self, machine: Machine) -> float:
        """Return the share of the classes that the machine gets wrong."""
        return float(self.missed(machine)[self.asked].mean())

    def commonest(self, length: int | None = None) -> float:
        """Return the share of the commonest class, at one length or at all."""
        given = self.given if length is None else self.given[:, length - 1]
        counts = np.unique(given[given != UNASKED], return_counts=True)[1]
        return float(counts.max() / counts.sum())

    def first_wrong(self, machine: Machine, longest: int | None = None) -> Words | None:
        """Return the shortest prefix, of at most ``longest`` words, that the machine gets wrong."""
        state = np.full(len(self.given), machine.start)
        for stop, (words, given) in enumerate(zip(self.sequences.T, self.given.T[:longest]), 1):  # noqa: B905
            state = machine.transitions[state, words]
            if (missed := (machine.outputs[state] != given) & (given != UNASKED)).any():
                return tuple(self.sequences[missed.argmax(), :stop].tolist())
        return None


def padded(sequences: Sequence[Words]) -> tuple[np.ndarray, np.ndarray]:
    """Return sequences as the rows of one array, and their lengths."""
    lengths = np.array([len(one) for one in sequences])
    rows = np.zeros((len(sequences), lengths.max()), np.int64)
    rows[np.arange(rows.shape[1]) < lengths[:, None]] = [word for one in sequences for word in one]
    return rows, lengths


class Classes:
    """The class that a model gives each sequence. Every answer is kept, to hold machines against.

    Machines are tested up to ``length`` words. A deep one needs more, and may ask for up to
    ``limit``. ``read`` counts the words given to the model, and ``notes`` holds what the user
    should know.
    """

    def __init__(
        self,
        queries: Queries,
        max_queries: int,
        max_seconds: float | None = None,
        max_length: int | None = None,
        began: float | None = None,
    ) -> None:
        self.queries, self.words, self.notes = queries, queries.count, list[str]()
        self.max_queries, began = max_queries, began or time.perf_counter()
        self.limit = max_length or 3 * _USUAL_LENGTH
        self._seconds, self._work, self.read = 0.0, 0, 0
        self._kept = defaultdict[int, list[Sample]](list)
        self._cache: dict[bytes, int] = {}
        self._threshold: float | None = None
        shape = (min(16, max(1, max_queries // 8)), self.longest(SHORT))
        trial = np.random.default_rng(0).integers(self.words, size=shape)
        outputs, slow = self._timed_trial(trial)
        self.causal = max_queries >= 128 and not (slow and queries.suffix) and queries.is_causal
        if queries.outputs == 1:
            more = not slow and (self.causal or max_queries >= 2048)
            self._read_one_column(queries.every(trial) if more else outputs)
        labels, counts = np.unique(self._classify(outputs, shape[1]), return_counts=True)
        self.commonest = int(labels[counts.argmax()])
        if slow and max_seconds is None:
            max_seconds = _SLOW_SECONDS
            self.note(
                f"The model is slow, so the search was fitted into {max_seconds} seconds, and it "
                "depends on the clock. A larger max_seconds tests more sequences."
            )
        self.max_seconds = max_seconds
        self._ends = (float(max_queries), began + (max_seconds or math.inf), math.inf)
        if slow and not max_length:
            self.limit = min(self.limit, 3 * _SLOW_LENGTH)
        self.deepest = (self.limit + 1) // 2 if max_length else self.limit // 3
        self.length = max_length or (_SLOW_LENGTH if slow else _USUAL_LENGTH)
        while self.length > SHORT and not self.afford(1, self.length, 1 / 16):
            self.length //= 2
        self.length = self.longest(self.length)

    def ask(self, sequences: np.ndarray, wanted: np.ndarray) -> Sample:
        """Ask for the classes at the wanted positions, but for those past the limit on length."""
        wanted = np.broadcast_to(wanted, sequences.shape).copy()
        wanted[:, self.longest(sequences.shape[1]) :] = False
        given = np.full(sequences.shape, UNASKED, np.int32)
        if self.causal:  # Rows of nearly equal length share a call.
            lengths = (wanted * np.arange(1, wanted.shape[1] + 1)).max(axis=1, initial=0)
            sizes = np.ceil(3 * np.log2(np.maximum(lengths, 0.5)))
            for size in np.unique(sizes[lengths > 0]):
                stop = lengths[rows := sizes == size].max()
                given[rows, :stop] = self._call(sequences[rows, :stop])
            return Sample(sequences, np.where(wanted, given, UNASKED))
        for column in np.flatnonzero(wanted.any(axis=0)):
            heads = sequences[wanted[:, column], : column + 1].astype(np.int16)
            keys = [head.tobytes() for head in heads]
            if new := {key: row for row, key in enumerate(keys) if key not in self._cache}:
                answers = self._call(heads[list(new.values())])[:, -1]
                self._cache.update(zip(new, answers.tolist(), strict=True))
            given[wanted[:, column], column] = [self._cache[key] for key in keys]
        return Sample(sequences, given)

    def ask_ends(self, sequences: Sequence[Words]) -> Sample:
        """Ask for the class that ends each sequence. Their lengths may differ."""
        rows, lengths = padded(sequences)
        return self.ask(rows, np.arange(1, rows.shape[1] + 1) == lengths[:, None])

    def last(self, sequences: Sequence[Words]) -> np.ndarray:
        """Return the class that ends each sequence."""
        return self.ask_ends(sequences).given.max(axis=1)

    def after(self, prefixes: Sequence[Words], suffixes: np.ndarray, kept: int) -> np.ndarray:
        """Return a row for each prefix: its last ``kept`` classes with each of the suffixes."""
        heads, lengths = padded(prefixes)
        whole = np.pad(heads, ((0, 0), (0, suffixes.shape[1]))).repeat(len(suffixes), axis=0)
        rows = np.arange(len(whole))[:, None]
        columns = lengths.repeat(len(suffixes))[:, None] + np.arange(suffixes.shape[1])
        whole[rows, columns] = np.tile(suffixes, (len(heads), 1))
        wanted = np.zeros(whole.shape, bool)
        wanted[rows, columns[:, -kept:]] = True
        return self.ask(whole, wanted).given[wanted].reshape(len(heads), -1)

    def known_wrong(self, machine: Machine) -> tuple[Words, int] | None:
        """Return the shortest sequence ever asked that the machine gets wrong, and its class."""
        found = None
        for _, parts in sorted(self._kept.items()):
            if len(parts) > 1:
                parts[:] = [Sample(*map(np.vstack, zip(*parts, strict=True)))]
            sequences, given = parts[0]
            if wrong := parts[0].first_wrong(machine, len(found[0]) - 1 if found else None):
                seen = given[(sequences[:, : len(wrong)] == wrong).all(axis=1), len(wrong) - 1]
                found = wrong, int(seen[seen != machine.class_after(wrong)].max())
        return found

    def longest(self, wanted: int) -> int:
        """Return ``wanted``, or the greatest length below it that may be asked."""
        wanted = min(wanted, self.limit)
        if (longest := self.queries.longest(wanted)) < wanted:
            self.note(f"The model takes at most {longest:,} words ({self.queries.refusal}).")
            self.limit = longest
        return longest

    def afford(self, count: int, length: int, share: float = 1 / 8) -> int:
        """Return how many of ``count`` queries fit in a share of the queries and time left."""
        seconds = (self._ends[1] - time.perf_counter()) / (self._pace * (length + _OVERHEAD))
        return int(max(0, min(count, share * min(self._ends[0] - self.queries.asked, seconds))))

    @contextmanager
    def within(self, share: float, words: float = math.inf) -> Iterator[None]:
        """Stop whatever takes more than a share of the queries and time left, or more words.

        The words do not count against an outer limit.
        """
        (asked, deadline, read), now = self._ends, time.perf_counter()
        before = self.queries.asked, self.read
        self._ends = (
            before[0] + share * (asked - before[0]),
            now + share * (deadline - now),
            before[1] + words,
        )
        try:
            yield
        finally:
            self._ends = asked, deadline, read + self.read - before[1]

    def shortage(self) -> str:
        """Name the limit that is nearer, of those on queries and on time."""
        seconds = (self._ends[1] - time.perf_counter()) / (self._pace * (SHORT + _OVERHEAD))
        if seconds < self._ends[0] - self.queries.asked:
            return f"it needs more than max_seconds={self.max_seconds:g}"
        return f"it needs more than max_queries={self.max_queries:,} sequences"

    def note(self, note: str) -> None:
        """Add a note, once."""
        if note not in self.notes:
            self.notes.append(note)

    @property
    def _pace(self) -> float:
        return max(self._seconds / self._work, 1e-12)

    def _timed_trial(self, trial: np.ndarray) -> tuple[np.ndarray, bool]:
        """Return some outputs, and whether the model is slow. A doubtful time is taken again."""
        for rows in (trial[:4], trial, trial):
            began = time.perf_counter()
            outputs = self.queries.last(rows)
            self._seconds = time.perf_counter() - began
            self._work = len(rows) * (rows.shape[1] + _OVERHEAD)
            slow = self._seconds > _SLOW_WORD * 16 * SHORT
            if self._seconds > 1 or (rows is trial and not slow) or self.max_queries < 8:
                break
        return outputs, slow

    def _call(self, sequences: np.ndarray) -> np.ndarray:
        queries, (count, length) = self.queries, sequences.shape
        if queries.asked + count > self._ends[0]:
            raise Spent(f"it needs more than max_queries={self.max_queries:,} sequences")
        if self.read + sequences.size > self._ends[2]:
            raise Spent("refining the machine kept adding states, and left disagreements")
        step = max(1, _NUMBERS_AT_ONCE // (queries.outputs * length))
        given = np.full(sequences.shape, UNASKED, np.int32)
        done = 0
        while done < count:  # Against the clock, one call takes only a part of the time left.
            if not (size := self.afford(min(step, count - done), length, 1)):
                raise Spent(self.shortage())
            size = max(1, self.afford(size, length, 1 / 2)) if self.max_seconds else size
            part, began = sequences[done : done + size].astype(np.int64), time.perf_counter()
            outputs = queries.every(part) if self.causal else queries.last(part)[:, None]
            self._seconds += time.perf_counter() - began
            self._work += size * (length + _OVERHEAD)
            self.read += max(part.size, _MIN_WORDS_A_CALL)
            given[done : done + size, -outputs.shape[1] :] = self._classify(outputs, length)
            self._keep(part, given[done : done + size])
            done += size
        return given

    def _keep(self, sequences: np.ndarray, given: np.ndarray) -> None:
        count, length = sequences.shape
        shape = (count, 1 << (length - 1).bit_length())
        kept = Sample(np.zeros(shape, np.int16), np.full(shape, UNASKED, np.int32))
        kept.sequences[:, :length], kept.given[:, :length] = sequences, given
        self._kept[shape[1]].append(kept)

    def _read_one_column(self, sample: np.ndarray) -> None:
        if stated := self.queries.model.outputs:
            self._threshold = {"logits": 0.0, "probabilities": 0.5}.get(stated, math.log(0.5))
            return
        if (sample == sample.round()).all():
            self.note("The model gives one whole number, which was read as the class.")
            return
        self._threshold = 0.5 if ((sample >= 0) & (sample <= 1)).all() else 0.0
        what = "a probability" if self._threshold else "a logit"
        self.note(f"The one output was read as {what}: above {self._threshold:g} is class 1.")

    def _classify(self, outputs: np.ndarray, length: int) -> np.ndarray:
        best = outputs.argmax(-1)  # argmax stops at a NaN, so the largest output reveals one.
        largest = np.take_along_axis(outputs, best[..., None], -1)[..., 0]
        if (broken := np.isnan(largest)).any():
            if length <= SHORT:
                raise LiegroupError(f"the model gave NaN within {length} words, so it has no class")
            self.note("The model gave NaN on some long sequences. Those count as disagreements.")
        if self._threshold is not None:
            best = largest > self._threshold
        elif outputs.shape[-1] == 1:
            best = np.where(broken, 0, largest)
            if (best != best.round()).any() or np.abs(best).max() > 2**30:
                raise LiegroupError(
                    "the model's one output was first a whole number, and so was read as a class, "
                    "but later it is none; give open_model the argument outputs"
                )
        elif ((outputs[(tied := np.isinf(largest))] == largest[tied][:, None]).sum(1) > 1).any():
            raise LiegroupError(
                f"the model's largest scores are infinite within {length:,} words, so it has no "
                "class; give a lower max_length"
            )
        return np.where(broken, NOT_A_NUMBER, best).astype(np.int32)
