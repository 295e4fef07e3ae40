"""State-tracking tasks: words that move a state, and what is shown of it.

A permutation p sends the point i to ``p[i]``. In a product, the earlier word acts first.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .errors import ModelError, check_int, one_of

Permutation = tuple[int, ...]

MAX_ELEMENTS = 5040
MAX_POINTS = 256
MAX_WORDS = 1000

_EXAMPLES = (
    "parity, sum-5, arithmetic-5, C6, D4, Q8, S3, A5, flip-flop, rotations, planar-path, torus"
)
_TASK_NAME = re.compile(
    r"(?P<base>parity|flip-flop|rotations|planar-path|torus|Q8"
    r"|(?P<family>sum-|arithmetic-|[CDSA])(?P<size>[1-9][0-9]{0,8}))"
    r"(?P<generators>-generators)?(?:-(?P<show>state|point|sign|bit|coordinate))?"
)
_GROUP_VIEWS = ("state", "point", "sign", "bit")
# The motions are small, far from the half turn that has two logarithms.
_TURN, _SECOND_TURN, _STEP = 0.4, 0.3, 0.2


class TrackingTask(ABC):
    """Each word moves a state, and the target after each word shows the state or a part of it.

    Calling a task on ids (batch, length) gives its exact outputs (batch, length, outputs), with
    classes as one-hot rows. So a task also serves as a model that is never wrong.

    Attributes
    ----------
    words, word_names
        How many words there are, and what each is called.
    outputs, output_names
        How many classes or numbers are shown, and what each is called.
    numeric
        Whether the targets are numbers. If not, they are classes.
    config
        The arguments from which ``tracking_task`` makes this task again.
    """

    numeric: bool
    name: str
    config: Mapping[str, Any]

    def __init__(self, word_names: Sequence[str], output_names: Sequence[str]) -> None:
        self.word_names, self.output_names = tuple(word_names), tuple(output_names)
        self.words, self.outputs = len(word_names), len(output_names)

    def sample(self, count: int, length: int, seed: int = 0) -> tuple[Tensor, Tensor]:
        """Return ``count`` sequences of words drawn uniformly, and their :meth:`targets`."""
        random = np.random.default_rng(check_int("seed", seed, min=0))
        shape = check_int("count", count), check_int("length", length)
        ids = torch.from_numpy(random.integers(self.words, size=shape))
        return ids, self.targets(ids)

    def targets(self, ids: Tensor | Sequence[Sequence[int]]) -> Tensor:
        """Return classes (batch, length), or numbers (batch, length, outputs) in float64.

        They are on the device of ``ids``. MPS has no float64, and gets float32.
        """
        ids = torch.as_tensor(ids)
        if ids.ndim != 2 or ids.dtype not in (torch.int64, torch.int32):
            raise ModelError(
                f"ids must be integers shaped (batch, length); got {ids.dtype} {tuple(ids.shape)}"
            )
        if (outside := ids[(ids < 0) | (ids >= self.words)]).numel():
            raise ModelError(f"{self.name} has words 0 to {self.words - 1}; got {int(outside[0])}")
        targets = torch.from_numpy(self._follow(ids.cpu().numpy()))
        return (targets.float() if self.numeric and ids.is_mps else targets).to(ids.device)

    def __call__(self, ids: Tensor | Sequence[Sequence[int]]) -> Tensor:
        targets = self.targets(ids)
        if self.numeric:
            return targets
        rows = torch.zeros(*targets.shape, self.outputs, device=targets.device)
        return rows.scatter_(-1, targets[..., None], 1.0)

    def __repr__(self) -> str:
        shown = "numbers" if self.numeric else "classes"
        return f"<TrackingTask {self.name}: {self.words:,} words, {self.outputs:,} {shown}>"

    @abstractmethod
    def _follow(self, ids: np.ndarray) -> np.ndarray: ...


class FiniteTask(TrackingTask):
    """Word w sends state s to ``transitions[s, w]``. The start is state 0.

    ``shown`` names each state's class. Classes are numbered in the order that they first appear.
    """

    numeric = False

    def __init__(
        self, word_names: Sequence[str], transitions: np.ndarray, shown: Sequence[str]
    ) -> None:
        numbers = {name: number for number, name in enumerate(dict.fromkeys(shown))}
        super().__init__(word_names, list(numbers))
        self.transitions, self.classes = transitions, np.array([numbers[one] for one in shown])

    def _follow(self, ids: np.ndarray) -> np.ndarray:
        found, states = np.empty(ids.shape, np.int64), np.zeros(len(ids), np.int64)
        for position, words in enumerate(ids.T):
            found[:, position] = states = self.transitions[states, words]
        return self.classes[found]


class LinearTask(TrackingTask):
    """Word w multiplies a column vector by ``matrices[w]``. Its first coordinates are shown."""

    numeric = True

    def __init__(
        self, matrices: Mapping[str, np.ndarray], start: Sequence[float], shown: Sequence[str]
    ) -> None:
        super().__init__(list(matrices), shown)
        self.matrices, self.start = np.stack(list(matrices.values())), np.array(start, float)

    def _follow(self, ids: np.ndarray) -> np.ndarray:
        found, states = np.empty((*ids.shape, self.outputs)), np.tile(self.start, (len(ids), 1))
        for position, words in enumerate(ids.T):
            states = np.einsum("bij,bj->bi", self.matrices[words], states)
            found[:, position] = states[:, : self.outputs]
        return found


def tracking_task(
    task: str | Sequence[Sequence[int]], *, words: str | None = None, show: str | None = None
) -> TrackingTask:
    """Return a state-tracking task, from its name or from a list of permutations.

    >>> task = tracking_task("sum-5")
    >>> task.targets([[3, 4, 1]])
    tensor([[3, 2, 3]])
    >>> tracking_task("S5", words="generators", show="sign")
    <TrackingTask S5-generators-sign: 2 words, 2 classes>

    Parameters
    ----------
    task
        ``parity``, ``sum-n``, ``arithmetic-n`` or ``flip-flop``; a group ``Cn``, ``Dn``, ``Sn``,
        ``An`` or ``Q8``; or ``rotations``, ``planar-path`` or ``torus``. A name may end with the
        other two choices, as ``S5-generators-sign`` does. :doc:`/how-to/discover` defines each.
    words
        A group's words are ``"all"`` its elements, or its ``"generators"``. The default is all
        for a name, and the generators for a list of permutations.
    show
        What the targets show. The default is the whole ``"state"``. A group can show where its
        first ``"point"`` goes, one ``"bit"`` (whether that is in the lower half), or the
        permutation's ``"sign"``. A numeric task can show its first ``"coordinate"``.
    """
    if words is not None:
        one_of("words", words, ("all", "generators"))
    found: TrackingTask
    if isinstance(task, str):
        parts = _TASK_NAME.fullmatch(task)
        if parts is None:
            raise ModelError(f"a task has a name such as {_EXAMPLES}; got {task!r:.60}")
        words = words or ("generators" if parts["generators"] else "all")
        base, show = parts["base"], show or parts["show"] or "state"
        found = _named(base, parts["family"], int(parts["size"] or 0), words, show)
        found.name = base + "-generators" * (words != "all") + f"-{show}" * (show != "state")
        found.config = {"task": found.name}
    else:
        given, show = read_permutations(task), one_of("show", show or "state", _GROUP_VIEWS)
        found = word_problem(given, every_element=words == "all", show=show)
        found.name = "permutations"
        found.config = {"task": [list(one) for one in given], "words": words, "show": show}
    return found


def _named(base: str, family: str | None, size: int, words: str, show: str) -> TrackingTask:
    family, size = {"parity": ("sum-", 2), "Q8": ("Q", 8)}.get(base, (family, size))
    if family in ("sum-", "arithmetic-"):
        check_int("the modulus", size, min=2, max=MAX_POINTS)
    asked = f"what {base} shows"
    if family not in (None, "arithmetic-"):
        cyclic = family in ("sum-", "C")
        return word_problem(
            standard_generators("C" if cyclic else str(family), size),
            every_element=words == "all",
            show=one_of(asked, show, _GROUP_VIEWS),
            call=(lambda shift: str(shift[0])) if cyclic else None,
        )
    if words != "all":
        raise ModelError(f"only a finite group has a choice of words; got {base}")
    is_finite = family or base == "flip-flop"
    one_of(asked, show, ("state",) if is_finite else ("state", "coordinate"))
    if base == "flip-flop":
        return FiniteTask(["keep", "set0", "set1"], np.array([[0, 0, 1], [1, 0, 1]]), ["0", "1"])
    return _arithmetic(size) if family else motion_task(base, whole_state=show == "state")


def _arithmetic(modulus: int) -> FiniteTask:
    """A word is an operator with its operand, so every sequence is a valid expression."""
    values = np.arange(modulus)
    results = np.hstack([np.add.outer(values, values), np.multiply.outer(values, values)])
    names = [f"{operator}{value}" for operator in "+*" for value in values]
    return FiniteTask(names, results % modulus, [str(value) for value in values])


def standard_generators(family: str, size: int) -> list[Permutation]:
    """Return generators of C_n, D_n (of order 2n), S_n, A_n or Q8."""
    least = {"D": 3, "A": 3}.get(family, 2)
    if not least <= size <= MAX_POINTS:
        raise ModelError(f"{family}n needs n from {least} to {MAX_POINTS}; got {size:,}")
    points = tuple(range(size))
    turn = (*points[1:], 0)
    generators: dict[str, list[Permutation]] = {
        "C": [turn],
        "D": [turn, points[::-1]],
        "S": [turn, (1, 0, *points[2:])],
        "A": [turn if size % 2 else (0, *points[2:], 1), (1, 2, 0, *points[3:])],
        "Q": [(1, 2, 3, 0, 5, 6, 7, 4), (4, 7, 6, 5, 2, 1, 0, 3)],
    }
    return list(dict.fromkeys(generators[family]))


def read_permutations(given: object) -> list[Permutation]:
    """Check a list of distinct permutations of the same points."""
    try:
        rows = np.array(given)
    except ValueError:
        rows = np.empty(0)
    shaped = rows.ndim == 2 and rows.size and rows.dtype.kind in "iu"
    if not (shaped and (np.sort(rows) == np.arange(rows.shape[1])).all()):
        raise ModelError(
            "a task is a name, or a list of permutations that each hold 0 to n - 1 once; "
            f"got {given!r:.60}"
        )
    if rows.shape[1] > MAX_POINTS:
        raise ModelError(f"a permutation has at most {MAX_POINTS} points; got {rows.shape[1]:,}")
    return list(dict.fromkeys(map(tuple, rows.tolist())))


def word_problem(
    generators: Sequence[Permutation],
    *,
    every_element: bool,
    show: str,
    call: Callable[[Permutation], str] | None = None,
) -> FiniteTask:
    """Return the task whose words are the generators, or every element of their group."""
    elements, call = _closure(generators), call or _cycle_notation
    words = elements if every_element else generators
    if len(words) > MAX_WORDS:
        raise ModelError(
            f"a task has at most {MAX_WORDS:,} words, and this one would have {len(words):,}; "
            "use a few generators as the words"
        )
    views: dict[str, Callable[[Permutation], str]] = {
        "state": call,
        "point": lambda one: str(one[0]),
        "sign": lambda one: ("even", "odd")[sum(len(cycle) - 1 for cycle in _cycles(one)) % 2],
        "bit": lambda one: "low" if 2 * one[0] < len(one) else "high",
    }
    table = np.array(elements, np.uint8)
    numbers = {row.tobytes(): number for number, row in enumerate(table)}
    columns = [[numbers[row.tobytes()] for row in np.array(w, np.uint8)[table]] for w in words]
    return FiniteTask(list(map(call, words)), np.array(columns).T, list(map(views[show], elements)))


def _closure(generators: Sequence[Permutation]) -> list[Permutation]:
    """Return the group's elements in dictionary order, which puts the identity first."""
    from sympy import combinatorics

    group = combinatorics.PermutationGroup(list(map(combinatorics.Permutation, generators)))
    # Listing stops at the limit, whereas finding a large group's order can take minutes.
    elements = list(islice(group.generate_dimino(af=True), MAX_ELEMENTS + 1))
    if len(elements) > MAX_ELEMENTS:
        raise ModelError(f"a task's group has at most {MAX_ELEMENTS:,} elements")
    return sorted(map(tuple, elements))


def _cycles(permutation: Permutation) -> list[list[int]]:
    """As sympy's ``cyclic_form``, which takes seconds for a large group."""
    cycles, seen = [], set()
    for point in range(len(permutation)):
        cycle = []
        while point not in seen:
            seen.add(point)
            cycle.append(point)
            point = permutation[point]
        if len(cycle) > 1:
            cycles.append(cycle)
    return cycles


def _cycle_notation(permutation: Permutation) -> str:
    between = "" if len(permutation) <= 10 else ","
    return "".join(f"({between.join(map(str, cycle))})" for cycle in _cycles(permutation)) or "e"


def motion_task(name: str, *, whole_state: bool) -> LinearTask:
    """Return the task ``rotations``, ``planar-path`` or ``torus``."""
    if name == "rotations":
        shown, start = ["x", "y", "z"], [2 / 7, 3 / 7, 6 / 7]
        motions = {"x": _turn(3, 1, _TURN), "y": _turn(3, 2, _TURN), "z": _turn(3, 0, _TURN)}
    elif name == "planar-path":
        shown, start = ["x", "y", "cos", "sin"], [0, 0, 1, 0]
        motions = {"step": np.eye(4) + _STEP * np.eye(4, k=2), "turn": _turn(4, 2, _TURN)}
    else:
        shown, start = ["cos a", "sin a", "cos b", "sin b"], [1, 0, 1, 0]
        motions = {"a": _turn(4, 0, _TURN), "b": _turn(4, 2, _SECOND_TURN)}
    matrices: dict[str, np.ndarray] = {}
    for word, matrix in motions.items():
        matrices |= {f"{word}+": matrix, f"{word}-": np.linalg.inv(matrix)}
    return LinearTask(matrices, start, shown if whole_state else shown[:1])


def _turn(size: int, axis: int, angle: float) -> np.ndarray:
    """Return the rotation that turns one axis towards the next."""
    matrix, plane = np.eye(size), [axis, (axis + 1) % size]
    cos, sin = np.cos(angle), np.sin(angle)
    matrix[np.ix_(plane, plane)] = [[cos, -sin], [sin, cos]]
    return matrix
