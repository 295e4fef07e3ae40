"""Angluin's observation table, filled in batches: prefixes with like rows are one state.

A row holds the classes that follow a prefix, without the prefix's own. So the empty prefix has a
row like any other.
"""

from collections.abc import Sequence

import numpy as np

from .classes import UNASKED, Classes, Stopped
from .machine import Machine, Merged, Words, least_machine, merge, prefixes

_ROWS_AT_ONCE = 1024
_FIRST_VOTES, _MAX_VOTES = 3, 9
_NEAR_THE_END = 16
_START = 2**31 - 1  # Stands for the empty prefix's class, which is like no other.


def too_deep(depth: int) -> Stopped:
    """Return the stop for a machine whose farthest state leaves no room to test it."""
    return Stopped(
        f"new states still appear after {depth} word{'s' * (depth != 1)}, as in a model that "
        "counts, and testing them needs a larger max_length"
    )


def too_many(max_states: int) -> Stopped:
    """Return the stop for a machine past the limit on states."""
    return Stopped(f"it needs more than max_states={max_states:,} states")


class ObservationTable:
    """States, each with a prefix that reaches it, and the suffixes that tell them apart.

    Two rows are alike when at most the share ``tolerance`` of their entries differ. An entry
    past the limit on length is like any other. With no suffixes, a row is the prefix's own class,
    or the first of the classes that are ``merged`` with it.
    """

    def __init__(
        self,
        classes: Classes,
        suffixes: Sequence[np.ndarray],
        max_states: int,
        tolerance: float = 0.0,
        merged: Merged = (),
    ) -> None:
        self.classes, self.suffixes, self.tolerance = classes, list(suffixes), tolerance
        self.max_states, self.merged, self.refined = max_states, merged, 0
        self.access: list[Words] = [()]
        self._state_rows = np.empty((1, 0), np.int32)
        # Each batch: some states' prefixes followed by each word, their classes and their rows.
        self._batches: list[tuple[list[Words], np.ndarray, np.ndarray]] = []
        self._transitions = np.empty((0, classes.words), np.int64)

    def close(self) -> Machine:
        """Add states until every word leads to a known one, and return the least machine."""
        words, number = self.classes.words, 0
        targets: list[int] = []
        self._state_rows = self._rows(self.access, self._state_rows)
        while (done := len(targets) // words) < len(self.access):
            if number == len(self._batches):
                states = self.access[done : done + max(1, _ROWS_AT_ONCE // words)]
                edges = [(*prefix, word) for prefix in states for word in range(words)]
                given = self.classes.last(edges)
                self._batches.append((edges, given, np.empty((len(edges), 0), np.int32)))
            edges, given, rows = self._batches[number]
            self._batches[number] = edges, given, (rows := self._rows(edges, rows, given))
            targets += self._place(edges, rows)
            number += 1
        self._transitions = np.reshape(targets, (-1, words))
        given = np.concatenate([batch[1] for batch in self._batches])
        return least_machine(self._transitions, given.reshape(-1, words))

    def vote(self) -> Machine:
        """Return the closed table's machine, with its edges settled by several prefixes each."""
        self._transitions = self._vote(states=True)
        if not self.suffixes:
            return least_machine(self._transitions, self._state_rows[self._transitions, 0])
        return least_machine(self._transitions, self._vote(states=False))

    def refine(self, wrong: Words) -> None:
        """Add a suffix that splits a state, found in a sequence that the machine gets wrong.

        This is the search of Rivest and Schapire (1993). It looks near the end first, because a
        short suffix costs less.
        """
        states = [0]
        for word in wrong:
            states.append(self._transitions[states[-1], word])
        given, low, high = self.classes.last([wrong])[0], 0, len(wrong) - 1
        cuts = list(range(max(1, high - _NEAR_THE_END), high))
        while high - low > 1:
            cuts = cuts[-self.classes.afford(len(cuts), len(wrong), 1 / 16) or -1 :]
            seen = self.classes.last([self.access[states[cut]] + wrong[cut:] for cut in cuts])
            low = max([low, *np.array(cuts)[seen == given].tolist()])
            high = min([high, *(cut for cut in cuts if cut > low)])
            cuts = [(low + high) // 2]
        suffix = wrong[high:]
        if len(suffix) >= 8 and self.classes.causal:  # Repeating it finds a long chain sooner.
            suffix = (suffix * 2)[: max(len(suffix), self.classes.length // 2)]
        self.suffixes.append(np.array([suffix]))
        self.refined += 1

    def _rows(
        self, heads: Sequence[Words], known: np.ndarray | None = None, own: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the prefixes' rows, asking only for the columns that ``known`` lacks."""
        if not self.suffixes:
            if heads == [()]:
                return np.full((1, 1), _START, np.int32)
            own = self.classes.last(heads) if own is None else own
            return merge(own, self.merged)[:, None]
        parts, width = [] if known is None else [known], 0
        for block in self.suffixes:
            # Where each position costs a query, few are read.
            every = self.classes.causal or (self.tolerance and block.shape[1] <= 3)
            kept = block.shape[1] if every else 1
            width += len(block) * kept
            if known is None or width > known.shape[1]:
                parts.append(self.classes.after(heads, block, kept))
        return np.hstack(parts)

    def _place(self, edges: Sequence[Words], rows: np.ndarray) -> list[int]:
        """Return each edge's state, with a new state for a row that is like no known one."""
        known = {row.tobytes(): state for state, row in enumerate(self._state_rows)}
        targets = []
        loose = self.tolerance or (rows == UNASKED).any() or (self._state_rows == UNASKED).any()
        for edge, row in zip(edges, rows, strict=True):
            state = known.get(key := row.tobytes())
            if state is None and loose:
                distances = self._distances(row)
                if distances.min() <= self.tolerance:
                    state = int(distances.argmin())
            if state is None:
                state = known[key] = self._add_state(edge)
                self._state_rows = np.vstack([self._state_rows, row])
            targets.append(state)
        return targets

    def _distances(self, row: np.ndarray) -> np.ndarray:
        both = (self._state_rows != UNASKED) & (row != UNASKED)
        return ((self._state_rows != row) & both).sum(1) / np.maximum(1, both.sum(1))

    def _add_state(self, prefix: Words) -> int:
        if len(self.access) >= self.max_states + (not self.suffixes):
            raise too_many(self.max_states)
        if len(prefix) > self.classes.deepest or len(prefix) >= self.classes.limit:
            raise too_deep(len(prefix) - 1)
        self.access.append(prefix)
        return len(self.access) - 1

    def _vote(self, *, states: bool) -> np.ndarray:
        """Let several prefixes of each state vote on where each word leads, or on its class."""
        voters, words = prefixes(self._transitions, _MAX_VOTES), self.classes.words
        result = self._transitions.copy()
        votes: dict[tuple[int, int], list[int]] = {
            (state, word): [] for state in voters for word in range(words)
        }
        for first, stop in ((0, _FIRST_VOTES), (_FIRST_VOTES, _MAX_VOTES)):
            ballots = [
                ((state, word), (*prefix, word))
                for (state, word), cast in votes.items()
                if len(set(cast)) != 1
                for prefix in voters[state][first:stop]
                if len(prefix) < self.classes.limit
            ]
            for start in range(0, len(ballots), _ROWS_AT_ONCE):
                edges, heads = zip(*ballots[start : start + _ROWS_AT_ONCE], strict=True)
                answers = self._nearest(heads) if states else self.classes.last(heads).tolist()
                for edge, answer in zip(edges, answers, strict=True):
                    votes[edge].append(answer)
        for edge, cast in votes.items():
            result[edge] = max(cast, key=cast.count)
        return result

    def _nearest(self, heads: Sequence[Words]) -> list[int]:
        rows, places = np.unique(self._rows(heads), axis=0, return_inverse=True)
        return np.array([self._distances(row).argmin() for row in rows])[places.ravel()].tolist()
