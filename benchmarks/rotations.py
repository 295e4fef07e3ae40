"""Time liegroup.so.log against scipy's logm, on 10,000 rotations in float64.

    python benchmarks/rotations.py [--all]

scipy is timed on the first 1,000 rotations, unless --all is given.

docs/reference/performance.md has the method and the results.
"""

import math
import sys
import time
import warnings

import numpy as np
import scipy.linalg
import torch

from liegroup import so

COUNT = 10_000


def compare(name: str, rotations: torch.Tensor, share: int) -> None:
    times = []
    for _ in range(5):
        began = time.process_time()
        ours = so.log(rotations).numpy()
        times.append(time.process_time() - began)
    matrices = rotations.numpy()
    began = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        theirs = np.stack([scipy.linalg.logm(matrix) for matrix in matrices[: COUNT // share]])
    baseline, median = (time.process_time() - began) * share, float(np.median(times))
    errors = [
        np.abs(scipy.linalg.expm(logs.real) - matrices[: len(logs)]).max()
        for logs in (ours, theirs)
    ]
    print(
        f"{name:24}{median:8.3f} s{baseline:8.1f} s{baseline / median:7.0f}×"
        f"{errors[0]:12.0e}{errors[1]:13.0e}",
        flush=True,
    )


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    share = 1 if "--all" in sys.argv else 10
    print(
        f"{'rotations':24}{'so.log':>10}{'logm':>10}{'ratio':>8}{'our error':>12}{'its error':>13}"
    )
    for size in (8, 3, 16):
        compare(f"uniform, N = {size}", so.haar(size, COUNT, dtype=torch.float64), share)
    turns = torch.zeros(COUNT, 28, dtype=torch.float64)
    turns[:, 0], turns[:, -1] = math.pi, torch.rand(COUNT)
    halves = so.adjoint(so.haar(8, COUNT, dtype=torch.float64), so.to_skew(turns))
    compare("all half turns, N = 8", so.exp(halves), share)


if __name__ == "__main__":
    main()
