"""The curves of loss against p, and §4.3's claim that the tests which hold share a best p."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from rnnscope.claims import Finding, Topic, Verdict
from rnnscope.claims.rules import agreed, every, within
from rnnscope.report.figures import new_figure
from rnnscope.runner.folder import Stored
from rnnscope.text import READINGS
from rnnscope_core.results import Block, Table

from ..gru_grid.summary import NOTHING_LEARNED, THRESHOLD, TOLERANCE, correlation, rank_correlation
from ..kept_groups import on_the_subspace
from ..registry import Summary, study_claim
from .plan import NAME, SATISFIED, TESTS

KINDS = ("free", "orthonormal", "random")
FITTED = KINDS[:2]
# The paper counts 100, 120 and 140 as one region.
_REGION = 40
_LARGE_M = 180  # The paper finds a shared p at m = 280 and 180, and none at 100.

CLAIMS = Topic(study_claim, study=NAME, paper="liegroup")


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

    def to_dict(self) -> dict[str, Any]:
        return {
            "best_p": {test: curve.best for test, curve in self.curves.items()},
            "shared_p": self.shared,
            "satisfied": self.satisfied,
            "closure_with_bracket": self.closure_with_bracket,
        }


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
class Projections(Summary):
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
        return {
            "networks": [
                {name: getattr(one, name) for name in ("m", "n", "run", "accuracy")}
                | {
                    reading: {kind: one.scans[reading, kind].to_dict() for kind in KINDS}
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

    def _blocks(self) -> Iterator[Block]:
        accuracies = ", ".join(f"{one.name} {one.accuracy:.1%}" for one in self.networks)
        yield f"Test accuracy on {self.options['data']}: {accuracies}."
        headers = ["network", "P", "best p", "shared", "under 1%", "closure with bracket"]
        for reading in READINGS:
            rows = [_row(network, reading, kind) for network in self.networks for kind in KINDS]
            yield f"With {READINGS[reading]}"
            yield Table(headers, rows, headers[-1:])
            each = (f"{one} {correlation(self.best_with_accuracy(reading, one))}" for one in KINDS)
            yield f"Best p with accuracy, over {len(self.networks)} networks: {', '.join(each)}."
        yield (
            f"The best p is given for {', '.join(SATISFIED).replace('_', ' ')}; losses under 0.01% "
            "tie. Those four share it if they agree within 40. Correlations are of ranks, and a "
            "dash means that too little varies."
        )


def summarise(stored: Stored) -> Projections:
    """Summarise as much as has run."""
    networks = sorted(map(_network, stored.rows), key=lambda network: (-network.m, network.run))
    return Projections(stored.options, tuple(networks), len(stored.records))


def _network(row: Mapping[str, Any]) -> Network:
    dimensions = tuple(row["dimensions"])
    found = {(one, test): row["curves"][one][test] for one, test in product(READINGS, TESTS)}

    def curve(losses: list[Any]) -> Curve:
        return Curve(dimensions, np.array(losses, dtype=float).reshape(len(dimensions), -1))

    return Network(
        **{name: row[name] for name in ("m", "n", "run", "accuracy", "learned")},
        scans={
            (reading, kind): Scan({test: curve(found[reading, test][kind]) for test in TESTS})
            for reading, kind in product(READINGS, KINDS)
        },
        unprojected={key: float(np.float64(one["unprojected"])) for key, one in found.items()},
        free_rank={key: np.array(one["free_rank"], dtype=float) for key, one in found.items()},
    )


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


def _row(network: Network, reading: str, kind: str) -> list[str]:
    scan = network.scans[reading, kind]
    return [
        network.name,
        kind,
        ", ".join(_best(scan.curves[test]) for test in SATISFIED),
        _span(*scan.shared) if scan.shared else "no",
        "yes" if scan.satisfied else "no",
        correlation(scan.closure_with_bracket),
    ]


def _best(curve: Curve) -> str:
    return "any" if curve.is_flat else _span(curve.best[0], curve.best[-1])


def _span(low: int, high: int) -> str:
    return str(low) if low == high else f"{low}-{high}"


@CLAIMS.declare(
    "latent-dimension",
    "§4.3: after a projection, the tests that hold share a best dimension p, and "
    "worsen away from it",
    formula="argmin_{p} loss(P_{p}) is the same for the tests that hold",
    figure="projection-all-states",
    caption="Each test's loss against the dimension p, with one word for all states.",
    control=lambda _: on_the_subspace(),
    exploratory="The first rule accepted either reading, and either kind of P. It was narrowed to "
    "one word for all states after the results were seen, which left the verdict as it was.",
)
def latent_dimension(found: Projections) -> Finding | None:
    """With one word for all states, the four tests must pass in a dip that they share.

    A search agrees with the paper if each test is under 1% at its best p, those p lie within 40 of
    each other, and each loss is clearly higher at both ends of the range. Every network with
    m ≥ 180 must say the same, with a free P and with an orthonormal one.
    """
    if len(found.networks) < found.planned:
        return None
    if not any(network.learned for network in found.networks):
        return NOTHING_LEARNED
    large = [network for network in found.networks if network.m >= _LARGE_M]
    readings, columns = {}, []
    for reading in READINGS:
        scans = {kind: [network.scans[reading, kind] for network in large] for kind in KINDS}
        verdicts = {kind: agreed(map(_shared_dip, scans[kind])) for kind in FITTED}
        fitted = [scan for kind in FITTED for scan in scans[kind]]
        curves = [scan.curves[test] for scan in fitted for test in SATISFIED]
        shared = _tally([_shared_dip(scan) == Verdict.CONFIRMED for scan in fitted])
        summary = (
            f"With {READINGS[reading]}, {shared} searches find a best dimension at which the "
            "paper's four tests all pass."
        )
        readings[reading] = Finding(agreed(verdicts.values()), summary, figures=verdicts)
        flags = {
            "searches that pass at some p": [scan.satisfied for scan in fitted],
            "the same with a random P": [scan.satisfied for scan in scans["random"]],
            "curves lowest between the ends": [
                _dip(one) != Verdict.NOT_REPRODUCED for one in curves
            ],
            "flat curves": [curve.is_flat for curve in curves],
        }
        columns.append([shared, *map(_tally, flags.values())])
    rows = list(zip(["searches that share a best p", *flags], *columns, strict=True))
    return replace(
        readings["all_states"],
        details=f"These are {len(large)} GRUs with m ≥ {_LARGE_M} on {found.options['data']}, each "
        "with a free and an orthonormal P. Each test in each search gives a curve of loss against "
        "p. Each interval has the level 95%, since all the comparisons must agree.",
        readings=readings,
        figures=found.to_dict(),
        table=Table.of_numbers(["with", *READINGS.values()], rows),
    )


def _tally(flags: Sequence[bool]) -> str:
    return f"{sum(flags)} of {len(flags)}"


def _shared_dip(scan: Scan) -> Verdict:
    if not scan.satisfied or scan.shared is None:
        return Verdict.NOT_REPRODUCED
    return every(_dip(scan.curves[test]) for test in SATISFIED)


def _dip(curve: Curve) -> Verdict:
    """Judge whether the loss is higher at both ends than at its best p, pairing the repeats."""
    from liegroup.statistics import mean_interval

    if {curve.dimensions[0], curve.dimensions[-1]} & set(curve.best):
        return Verdict.NOT_REPRODUCED
    lowest = curve.losses[curve.dimensions.index(curve.best[0])]
    rises = [mean_interval(curve.losses[end] - lowest) for end in (0, -1)]
    return every(within(rise, 0, math.inf) for rise in rises)


_STYLES = {"free": ("C3", "o-"), "orthonormal": ("C0", "s-"), "random": ("C7", "x--")}


def figures(found: Projections) -> Iterator[tuple[str, Figure]]:
    """Draw the curves under each reading."""
    for reading in READINGS:
        yield f"{NAME}-{reading.replace('_', '-')}", _draw_curves(found, reading)


def _draw_curves(found: Projections, reading: str) -> Figure:
    """Draw a row for each network and a column for each test. A band spans the repeats."""
    figure = new_figure(1 + 2 * len(TESTS), 1.2 + 1.8 * len(found.networks))
    panels = figure.subplots(
        len(found.networks), len(TESTS), sharex=True, sharey=True, squeeze=False
    )
    for row, network in zip(panels, found.networks, strict=True):
        for axes, test in zip(row, TESTS, strict=True):
            for kind, (colour, style) in _STYLES.items():
                curve = network.scans[reading, kind].curves[test]
                losses = curve.losses.clip(min=TOLERANCE)
                axes.plot(curve.dimensions, curve.mean, style, c=colour, ms=4, label=f"{kind} P")
                band = (losses.min(1), losses.max(1))
                axes.fill_between(curve.dimensions, *band, color=colour, alpha=0.2, linewidth=0)
            axes.axhline(max(network.unprojected[reading, test], TOLERANCE), c="C2", label="no P")
            axes.axhline(THRESHOLD, color="black", linestyle=":", label="threshold")
        row[0].set_ylabel(f"{network.name}\n{network.accuracy:.1%} accurate")
    for top, bottom, test in zip(panels[0], panels[-1], TESTS, strict=True):
        top.set_title(test.replace("_", " "), fontsize="medium")
        bottom.set_xlabel("p")
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:g}%"))
    axes.yaxis.set_minor_locator(NullLocator())  # So many panels draw minor ticks slowly.
    title = f"loss with {READINGS[reading]}; a band spans the repeats; the axis stops at 0.01%"
    handles = axes.get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower center", ncols=5, title=title)
    return figure
