"""Check how often the intervals of `seprank.context_use` cover the mean of its estimates.

    python benchmarks/context_calibration.py [--samples 300]

docs/how-to/measure-rank.md has the method and the results.
"""

import argparse

import numpy as np

import seprank

STATES, WORDS, GAPS, SIDE = 6, 30, (0, 2, 8), 2


class HiddenMarkov:
    """Draws sentences, and gives their log-probabilities."""

    def __init__(self, stay: float, emissions: np.ndarray) -> None:
        self.moves = stay * np.eye(STATES) + (1 - stay) / STATES
        self.emissions = emissions

    def __call__(self, ids: np.ndarray) -> np.ndarray:
        belief, total = np.full(STATES, 1 / STATES), np.zeros(len(ids))
        for words in ids.T:
            belief = (belief @ self.moves) * self.emissions[:, words].T
            chance = belief.sum(axis=-1)
            belief, total = belief / chance[:, None], total + np.log(chance)
        return total

    def draw(self, count: int, random: np.random.Generator) -> np.ndarray:
        def pick(chances: np.ndarray) -> np.ndarray:
            return (chances.cumsum(axis=1)[:, :-1] < random.random((count, 1))).sum(axis=1)

        states, columns = random.integers(STATES, size=count), []
        for _ in range(2 * SIDE + GAPS[-1]):
            states = pick(self.moves[states])
            columns.append(pick(self.emissions[states]))
        return np.stack(columns, axis=1)


def report(name: str, found: list) -> None:
    for gap in GAPS:
        estimates = np.array([each[gap].information for each in found])
        low, high = np.array([each[gap].interval for each in found]).T
        covered = np.mean((low <= estimates.mean()) & (estimates.mean() <= high))
        width = np.mean(high - low) / (3.92 * estimates.std())
        print(
            f"{name}, gap {gap}: mean {estimates.mean():.4f}, covered by {covered:.1%}, "
            f"{width:.2f} times the ideal width",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--samples", type=int, default=300)
    samples, random = parser.parse_args().samples, np.random.default_rng(0)
    emissions = random.dirichlet(np.full(WORDS, 0.3), STATES)
    truth, forgetful = HiddenMarkov(0.95, emissions), HiddenMarkov(0.7, emissions)
    for size, blocks in ((32, 1), (32, 4), (16, 8)):
        options = {"gaps": GAPS, "prefix": SIDE, "suffix": SIDE, "size": size, "blocks": blocks}
        texts = [truth.draw(size * blocks, random) for _ in range(samples)]
        first, second = (
            [seprank.context_use(model, text, **options) for text in texts]
            for model in (truth, forgetful)
        )
        report(f"{blocks} × {size}, true model", first)
        pairs = zip(first, second, strict=True)
        report(f"{blocks} × {size}, difference", [one.minus(other) for one, other in pairs])
