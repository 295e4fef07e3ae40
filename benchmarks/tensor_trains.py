"""Time a tensor train's spectra at every cut against dense SVD and against quimb.

    python benchmarks/tensor_trains.py [--rounds 3]

quimb comes with the extra ``bench``.

docs/reference/performance.md has the method and the results.
"""

import argparse
import math
import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np
from tensorly.tt_tensor import TTTensor

import seprank

DENSE = [(12, 8, 3), (10, 16, 4)]
LONG = [(1000, 4, 3), (200, 16, 10), (100, 64, 50), (1000, 64, 50)]


def random_train(length: int, width: int, dim: int) -> TTTensor:
    random, bonds = np.random.default_rng(0), [1, *[width] * (length - 1), 1]
    shapes = [(bonds[t], dim, bonds[t + 1]) for t in range(length)]
    return TTTensor([random.normal(0, (dim * shape[0]) ** -0.5, shape) for shape in shapes])


def ours(train: TTTensor) -> list[np.ndarray]:
    return [found.singular_values for found in seprank.cut_spectra(train)]


def dense(train: TTTensor) -> list[np.ndarray]:
    tensor = train.to_tensor()
    heights = [math.prod(tensor.shape[:cut]) for cut in range(1, tensor.ndim)]
    return [np.linalg.svdvals(tensor.reshape(height, -1)) for height in heights]


def quimb(train: TTTensor) -> list[np.ndarray]:
    from quimb.tensor import MatrixProductState

    cores = [train[0][0], *train.factors[1:-1], train[-1][:, :, 0]]
    state, centre = MatrixProductState(cores, shape="lpr"), {"cur_orthog": None}
    return [np.sqrt(state.schmidt_values(cut, info=centre)) for cut in range(1, len(cores))]


def compare(size: tuple[int, int, int], baseline: Callable[[TTTensor], Any], rounds: int) -> None:
    train, seconds, values = random_train(*size), {ours: [], baseline: []}, {}
    for _ in range(rounds):
        for side in seconds:
            start = time.perf_counter()
            values[side] = side(train)
            seconds[side].append(time.perf_counter() - start)
    difference = max(
        np.abs(mine[: len(theirs)] - theirs[: len(mine)]).max() / theirs[0]
        for mine, theirs in zip(values[ours], values[baseline], strict=True)
    )
    mine, theirs = min(seconds[ours]), min(seconds[baseline])
    print(
        "length {:4}, width {:2}, dim {:2}:".format(*size),
        f"{mine:7.3f} s, {baseline.__name__} {theirs:7.3f} s: {theirs / mine:6.1f}x;",
        f"values differ by {difference:.0e}",
    )


def memory(size: tuple[int, int, int]) -> None:
    train = random_train(*size)
    tracemalloc.start()
    ours(train)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    cores = sum(core.nbytes for core in train.factors)
    print(f"peak memory at {size}: {peak / 2**20:.0f} MiB beside {cores / 2**20:.0f} MiB of cores")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    for size in DENSE:
        compare(size, dense, rounds)
    for size in LONG:
        compare(size, quimb, rounds)
    memory(LONG[-1])
