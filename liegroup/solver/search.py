"""Running a search: the choice of method, chunks, warm starts, restarts and the status."""

from dataclasses import dataclass
from enum import StrEnum

import torch
from torch import Tensor

from rnnscope_core.results import Block, Result, Table, percent

from ..errors import LiegroupError
from ..inputs import Progress
from .adam import adam, within
from .lbfgs import HISTORY, lbfgs
from .levenberg import levenberg_marquardt, uses_gate_blocks
from .maps import GatedMap, UnitwiseMap
from .objective import Objective
from .options import Options
from .stillness import shutting_words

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
    noise *= objective.map.random_scale() or _spread(starts)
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

    def status(value: float, least: float) -> Status:
        if value != value:
            return Status.LEFT_OUT
        if value < threshold:
            return Status.SOLVED
        return Status.UNREACHABLE if least >= threshold else Status.STALLED

    return tuple(map(status, loss.tolist(), floor.tolist()))


def _best_of_starts(
    objective: Objective, starts: Tensor, noise: Tensor, method: str, options: Options
) -> Tensor:
    zero = starts.new_zeros(len(objective), objective.map.size)
    warm = objective.map.starts(objective.context, objective.targets)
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
    states, targets = objective.context[0], objective.targets
    still = (targets - states).norm(dim=(1, 2)) < 0.01 * targets.norm(dim=(1, 2))
    rows = (still & (loss >= options.threshold)).nonzero()[:, 0]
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
