"""Time ``seprank.certify`` against FLINT alone, and show what sympy and float64 SVD would give.

``--large`` adds rank 7,840, with its peak memory, and takes a few minutes.

    python benchmarks/certify.py [--large] [--patience 20]
"""

import argparse
import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import flint
import numpy as np

import seprank

PRIME = 8_388_593  # The prime that certify uses, so FLINT does the same arithmetic on both sides.


def size(width: int, depth: int) -> dict[str, Any]:
    return {"width": width, "dim": width, "depth": depth, "length": 4, "inputs": "continuous"}


def timed(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(*arguments, **options), time.perf_counter() - start


def flint_from_list(entries: np.ndarray) -> int:
    return flint.nmod_mat(*entries.shape, entries.ravel().tolist(), PRIME).rank()


def flint_by_entry(entries: np.ndarray) -> int:
    matrix = flint.nmod_mat(*entries.shape, PRIME)
    for index, row in enumerate(entries):
        for column, entry in enumerate(row.tolist()):
            matrix[index, column] = entry
    return matrix.rank()


def against_flint(repeats: int) -> None:
    ours, theirs = [], []
    for seed in range(repeats):
        certificate, seconds = timed(seprank.certify, **size(14, 2), seed=seed)
        entries = np.random.default_rng(seed).integers(0, PRIME, (certificate.lower,) * 2)
        ours.append(seconds)
        theirs.append(min(timed(load, entries)[1] for load in (flint_from_list, flint_by_entry)))
    ratios = np.divide(ours, theirs)
    print(
        f"rank {certificate.rank}: certify {statistics.median(ours):.2f} s, FLINT's load and rank "
        f"{statistics.median(theirs):.2f} s; ratio {np.median(ratios):.2f} "
        f"({ratios.min():.2f} to {ratios.max():.2f} over {repeats} seeds; target at most 2)"
    )


def block(width: int, depth: int, side: int, draw: Callable[..., np.ndarray]) -> np.ndarray:
    """A block of the matricization for random weights and words, in the numbers that are drawn."""
    square = (depth, width, width)
    network = seprank.RAC(draw(square), draw(square), draw((depth, width)), draw(width))
    prefixes, suffixes = draw((2, side, 2, width))
    return np.array(
        [network(np.hstack([np.broadcast_to(one, suffixes.shape), suffixes])) for one in prefixes]
    )


def sympy_rank(rows: list[list[int]], answers: Any) -> None:
    import sympy

    matrix = sympy.Matrix(rows)
    answers.put(None)
    answers.put(timed(matrix.to_DM().rank))


def against_others(width: int, depth: int, patience: float) -> None:
    certificate, seconds = timed(seprank.certify, **size(width, depth))
    rank, random = certificate.rank, np.random.default_rng(0)
    side = certificate.upper + 10

    def line(method: str, found: int, seconds: float) -> None:
        print(
            f"  {method:<12} {found:>5}  {'right' if found == rank else 'WRONG'}  {seconds:.3f} s"
        )

    print(f"width and dim {width}, depth {depth} (the others' times leave out building the block)")
    line("certify", certificate.lower, seconds)
    floats = block(width, depth, side, random.standard_normal)
    line("float64 SVD", *timed(np.linalg.matrix_rank, floats))
    for axis in (0, 1) * 10:
        floats /= np.linalg.norm(floats, axis=axis, keepdims=True)
    line("scaled SVD", *timed(np.linalg.matrix_rank, floats))
    if side > 300:
        print("  sympy        not tried at this size")
        return

    integers = block(width, depth, side, lambda shape: random.integers(-99, 100, shape))
    answers: Any = multiprocessing.Queue()
    worker = multiprocessing.Process(target=sympy_rank, args=(integers.tolist(), answers))
    worker.start()
    answers.get()
    worker.join(patience)
    if worker.is_alive():
        worker.kill()
        print(f"  sympy        no answer in {patience:.0f} s")
    else:
        line("sympy", *answers.get())


def large() -> None:
    certificate, seconds = timed(seprank.certify, **size(14, 3))
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**30
    print(f"rank {certificate.rank}: {seconds:.0f} s, peak {peak:.2f} GiB (target at most 4)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--patience", type=float, default=20, help="seconds allowed to sympy")
    options = parser.parse_args()
    if options.large:
        large()
    against_flint(repeats=5)
    for shape in ((3, 2), (3, 4), (5, 3), (14, 2)):
        against_others(*shape, options.patience)
