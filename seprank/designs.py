"""The inverse question: which widths and depths reach a given rank."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Literal

from rnnscope_core.results import Progress

from .bounds import MAX_SIZE, Inputs, Size, check_inputs, lower_terms, upper_terms
from .certificates.certificate import certify
from .counts import Count
from .errors import TooLargeError, check_int

Status = Literal["proved", "certified", "not ruled out"]

_MAX_DEPTH = 256
_WIDTHS_CERTIFIED = 3  # Tried at each depth; the upper bound is seldom off by more than one.
_RANK_CERTIFIED = 2000
_STEPS_CERTIFIED = 10**8  # Of one layer, over a block's entries: a few seconds.


@dataclass(frozen=True)
class Design:
    """The least width found to have this standing at this depth. Wider ones stand at least as well.

    ``proved``: ``lower_bound`` reaches the rank. ``certified``: ``certify`` does.
    ``not ruled out``: ``upper_bound`` does, and nothing shows that the rank does.
    """

    width: int
    depth: int
    parameters: int
    standing: Status


def design(
    *,
    rank: int,
    length: int,
    dim: int,
    cut: int | None = None,
    inputs: Inputs = "vocabulary",
    max_depth: int = 6,
    budget: int | None = None,
    progress: Progress | None = None,
) -> list[Design]:
    """List the narrowest networks of each depth that reach ``rank``, fewest parameters first.

    >>> design(rank=12, length=4, dim=4)[0]
    Design(width=3, depth=2, parameters=48, standing='certified')

    A width below the narrowest listed for its depth is ruled out by ``upper_bound``, and so is a
    depth that is not listed, at every width up to 10¹⁸. Certificates are tried if ``rank`` is at
    most ``budget``, which by default is 2,000, or less for long sentences so that each takes a few
    seconds; 0 turns them off.

    The parameters counted are the entries of every W_l, U_l and initial state, and of v. There are
    R(m + (2L − 1)R + L + 1).
    """
    rank = check_int("rank", rank)
    max_depth = check_int("max_depth", max_depth, max=_MAX_DEPTH)
    budget = None if budget is None else check_int("budget", budget, min=0)
    check_inputs(inputs)
    found: list[Design] = []
    for depth in range(1, max_depth + 1):
        size = Size.checked(1, depth, length, dim, cut)
        if progress:
            progress("searching depths", depth - 1, max_depth)
        quick = min(_RANK_CERTIFIED, math.isqrt(_STEPS_CERTIFIED // (size.right * depth)))
        found += _designs(size, rank, inputs, quick if budget is None else budget)
    return sorted(found, key=lambda one: (one.parameters, one.depth))


def _designs(size: Size, rank: int, inputs: Inputs, budget: int) -> Iterator[Design]:
    def at(width: int, standing: Status) -> Design:
        return Design(width, size.depth, replace(size, width=width).parameters, standing)

    possible = _least_width(size, rank, partial(upper_terms, inputs=inputs))
    if possible is None:
        return
    lower = partial(lower_terms, inputs=inputs, goal=rank)
    proved = _least_width(replace(size, width=possible), rank, lower)
    certified = None
    if rank <= budget:
        widths = range(possible, proved or MAX_SIZE)[:_WIDTHS_CERTIFIED]
        certified = next((one for one in widths if _certifies(size, one, rank, inputs)), None)
    if possible not in (proved, certified):
        yield at(possible, "not ruled out")
    if certified:
        yield at(certified, "certified")
    if proved:
        yield at(proved, "proved")


def _least_width(size: Size, rank: int, bound: Callable[[Size], Count]) -> int | None:
    """Double from ``size.width`` and then bisect, as no term of either bound falls with the width.

    If any width will do, so will ``rank``.
    """

    def enough(width: int) -> bool:
        return bound(replace(size, width=width)).reaches(rank)

    widest = min(rank, MAX_SIZE)
    if not enough(widest):
        return None
    low = high = size.width
    while not enough(high):
        low, high = high + 1, min(2 * high, widest)
    return low + bisect_left(range(low, high), True, key=enough)


def _certifies(size: Size, width: int, rank: int, inputs: Inputs) -> bool:
    try:
        certificate = certify(**asdict(replace(size, width=width)), inputs=inputs, budget=rank)
    except TooLargeError:  # Past the limits of a certificate, the design stays "not ruled out".
        return False
    return certificate.lower >= rank
