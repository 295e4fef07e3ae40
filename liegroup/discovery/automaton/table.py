"""Angluin's observation table, filled in batches: prefixes with like rows are one state.

A row holds the classes that follow a prefix, without the prefix's own. So the empty prefix has a
row like any other.
"""

from collections.abc import Sequence

import numpy as np

from .machine import Classes, Machine, Stopped, Words, least_machine, prefixes

_ROWS_AT_ONCE = 1024
_FIRST_VOTES, _MAX_VOTES = 3, 9


class TooDeep(Stopped):
    """New states keep appearing on ever longer prefixes."""


def too_many(max_states: int) -> Stopped:
    """Return the stop for a machine past the limit on states."""
    return Stopped(f"it needs more than max_states={max_states:,} states")


class ObservationTable:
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
        self._state_rows = self._rows([()])
        # Each batch: some states' prefixes followed by each word, their classes and their rows.
        self._batches: list[tuple[list[Words], np.ndarray, np.ndarray]] = []
        self._transitions = np.empty((0, classes.words), np.int64)

    @property
    def longest(self) -> int:
        """The length of the longest sequence in the table."""
        return max(map(len, self.access)) + 1 + max(block.shape[1] for block in self.suffixes)

    def close(self) -> Machine:
        """Add states until every word leads to a known one, and return the least machine."""
        words, number = self.classes.words, 0
        targets: list[int] = []
        self._state_rows = self._rows(self.access, self._state_rows)
        while (done := len(targets) // words) < len(self.access):
            if number == len(self._batches):
                states = self.access[done : done + max(1, _ROWS_AT_ONCE // words)]
                edges = [(*prefix, word) for prefix in states for word in range(words)]
                self._batches.append((edges, self.classes.last(edges), self._rows(edges)))
            edges, given, rows = self._batches[number]
            self._batches[number] = edges, given, (rows := self._rows(edges, rows))
            targets += self._place(edges, rows)
            number += 1
        self._transitions = np.reshape(targets, (-1, words))
        given = np.concatenate([batch[1] for batch in self._batches])
        return least_machine(self._transitions, given.reshape(-1, words))

    def vote(self) -> Machine:
        """Return the closed table's machine, with its edges settled by several prefixes each."""
        self._transitions = self._vote(states=True)
        return least_machine(self._transitions, self._vote(states=False))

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
        self.suffixes.append(np.array([suffix]))

    def _rows(self, heads: Sequence[Words], known: np.ndarray | None = None) -> np.ndarray:
        """Return the prefixes' rows, asking only for the columns that ``known`` lacks."""
        parts, width = [] if known is None else [known], 0
        for block in self.suffixes:
            width += block.size
            if known is None or width > known.shape[1]:
                parts.append(self.classes.after(heads, block, block.shape[1]))
        return np.hstack(parts)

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
            raise too_many(self.max_states)
        if 2 * len(prefix) > self.max_length:
            raise TooDeep(
                f"new states still appear after {len(prefix) - 1} words, as in a model that "
                f"counts (the limit is half of max_length={self.max_length:,})"
            )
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
