"""Angluin's observation table, filled in batches: prefixes with like rows are one state.

A row holds the classes that follow a prefix, without the prefix's own. So the empty prefix has a
row like any other.
"""

from collections.abc import Sequence

import numpy as np

from .classes import Classes, Stopped
from .machine import Machine, Words, least_machine, prefixes

_ROWS_AT_ONCE = 2048
_FIRST_VOTES, _MOST_VOTES = 3, 9


class TooDeep(Stopped):
    """New states keep appearing on ever longer prefixes."""


class Table:
    """States, each with a prefix that reaches it, and the suffixes that tell them apart.

    Two rows are alike when at most the share ``tolerance`` of their entries differ.
    """

    def __init__(
        self,
        classes: Classes,
        suffixes: np.ndarray,
        *,
        max_states: int,
        max_length: int,
        tolerance: float = 0.0,
    ) -> None:
        self.classes, self.suffixes, self.tolerance = classes, [suffixes], tolerance
        self.max_states, self.max_length = max_states, max_length
        self.access: list[Words] = [()]
        # Edge number state * words + word is the state's prefix followed by the word.
        self._edges: list[Words] = []
        self._state_rows = self._rows([()])
        self._edge_rows = self._state_rows[:0]
        self._edge_classes = np.empty(0, np.int32)
        self._transitions = np.empty((0, classes.words), np.int64)

    @property
    def longest(self) -> int:
        """The length of the longest sequence in the table."""
        return max(map(len, self.access)) + 1 + max(block.shape[1] for block in self.suffixes)

    def close(self) -> Machine:
        """Add states until every word leads to a known one, and return the least machine."""
        words, targets = self.classes.words, self._place(self._edges, self._edge_rows)
        rows, given = [self._edge_rows], [self._edge_classes]
        while (done := len(self._edges) // words) < len(self.access):
            states = self.access[done : done + max(1, _ROWS_AT_ONCE // words)]
            edges = [(*prefix, word) for prefix in states for word in range(words)]
            rows.append(self._rows(edges))
            targets += self._place(edges, rows[-1])
            given.append(self.classes.last(edges))
            self._edges += edges
        self._edge_rows, self._edge_classes = np.concatenate(rows), np.concatenate(given)
        self._transitions = np.reshape(targets, (-1, words))
        if self.tolerance:
            self._transitions = self._vote(states=True)
            machine = least_machine(self._transitions, self._vote(states=False))
        else:
            machine = least_machine(self._transitions, self._edge_classes.reshape(-1, words))
        if len(machine) > self.max_states:
            raise self._too_many()
        return machine

    def refine(self, wrong: Words) -> None:
        """Add a suffix that splits a state, found in a sequence that the machine gets wrong.

        This is the binary search of Rivest and Schapire (1993).
        """
        states = [0]
        for word in wrong:
            states.append(self._transitions[states[-1], word])
        given, low, high = self.classes.last([wrong])[0], 0, len(wrong) - 1
        while high - low > 1:
            middle = (low + high) // 2
            if self.classes.last([self.access[states[middle]] + wrong[middle:]])[0] == given:
                low = middle
            else:
                high = middle
        suffix = wrong[high:]
        if len(suffix) >= 8:  # Repeating it finds a long chain of states in few rounds.
            suffix = (suffix * 2)[: max(len(suffix), self.max_length // 2)]
        block = np.array([suffix])
        self.suffixes.append(block)
        self._state_rows, self._edge_rows = (
            np.hstack([rows, self.classes.after(heads, block, len(suffix))])
            for rows, heads in ((self._state_rows, self.access), (self._edge_rows, self._edges))
        )

    def _rows(self, heads: Sequence[Words]) -> np.ndarray:
        return np.hstack([self.classes.after(heads, one, one.shape[1]) for one in self.suffixes])

    def _place(self, edges: Sequence[Words], rows: np.ndarray) -> list[int]:
        """Return each edge's state, with a new state for a row that is like no known one."""
        known = {row.tobytes(): state for state, row in enumerate(self._state_rows)}
        targets, new = [], []
        for edge, row in zip(edges, rows, strict=True):
            state = known.get(key := row.tobytes())
            if state is None and self.tolerance:
                distances = (self._state_rows != row).sum(1)
                if distances.min() <= self.tolerance * len(row):
                    state = int(distances.argmin())
                else:
                    self._state_rows = np.vstack([self._state_rows, row])
            elif state is None:
                new.append(row)
            if state is None:
                state = known[key] = self._add_state(edge)
            targets.append(state)
        self._state_rows = np.vstack([self._state_rows, *new])
        return targets

    def _add_state(self, prefix: Words) -> int:
        if len(self.access) >= self.max_states:
            raise self._too_many()
        if 2 * len(prefix) > self.max_length:
            raise TooDeep(
                f"new states still appear after {len(prefix) - 1} words, as in a model that "
                f"counts (the limit is half of max_length={self.max_length:,})"
            )
        self.access.append(prefix)
        return len(self.access) - 1

    def _too_many(self) -> Stopped:
        return Stopped(f"it needs more than max_states={self.max_states:,} states")

    def _vote(self, *, states: bool) -> np.ndarray:
        """Let several prefixes of each state vote on where each word leads, or on its class."""
        voters, words = prefixes(self._transitions, _MOST_VOTES), self.classes.words
        result = self._transitions.copy()
        votes: dict[tuple[int, int], list[int]] = {
            (state, word): [] for state in voters for word in range(words)
        }
        for first, stop in ((0, _FIRST_VOTES), (_FIRST_VOTES, _MOST_VOTES)):
            ballots = [
                ((state, word), (*prefix, word))
                for (state, word), cast in votes.items()
                if len(set(cast)) != 1
                for prefix in voters[state][first:stop]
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
        return [int((self._state_rows != row).sum(1).argmin()) for row in self._rows(heads)]
