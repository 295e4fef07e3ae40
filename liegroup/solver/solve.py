"""The solver's public face."""

from typing import Any

from torch import Tensor

from rnnscope_core.states import map_parts

from ..actions import Cell, as_action
from ..actions.modules.calls import CalledAction
from ..actions.modules.states import flatten, is_flat, parts_of, read_state
from ..errors import LiegroupError
from ..inputs import Progress, check_sizes, read_count, read_positive, read_tensor, try_out
from ..precision import probing
from .objective import Objective
from .options import MEMORY, MIN_GAIN, Options
from .search import Solution, search


@probing()
def solve(
    cell: Cell,
    states: Any,
    targets: Any,
    *,
    input_size: int | None = None,
    direction: str | None = None,
    initial_words: Any = None,
    projection: Any = None,
    limit: float | None = None,
    min_norm: float = 0.0,
    threshold: float = 0.01,
    tolerance: float | None = None,
    method: str = "auto",
    max_steps: int | None = None,
    restarts: int | None = None,
    min_gain: float = MIN_GAIN,
    learning_rate: float = 0.01,
    memory: int = MEMORY,
    seed: int = 0,
    progress: Progress | None = None,
) -> Solution:
    """Find, for each problem, one word x that takes all of its states to their targets.

    >>> import torch
    >>> states = torch.tensor([[[1.0, 2.0], [3.0, 4.0]]])
    >>> solution = solve(lambda x, h: x + h, states, states + 5, input_size=2)
    >>> solution.words.round(decimals=2), solution.status[0].value
    (tensor([[5., 5.]]), 'solved')

    The loss is Eq. 3.1 of Cantrell (2018): the mean over states of ‖R_x h − t‖ / ‖t‖.

    Parameters
    ----------
    cell
        Anything that `as_action` takes. The work is done in a module's dtype and on its device,
        and for a function in those of ``states``.
    states, targets
        Shaped (problems, states each, n). A matrix, a tuple or a complex state has the same two
        axes in front of each of its tensors.
    input_size
        The size m of a word, where neither the cell nor ``initial_words`` tells it.
    direction
        "forward" or "backward", for a bidirectional module.
    initial_words
        Starts to consider beside the solver's own, shaped (problems, m) or (problems, starts, m).
    projection
        An n × p matrix P, by which both R_x h and t are multiplied (Eq. 3.2).
    limit
        The largest ‖x‖ allowed.
    min_norm
        Targets with a smaller norm are left out and counted, as those of zero norm always are.
    threshold
        A problem is solved when its loss is under this fraction.
    tolerance
        A search stops within this of the floor; a hundredth of the threshold by default.
    method
        "lm" (Levenberg–Marquardt), "lbfgs", or "auto" to choose between them by cost. "adam" is the
        paper's search: gradient steps from zero (or the first initial word), with no restart.
    max_steps
        For each start: 100 for "lm", 500 for "lbfgs" and 5,000 for "adam" by default.
    restarts
        Further starts for a problem that is neither solved nor provably unreachable. By default
        two; for a torch recurrent module one, or none where a problem has several states.
    min_gain
        A search also stops when 4 steps of "lm" or 10 of "lbfgs" gain less than this share of the
        loss.
    learning_rate
        Adam's.
    memory
        Bytes of working memory, as estimated from the sizes; problems are taken in chunks to fit.
    seed
        For the restarts.
    progress
        Called as ``progress(stage, done, total)`` after each chunk.

    Notes
    -----
    **The floor.** Whatever the word, a cell's new state lies in a box. A target's distance from
    that box, over its norm, is a lower bound on the loss. Each unit lies between these ends:

    - GRU: min(h, −1) and max(h, 1).
    - LSTM: for c, min(c, 0) − 1 and max(c, 0) + 1. For h, the tanh of those, carried through any
      ``proj_size`` matrix.
    - RNN: −1 and 1 with tanh, or 0 and ∞ with ReLU.

    Any other cell, and any search under a ``projection``, has a floor of zero.

    **The method.** "auto" takes Levenberg–Marquardt for one layer up to about (m, n) = (300, 250),
    and for other cells with small states. It takes L-BFGS for the rest, and for every search with a
    ``limit``. Both are local. Over many states a problem can end slightly above the best minimum,
    and ``restarts`` (at most 1,000) then helps.

    **Memory.** The estimate cannot see what your own function allocates.
    """
    options = Options(
        method,
        threshold,
        tolerance,
        limit,
        max_steps,
        restarts,
        min_gain,
        learning_rate,
        memory,
        seed,
    )
    min_norm = read_positive("min_norm", min_norm, or_zero=True)
    action = as_action(cell, direction=direction)
    shape = "(problems, states each, n)"
    given = read_state("states", states)
    states = read_tensor("states", _flat("states", given), shape, (3,), action)
    targets = read_tensor("targets", _flat("targets", targets), shape, (3,), states)
    if targets.shape != states.shape:
        raise LiegroupError(
            f"targets must be shaped like states, {tuple(states.shape)}; got {tuple(targets.shape)}"
        )
    size = action.input_size if input_size is None else read_count("input_size", input_size)
    starts = None
    if initial_words is not None:
        shape = "(problems, m) or (problems, starts, m)"
        starts = read_tensor("initial_words", initial_words, shape, (2, 3), states)
        size = size or starts.shape[-1]
        if (len(starts), starts.shape[-1]) != (len(states), size):
            raise LiegroupError(
                f"initial_words must be shaped {shape}, with {len(states)} problems and "
                f"m = {size}; got {tuple(starts.shape)}"
            )
        starts = starts.reshape(len(states), -1, size)
    if size is None:
        raise LiegroupError(
            f"input_size is required, since {action.description} does not tell the size of a word"
        )
    if isinstance(action, CalledAction) and action is not cell:
        example = map_parts(given, lambda _, part: part[0, :1])
        example = example[0] if isinstance(example, Tensor) and is_flat(example[0]) else example
        action = as_action(
            cell, states.new_ones(1, size), initial_state=example, direction=direction
        )
    check_sizes(action, size, states.shape[-1])
    if projection is not None:
        projection = read_tensor("projection", projection, "(n, p)", (2,), states)
        if len(projection) != states.shape[-1]:
            raise LiegroupError(
                f"projection must be shaped (n, p) with n = {states.shape[-1]}; "
                f"got {tuple(projection.shape)}"
            )
    try_out(action, states.new_zeros(2, size), states[[0, -1], 0])
    objective = Objective.of(
        action, size, states, targets, projection=projection, min_norm=min_norm
    )
    return search(objective, options, starts, progress)


def _flat(name: str, states: Any) -> Any:
    """Flatten all but the two leading axes. What lacks those is left for the caller to refuse."""
    states = read_state(name, states)
    parts = parts_of(states)
    if len({part.shape[:2] for part in parts}) != 1 or any(part.ndim < 3 for part in parts):
        return states
    return flatten(states, 2)
