"""Run discover_automaton on planted machines, and on trained and untrained networks.

    python benchmarks/discover_automaton.py [planted] [untrained] [large] [trained [FOLDER ...]]

"large" trains GRUs on A5 and S5, which takes minutes. Folders of stored trackers may follow the
word "trained".

docs/reference/performance.md has the method and the results.
"""

import sys
import time
import tracemalloc
from collections.abc import Callable

import numpy as np
import torch

import liegroup
from rnnscope import models

Model = Callable[[torch.Tensor], torch.Tensor]


def random_group(states: int) -> Model:
    """Return a machine of four random permutations that shows one bit of its state."""
    rng = np.random.default_rng(0)
    maps = torch.tensor(np.array([rng.permutation(states) for _ in range(4)]))
    outputs = torch.eye(2)[rng.integers(2, size=states)]

    def model(ids: torch.Tensor) -> torch.Tensor:
        state = torch.zeros(len(ids), dtype=torch.long)
        return outputs[torch.stack([state := maps[words, state] for words in ids.T], 1)]

    return model


def run(label: str, model: Model, words: int, *, memory: bool = False) -> None:
    inside = 0.0

    def timed(ids: torch.Tensor) -> torch.Tensor:
        nonlocal inside
        began = time.process_time()
        outputs = model(ids)
        inside += time.process_time() - began
        return outputs

    began = time.process_time()
    report = liegroup.discover_automaton(timed, words)
    seconds = time.process_time() - began
    algebra = report.name or ("aperiodic" if report.aperiodic else "")
    line = f"{label:29}{report.kind:7}{algebra:10}{report.states or 0:5} states"
    line += f"{report.queries:11,} queries{seconds:6.1f} s{seconds / inside:6.1f}×"
    if memory:
        tracemalloc.start()
        liegroup.discover_automaton(model, words)
        line += f"{tracemalloc.get_traced_memory()[1] / 2**20:6.0f} MiB"
        tracemalloc.stop()
    print(line, flush=True)


def main(*parts: str) -> None:
    torch.set_num_threads(1)
    if "planted" in parts:
        for states in (60, 600):
            run(f"{states} states, one bit", random_group(states), 4, memory=True)
        run("sum mod 60, one bit", lambda ids: torch.eye(2)[ids.cumsum(1) % 60 // 30], 2)
        run("S5, 120 words", models.tracking_task("S5"), 120)
        run("majority", lambda ids: torch.eye(2)[((2 * ids - 1).cumsum(1) > 0).long()], 2)
    if "untrained" in parts:
        for seed in range(20):
            torch.manual_seed(seed)
            task = ("parity", "S3", "flip-flop", "sum-5")[seed % 4]
            cell = ("gru", "lstm", "mingru", "gru", "lstm")[seed % 5]
            network = models.Tracker(task, cell).eval()
            run(f"untrained {cell}, {task}", network, network.task.words)
    if "large" in parts:
        for network in map(models.train_tracker, ("A5", "S5", "S5-generators")):
            run(f"trained {network.task.name}", network, network.task.words)
    if "trained" in parts:
        folders = parts[parts.index("trained") + 1 :]
        stored = [models.Checkpoint.load(folder).model.eval() for folder in folders]
        for network in stored or map(models.train_tracker, ("parity", "S3", "S3-bit", "flip-flop")):
            run(f"trained {network.task.name}", network, network.task.words)


if __name__ == "__main__":
    main(*sys.argv[1:] or ("planted", "untrained", "trained"))
