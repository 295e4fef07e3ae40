"""Run discover_automaton on planted machines, and on trained and untrained networks.

Each time is CPU time on one thread. The ratio is to the time spent inside the model, which no
learner asking the same queries could beat. Memory is the peak that tracemalloc sees in a second
run. "large" trains GRUs on A5 and S5, which takes minutes. Folders of stored trackers may follow
the word "trained".

    python benchmarks/discover_automaton.py [planted] [untrained] [large] [trained [FOLDER ...]]

One run with seed 0, on a shared machine, gave these results::

    model                                            found  states  sequences    time  ratio  memory
    Random permutations of 60 states, one bit shown    S60      60     24,457   0.2 s    2.8   1 MiB
    The same with 600 states                          S600     600     54,826   0.3 s    3.3   4 MiB
    Sum modulo 60, one bit shown                       C60      60     17,819   0.3 s    5.7
    The task S5 itself, 120 words                       S5     120     80,495   0.8 s    5.7
    Majority                                          none             82,857   1.7 s    4.1
    GRU trained on parity                               C2       2     13,915   3.2 s    1.1
    GRU trained on S3                                   S3       6     26,069   0.7 s    1.1
    GRU trained on one bit of S3                        S3       3     51,063   1.4 s    1.1
    GRU of width 128 trained on A5                      A5      60    366,027  12.6 s    1.1
    The same on S5, 120 words                           S5     120    827,694  26.5 s    1.1
    The same on S5, 2 words                             S5     120     48,723   7.6 s    1.1

The last three need "large". Those networks make errors, so their machines are found by voting.
Training them took 116, 104 and 110 s on one thread of a busy 2-core AMD EPYC. The untrained
networks that have no machine take 4 to 11 s.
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
