"""A made-up task whose range of dependence is known, since it is set."""

from dataclasses import dataclass

import numpy as np

from rnnscope.corpora import Split
from rnnscope.progress import Progress

from ..setup import Recipe, Setup, TaskData

RANGES = (2, 8, 32)

_LENGTH, _SYMBOLS = 40, 4
_SIZES = (8000, 1000, 2000)


def examples(
    distance: int, count: int, random: np.random.Generator
) -> list[tuple[tuple[str, ...], str]]:
    """Draw texts of random small letters with two capitals, ``distance`` places apart.

    The label says whether the capitals are the same letter. Neither tells anything alone.
    """
    drawn = []
    for _ in range(count):
        letters = [chr(ord("a") + one) for one in random.integers(_SYMBOLS, size=_LENGTH)]
        start, first = random.integers(_LENGTH - distance), random.integers(_SYMBOLS)
        shift = random.integers(2) * random.integers(1, _SYMBOLS)
        # A star keeps a capital apart from its small letter in a model that folds case.
        for place, symbol in ((start, first), (start + distance, (first + shift) % _SYMBOLS)):
            letters[place] = chr(ord("A") + symbol) + "*"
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
    training={"epochs": 3, "batch_size": 32, "learning_rate": 5e-3},
    seconds=10,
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
