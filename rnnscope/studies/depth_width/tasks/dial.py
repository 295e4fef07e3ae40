"""A made-up task whose range of dependence is known, since it is set."""

from dataclasses import dataclass

import numpy as np

from rnnscope.corpora import Split
from rnnscope.progress import Progress

from ..setup import Recipe, Setup, TaskData

RANGES = (2, 6, 18)

_LENGTH, _SYMBOLS = 24, 4
_SIZES = (8000, 1000, 2000)


def examples(
    distance: int, count: int, random: np.random.Generator
) -> list[tuple[tuple[str, ...], str]]:
    """Draw texts of random letters, of which one has a star.

    The label says whether that letter comes again exactly ``distance`` places later. Nothing marks
    the second place, so a model cannot answer from the set of tokens alone.
    """
    drawn = []
    for _ in range(count):
        symbols = random.integers(_SYMBOLS, size=_LENGTH)
        start = random.integers(_LENGTH - distance)
        shift = random.integers(2) * random.integers(1, _SYMBOLS)
        symbols[start + distance] = (symbols[start] + shift) % _SYMBOLS
        letters = [chr(ord("a") + symbol) for symbol in symbols]
        letters[start] += "*"
        drawn.append((tuple(letters), "different" if shift else "same"))
    return drawn


@dataclass(frozen=True, kw_only=True)
class _Dial(Setup):
    distance: int

    def load(self, progress: Progress) -> TaskData:
        random = np.random.default_rng(self.distance)
        return TaskData(Split(*(examples(self.distance, size, random) for size in _SIZES)))


_RECIPE = Recipe(
    model={"depth": 1, "width": 32, "embedding_size": 16, "dropout": 0.0, "word_dropout": 0.0},
    training={"epochs": 10, "batch_size": 32, "learning_rate": 5e-3},
    seconds=20,
)
DIALS = tuple(
    _Dial(
        task=f"range-{distance}",
        model="sentiment",
        title=f"Two letters, {distance} apart",
        data="made up",
        distance=distance,
        quick=_RECIPE,
        full=_RECIPE,
    )
    for distance in RANGES
)
