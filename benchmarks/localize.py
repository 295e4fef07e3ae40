"""Time ``localize`` on large groups, or see what it says of trained and untrained networks.

    python benchmarks/localize.py [size] [large] [trained]

``size`` plants each group in a cell of width 128, ``large`` trains a GRU on S5, and ``trained``
trains three cells on S3. docs/reference/performance.md has the figures.
"""

import sys
import time
import tracemalloc
from itertools import product
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn

import liegroup
from liegroup.discovery.automaton.machine import Machine
from rnnscope import models

WIDTH = 128
CELLS = "gru", "lstm", "deltanet-2-negative"


def report_of(moves: np.ndarray, name: str) -> liegroup.AutomatonReport:
    """Return the true report, so that the time to discover it is left out."""
    machine, words = Machine(moves, np.arange(len(moves))), tuple(range(moves.shape[1]))
    return liegroup.AutomatonReport("group", "", words, 0, machine, name=name)


def times_cyclic(table: np.ndarray, order: int) -> np.ndarray:
    cyclic = np.add.outer(np.arange(order), np.arange(order)) % order
    return (table[:, None, :, None] * order + cyclic[:, None]).reshape(len(table) * order, -1)


class Cell(nn.Module):
    """Looks up the next state, but does a GRU's arithmetic first, so that it takes as long."""

    def __init__(self, moves: np.ndarray) -> None:
        super().__init__()
        self.moves, self.gru = torch.tensor(moves), nn.GRUCell(WIDTH, WIDTH)
        self.register_buffer("codes", nn.functional.normalize(torch.randn(len(moves), WIDTH)))

    def forward(self, words: Tensor, state: Tensor) -> Tensor:
        self.gru(state, state)
        return self.codes[self.moves[(state @ self.codes.T).argmax(1), words]]


class Planted(nn.Module):
    def __init__(self, moves: np.ndarray) -> None:
        super().__init__()
        self.cell, self.out = Cell(moves), nn.Linear(WIDTH, len(moves), bias=False)
        self.out.weight.data = self.cell.codes.clone()

    def forward(self, ids: Tensor) -> Tensor:
        state = self.cell.codes[:1].expand(len(ids), -1)
        return self.out(torch.stack([state := self.cell(words, state) for words in ids.T], 1))


def timed(
    label: str, model: nn.Module, report: liegroup.AutomatonReport, sites: str | None = None
) -> None:
    inside, forward = [], type(model).forward

    def clocked(module: nn.Module, ids: Tensor) -> Tensor:
        began = time.process_time()
        outputs = forward(module, ids)
        inside.append(time.process_time() - began)
        return outputs

    with patch.object(type(model), "forward", clocked):  # So the untrained copy counts too.
        began = time.process_time()
        found = liegroup.localize(model, report, sites=sites)
        seconds = time.process_time() - began
    tracemalloc.start()
    liegroup.localize(model, report, sites=sites)
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    print(
        f"{label}: {len(found.sites)} sites, {seconds:.1f} s, "
        f"overhead {seconds / sum(inside):.1f}, {peak:.0f} MiB; "
        f"{found.best.name} {found.best.role}, {found.best.swap_later:.2f}",
        flush=True,
    )


def trained(cell: str, seed: int) -> None:
    model = models.train_tracker("S3", cell, seed=seed)
    found = liegroup.localize(model, report_of(np.asarray(model.task.transitions), "S3"), seed=seed)
    print(
        f"{cell}, seed {seed}: accuracy {found.accuracy:.2f}; {found.best.name} {found.best.role}; "
        f"later swap {found.best.swap_later:.2f}, random shift {found.best.swap_control:.2f}, "
        f"untrained {found.best.untrained['swap_later']:.2f}",
        flush=True,
    )


def main(*parts: str) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    table = np.asarray(models.tracking_task("S5").transitions)
    if "size" in parts:
        for name, moves in {
            "S5": table,
            "S5 x C10": times_cyclic(table, 10),
            "C1200": times_cyclic(np.zeros((1, 1), int), 1200),
        }.items():
            timed(f"planted {name}", Planted(moves), report_of(moves, name), sites="cell")
    if "large" in parts:
        model = models.train_tracker("S5")
        timed("GRU trained on S5", model, report_of(table, "S5"))
    for cell, seed in product(CELLS, range(3)) if "trained" in parts else ():
        trained(cell, seed)


if __name__ == "__main__":
    main(*sys.argv[1:] or ("size", "trained"))
