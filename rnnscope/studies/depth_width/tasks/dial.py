"""A made-up task whose range of dependence is known, since it is set."""

from dataclasses import dataclass

import numpy as np

from rnnscope.corpora import Split
from rnnscope_core.results import Progress

from ..setup import Recipe, Setup, TaskData

RANGES = (2, 6, 18)

_LENGTH, _LETTERS = 40, "abcdefgh"
_SIZES = (2000, 300, 1000)


def rule(distance: int, random: np.random.Generator) -> np.ndarray:
    """Draw a value for each letter at each lag up to ``distance``. Every lag weighs the same."""
    values = random.normal(size=(distance + 1, len(_LETTERS)))
    return (values - values.mean(axis=1, keepdims=True)) / values.std(axis=1, keepdims=True)


def examples(
    values: np.ndarray, count: int, random: np.random.Generator
) -> list[tuple[tuple[str, ...], tuple[str, ...]]]:
    """Draw texts of random letters, each tagged by the sign of its own and earlier letters' values.

    Every place has a tag and every lag counts, so the network learns by degrees. With one label
    for a text, it can sit on a plateau that looks like convergence.
    """
    symbols = random.integers(len(_LETTERS), size=(count, _LENGTH))
    sums = np.zeros(symbols.shape)
    for lag, at_lag in enumerate(values):
        sums[:, lag:] += at_lag[symbols[:, : _LENGTH - lag]]
    letters, tags = np.array(list(_LETTERS))[symbols], np.where(sums > 0, "+", "-")
    return list(zip(map(tuple, letters.tolist()), map(tuple, tags.tolist()), strict=True))


@dataclass(frozen=True, kw_only=True)
class _Dial(Setup):
    distance: int

    def load(self, progress: Progress) -> TaskData:
        random = np.random.default_rng(self.distance)
        values = rule(self.distance, random)
        return TaskData(Split(*(examples(values, size, random) for size in _SIZES)))


_PLAIN = {"embedding_size": 16, "character_size": 0, "dropout": 0.0, "word_dropout": 0.0}
_RECIPE = Recipe(
    model={"depth": 1, "width": 32, **_PLAIN},
    training={"epochs": 20, "batch_size": 32, "learning_rate": 2e-2},
    seconds=10,
)
_TUNING = {"batch_size": 32, "learning_rates": [5e-3, 1e-2, 2e-2]}
# Range 2 is soon learned without an error. Ties count as progress, so patience would not end it.
_CAPS = {2: {"epochs": 10}}
DIALS = tuple(
    _Dial(
        task=f"range-{distance}",
        model="pos",
        title=f"Made up, range {distance}",
        data="made up",
        distance=distance,
        quick=_RECIPE,
        full=_RECIPE,
        converged=Recipe(model=_PLAIN, training=_TUNING | _CAPS.get(distance, {}), seconds=35),
    )
    for distance in RANGES
)
