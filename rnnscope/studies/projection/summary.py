"""The curves of loss against p, and what the paper's §4.3 reads from them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from rnnscope.runner.folder import Record, Stored
from rnnscope.text import READINGS

from ..gru_grid.strata import THRESHOLD, TOLERANCE, rank_correlation
from .plan import SATISFIED, TESTS

KINDS = ("free", "orthonormal", "random")
FITTED = KINDS[:2]
# The paper counts 100, 120 and 140 as one region.
_REGION = 40


@dataclass(frozen=True)
class Curve:
    """One test's losses under one kind of P, with a row for each p and a column for each repeat.

    A random P has one column, the mean over its repeats.
    """

    dimensions: tuple[int, ...]
    losses: np.ndarray

    @property
    def mean(self) -> np.ndarray:
        """The mean at each p, raised to the loss at which the solver stops."""
        return self.losses.mean(1).clip(min=TOLERANCE)

    @property
    def best(self) -> tuple[int, ...]:
        """The p of the lowest mean; several if they tie at the solver's tolerance."""
        means = np.nan_to_num(self.mean, nan=np.inf)
        return tuple(p for p, one in zip(self.dimensions, means, strict=True) if one == min(means))

    @property
    def is_flat(self) -> bool:
        """Whether every p is as good as any other."""
        return self.best == self.dimensions


@dataclass(frozen=True)
class Scan:
    """The six tests' curves for one network, reading and kind of P."""

    curves: Mapping[str, Curve]

    @property
    def shared(self) -> tuple[int, int] | None:
        """The range of p that is best for all four tests, or else one region with a best of each.

        Flat curves have no best p to share.
        """
        four = [self.curves[test] for test in SATISFIED]
        if any(curve.is_flat for curve in four):
            return None
        if common := set.intersection(*(set(curve.best) for curve in four)):
            return min(common), max(common)
        choices = product(*(curve.best for curve in four))
        width, low = min((max(choice) - min(choice), min(choice)) for choice in choices)
        return (low, low + width) if width <= _REGION else None

    @property
    def typical_best(self) -> float:
        """The median best p of those of the four tests that have a single one, or NaN."""
        best = [self.curves[test].best for test in SATISFIED]
        single = [one[0] for one in best if len(one) == 1]
        return float(np.median(single)) if single else math.nan

    @property
    def satisfied(self) -> bool:
        """Whether each of the four tests is under the threshold at its best p."""
        return all(self.curves[test].mean.min() < THRESHOLD for test in SATISFIED)

    @property
    def closure_with_bracket(self) -> float:
        """The rank correlation over p of those two losses; NaN if either is flat."""
        return rank_correlation(self.curves["closure"].mean, self.curves["bracket"].mean)


@dataclass(frozen=True)
class Network:
    """One trained GRU. ``scans`` is keyed by (reading, kind); the others by (reading, test).

    ``free_rank`` is the effective rank at each p of the free P that the test used.
    """

    m: int
    n: int
    run: int
    accuracy: float
    learned: bool
    scans: Mapping[tuple[str, str], Scan]
    unprojected: Mapping[tuple[str, str], float]
    free_rank: Mapping[tuple[str, str], np.ndarray]

    @property
    def name(self) -> str:
        """The size, and which training of it this is."""
        return f"({self.m}, {self.n})" + (f" #{self.run + 1}" if self.run else "")


@dataclass(frozen=True)
class Projections:
    """The networks that have been scanned, the largest m first, and how many are planned."""

    options: Mapping[str, Any]
    networks: tuple[Network, ...]
    planned: int

    def best_with_accuracy(self, reading: str, kind: str) -> float:
        """Return the rank correlation over networks of the typical best p with the accuracy.

        It is NaN unless three networks or more have a best p, and not all the same one.
        """
        pairs = [(one.scans[reading, kind].typical_best, one.accuracy) for one in self.networks]
        known = [pair for pair in pairs if not math.isnan(pair[0])]
        return rank_correlation(*np.array(known).T) if len(known) > 2 else math.nan

    def to_dict(self) -> dict[str, Any]:
        """Return the summary as it stands in ``summary.json``."""
        return {
            "networks": [
                {name: getattr(one, name) for name in ("m", "n", "run", "accuracy")}
                | {
                    reading: {kind: _scan_to_dict(one.scans[reading, kind]) for kind in KINDS}
                    for reading in READINGS
                }
                for one in self.networks
            ],
            "best_p_with_accuracy": {
                reading: {kind: self.best_with_accuracy(reading, kind) for kind in KINDS}
                for reading in READINGS
            },
        }

    def rows(self) -> list[dict[str, Any]]:
        """Return a row for each network, reading, kind of P, test and p."""
        return [row for network in self.networks for row in _rows(network)]


def summarise(stored: Stored) -> Projections:
    """Summarise as much as has run."""
    networks = [_network(record) for record in stored.records if record.result]
    networks.sort(key=lambda network: (-network.m, network.run))
    return Projections(stored.options, tuple(networks), len(stored.records))


def _network(record: Record) -> Network:
    settings, result = record.settings, record.result or {}
    dimensions = tuple(settings["dimensions"])
    found = {(one, test): result["curves"][one][test] for one, test in product(READINGS, TESTS)}

    def curve(losses: list[Any]) -> Curve:
        return Curve(dimensions, np.array(losses, dtype=float).reshape(len(dimensions), -1))

    return Network(
        m=settings["m"],
        n=settings["n"],
        run=settings["run"],
        accuracy=result["accuracy"],
        learned=result["learned"],
        scans={
            (reading, kind): Scan({test: curve(found[reading, test][kind]) for test in TESTS})
            for reading, kind in product(READINGS, KINDS)
        },
        unprojected={key: float(np.float64(one["unprojected"])) for key, one in found.items()},
        free_rank={key: np.array(one["free_rank"], dtype=float) for key, one in found.items()},
    )


def _scan_to_dict(scan: Scan) -> dict[str, Any]:
    return {
        "best_p": {test: curve.best for test, curve in scan.curves.items()},
        "shared_p": scan.shared,
        "satisfied": scan.satisfied,
        "closure_with_bracket": scan.closure_with_bracket,
    }


def _rows(network: Network) -> Iterator[dict[str, Any]]:
    common = {name: getattr(network, name) for name in ("m", "n", "run", "accuracy")}
    for (reading, kind), scan in network.scans.items():
        for test, curve in scan.curves.items():
            ranks = network.free_rank[reading, test].tolist()
            for p, losses, rank in zip(curve.dimensions, curve.losses, ranks, strict=True):
                yield common | {
                    "reading": reading,
                    "projection": kind,
                    "test": test,
                    "p": p,
                    "loss": float(losses.mean()),
                    "lowest": float(losses.min()) if kind in FITTED else None,
                    "highest": float(losses.max()) if kind in FITTED else None,
                    "effective_rank": rank if kind == "free" else p,
                    "unprojected_loss": network.unprojected[reading, test],
                }
