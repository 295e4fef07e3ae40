"""Finding a block whose rank proves as much as can be proved."""

from dataclasses import replace
from typing import Any

from .._checks import whole_number
from ..errors import SeprankError
from ..exact.size import MAX_SIZE, Inputs, Size
from ..exact.terms import upper_terms
from ..rac import RAC
from . import field
from .block import Block
from .certificate import MAX_SEED, Certificate
from .elimination import MEMORY_LIMIT, Progress, check_memory, check_network, eliminate
from .updates import find_device

_GROWTH = 1.5
_PATIENCE = 2  # Larger blocks that may fail to raise the rank before the search stops.
# Given weights can be sparse, so that small blocks miss their few nonzero entries.
_LEAST_SIDE_FOR_WEIGHTS = 1024


def certify(
    *,
    width: int | None = None,
    depth: int | None = None,
    length: int,
    dim: int | None = None,
    cut: int | None = None,
    inputs: Inputs = "vocabulary",
    seed: int = 0,
    weights: RAC | None = None,
    budget: int | None = None,
    memory_limit: int = MEMORY_LIMIT,
    progress: Progress | None = None,
    device: Any = None,
) -> Certificate:
    """Prove the separation rank of a recurrent arithmetic circuit, or a lower bound on it.

    >>> certify(width=3, depth=4, length=4, dim=4).rank
    12
    >>> certify(width=8, depth=3, length=4, dim=8, inputs="continuous", budget=100)
    Certificate(lower=100, upper=960)

    A block of the matricization is evaluated modulo a prime, never the whole tensor. Its rank there
    cannot exceed the rank over the rationals, so it is a proof, and bad luck can only weaken it.
    Where it meets ``upper_bound``, the rank is known exactly.

    Parameters
    ----------
    width, depth, length, dim, cut, inputs
        As for ``upper_bound``.
    seed
        Chooses the words, and the weights unless they are given.
    weights
        A network whose own rank is wanted, in place of ``width``, ``depth`` and ``dim``. Floats
        count as the exact fractions that they are, so this concerns the rank in exact arithmetic.
    budget
        The highest rank to try for. Memory grows as its square, and time as its cube.
    memory_limit
        Bytes, 4 GiB by default. Work that needs more raises ``TooLargeError`` before it starts.
    progress
        Called as ``progress(stage, done, total)``.
    device
        Where to eliminate: ``"cpu"`` (the default), ``"cuda"``, ``"cuda:N"``, ``"auto"`` for a GPU
        if there is one, or a ``torch.device``. The certificate is the same on each.

    Notes
    -----
    A block that falls short of the upper bound is redrawn 1.5 times larger. The search ends when
    two such blocks in a row bring no gain, or at the memory limit. With given weights, blocks first
    grow to at least 1,024 rows and columns, or to the whole matricization. In a larger
    matricization that is mostly zeros, they can miss the rest.

    Memory is estimated before the work starts. An entry of the block takes 4 bytes, so 4 GiB is
    enough for a rank of about 28,000. Each further thread takes about 30 MB beyond the estimate.
    With a GPU the block is still evaluated on the CPU, and must fit both memories.

    The other limits are 100,000 for length × depth, 4,000,000 given weights, and 100,000 digits in
    the upper bound. Time has no limit. Elimination grows as the cube of the rank. Evaluation grows
    as its square, times the length and the depth.

    A large block is shared among as many threads as BLAS is set to use, for example by
    ``OMP_NUM_THREADS``. BLAS itself is held to one thread until the block is done.
    """
    size = _size(weights, width, depth, length, dim, cut)
    seed = whole_number("seed", seed, least=0, most=MAX_SEED)
    memory_limit = whole_number("memory_limit", memory_limit)
    device = find_device(device)
    check_network(size, weights)
    upper = upper_terms(size, inputs).exact("upper_bound")
    goal = min(upper, MAX_SIZE if budget is None else whole_number("budget", budget, most=MAX_SIZE))

    least = Block(size, inputs, weights, _prime(weights), seed, 1, 1)
    check_memory(least, memory_limit, "the network itself takes that much, so allow more memory")
    block = _resized(least, goal)
    check_memory(block, memory_limit, "give a budget below that rank, or allow more memory")

    # Random rows or stems can repeat what others do, so a block that falls short is grown.
    best, side, failures = None, goal, 0
    while True:
        rank, entries_sha256 = eliminate(block, progress, device)
        if best is None or rank > best.lower:
            best, failures = Certificate(min(rank, goal), upper, block, entries_sha256), 0
        elif weights is None or side >= _LEAST_SIDE_FOR_WEIGHTS:
            failures += 1
        side = int(_GROWTH * side) + size.seen
        larger = _resized(block, side)
        whole = weights is not None and larger == block
        if rank >= goal or whole or failures == _PATIENCE or larger.memory() > memory_limit:
            return best
        block = larger


def _resized(block: Block, side: int) -> Block:
    """Give the block about ``side`` rows and columns, or as many as there are."""
    stems = -(-side // block.size.seen)
    block = replace(block, rows=side, stems=stems)
    return replace(
        block,
        rows=block.choices(block.prefix_places, side),
        stems=block.choices(block.stem_places, stems),
    )


def _size(
    weights: RAC | None, width: object, depth: object, length: object, dim: object, cut: object
) -> Size:
    if weights is None:
        return Size.checked(width, depth, length, dim, cut)
    if not isinstance(weights, RAC):
        raise SeprankError(f"weights must be a seprank.RAC; got {type(weights).__name__}")
    for name, given in (("width", width), ("depth", depth), ("dim", dim)):
        if given is not None and given != getattr(weights, name):
            raise SeprankError(f"{name} must match the weights, {weights}; got {given!r}")
    return Size.checked(weights.width, weights.depth, length, weights.dim, cut)


def _prime(weights: RAC | None) -> int:
    """Return the largest usable prime that divides no weight's denominator."""
    arrays = (
        (*weights.recurrent, *weights.input, *weights.initial, weights.output) if weights else ()
    )
    exact = (number for array in arrays if array.dtype == object for number in array.flat)
    denominators = {number.as_integer_ratio()[1] for number in exact}
    return next(prime for prime in field.primes() if all(each % prime for each in denominators))
