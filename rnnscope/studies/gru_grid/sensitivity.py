"""How accuracy depends on m and on n: its trend, and the paper's Fisher information."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..intervals import Estimate, points

PRINTED_FISHER = {"m": 2.62e-6, "n": 4.63e-6}
PRINTED_RATIO = 1.76

_DRAWS = 2000
_WAYS = {"longer": "twice as long at half the rate", "faster": "at twice the rate"}


@dataclass(frozen=True)
class Sensitivity:
    """Each mapping has the keys "m" and "n".

    Attributes
    ----------
    per_doubling
        The accuracy gained when that size doubles, by least squares.
    fisher
        The mean of (∂a/∂θ)² / (a (1 − a)) over the grid.
    noise, fisher_of_noise
        A network's deviation from the sum of a row's and a column's effect, which stands for the
        luck of one training; and the Fisher information that such noise gives a flat grid.
    ratio, ratio_interval
        n's Fisher information over m's, and where 95% of grids with those effects and that noise
        put it.
    """

    per_doubling: dict[str, Estimate]
    fisher: dict[str, float]
    noise: float
    fisher_of_noise: float
    ratio: float
    ratio_interval: tuple[float, float]

    def to_dict(self) -> dict[str, object]:
        """Return the fields in JSON's types."""
        slopes = {size: slope.to_dict() for size, slope in self.per_doubling.items()}
        return vars(self) | {"per_doubling": slopes}


def sensitivity(accuracy: np.ndarray, sizes: Sequence[int]) -> Sensitivity:
    """Analyse a whole grid, whose rows are m and whose columns are n."""
    fitted = accuracy.mean(0) + accuracy.mean(1)[:, None] - accuracy.mean()
    freedom = (len(sizes) - 1) ** 2
    noise = math.sqrt(np.square(accuracy - fitted).sum() / freedom)
    random = np.random.default_rng(0)
    luck = noise * random.normal(size=(_DRAWS, *accuracy.shape))
    # The noise is itself an estimate, so each draw has a level of its own.
    levels = np.sqrt(freedom / random.chisquare(freedom, (_DRAWS, 1, 1)))
    in_m, in_n = fisher_information(accuracy, sizes)
    drawn_m, drawn_n = fisher_information(fitted + levels * luck, sizes)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = float(in_n / in_m)
        low, high = np.quantile(drawn_n / drawn_m, (0.025, 0.975), method="nearest").tolist()
    return Sensitivity(
        per_doubling=per_doubling(accuracy, sizes),
        fisher={"m": float(in_m), "n": float(in_n)},
        noise=noise,
        fisher_of_noise=float(np.mean(fisher_information(accuracy.mean() + luck, sizes))),
        ratio=ratio,
        ratio_interval=(min(low, ratio), max(high, ratio)),
    )


def lead_of_n(slopes: Mapping[str, Estimate], times: float = 1.0) -> Estimate:
    """Return the slope in n minus so many times that in m. A whole grid makes them independent."""
    m, n = slopes["m"], slopes["n"]
    return Estimate(n.mean - times * m.mean, n.variance + times**2 * m.variance, n.freedom)


def tilted(accuracy: np.ndarray, sizes: Sequence[int], by: Mapping[str, Estimate]) -> np.ndarray:
    """Return the grid with so much added to its slopes, and the same mean."""
    doublings = _doublings(sizes)
    return accuracy + by["m"].mean * doublings[:, None] + by["n"].mean * doublings


def shift_in_words(way: str, shift: Mapping[str, Estimate]) -> str:
    """Say what another way to train adds to each slope, in points for a doubling."""
    in_m, in_n = (points(shift[size], "+", 2) for size in "mn")
    return f"Training {_WAYS[way]} moves the slope in m by {in_m} and that in n by {in_n}"


def fisher_information(accuracy: np.ndarray, sizes: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of (∂a/∂θ)² / (a (1 − a)) for θ = m and θ = n, the last two axes.

    That is the Fisher information of whether one text is classified correctly; the paper does not
    define its own. Each step between neighbouring networks counts by the area that it stands for.

    >>> in_m, in_n = fisher_information(np.array([[0.4, 0.6], [0.4, 0.6]]), [20, 40])
    >>> float(in_m), round(float(in_n), 8)
    (0.0, 0.0004)
    """
    steps = np.diff(sizes)
    areas = np.outer(np.gradient(sizes), steps)

    def along_rows(grid: np.ndarray) -> np.ndarray:
        grid = grid.clip(0, 1)
        middle = (grid[..., 1:] + grid[..., :-1]) / 2
        information = np.square(np.diff(grid) / steps) / (middle * (1 - middle)).clip(min=1e-12)
        return (information * areas).sum((-2, -1)) / areas.sum()

    return along_rows(accuracy.swapaxes(-2, -1)), along_rows(accuracy)


def per_doubling(accuracy: np.ndarray, sizes: Sequence[int]) -> dict[str, Estimate]:
    """Return the least-squares slopes in log₂ m and log₂ n, which a whole grid keeps apart."""
    doublings = _doublings(sizes)
    spread = len(sizes) * np.square(doublings).sum()
    in_m, in_n = doublings @ accuracy.sum(1) / spread, doublings @ accuracy.sum(0) / spread
    misses = accuracy - accuracy.mean() - in_m * doublings[:, None] - in_n * doublings
    freedom = accuracy.size - 3
    variance = float(np.square(misses).sum() / freedom / spread)
    return {
        "m": Estimate(float(in_m), variance, freedom),
        "n": Estimate(float(in_n), variance, freedom),
    }


def _doublings(sizes: Sequence[int]) -> np.ndarray:
    return np.log2(sizes) - np.log2(sizes).mean()
