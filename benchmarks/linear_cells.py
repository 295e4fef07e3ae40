"""Time the linear cells against their own plain loops, and count their operator calls.

    python benchmarks/linear_cells.py [--device cuda] [--lengths 16 64 512] [--batch 16] [--size 64]

docs/reference/performance.md has the method and the results.
"""

import argparse
import time
from functools import partial

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from rnnscope import models

CELLS = {
    "MinGRU": models.MinGRU,
    "SelectiveSSM": models.SelectiveSSM,
    "DeltaNet, head size 8": models.DeltaNet,
    "DeltaNet, head size 32": partial(models.DeltaNet, head_size=32),
    "The same, two reflections": partial(models.DeltaNet, head_size=32, reflections=2),
}


class Calls(TorchDispatchMode):
    """Counts the operators that compute something."""

    count = 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):  # noqa: ANN001, ANN204
        self.count += not op.is_view and "_unsafe_view" not in op.__name__
        return op(*args, **(kwargs or {}))


def step(layer: nn.Module, words: Tensor, parallel: bool | None) -> tuple[float, Tensor]:
    """Return the seconds of a forward and a backward pass, and the outputs."""
    clock = time.process_time if words.is_cpu else time.perf_counter
    layer.parallel, began = parallel, clock()
    outputs, state = layer(words)
    # Any numbers will do for the gradients that arrive, and a loss is no part of the layer.
    torch.autograd.grad([outputs, state], [words, *layer.parameters()], [words, state])
    if not words.is_cpu:
        torch.accelerator.synchronize()
    return clock() - began, outputs.detach()


def compare(name: str, layer: nn.Module, words: Tensor, rounds: int) -> None:
    with Calls() as plain:
        expected = step(layer, words, False)[1]
    with Calls() as chosen:
        found = step(layer, words, None)[1]
    pairs = [(step(layer, words, False)[0], step(layer, words, None)[0]) for _ in range(rounds)]
    loop, ours = map(min, zip(*pairs, strict=True))
    print(
        f"{name:27}{len(words):7}{1000 * loop:10.1f}{1000 * ours:10.1f}{loop / ours:7.2f}"
        f"{plain.count:12}{chosen.count:7}{(found - expected).norm() / expected.norm():12.0e}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--lengths", type=int, nargs="+", default=[16, 64, 512])
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--size", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=15)
    given = parser.parse_args()
    torch.manual_seed(0)
    print(f"{'':27} length   loop ms   ours ms  ratio  loop calls   ours  difference")
    for name, cell in CELLS.items():
        layer = cell(given.size, given.size, eigenvalues=(-1, 1), device=given.device)
        for length in given.lengths:
            words = torch.randn(length, given.batch, given.size, device=given.device)
            compare(name, layer, words.requires_grad_(), given.rounds)


if __name__ == "__main__":
    main()
