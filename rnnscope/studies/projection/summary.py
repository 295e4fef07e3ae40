"""The curves of loss against p, and §4.3's claim that the tests which hold share a best p."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator
from numpy.typing import ArrayLike

from rnnscope.claims import Finding, Topic, Verdict, agreed, every, within
from rnnscope.lazy import liegroup
from rnnscope.report.figures import subplots
from rnnscope.runner.folder import Stored
from rnnscope.text import READINGS
from rnnscope_core.results import Block, Table, plain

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


class Curve:
    """One test's losses under one kind of P, with a row for each p and a column for each repeat.

    A random P has one column, the mean over its repeats. ``mean`` is raised to the loss at which
    the solver stops, so several p may tie as ``best``. In a flat curve they all do.
    """

    def __init__(self, dimensions: Sequence[int], losses: ArrayLike) -> None:
        self.dimensions = tuple(dimensions)
        self.losses = np.array(losses, dtype=float).reshape(len(dimensions), -1)
        self.mean = self.losses.mean(1).clip(min=TOLERANCE)
        means = np.nan_to_num(self.mean, nan=np.inf)
        self.best = tuple(p for p, one in zip(dimensions, means, strict=True) if one == min(means))
        self.is_flat = self.best == self.dimensions


class Scan:
    """The six tests' curves for one network, reading and kind of P.

    It is ``satisfied`` if each of the four tests is under the threshold at its best p.
    ``typical_best`` is the median best p of those four that have a single one, or NaN.
    """

    def __init__(self, curves: Mapping[str, Curve]) -> None:
        self.curves, self._four = curves, [curves[test] for test in SATISFIED]
        self.satisfied = all(curve.mean.min() < THRESHOLD for curve in self._four)
        single = [curve.best[0] for curve in self._four if len(curve.best) == 1]
        self.typical_best = float(np.median(single)) if single else math.nan
        self.closure_with_bracket = rank_correlation(curves["closure"].mean, curves["bracket"].mean)

    @property
    def shared(self) -> tuple[int, int] | None:
        """The range of p that is best for all four tests, or else one region with a best of each.

        Flat curves have no best p to share.
        """
        if any(curve.is_flat for curve in self._four):
            return None
        if common := set.intersection(*(set(curve.best) for curve in self._four)):
            return min(common), max(common)
        choices = product(*(curve.best for curve in self._four))
        width, low = min((max(choice) - min(choice), min(choice)) for choice in choices)
        return (low, low + width) if width <= _REGION else None

    def to_dict(self) -> dict[str, Any]:
        return {
            "best_p": {test: curve.best for test, curve in self.curves.items()},
            "shared_p": self.shared,
            "satisfied": self.satisfied,
            "closure_with_bracket": self.closure_with_bracket,
        }


class Network:
    """One trained GRU. ``scans`` is keyed by (reading, kind); ``stored`` has its raw curves."""

    def __init__(self, row: Mapping[str, Any]) -> None:
        self.about = {name: row[name] for name in ("m", "n", "run", "accuracy")}
        self.m, n, self.run, self.accuracy = self.about.values()
        self.name = f"({self.m}, {n})" + (f" #{self.run + 1}" if self.run else "")
        self.learned, self.stored, self.scans = row["learned"], row["curves"], {}
        for reading, kind in product(READINGS, KINDS):
            curves = {x: Curve(row["dimensions"], self.stored[reading][x][kind]) for x in TESTS}
            self.scans[reading, kind] = Scan(curves)

    def unprojected(self, reading: str, test: str) -> float:
        """Return a test's loss without any P."""
        return float(np.float64(self.stored[reading][test]["unprojected"]))


class Projections(Summary):
    """The networks that have been scanned, the largest m first, and how many are planned."""

    def __init__(self, stored: Stored) -> None:
        self.options, self.planned = stored.options, len(stored.records)
        self.networks = sorted(map(Network, stored.rows), key=lambda one: (-one.m, one.run))

    def best_with_accuracy(self, reading: str, kind: str) -> float:
        """Return the rank correlation over networks of the typical best p with the accuracy.

        It is NaN unless three networks or more have a best p, and not all the same one.
        """
        pairs = [(one.scans[reading, kind].typical_best, one.accuracy) for one in self.networks]
        known = [pair for pair in pairs if not math.isnan(pair[0])]
        return rank_correlation(*np.array(known).T) if len(known) > 2 else math.nan

    def to_dict(self) -> dict[str, Any]:
        def table(cell: Callable[[tuple[str, str]], object]) -> dict[str, Any]:
            return {one: {kind: plain(cell((one, kind))) for kind in KINDS} for one in READINGS}

        return {
            "networks": [one.about | table(one.scans.get) for one in self.networks],
            "best_p_with_accuracy": table(lambda key: self.best_with_accuracy(*key)),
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


def _rows(network: Network) -> Iterator[dict[str, Any]]:
    for (reading, kind), scan in network.scans.items():
        for test, curve in scan.curves.items():
            ranks = network.stored[reading][test]["free_rank"]
            for p, losses, rank in zip(curve.dimensions, curve.losses, ranks, strict=True):
                yield network.about | {
                    "reading": reading,
                    "projection": kind,
                    "test": test,
                    "p": p,
                    "loss": float(losses.mean()),
                    "lowest": float(losses.min()) if kind in FITTED else None,
                    "highest": float(losses.max()) if kind in FITTED else None,
                    "effective_rank": rank if kind == "free" else p,
                    "unprojected_loss": network.unprojected(reading, test),
                }


def _row(network: Network, reading: str, kind: str) -> list[str]:
    scan = network.scans[reading, kind]
    best = ", ".join(_best(scan.curves[test]) for test in SATISFIED)
    shared, passes = _span(*scan.shared) if scan.shared else "no", "yes" if scan.satisfied else "no"
    return [network.name, kind, best, shared, passes, correlation(scan.closure_with_bracket)]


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
    if {curve.dimensions[0], curve.dimensions[-1]} & set(curve.best):
        return Verdict.NOT_REPRODUCED
    lowest = curve.losses[curve.dimensions.index(curve.best[0])]
    rises = [liegroup.statistics.mean_interval(curve.losses[end] - lowest) for end in (0, -1)]
    return every(within(rise, 0, math.inf) for rise in rises)


_STYLES = {"free": ("C3", "o-"), "orthonormal": ("C0", "s-"), "random": ("C7", "x--")}


def figures(found: Projections) -> Iterator[tuple[str, Figure]]:
    """Draw the curves under each reading."""
    for reading in READINGS:
        yield f"{NAME}-{reading.replace('_', '-')}", _draw_curves(found, reading)


def _draw_curves(found: Projections, reading: str) -> Figure:
    """Draw a row for each network and a column for each test. A band spans the repeats."""
    shape = rows, columns = len(found.networks), len(TESTS)
    size = 1 + 2 * columns, 1.2 + 1.8 * rows
    figure, panels = subplots(*size, *shape, sharex=True, sharey=True, squeeze=False)
    for row, network in zip(panels, found.networks, strict=True):
        for axes, test in zip(row, TESTS, strict=True):
            for kind, (colour, style) in _STYLES.items():
                curve = network.scans[reading, kind].curves[test]
                losses = curve.losses.clip(min=TOLERANCE)
                axes.plot(curve.dimensions, curve.mean, style, c=colour, ms=4, label=f"{kind} P")
                band = (losses.min(1), losses.max(1))
                axes.fill_between(curve.dimensions, *band, color=colour, alpha=0.2, linewidth=0)
            axes.axhline(max(network.unprojected(reading, test), TOLERANCE), c="C2", label="no P")
            axes.axhline(THRESHOLD, color="black", linestyle=":", label="threshold")
        row[0].set_ylabel(f"{network.name}\n{network.accuracy:.1%} accurate")
    for top, bottom, test in zip(panels[0], panels[-1], TESTS, strict=True):
        top.set_title(test.replace("_", " "), fontsize="medium")
        bottom.set_xlabel("p")
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
    axes.yaxis.set_minor_locator(NullLocator())  # So many panels draw minor ticks slowly.
    title = f"loss with {READINGS[reading]}; a band spans the repeats; the axis stops at 0.01%"
    handles = axes.get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower center", ncols=5, title=title)
    return figure
