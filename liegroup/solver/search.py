"""Running a search: the choice of method, chunks, warm starts, restarts and the status."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import torch
from torch import Tensor

from rnnscope_core.errors import LiegroupError
from rnnscope_core.results import Block, Progress, Result, Table, percent
from rnnscope_core.states import map_parts

from ..actions.action import (
    Array,
    Cell,
    Nest,
    NestLike,
    flatten,
    is_flat,
    parts_of,
    read_state,
    read_tensor,
)
from ..actions.adapt import as_action
from ..actions.calls import CalledAction
from ..inputs import check_int, check_non_negative, keywords_of, try_out
from ..precision import probing
from .methods import HISTORY, Options, adam, lbfgs, levenberg_marquardt, uses_gate_blocks, within
from .objective import GatedMap, Objective, UnitwiseMap
from .starts import shutting_words, warm_starts

_METHODS = {"lm": levenberg_marquardt, "lbfgs": lbfgs, "adam": adam}


class Status(StrEnum):
    """How one problem ended."""

    SOLVED = "solved"
    """The word's loss is under the threshold."""
    UNREACHABLE = "unreachable"
    """Provably unreachable: no word at all has a loss under the threshold."""
    STALLED = "stalled"
    """No better word was found, which does not prove that there is none."""
    LEFT_OUT = "left_out"
    """Every target's norm is zero or under ``min_norm``, so the loss is undefined."""


@dataclass(frozen=True, eq=False)
class Solution(Result):
    """One word for each problem.

    Attributes
    ----------
    words
        Shaped (problems, m).
    loss
        The mean over a problem's states of ‖R_x h − t‖ / ‖t‖; NaN for a problem left out.
    floor
        A proved lower bound on the loss of any word; zero where none is known.
    status
        A `Status` for each problem.
    left_out
        How many targets were left out, over all the problems.
    """

    words: Tensor
    loss: Tensor
    floor: Tensor
    status: tuple[Status, ...]
    left_out: int

    def _blocks(self) -> list[Block]:
        columns = map(percent, self.loss.tolist()), map(percent, self.floor.tolist()), self.status
        rows = [[str(number), *row] for number, row in enumerate(zip(*columns, strict=True))]
        return [
            f"Problems solved: {self.status.count(Status.SOLVED):,} of {len(rows):,}.",
            Table.abridged(["problem", "loss", "proved floor", "status"], rows),
        ]


def search(
    objective: Objective,
    options: Options,
    starts: Tensor | None = None,
    progress: Progress | None = None,
    *,
    own_starts: bool = True,
) -> Solution:
    """Find a word for each problem. ``starts`` is shaped (problems, starts each, m).

    Without ``own_starts``, the search descends once from each problem's first start.
    """
    method = _choose(objective, options)
    needed = _bytes_each(objective, method)
    if needed > options.memory:
        raise LiegroupError(
            f"one problem must fit in memory={options.memory:,} bytes; it needs about {needed:,} "
            f"with method {method}. Raise memory, or use fewer states"
        )
    words = objective.targets.new_zeros(len(objective), objective.map.size)
    loss = torch.full_like(objective.floor, torch.nan)
    if starts is None:
        starts = words[:, None][:, :0]
    # Drawn for all problems at once, so that the size of the chunks changes no start.
    generator = torch.Generator().manual_seed(int(options.seed))
    noise = torch.randn(_restarts(objective, options), *words.shape, generator=generator).to(words)
    noise *= objective.map.random_scale or _spread(starts)
    posed = objective.posed.nonzero()[:, 0]
    for first in range(0, len(posed), options.memory // needed):
        rows = posed[first : first + options.memory // needed]
        chunk = (objective if len(rows) == len(objective) else objective.take(rows)).prepared()
        if own_starts and method != "adam":
            found = _best_of_starts(chunk, starts[rows], noise[:, rows], method, options)
        else:
            start = within(starts[rows, 0], options.limit) if starts.shape[1] else words[rows]
            found = _METHODS[method](chunk, start, options)
        words[rows], loss[rows] = found, chunk.loss(found)
        if progress:
            progress("solving", first + len(rows), len(posed))
    status = statuses(loss, objective.floor, options.threshold)
    return Solution(words, loss, objective.floor, status, int((objective.weights == 0).sum()))


def statuses(loss: Tensor, floor: Tensor, threshold: float) -> tuple[Status, ...]:
    """Name each problem's end. Only a floor makes a problem unreachable, never a failed search."""

    def status(value: float, bound: float) -> Status:
        if value != value:
            return Status.LEFT_OUT
        if value < threshold:
            return Status.SOLVED
        return Status.UNREACHABLE if bound >= threshold else Status.STALLED

    return tuple(map(status, loss.tolist(), floor.tolist()))


def _best_of_starts(
    objective: Objective, starts: Tensor, noise: Tensor, method: str, options: Options
) -> Tensor:
    zero = starts.new_zeros(len(objective), objective.map.size)
    warm = warm_starts(objective)
    candidates = within(torch.stack([zero, *starts.unbind(1), *warm]), options.limit)
    losses = torch.stack([objective.loss(one) for one in candidates])
    rows = torch.arange(len(objective), device=zero.device)
    loss, best = losses.min(0)
    words = candidates[best, rows]
    if warm:
        # The map's best start leads further than its loss suggests, so another must be far better.
        # Its other starts tend to end in the same place, and come last.
        own = losses[-len(warm) :]
        own.copy_(torch.where(own == own.amin(0), own / 3, torch.inf))
    order = losses.argsort(dim=0, stable=True)
    start = candidates[order[0], rows]
    for attempt in range(len(noise) + 1):
        if attempt:
            rows = ((loss >= options.threshold) & (objective.floor < options.threshold)).nonzero()
            rows = rows[:, 0]
            if not len(rows):
                break
            # The next best start, shaken; once they run out, the shake alone.
            known = attempt < len(candidates)
            start = candidates[order[attempt, rows], rows] if known else zero[rows]
            start = within(start + (0.1 if known else 1) * noise[attempt - 1, rows], options.limit)
        problems = objective.take(rows) if attempt else objective
        found = _METHODS[method](problems, start, options)
        found_loss = problems.loss(found)
        better = found_loss < loss[rows]
        words[rows[better]], loss[rows[better]] = found[better], found_loss[better]
    if not isinstance(objective.map, GatedMap) and len(objective.context) == 1:
        _try_shut_gates(objective, words, loss, method, options)
    return words


def _try_shut_gates(
    objective: Objective, words: Tensor, loss: Tensor, method: str, options: Options
) -> None:
    """Search once more where the targets are the states themselves, and keep what that solves."""
    rows = (objective.still & (loss >= options.threshold)).nonzero()[:, 0]
    if not len(rows) or (shut := shutting_words(objective.map, objective.context)) is None:
        return
    problems, shut = objective.take(rows), within(shut, options.limit)
    losses = torch.stack([problems.loss(word.expand(len(rows), -1)) for word in shut])
    start = shut[losses.clamp(min=options.near_enough).argmin(0)]  # the shortest that will do
    found = _METHODS[method](problems, start, options)
    solved = problems.loss(found) < options.threshold
    words[rows[solved]] = found[solved]


def _restarts(objective: Objective, options: Options) -> int:
    if options.restarts is not None:
        return int(options.restarts)
    if not isinstance(objective.map, GatedMap):
        return 2
    return 1 if objective.targets.shape[1] == 1 else 0


def _choose(objective: Objective, options: Options) -> str:
    """Take Levenberg–Marquardt where its steps are cheap, and L-BFGS elsewhere."""
    if options.method != "auto":
        return options.method
    if options.limit is not None or _bytes_each(objective, "lm") > options.memory:
        return "lbfgs"
    _, states, width = objective.targets.shape
    size = objective.map.size
    if isinstance(objective.map, UnitwiseMap):
        if uses_gate_blocks(objective):
            cheap = objective.map.free or objective.map.action.weight.numel() * size <= 2**26
        else:
            cheap = states * width * size * min(states * width, size) <= 2**26 // states**2
    else:
        cheap = width <= 16 or (states == 1 and width * size <= 2**13)
    return "lm" if cheap else "lbfgs"


def _bytes_each(objective: Objective, method: str) -> int:
    """Estimate the working memory of one problem."""
    _, states, width = objective.targets.shape
    size = objective.map.size
    unitwise = isinstance(objective.map, UnitwiseMap)
    numbers = 40 * states * (width + (0 if unitwise else size)) + (4 * HISTORY + 24) * size
    if method == "lm" and uses_gate_blocks(objective):
        assert isinstance(objective.map, UnitwiseMap)
        if not objective.map.free:
            numbers += 2 * objective.map.action.weight.numel() + 3 * size**2
    elif method == "lm":
        numbers += 3 * states * width * size + 3 * min(states * width, size) ** 2
        numbers += 0 if unitwise else 12 * states * width**2
    return numbers * objective.targets.element_size()


def _spread(starts: Tensor) -> float:
    return float(starts.square().mean().sqrt().nan_to_num(0)) or 1.0


@keywords_of(Options)
@probing()
def solve(
    cell: Cell,
    states: NestLike,
    targets: NestLike,
    *,
    input_size: int | None = None,
    direction: str | None = None,
    initial_words: Array | None = None,
    projection: Array | None = None,
    min_norm: float = 0.0,
    progress: Progress | None = None,
    **options: Any,
) -> Solution:
    """Find, for each problem, one word x that takes all of its states to their targets.

    >>> import torch
    >>> states = torch.tensor([[[1.0, 2.0], [3.0, 4.0]]])
    >>> solution = solve(lambda x, h: x + h, states, states + 5, input_size=2)
    >>> solution.words.round(decimals=2), solution.status[0].value
    (tensor([[5., 5.]]), 'solved')

    The loss is Eq. 3.1 of Cantrell (2018): the mean over states of ‖R_x h − t‖ / ‖t‖.
    :doc:`/how-to/axioms` describes the search, and :doc:`/mathematics/axioms` its proved floor.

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
        The estimate cannot see what your own function allocates.
    seed
        For the restarts.
    progress
        Called as ``progress(stage, done, total)`` after each chunk.
    """
    how = Options(**options)
    min_norm = check_non_negative("min_norm", min_norm)
    action = as_action(cell, direction=direction)
    shape = "(problems, states each, n)"
    given = read_state("states", states)
    states = read_tensor("states", _flat(given), shape, (3,), action)
    targets = read_tensor("targets", _flat(read_state("targets", targets)), shape, (3,), states)
    if targets.shape != states.shape:
        raise LiegroupError(
            f"targets must be shaped like states, {tuple(states.shape)}; got {tuple(targets.shape)}"
        )
    size = action.input_size if input_size is None else check_int("input_size", input_size)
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
    try_out(action, states.new_zeros(2, size), states[[0, -1], 0])
    if projection is None:
        return search(Objective.of(action, size, states, targets, min_norm), how, starts, progress)
    projection = read_tensor("projection", projection, "(n, p)", (2,), states)
    if len(projection) != states.shape[-1]:
        raise LiegroupError(
            f"projection must be shaped (n, p) with n = {states.shape[-1]}; "
            f"got {tuple(projection.shape)}"
        )
    objective = Objective.of(action, size, states, targets).projected(projection, min_norm)
    return search(objective, how, starts, progress)


def _flat(states: Nest) -> Nest:
    """Flatten all but the two leading axes. What lacks those is left for the caller to refuse."""
    parts = parts_of(states)
    if len({part.shape[:2] for part in parts}) != 1 or any(part.ndim < 3 for part in parts):
        return states
    return flatten(states, 2)
