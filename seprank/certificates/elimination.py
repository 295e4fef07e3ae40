"""Taking the rank of a block, within stated limits."""

import hashlib
from collections.abc import Callable, Iterator

import numpy as np

from ..errors import TooLargeError
from ..exact.size import Size
from ..rac import RAC
from . import field
from .block import Block, Evaluation

Progress = Callable[[str, int, int], None]

MEMORY_LIMIT = 4 * 2**30
MAX_STEPS = 100_000
MAX_WEIGHTS = 4_000_000


def check_network(size: Size, weights: RAC | None) -> None:
    """Refuse a network that takes too long to run once, or whose weights are too many to save."""
    if size.length * size.depth > MAX_STEPS:
        raise TooLargeError(
            f"a certificate is limited to length × depth ≤ {MAX_STEPS:,}; "
            f"got {size.length:,} × {size.depth:,}"
        )
    if weights is not None and size.parameters > MAX_WEIGHTS:
        raise TooLargeError(
            f"a certificate holds at most {MAX_WEIGHTS:,} given weights; got {size.parameters:,}"
        )


def check_memory(block: Block, limit: int, remedy: str) -> None:
    """Refuse a block that needs more than ``limit`` bytes."""
    if (needed := block.memory()) > limit:
        amount = "over a million" if needed > 10**6 * 2**30 else f"about {needed / 2**30:,.2f}"
        raise TooLargeError(
            f"the proof needs {amount} GiB, and the memory limit is "
            f"{limit / 2**30:,.2f} GiB; {remedy}"
        )


def eliminate(block: Block, progress: Progress | None = None) -> tuple[int, str]:
    """Return the block's rank modulo its prime, and the SHA-256 of its entries."""
    evaluation, digest = Evaluation(block), hashlib.sha256()
    rows, columns = evaluation.shape
    report = progress or (lambda stage, done, total: None)

    def strips() -> Iterator[np.ndarray]:
        done = 0
        for strip in evaluation.strips():
            digest.update(strip.tobytes())
            done += len(strip)
            report(f"evaluating a {rows:,} × {columns:,} block", done, rows)
            yield strip

    matrix = field.load(strips(), evaluation.shape, block.prime)
    report(f"eliminating a {rows:,} × {columns:,} block", 0, 1)
    return matrix.rank(), digest.hexdigest()
