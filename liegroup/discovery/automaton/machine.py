"""Moore machines: running one, making it least, and writing it for AALpy, GAP and sympy."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import quote

import numpy as np
from numpy.typing import ArrayLike

from rnnscope_core.errors import LiegroupError
from rnnscope_core.results import Block, Result, Table

from ..finite.maps import identity, permute

if TYPE_CHECKING:
    from sympy.combinatorics import Permutation

Words = tuple[int, ...]
Merged = tuple[tuple[int, ...], ...]
"""Sets of classes. Each set counts as one class, which has the number of its first."""
NOT_A_NUMBER = -(2**31) + 1
"""The class of an output that holds NaN."""
_WORDS_SHOWN = 8
# AALpy reads a line at a time and knows no escapes. It also strips spaces and braces from a label,
# and turns digits into a number.
_UNREADABLE = re.compile(r'[^ -~]|["%&\\{}]|^ | $|^0(?=\d+$)|_(?=_start0)')


@dataclass(frozen=True, eq=False)
class Machine(Result):
    """A Moore machine. Word number i stands for the report's ``words[i]``.

    Attributes
    ----------
    transitions
        Shaped (states, words): the state that each word leads to.
    outputs
        Each state's class. It is -1 for a start that no sequence returns to, since the model
        is never asked about the empty sequence. Where classes are negative, it is below them.
    start
        The state before any word. States are numbered breadth first from it.
    """

    transitions: np.ndarray
    outputs: np.ndarray
    start: int = 0

    def __len__(self) -> int:
        return len(self.outputs)

    @cached_property
    def key(self) -> bytes:
        """What two least machines share exactly when they give the same classes."""
        return np.column_stack([self.outputs, self.transitions]).astype(np.int64).tobytes()

    @cached_property
    def access(self) -> list[Words]:
        """A shortest sequence to each state."""
        return [found[0] for _, found in sorted(prefixes(self.transitions).items())]

    @property
    def depth(self) -> int:
        """How many words the farthest state is from the start."""
        return max(map(len, self.access))

    @cached_property
    def is_group(self) -> bool:
        """Whether the words generate a group other than the trivial one."""
        return _is_moving_group(self.acting()[0])

    def run(self, sequences: ArrayLike) -> np.ndarray:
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

    def class_after(self, sequence: Words) -> int:
        """Return the class that ends one sequence of word numbers."""
        return int(self.outputs[self.run(sequence)[-1]])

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
        return (maps, steps) if _is_moving_group(maps) else (self.transitions.T, 0)

    def to_dot(self, names: Sequence[object]) -> str:
        """Write the machine in DOT, where word i is called ``names[i]``.

        Characters that AALpy would misread are written as in a URL, so ``urllib.parse.unquote``
        gives a name back. AALpy reads a name of digits as an integer.
        """
        labels, words = [_label(name) for name in names], self.transitions.shape[1]
        if not len(labels) == len(set(labels) - {""}) == words:
            raise LiegroupError(
                f"names must be {words:,} distinct names, none of them empty; got {names!r:.60}"
            )
        states = [
            f's{state} [label="s{state}|{output}", shape=record, style=rounded];'
            for state, output in enumerate(self.outputs.tolist())
        ]
        edges = [
            f's{state} -> s{after} [label="{labels[word]}"];'
            for (state, word), after in np.ndenumerate(self.transitions)
        ]
        start = ['__start0 [shape=none, label=""];', f'__start0 -> s{self.start} [label=""];']
        return "\n".join(["digraph machine {", *states, *edges, *start, "}\n"])

    def to_gap(self) -> str:
        """Write GAP code that binds ``words`` to the words' maps, and ``G`` to their span.

        >>> print(Machine(np.array([[1], [2], [0]]), np.arange(3)).to_gap(), end="")
        words := List([
        [2, 3, 1]
        ], PermList);;
        G := Group(words);;
        """
        maps = self.acting()[0]
        element, span = ("PermList", "Group") if permute(maps) else ("Transformation", "Monoid")
        rows = ",\n".join(map(str, (maps + 1).tolist()))
        return f"words := List([\n{rows}\n], {element});;\nG := {span}(words);;\n"

    def to_sympy(self) -> "list[Permutation]":
        """Return each word's map as a permutation."""
        from sympy.combinatorics import Permutation

        if not permute(maps := self.acting()[0]):
            raise LiegroupError("sympy has no monoids, and a word here merges states; use to_gap()")
        return [Permutation(row) for row in maps.tolist()]

    def _blocks(self) -> list[Block]:
        moves, words = self.transitions[:, :_WORDS_SHOWN], self.transitions.shape[1]
        header = ["state", "class", *(f"word {word}" for word in range(moves.shape[1]))]
        rows = np.column_stack([np.arange(len(self)), self.outputs, moves]).astype(str).tolist()
        more = f" The first {_WORDS_SHOWN} of {words:,} words are shown." * (words > _WORDS_SHOWN)
        return [
            f"Each state's class, and where each word leads. The start is {self.start}.{more}",
            Table.abridged(header, rows),
        ]


def _label(name: object) -> str:
    def escaped(match: re.Match[str]) -> str:
        return f"%{ord(match[0]):02X}" if match[0].isascii() else quote(match[0], errors="replace")

    return _UNREADABLE.sub(
        escaped, " ".join(map(str, name)) if isinstance(name, tuple) else str(name)
    )


def _is_moving_group(maps: np.ndarray) -> bool:
    """Tell whether maps shaped (words, states) generate a group other than the trivial one."""
    return permute(maps) and bool((maps != identity(maps)).any())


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
    blocks, count = numbered(classes), 0
    while blocks.max() + 1 > count:
        count = blocks.max() + 1
        blocks = numbered(np.column_stack([blocks, blocks[transitions]]))
    members = np.unique(blocks, return_index=True)[1]
    # A Moore state is a future together with the class that was given on arriving there.
    labels, label = np.unique(classes[members], return_inverse=True)
    arrivals = blocks[transitions[members]] * len(labels) + label.reshape(count, -1)
    codes, after = np.unique(arrivals, return_inverse=True)
    futures, outputs = codes // len(labels), labels[codes % len(labels)]
    after = after.reshape(count, -1)
    if futures[0] != 0:
        unused = min(labels[labels > NOT_A_NUMBER].min(initial=0), 0) - 1
        futures, outputs, after = np.r_[0, futures], np.r_[unused, outputs], after + 1
    order = np.array(list(prefixes(after[futures])))
    return Machine(np.argsort(order)[after[futures[order]]], outputs[order])


def merge(classes: np.ndarray, merged: Merged) -> np.ndarray:
    """Replace each class by the first of those that are merged with it."""
    if not merged:
        return classes
    labels, firsts = np.array(sorted((one, same[0]) for same in merged for one in same)).T
    places = np.searchsorted(labels, classes).clip(max=len(labels) - 1)
    return np.where(labels[places] == classes, firsts[places], classes)


def numbered(rows: np.ndarray) -> np.ndarray:
    """Number the distinct rows in the order of their first appearance."""
    seen: dict[bytes, int] = {}
    return np.array([seen.setdefault(row.tobytes(), len(seen)) for row in rows])
