"""Growing a block of a module's matricization while its rank grows."""

from dataclasses import replace
from itertools import count, islice
from typing import TYPE_CHECKING, Literal

from .._checks import whole_number
from ..certificates import field
from ..certificates.certificate import MAX_SEED
from ..certificates.elimination import MEMORY_LIMIT, Progress
from ..errors import SeprankError
from ..exact.size import Inputs
from .block import Block
from .certificate import ModuleCertificate
from .circuit import Circuit, Problem
from .upper import upper_bound

if TYPE_CHECKING:
    from torch import nn

_BUDGET_MODULO, _BUDGET_IN_BALLS = 2048, 128
_FIRST_SIDE, _FIRST_BITS = 16, 128
_SPARE = 2  # Rows and columns beyond the rank that is sought.
_PATIENCE = 2  # Draws that may fail to raise the rank before the search stops.


def certify_module(
    module: "nn.Module",
    *,
    length: int,
    dim: int,
    cut: int | None = None,
    inputs: Inputs = "vocabulary",
    weights: Literal["generic", "given"] = "generic",
    budget: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> ModuleCertificate:
    """Prove a lower bound on the separation rank of a torch module, and an upper one if possible.

    The module's graph is evaluated on a block of prefixes and suffixes: modulo a prime if it is
    rational, and in ball arithmetic otherwise. The result concerns the module in evaluation mode,
    on a batch of one, in exact arithmetic. Each float counts as the fraction that it is.

    Parameters
    ----------
    module
        Maps ids (batch, length) below ``dim`` to (batch,). On "continuous" inputs it takes vectors
        (batch, length, dim). It is left as it was.
    cut
        The length of the prefix: half of ``length``, rounded down, by default.
    weights
        "generic" draws the parameters at random, and "given" keeps the module's own.
    budget
        The highest rank to try for: by default 2,048 modulo a prime and 128 in balls.
    seed
        Chooses the inputs, and the weights unless they are given.
    progress
        Called as ``progress(stage, done, total)``.

    Raises
    ------
    SeprankError
        If the module cannot be exported, or has an operator that cannot be evaluated soundly.
    TooLargeError
        If the module or the budget is past a limit.
    """
    problem = Problem.checked(length, dim, cut, inputs, weights)
    seed = whole_number("seed", seed, least=0, most=MAX_SEED)
    budget = None if budget is None else whole_number("budget", budget, most=MAX_SEED)
    from .tracing.export import trace

    if progress:
        progress("exporting the module", 0, 1)
    circuit = trace(module, problem)
    found = _search(circuit, budget, seed, progress)
    if not found.lower and found._block.undefined():
        raise SeprankError(
            f"the module's output is undefined for the {weights} weights: it divides by zero, "
            "or takes the root or logarithm of a number that is not positive"
        )
    return found


def _search(
    circuit: Circuit, budget: int | None, seed: int, progress: Progress | None
) -> ModuleCertificate:
    upper, modular = upper_bound(circuit), circuit.rational
    goal = budget or (_BUDGET_MODULO if modular else _BUDGET_IN_BALLS)
    goal = goal if upper is None else min(goal, upper)
    side, bits = min(_FIRST_SIDE, goal + _SPARE), None if modular else _FIRST_BITS
    block = Block(circuit, side, seed, 0, _prime(circuit, 0) if modular else None, bits)
    replace(block, side=goal + _SPARE if budget else side).check(MEMORY_LIMIT)

    lower, best, failures = -1, block, 0
    for draw in count(1):
        rank, block, limited = _sharpened(block, goal, progress)
        lower, best, failures = (rank, block, 0) if rank > lower else (lower, best, failures + 1)
        if lower >= goal:
            stopped = "upper" if goal == upper else "budget"
            break
        if failures == _PATIENCE:
            stopped = "limit" if limited else "stalled"
            break
        # A nearly full block grows fast. Another grows a little, as random rows may repeat others.
        full = 4 * rank >= 3 * side and side < goal
        side = min(4 * side, goal + _SPARE) if full else side + side // 2
        while side > block.side and not replace(block, side=side).fits(MEMORY_LIMIT):
            side = (side + block.side) // 2
        if side == block.side:
            stopped = "limit"
            break
        prime = _prime(circuit, draw) if modular else None
        block = replace(block, side=side, draw=draw, prime=prime, bits=best.bits)
    return ModuleCertificate(min(lower, goal), upper, stopped, best)


def _sharpened(block: Block, goal: int, progress: Progress | None) -> tuple[int, Block, bool]:
    """Double the precision while that raises the rank. Also say if a limit cut that short."""
    rank = block.rank(progress)
    while block.bits and rank < min(goal, *block.shape):
        if not (sharper := block.sharper(MEMORY_LIMIT)):
            return rank, block, True
        if (higher := sharper.rank(progress)) <= rank:
            break
        rank, block = higher, sharper
    return rank, block, False


def _prime(circuit: Circuit, draw: int) -> int:
    """Return another prime for each draw, none of which divides a constant's denominator."""
    denominators = {node.detail.denominator for node in circuit.nodes if node.op == "const"}
    usable = (prime for prime in field.primes() if all(each % prime for each in denominators))
    return next(islice(usable, draw, None))
