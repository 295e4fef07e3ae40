"""Time liegroup.so.log against scipy's logm, on 10,000 rotations in float64.

scipy's time is that of the first 1,000, times ten, unless --all is given. Times are CPU time on one
thread, and the error is the largest entry of exp(log Q) − Q, with scipy's expm on the real part.

    python benchmarks/rotations.py

These are medians of five calls, on a 2-core AMD EPYC that other work was sharing::

    rotations              so.log  logm  ratio  error of so.log  error of logm
    Uniform, N = 8         0.16 s  30 s   187×            6e-14          5e-15
    Uniform, N = 3         0.04 s  32 s   841×            3e-14          4e-15
    Uniform, N = 16        0.62 s  45 s    73×            9e-14          4e-15
    All half turns, N = 8   1.2 s  33 s    28×            6e-15              3

At a half turn logm's answer can be complex, which explains the last error.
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
