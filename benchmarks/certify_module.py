"""Time ``seprank.certify_module`` on one thread, and show what a float64 SVD would say.

    python benchmarks/certify_module.py

docs/reference/performance.md has the method and the results.
"""

import itertools
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

import seprank


class OneUnit(nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.embed, self.lstm = nn.Embedding(dim, 1), nn.LSTM(1, 1, batch_first=True)

    def forward(self, ids: Tensor) -> Tensor:
        return self.lstm(self.embed(ids))[0][:, -1, 0]


class Quadratic(nn.Module):
    """A step is h ← (A h + a) ⊙ (B h + b) ⊙ x, where x is the word's vector."""

    def __init__(self, dim: int, width: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(dim, width)
        self.first, self.second = nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, ids: Tensor) -> Tensor:
        state, *words = self.embed(ids).unbind(1)
        for word in words:
            state = self.first(state) * self.second(state) * word
        return state.sum(-1)


def report(name: str, module: nn.Module, **size: Any) -> None:
    start = time.process_time()
    certificate = seprank.certify_module(module, **size)
    proved = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        certificate.save(path := Path(folder, "certificate.json"))
        seprank.recheck(path)
    rechecked = time.process_time()
    ids = torch.tensor(list(itertools.product(range(size["dim"]), repeat=size["length"])))
    with torch.no_grad():
        matrix = module.double()(ids).view(size["dim"] ** (size["length"] // 2), -1)
    rounded = torch.linalg.matrix_rank(matrix).item()
    print(
        f"{name}: {certificate}\n  proof {proved - start:.1f} s, "
        f"recheck {rechecked - proved:.1f} s; "
        f"float64 SVD says {rounded} in {time.process_time() - rechecked:.1f} s"
    )


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    with threadpool_limits(1):
        report("LSTM of width 1 (loads torch.export too)", OneUnit(4), length=6, dim=4)
        report("Quadratic network of width 8", Quadratic(6, 8), length=8, dim=6, budget=1000)


if __name__ == "__main__":
    main()
