"""Name the Lie algebra of trained and untrained networks, and time that beside their training.

    python benchmarks/discover_representation.py [SEEDS]

A seed fixes a GRU's weights, its data and the discovery.

docs/findings/state-tracking.md has the names found, and docs/reference/performance.md the times.
"""

import sys
import time
from collections import Counter
from itertools import product

import torch

from liegroup import discover_representation
from rnnscope import models

TRUTH = {
    "rotations": ("so(3)", 3),
    "planar-path": ("se(2)", 3),
    "torus": ("abelian", 2),
}
STEPS = 200, 1500
CELLS = "gru", "lstm", "mingru", "ssm", "deltanet-negative"


def trained(task: str, steps: int, seeds: int) -> None:
    counts, lines = Counter[str](), []
    for seed in range(seeds):
        began = time.process_time()
        model = models.train_tracker(
            task, width=48, length=24, steps=steps, words_per_step=768, seed=seed
        )
        middle = time.process_time()
        found = discover_representation(model, model.task.words, seed=seed)
        seconds = time.process_time() - middle
        right = (found.name, found.algebra_dimension) == TRUTH[task]
        counts["named" if right else "misnamed" if found.algebra_dimension else "not named"] += 1
        lines.append(
            f"  seed {seed}: task error {model.score(16):.1%}, d {found.dimension}, "
            f"gap {found.gap:.1f}, held-out {found.error.get(16, float('nan')):.1%}, "
            f"{seconds:.2f} s ({seconds / (middle - began):.2f} of training). "
            f"{'' if right else found.verdict}"
        )
    print(f"{task}, {steps} steps: {dict(counts)}", *lines, sep="\n", flush=True)


def untrained() -> None:
    reports = []
    for seed, (cell, task) in enumerate(product(CELLS, [*TRUTH, "rotations-coordinate"])):
        torch.manual_seed(seed)
        model = models.Tracker(task, cell, width=48)
        reports.append(discover_representation(model, model.task.words, seed=seed))
    print(
        f"{len(reports)} untrained: "
        f"{sum(bool(one.dimension) for one in reports)} with a dimension, "
        f"{sum(bool(one.algebra_dimension) for one in reports)} with an algebra",
        flush=True,
    )


def main() -> None:
    torch.set_num_threads(1)
    untrained()
    for steps, task in product(STEPS, TRUTH):
        trained(task, steps, int(sys.argv[1]) if sys.argv[1:] else 3)


if __name__ == "__main__":
    main()
