"""A machine as DOT for AALpy and Graphviz, and its words' maps as generators for GAP and sympy."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from rnnscope_core.errors import LiegroupError

from .finite.maps import permute, read_maps

if TYPE_CHECKING:
    from sympy.combinatorics import Permutation

    from .automaton.machine import Machine

# AALpy reads a line at a time and knows no escapes. It also strips spaces and braces from a label,
# and turns digits into a number.
_UNREADABLE = re.compile(r'[^ -~]|["%&\\{}]|^ | $|^0(?=\d+$)|_(?=_start0)')


def to_dot(machine: "Machine", names: Sequence[Any]) -> str:
    """Write a Moore machine in DOT, where word i is called ``names[i]``.

    Characters that AALpy would misread are written as in a URL, so ``urllib.parse.unquote`` gives
    a name back. AALpy reads a name of digits as an integer, and the class -1 as a string.
    """
    labels, words = [_label(name) for name in names], machine.transitions.shape[1]
    if not len(labels) == len(set(labels) - {""}) == words:
        raise LiegroupError(
            f"names must be {words:,} distinct names, none of them empty; got {names!r:.60}"
        )
    states = [
        f's{state} [label="s{state}|{output}", shape=record, style=rounded];'
        for state, output in enumerate(machine.outputs.tolist())
    ]
    edges = [
        f's{state} -> s{after} [label="{label}"];'
        for state, row in enumerate(machine.transitions.tolist())
        for label, after in zip(labels, row, strict=True)
    ]
    start = ['__start0 [shape=none, label=""];', f'__start0 -> s{machine.start} [label=""];']
    return "\n".join(["digraph machine {", *states, *edges, *start, "}\n"])


def _label(name: Any) -> str:
    def escaped(match: re.Match[str]) -> str:
        return f"%{ord(match[0]):02X}" if match[0].isascii() else quote(match[0], errors="replace")

    return _UNREADABLE.sub(
        escaped, " ".join(map(str, name)) if isinstance(name, tuple) else str(name)
    )


def to_gap(maps: Any) -> str:
    """Write GAP code that binds ``words`` to maps shaped (words, states), and ``G`` to their span.

    >>> print(to_gap([[1, 2, 0]]), end="")
    words := List([
    [2, 3, 1]
    ], PermList);;
    G := Group(words);;

    GAP counts from 1. ``G`` is a monoid of transformations if some word merges states.
    """
    maps = read_maps("maps", maps)
    element, span = ("PermList", "Group") if permute(maps) else ("Transformation", "Monoid")
    rows = ",\n".join(map(str, (maps.astype(int) + 1).tolist()))
    return f"words := List([\n{rows}\n], {element});;\nG := {span}(words);;\n"


def to_sympy(maps: Any) -> "list[Permutation]":
    """Return maps shaped (words, states) as sympy's permutations, one for each word.

    >>> to_sympy([[1, 2, 0]])[0].order()
    3
    """
    from sympy.combinatorics import Permutation

    if not permute(maps := read_maps("maps", maps)):
        raise LiegroupError("sympy has no monoids, and a word here merges states; use to_gap()")
    return [Permutation(row) for row in maps.tolist()]
