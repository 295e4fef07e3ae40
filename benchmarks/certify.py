"""Time ``seprank.certify`` against FLINT, a float64 product, sympy and float64 SVD.

    python benchmarks/certify.py [flint] [product] [threads] [others] [large]

With no part named, all run but ``large``, which proves rank 25,000 and takes several minutes.
``threads`` reads the wall clock, so it needs two idle cores; the others count CPU time on one
thread. ``flint`` also times FFLAS-FFPACK if pkg-config finds it.

docs/reference/performance.md has the method and the results.
"""

import argparse
import multiprocessing
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flint
import numpy as np
from threadpoolctl import threadpool_limits

import seprank
from seprank.certificates.echelon import rank_modulo

PRIME = 8_388_593  # The prime that certify uses, so FLINT does the same arithmetic on both sides.
FFLAS_PROGRAM = """
#include <ctime>
#include <iostream>
#include <random>
#include <givaro/modular-balanced.h>
#include <fflas-ffpack/ffpack/ffpack.h>
int main(int, char** words) {
    size_t side = atol(words[1]);
    Givaro::ModularBalanced<double> field(atol(words[2]));
    std::vector<double> entries(side * side);
    std::mt19937_64 draw;
    for (double& entry : entries) field.init(entry, int64_t(draw() >> 1));
    clock_t start = clock();
    size_t rank = FFPACK::Rank(field, side, side, entries.data(), side);
    std::cout << rank << " " << double(clock() - start) / CLOCKS_PER_SEC;
}
"""


def size(width: int, depth: int) -> dict[str, Any]:
    return {"width": width, "dim": width, "depth": depth, "length": 4, "inputs": "continuous"}


def timed(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    start = time.process_time()
    return work(*arguments, **options), time.process_time() - start


def flint_from_list(entries: np.ndarray) -> int:
    return flint.nmod_mat(*entries.shape, entries.ravel().tolist(), PRIME).rank()


def flint_by_entry(entries: np.ndarray) -> int:
    matrix = flint.nmod_mat(*entries.shape, PRIME)
    for index, row in enumerate(entries):
        for column, entry in enumerate(row.tolist()):
            matrix[index, column] = entry
    return matrix.rank()


def fflas_seconds(side: int) -> float | None:
    """Compile FFLAS-FFPACK's rank for this processor and time it, if it is installed."""
    query = ["pkg-config", "--cflags", "--libs", "fflas-ffpack"]
    if not shutil.which("pkg-config") or not shutil.which("g++"):
        return None
    if (flags := subprocess.run(query, capture_output=True, text=True, check=False)).returncode:
        return None
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(folder, "rank.cpp"), Path(folder, "rank")
        source.write_text(FFLAS_PROGRAM)
        build = ["g++", "-O2", "-march=native", "-w", str(source), "-o", str(program)]
        subprocess.run([*build, *flags.stdout.split()], check=True)
        one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        answer = subprocess.check_output([str(program), str(side), str(PRIME)], env=one_thread)
    rank, seconds = answer.split()
    assert int(rank) == side
    return float(seconds)


def against_flint() -> None:
    certificate, ours = timed(seprank.certify, **size(12, 3))
    entries = np.random.default_rng(0).integers(0, PRIME, (certificate.lower,) * 2)
    theirs = min(timed(load, entries)[1] for load in (flint_from_list, flint_by_entry))
    print(
        f"rank {certificate.rank}: certify {ours:.2f} s, FLINT's load and rank {theirs:.2f} s; "
        f"ratio {ours / theirs:.2f} (target at most 0.33)"
    )
    alone, fflas = timed(rank_modulo, entries, PRIME)[1], fflas_seconds(len(entries))
    print(
        f"  a random matrix of that size: rank_modulo {alone:.2f} s, FFLAS-FFPACK "
        + ("is not installed" if fflas is None else f"{fflas:.2f} s")
    )


def against_product() -> None:
    factor, result = np.random.default_rng(0).random((2, 3000, 3000))
    speeds = [2 * 3000**3 / timed(np.matmul, factor, factor.copy(), out=result)[1] for _ in "12"]
    certificate, ours = timed(seprank.certify, **size(14, 3))
    ideal = 2 * certificate.lower**3 / 3 / max(speeds)
    print(
        f"rank {certificate.rank}: certify {ours:.1f} s, 2n³/3 operations at a product's "
        f"{max(speeds) / 1e9:.1f} GFLOPS {ideal:.1f} s; ratio {ours / ideal:.2f} (target at most 2)"
    )


def two_threads() -> None:
    seconds = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            start = time.perf_counter()
            certificate = seprank.certify(**size(14, 3))
            seconds.append(time.perf_counter() - start)
    print(
        f"rank {certificate.rank}: {seconds[0]:.1f} s on one thread, {seconds[1]:.1f} s on two; "
        f"{seconds[0] / seconds[1]:.2f} times as fast (target at least 1.6)"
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
    shown: dict[str, int] = {}

    def progress(stage: str, done: int, total: int) -> None:
        if shown.get(stage) != (tenth := 10 * done // total):
            shown[stage] = tenth
            print(f"  {stage}: {10 * tenth}% at {time.process_time():.0f} s", flush=True)

    certificate, seconds = timed(seprank.certify, **size(20, 3), budget=25_000, progress=progress)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**30
    print(f"{certificate}: {seconds:.0f} s, peak {peak:.2f} GiB (target at most 4)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["flint", "product", "threads", "others"])
    parser.add_argument("--patience", type=float, default=15, help="seconds allowed to sympy")
    options = parser.parse_args()
    shapes = (3, 2), (3, 4), (5, 3), (14, 2)
    parts: dict[str, Callable[[], object]] = {
        "large": large,  # First, so that the peak memory is its own.
        "flint": against_flint,
        "product": against_product,
        "threads": two_threads,
        "others": lambda: [against_others(*shape, options.patience) for shape in shapes],
    }
    if unknown := set(options.parts) - set(parts):
        parser.error(f"the parts are {', '.join(parts)}; got {', '.join(unknown)}")
    seprank.certify(**size(2, 2))  # Imports are not part of any time.
    with threadpool_limits(1):
        for name, part in parts.items():
            if name in options.parts:
                part()
