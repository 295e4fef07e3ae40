"""Run discover_automaton on planted machines, and on trained and untrained networks.

    python benchmarks/discover_automaton.py [planted] [untrained] [large] [trained [FOLDER ...]]
    python benchmarks/discover_automaton.py aalpy FOLDER

"large" trains GRUs on A5 and S5, which takes minutes. Folders of stored trackers may follow the
word "trained". "aalpy" compares with AALpy on the published acceptors that FOLDER/load.py rebuilds.

docs/reference/performance.md has the method and the results.
"""

import random
import runpy
import sys
import time
import tracemalloc
from collections.abc import Callable
from typing import Any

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


def against_aalpy(name: str, model: torch.nn.Module, words: int) -> None:
    """Give both the same test lengths. AALpy has its default 500 tests, and stops after 10 s."""
    from aalpy import SUL, RandomWordEqOracle, run_KV

    class Network(SUL):
        """Each query is one call, which gives every prefix's class if the network does."""

        def query(self, word: tuple[int, ...]) -> list[bool]:
            self.num_queries += 1
            if time.process_time() - began > 10:
                raise TimeoutError
            if not word:  # As for discover_automaton, the empty sequence is not the network's.
                return [empty]
            scores = model(torch.tensor([word]))[0]
            return [bool(one) for one in scores.argmax(-1).reshape(-1)]

        def pre(self) -> None: ...
        def post(self) -> None: ...
        def step(self, letter: int) -> None: ...

    class Oracle(RandomWordEqOracle):
        """Random words as in AALpy, but asked whole, which is far faster than word by word."""

        def find_cex(self, hypothesis: Any) -> tuple[int, ...] | None:
            for _ in range(self.num_walks):
                word = tuple(random.choices(self.alphabet, k=random.randint(1, 256)))
                given = system.query(word)
                expected = hypothesis.execute_sequence(hypothesis.initial_state, word)
                for stop, seen in enumerate(given, len(word) - len(given) + 1):
                    if seen != expected[stop - 1]:
                        return word[:stop]
            return None

    began = time.process_time()
    report = liegroup.discover_automaton(model, words)
    ours, began = time.process_time() - began, time.process_time()
    empty = report.machine is not None and report.machine.outputs[0] == 1
    random.seed(0)
    system, alphabet = Network(), list(range(words))
    try:
        with torch.no_grad():
            options = {"cache_and_non_det_check": False, "print_level": 0}
            found = f"{run_KV(alphabet, system, Oracle(alphabet, system), 'dfa', **options).size}"
    except TimeoutError:
        found = "no"
    theirs = time.process_time() - began
    ratio = f";  {theirs / ours:.2f}×" * (found != "no")
    print(
        f"{name:14}{report.states or 0:3} states{report.queries:8,} queries{ours:5.1f} s;  AALpy "
        f"{found:>3} states{system.num_queries:8,} queries{theirs:5.1f} s{ratio}",
        flush=True,
    )


def main(*parts: str) -> None:
    torch.set_num_threads(1)
    if "aalpy" in parts:
        load = runpy.run_path(f"{parts[parts.index('aalpy') + 1]}/load.py")["load"]
        tomita = [f"tomita_{one}" for one in ("2_GRU", "3_GRU", "6_GRU", "7_LSTM")]
        for name in (*tomita, "taysir_1_2", "taysir_1_7"):
            against_aalpy(name, *load(name))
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
