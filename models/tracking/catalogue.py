"""The standard state-tracking tasks, by name."""

from collections.abc import Sequence

import numpy as np

from .._checks import one_of, whole
from ..errors import ModelError
from .groups import MOST_POINTS, read_permutations, standard_generators, word_problem
from .motions import motion_task
from .names import EXAMPLES, TASK_NAME
from .task import FiniteTask, TrackingTask

_GROUP_VIEWS = ("state", "point", "sign", "bit")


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
        other two choices, as ``S5-generators-sign`` does.
    words
        A group's words are ``"all"`` its elements, or its ``"generators"``. The default is all
        for a name, and the generators for a list of permutations.
    show
        What the targets show. The default is the whole ``"state"``. A group can show where its
        first ``"point"`` goes, one ``"bit"`` (whether that is in the lower half), or the
        permutation's ``"sign"``. A numeric task can show its first ``"coordinate"``.

    Notes
    -----
    - ``parity`` and ``sum-n`` add the words 0 to n − 1, modulo 2 or n.
    - ``arithmetic-n`` applies the words ``+a`` and ``*a`` to 0 from left to right, modulo n. Its
      monoid is that of the maps x ↦ ax + b. It has no precedence or brackets, so it differs from
      the expressions of Delétang et al. (2023).
    - A group's target is the product so far, in which the earlier word acts first. ``Dn`` has 2n
      elements. A group may have 5,040 elements, 1,000 words and 256 points.
    - ``flip-flop`` has the words ``keep``, ``set0`` and ``set1``, and shows the last bit set.
    - ``rotations`` turns a point on the sphere by ±0.4 about three axes.
    - ``planar-path`` takes steps of ±0.2 and turns of ±0.4, and shows the position and heading.
    - ``torus`` turns two angles by ±0.4 and ±0.3, and shows their cosines and sines.
    """
    if words is not None:
        one_of("words", words, ("all", "generators"))
    found: TrackingTask
    if isinstance(task, str):
        parts = TASK_NAME.fullmatch(task)
        if parts is None:
            raise ModelError(f"a task has a name such as {', '.join(EXAMPLES)}; got {task!r:.60}")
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
        whole("the modulus", size, least=2, most=MOST_POINTS)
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
    if base == "flip-flop" or family:
        one_of(asked, show, ("state",))
        return _arithmetic(size) if family else _flip_flop()
    return motion_task(base, whole_state=one_of(asked, show, ("state", "coordinate")) == "state")


def _flip_flop() -> FiniteTask:
    return FiniteTask(["keep", "set0", "set1"], np.array([[0, 0, 1], [1, 0, 1]]), ["0", "1"])


def _arithmetic(modulus: int) -> FiniteTask:
    """A word is an operator with its operand, so every sequence is a valid expression."""
    values = np.arange(modulus)
    results = np.hstack([np.add.outer(values, values), np.multiply.outer(values, values)])
    names = [f"{operator}{value}" for operator in "+*" for value in values]
    return FiniteTask(names, results % modulus, [str(value) for value in values])
