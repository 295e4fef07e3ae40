"""Check how often the intervals of `seprank.ablate_context` cover the true gain.

    OMP_NUM_THREADS=1 python benchmarks/ablation_calibration.py [--repeats 300]

docs/how-to/measure-context.md has the method and the results.
"""

import argparse
from collections.abc import Callable

import numpy as np
import torch

import seprank

WORDS, LAG, GAP, TARGETS, LENGTHS = 16, 12, 2, 8, (48, 48, 64, 128)
RATES = {"dense": (0.3, 0.7), "rare": (0.0, 0.1), "none": (0.0, 0.0)}


def documents(count: int, rates: tuple[float, float], random: np.random.Generator) -> list:
    """A word copies the one 12 back at its document's own rate, and else repeats or is random."""
    ids, rate = random.integers(WORDS, size=(count, max(LENGTHS))), random.uniform(*rates, count)
    for place in range(LAG, ids.shape[1]):
        for back, share in ((1, 0.3), (LAG, rate)):
            copies = random.random(count) < share
            ids[copies, place] = ids[copies, place - back]
    return [row[: random.choice(LENGTHS)] for row in ids]


def model(rate: float) -> Callable[[torch.Tensor], torch.Tensor]:
    def logits(ids: torch.Tensor) -> torch.Tensor:
        words = torch.eye(WORDS)[ids]
        old = torch.nn.functional.pad(words, (0, 0, LAG - 1, 0), value=1 / WORDS)[:, : 1 - LAG]
        return (rate * old + (1 - rate) * (0.3 * words + 0.7 / WORDS)).log()

    return logits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=300)
    repeats = parser.parse_args().repeats
    options = {"gaps": (GAP,), "targets": TARGETS, "samples": 10**5}
    for name, rates in RATES.items():
        random, bettor = np.random.default_rng(0), model(max(np.mean(rates), 0.02))
        truth = seprank.ablate_context(bettor, documents(4000, rates, random), **options)[GAP].gain
        for count in (8, 16, 64):
            found = [
                seprank.ablate_context(bettor, documents(count, rates, random), **options, seed=at)
                for at in range(repeats)
            ]
            low, high = np.transpose([one[GAP].interval for one in found])
            print(
                f"{name} copies, gain {truth:.3f}, {count} documents: "
                f"covered {np.mean((low <= truth) & (truth <= high)):.1%}, "
                f"too high {np.mean(low > truth):.1%}, "
                f"gain seen {np.mean([one.reach > 0 for one in found]):.1%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
