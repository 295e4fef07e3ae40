"""How does the proved separation rank of six kinds of layer grow with width and depth?

    python examples/ranks_of_cells.py --out docs/figures

Prints a Markdown table and draws cell-ranks.png. docs/findings/rank-and-context.md defines each
layer, and docs/mathematics/proofs.md proves the upper bounds.
"""

import argparse
import math
from functools import partial
from pathlib import Path

from torch import Tensor, nn

import seprank
from rnnscope import models
from rnnscope.report.figures import new_figure, save_figure

MODES = 2

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--out", type=Path, default=Path("out"))
parser.add_argument("--quick", action="store_true", help="one unit, on sentences of two words")
options = parser.parse_args()
widths, depths, dim, length = ((1,), (1,), 4, 2) if options.quick else ((1, 2, 3), (1, 2, 3), 6, 4)
full = dim ** (length // 2)


class LinearAttention(nn.Module):
    """One causal head a layer, with no feature map or normaliser: S ← S + k vᵀ, then Sᵀq."""

    def __init__(self, size: int, width: int, depth: int, batch_first: bool) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(size, 3 * width) for _ in range(depth))

    def forward(self, words: Tensor) -> tuple[Tensor, None]:
        for layer in self.layers:
            queries, keys, values = layer(words).chunk(3, dim=-1)
            words = (queries @ keys.mT).tril() @ values
        return words, None


class Network(nn.Module):
    """Word vectors, a stack of layers, and an affine read-out after the last word."""

    def __init__(self, cell: str, width: int, depth: int) -> None:
        super().__init__()
        stack = {
            "Linear attention": LinearAttention,
            "Selective SSM": partial(models.SelectiveSSM, modes=MODES),
            "DeltaNet": partial(models.DeltaNet, head_size=width),
            "minGRU": models.MinGRU,
            "GRU": nn.GRU,
            "LSTM": nn.LSTM,
        }[cell]
        self.words, self.readout = nn.Embedding(dim, width), nn.Linear(width, 1)
        self.stack = stack(width, width, depth, batch_first=True)

    def forward(self, ids: Tensor) -> Tensor:
        return self.readout(self.stack(self.words(ids))[0][:, -1]).squeeze(1)


def monomials(sizes: list[int], weights: list[int], degree: int) -> int:
    """Count those up to a degree, where ``sizes[i]`` variables have the degree ``weights[i]``."""
    if not sizes:
        return 1
    return sum(
        math.comb(sizes[0] + used - 1, used)
        * monomials(sizes[1:], weights[1:], degree - used * weights[0])
        for used in range(degree // weights[0] + 1)
    )


def state_bound(cell: str, width: int, depth: int) -> float:
    """Return the upper bound that the state's size gives, or infinity if none is proved."""
    if cell == "Linear attention":
        weights = [1] + [2 * 3**layer for layer in range(depth - 1)]
        return monomials([width**2] * (depth - 1) + [width], weights, 3 ** (depth - 1))
    if depth > 1 or cell in ("GRU", "LSTM"):
        return math.inf
    return (MODES * width if cell == "Selective SSM" else width) + 1


def bounds(cell: str, width: int, depth: int) -> tuple[int, int]:
    """Return the certified lower bound, and the better of its upper bound and the state's."""
    with models.seeded(0):
        network = Network(cell, width, depth)
    proof = seprank.certify_module(network, length=length, dim=dim)
    upper = int(min(state_bound(cell, width, depth), proof.upper or full))
    assert proof.lower <= upper, f"the two proofs disagree on {cell}: {proof}"
    return proof.lower, upper


cells = ("Linear attention", "Selective SSM", "DeltaNet", "minGRU", "GRU", "LSTM")
figure = new_figure(9, 5.4)
panels = figure.subplots(2, 3, sharex=True, sharey=True)
print("| Layer | Depth |", " | ".join(f"Width {width}" for width in widths), "|")
print("|---" * (2 + len(widths)) + "|")
for cell, axes in zip(cells, panels.flat, strict=True):
    for depth in depths:
        pairs = [bounds(cell, width, depth) for width in widths]
        lower, upper = zip(*pairs, strict=True)
        entries = (f"**{low}**" if low == high else f"{low} to {high}" for low, high in pairs)
        print(f"| {cell} | {depth} |", " | ".join(entries), "|", flush=True)

        places, colour = [width + 0.08 * (depth - 2) for width in widths], f"C{depth - 1}"
        axes.plot(places, lower, "os^"[depth - 1] + "-", color=colour, label=f"depth {depth}")
        axes.vlines(places, lower, upper, color=colour, alpha=0.25, linewidth=5)
    axes.axhline(full, color="0.4", linestyle=":", zorder=0, label=f"full rank, {full}")
    axes.set(title=cell, xlabel="width", xticks=widths, ylabel="proved rank", ylim=(0, 1.1 * full))
    axes.label_outer()
axes.plot([], [], color="0.8", linewidth=5, label="gap to the upper bound")
axes.legend(loc="lower right", fontsize="small")
save_figure(figure, options.out / "cell-ranks.png")
print(f"\nDrew {options.out / 'cell-ranks.png'}")
