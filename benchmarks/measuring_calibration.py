"""Check `seprank.measure` against known answers: planted ranks, and the coverage of its interval.

    python benchmarks/measuring_calibration.py [--planted 600] [--samples 200]

docs/how-to/measure-rank.md has the method and the results.
"""

import argparse
from collections import Counter
from collections.abc import Callable

import numpy as np

import seprank

WORDS = 50
Score = Callable[[np.ndarray], np.ndarray]


def hidden_markov(random: np.random.Generator, states: int, dtype: type, *, mixing: bool) -> Score:
    """Without mixing, the state never changes: a mixture of product distributions."""
    moves = (random.dirichlet(np.ones(states), states) if mixing else np.eye(states)).astype(dtype)
    emissions = random.dirichlet(np.ones(WORDS), states).astype(dtype)

    def score(ids: np.ndarray) -> np.ndarray:
        state, total = np.full((len(ids), states), 1 / states, dtype), np.zeros(len(ids), dtype)
        for words in ids.T:
            state = (state @ moves) * emissions[:, words].T
            total += np.log(state.sum(axis=1))
            state /= state.sum(axis=1, keepdims=True)
        return total

    return score


def feature_product(random: np.random.Generator, strength: float) -> Score:
    """exp of an inner product of 8 features a side has unbounded rank, as a neural model has."""
    features = random.normal(size=(WORDS, 8))

    def score(ids: np.ndarray) -> np.ndarray:
        left, right = (np.tanh(half.sum(axis=1)) for half in np.split(features[ids], 2, axis=1))
        return strength * (left * right).sum(axis=1)

    return score


def planted(count: int, random: np.random.Generator) -> None:
    for dtype in (np.float64, np.float32):
        signs: Counter[int] = Counter()
        noise = 0.0
        for trial in range(count // 2):
            rank, half = int(random.integers(1, 9)), random.choice([2, 4, 8])
            score = hidden_markov(random, rank, dtype, mixing=bool(trial % 2))
            found = seprank.measure(score, *random.integers(WORDS, size=(2, 16, half)))
            signs[int(np.sign(found.rank - rank))] += 1
            noise = max(noise, found.singular_values[rank] / found.noise_floor)
        print(
            f"{dtype.__name__}: {signs[0]} ranks exact, {signs[-1]} too low, {signs[1]} too high; "
            f"noise reached {noise:.2f} of the floor",
            flush=True,
        )


def coverage(name: str, score: Score, kind: str, count: int, random: np.random.Generator) -> None:
    for size in (8, 32):
        samples = random.integers(WORDS, size=(count, 2, size, 3))
        found = [seprank.measure(score, *sample, kind=kind) for sample in samples]
        estimates = np.array([each.effective_rank for each in found])
        low, high = np.array([each.interval for each in found]).T
        covered = np.mean((low <= estimates.mean()) & (estimates.mean() <= high))
        width = np.mean(high - low) / (3.92 * estimates.std())
        print(
            f"{name}, size {size}: mean {estimates.mean():.1f}, covered by {covered:.1%} of "
            f"{count} intervals, {width:.1f} times the ideal width",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--planted", type=int, default=600)
    parser.add_argument("--samples", type=int, default=200)
    options, random = parser.parse_args(), np.random.default_rng(0)
    planted(options.planted, random)
    cases = {
        "mixture of 12": (hidden_markov(random, 12, np.float64, mixing=False), "probability"),
        "weak features": (feature_product(random, 0.2), "probability"),
        "strong features": (feature_product(random, 1.0), "probability"),
        "features as logits": (feature_product(random, 1.0), "logit"),
    }
    for name, (score, kind) in cases.items():
        coverage(name, score, kind, options.samples, random)
