"""Moore machines, and a model seen as one: its classes, within the limits on queries and length."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from rnnscope_core.errors import LiegroupError
from rnnscope_core.results import Block, Result, Table

from ..queries import Queries

Words = tuple[int, ...]
NO_CLASS = -1
_WORDS_SHOWN = 8
SHORTEST = 8
"""Every model must take sequences this long, and every machine is tested on them."""
_NOT_A_NUMBER = -2
_NUMBERS_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class Machine(Result):
    """A Moore machine. Word number i stands for the report's ``words[i]``.

    Attributes
    ----------
    transitions
        Shaped (states, words): the state that each word leads to.
    outputs
        Each state's class. It is -1 for a start that no sequence returns to, since the model
        is never asked about the empty sequence.
    start
        The state before any word. States are numbered breadth first from it.
    """

    transitions: np.ndarray
    outputs: np.ndarray
    start: int = 0

    def __len__(self) -> int:
        return len(self.outputs)

    @property
    def depth(self) -> int:
        """How many words the farthest state is from the start."""
        return max(len(found[0]) for found in prefixes(self.transitions).values())

    def run(self, sequences: Any) -> np.ndarray:
        """Return the state after each word of ``sequences``, in the same shape.

        >>> Machine(np.array([[0, 1], [1, 0]]), np.array([0, 1])).run([[1, 0, 1]])
        array([[1, 1, 0]])
        """
        words, count = np.asarray(sequences), self.transitions.shape[1]
        if not words.ndim or words.dtype.kind not in "iu" or ((words < 0) | (words >= count)).any():
            raise LiegroupError(f"sequences must hold word numbers from 0 to {count - 1}")
        states, state = np.empty(words.shape, np.int64), np.full(words.shape[:-1], self.start)
        for position in range(words.shape[-1]):
            states[..., position] = state = self.transitions[state, words[..., position]]
        return states

    def recurring(self) -> tuple[np.ndarray, int]:
        """Return the states that ever longer sequences reach, and how many words lead to them."""
        states, steps = np.arange(len(self)), 0
        while len(after := np.unique(self.transitions[states])) < len(states):
            states, steps = after, steps + 1
        return states, steps

    def acting(self) -> tuple[np.ndarray, int]:
        """Return the words' maps as (words, states), and how many first words they leave out.

        Where the words permute the recurring states, the states before those are left out. So
        a model that treats its first position apart keeps its group.
        """
        states, steps = self.recurring()
        maps = np.searchsorted(states, self.transitions[states]).T
        return (maps, steps) if is_moving_group(maps) else (self.transitions.T, 0)

    def _blocks(self) -> list[Block]:
        moves, words = self.transitions[:, :_WORDS_SHOWN], self.transitions.shape[1]
        header = ["state", "class", *(f"word {word}" for word in range(moves.shape[1]))]
        rows = np.column_stack([np.arange(len(self)), self.outputs, moves]).astype(str).tolist()
        more = f" The first {_WORDS_SHOWN} of {words:,} words are shown." * (words > _WORDS_SHOWN)
        return [
            f"Each state's class, and where each word leads. The start is {self.start}.{more}",
            Table.abridged(header, rows),
        ]


def is_moving_group(maps: np.ndarray) -> bool:
    """Tell whether maps shaped (words, states) generate a group other than the trivial one."""
    still = np.arange(maps.shape[1])
    return bool((np.sort(maps, axis=1) == still).all() and (maps != still).any())


def prefixes(transitions: np.ndarray, max_each: int = 1) -> dict[int, list[Words]]:
    """Return the ``max_each`` shortest sequences to each state that 0 reaches, breadth first."""
    found: dict[int, list[Words]] = {0: [()]}
    queue: list[tuple[int, Words]] = [(0, ())]
    table = transitions.tolist()
    for state, prefix in queue:
        for word, after in enumerate(table[state]):
            if len(known := found.setdefault(after, [])) < max_each:
                known.append((*prefix, word))
                queue.append((after, known[-1]))
    return found


def least_machine(transitions: np.ndarray, classes: np.ndarray) -> Machine:
    """Return the least Moore machine that starts at 0 and gives ``classes[state, word]``."""
    reached = np.array(list(prefixes(transitions)))
    place = np.zeros(len(transitions), np.int64)
    place[reached] = np.arange(len(reached))
    transitions, classes = place[transitions[reached]], classes[reached]
    blocks, count = _numbered(classes), 0
    while blocks.max() + 1 > count:
        count = blocks.max() + 1
        blocks = _numbered(np.column_stack([blocks, blocks[transitions]]))
    members = np.unique(blocks, return_index=True)[1]
    # A Moore state is a future together with the class that was given on arriving there.
    labels, label = np.unique(classes[members], return_inverse=True)
    arrivals = blocks[transitions[members]] * len(labels) + label.reshape(count, -1)
    codes, after = np.unique(arrivals, return_inverse=True)
    futures, outputs = codes // len(labels), labels[codes % len(labels)]
    after = after.reshape(count, -1)
    if futures[0] != 0:
        futures, outputs, after = np.r_[0, futures], np.r_[NO_CLASS, outputs], after + 1
    order = np.array(list(prefixes(after[futures])))
    return Machine(np.argsort(order)[after[futures[order]]], outputs[order])


def _numbered(rows: np.ndarray) -> np.ndarray:
    seen: dict[bytes, int] = {}
    return np.array([seen.setdefault(row.tobytes(), len(seen)) for row in rows])


class Stopped(Exception):
    """Learning met a limit. The message says which, as a clause."""


class Classes:
    """The class that a model gives each sequence. ``notes`` holds what the user should know."""

    def __init__(self, queries: Queries, max_queries: int) -> None:
        self.queries, self.words, self.max_queries = queries, queries.count, max_queries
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
