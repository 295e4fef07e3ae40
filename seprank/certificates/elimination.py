"""Taking the rank of a block, within stated limits."""

import hashlib
from typing import Any

import numpy as np

from ..errors import TooLargeError
from ..exact.size import Size
from ..rac import RAC
from . import field
from .block import Block, Evaluation
from .echelon import Progress as Progress
from .echelon import rank_of_residues
from .threads import shared_map
from .updates import check_room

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


def eliminate(
    block: Block, progress: Progress | None = None, device: Any = None
) -> tuple[int, str]:
    """Return the block's rank modulo its prime, and the SHA-256 of its entries."""
    evaluation, digest = Evaluation(block), hashlib.sha256()
    rows, columns = evaluation.shape
    check_room(device, evaluation.shape)
    residues = np.empty(evaluation.shape, np.float32)
    # Once glibc has freed an array this large, it stops handing each strip's temporaries back to
    # the system and faulting them in again, which takes a third of the evaluation's time.
    np.empty(2**24, np.uint8)

    def fill(strip: slice) -> slice:
        residues[strip] = evaluation.entries(strip)
        return strip

    with shared_map(residues.size) as run:
        for strip in run(fill, evaluation.strips()):
            digest.update(field.canonical(residues[strip], block.prime).tobytes())
            if progress:
                progress(f"evaluating a {rows:,} × {columns:,} block", strip.stop, rows)
        return rank_of_residues(residues, block.prime, run, device, progress), digest.hexdigest()
