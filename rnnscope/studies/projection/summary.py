"""The curves of loss against p, and §4.3's claim that the tests which hold share a best p."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from operator import itemgetter

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator
from numpy.typing import ArrayLike

from rnnscope.claims import Finding, Topic, Verdict, agreed, every, within
from rnnscope.lazy import liegroup
from rnnscope.report.figures import subplots
from rnnscope.runner.folder import Row, Stored
from rnnscope.text import READINGS
from rnnscope_core.results import Block, Table, plain

from ..gru_grid.summary import NOTHING_LEARNED, THRESHOLD, TOLERANCE, correlation, rank_correlation
from ..kept_groups import on_the_subspace
from ..registry import Summary, study_claim
from .plan import NAME, SATISFIED, TESTS

KINDS = ("free", "orthonormal", "random")
FITTED = KINDS[:2]
_ABOUT = ("m", "n", "run", "accuracy")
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


Scan = dict[str, Curve]
"""Each test's curve, for one network, reading and kind of P."""


def scan_of(job: Row, reading: str, kind: str) -> Scan:
    return {test: Curve(job["dimensions"], job["curves"][reading][test][kind]) for test in TESTS}


def _found(scan: Scan) -> Row:
    return {
        "best_p": {test: curve.best for test, curve in scan.items()},
        "shared_p": _shared(scan),
        "satisfied": _satisfied(scan),
        "closure_with_bracket": rank_correlation(scan["closure"].mean, scan["bracket"].mean),
    }


def _satisfied(scan: Scan) -> bool:
    """Whether each of the four tests is under the threshold at its best p."""
    return all(scan[test].mean.min() < THRESHOLD for test in SATISFIED)


def _shared(scan: Scan) -> tuple[int, int] | None:
    """Return the range of p that is best for all four tests, or one region with a best of each.

    Flat curves have no best p to share.
    """
    four = [scan[test] for test in SATISFIED]
    if any(curve.is_flat for curve in four):
        return None
    if common := set.intersection(*(set(curve.best) for curve in four)):
        return min(common), max(common)
    choices = product(*(curve.best for curve in four))
    width, low = min((max(choice) - min(choice), min(choice)) for choice in choices)
    return (low, low + width) if width <= _REGION else None


class Projections(Summary):
    """The finished jobs, the largest m first, and what each found by reading and kind of P."""

    _derived = ("networks", "best_p_with_accuracy")

    def __init__(self, stored: Stored) -> None:
        super().__init__(stored)
        self.jobs = sorted(stored.rows, key=lambda job: (-job["m"], job["run"]))
        self.networks = [{key: job[key] for key in _ABOUT} for job in self.jobs]
        self.best_p_with_accuracy = {}
        for reading in READINGS:
            for job, network in zip(self.jobs, self.networks, strict=True):
                network[reading] = {kind: _found(scan_of(job, reading, kind)) for kind in KINDS}
            self.best_p_with_accuracy[reading] = {x: self._with_accuracy(reading, x) for x in KINDS}

    def _with_accuracy(self, reading: str, kind: str) -> float:
        """Return the rank correlation over networks of the typical best p with the accuracy.

        That p is the median over those of the four tests that have a single one. The correlation
        is NaN unless three networks or more have one, and not all the same.
        """
        pairs = []
        for network in self.networks:
            bests = (network[reading][kind]["best_p"][test] for test in SATISFIED)
            if single := [best[0] for best in bests if len(best) == 1]:
                pairs.append((np.median(single), network["accuracy"]))
        return rank_correlation(*np.array(pairs).T) if len(pairs) > 2 else math.nan

    @property
    def results(self) -> list[Row]:
        """A row for each network, reading, kind of P, test and p."""
        return [row for key in product(self.jobs, READINGS, KINDS) for row in _rows(*key)]

    def _blocks(self) -> Iterator[Block]:
        accuracies = ", ".join(f"{_name(job)} {job['accuracy']:.1%}" for job in self.jobs)
        yield f"Test accuracy on {self.options['data']}: {accuracies}."
        headers = ["network", "P", "best p", "shared", "under 1%", "closure with bracket"]
        for reading, correlations in self.best_p_with_accuracy.items():
            yield f"With {READINGS[reading]}"
            rows = [_row(job, reading, kind) for job, kind in product(self.jobs, KINDS)]
            yield Table(headers, rows, headers[-1:])
            each = (f"{kind} {correlation(value)}" for kind, value in correlations.items())
            yield f"Best p with accuracy, over {len(self.jobs)} networks: {', '.join(each)}."
        yield (
            f"The best p is given for {', '.join(SATISFIED).replace('_', ' ')}; losses under 0.01% "
            "tie. Those four share it if they agree within 40. Correlations are of ranks, and a "
            "dash means that too little varies."
        )


def _name(job: Row) -> str:
    return f"({job['m']}, {job['n']})" + (f" #{job['run'] + 1}" if job["run"] else "")


def _rows(job: Row, reading: str, kind: str) -> Iterator[Row]:
    for test, curve in scan_of(job, reading, kind).items():
        ranks, unprojected = itemgetter("free_rank", "unprojected")(job["curves"][reading][test])
        for p, losses, rank in zip(curve.dimensions, curve.losses, ranks, strict=True):
            yield {key: job[key] for key in _ABOUT} | {
                "reading": reading,
                "projection": kind,
                "test": test,
                "p": p,
                "loss": losses.mean(),
                "lowest": losses.min() if kind in FITTED else None,
                "highest": losses.max() if kind in FITTED else None,
                "effective_rank": rank if kind == "free" else p,
                "unprojected_loss": unprojected,
            }


def _row(job: Row, reading: str, kind: str) -> list[str]:
    found = _found(scan := scan_of(job, reading, kind))
    best = ", ".join(_best(scan[test]) for test in SATISFIED)
    shared = _span(*found["shared_p"]) if found["shared_p"] else "no"
    passes = "yes" if found["satisfied"] else "no"
    return [_name(job), kind, best, shared, passes, correlation(found["closure_with_bracket"])]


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
    related=lambda _: on_the_subspace(),
    exploratory="The first rule accepted either reading, and either kind of P. It was narrowed to "
    "one word for all states after the results were seen, which left the verdict as it was.",
)
def latent_dimension(found: Projections) -> Finding | None:
    """With one word for all states, the four tests must pass in a dip that they share.

    A search agrees with the paper if each test is under 1% at its best p, those p lie within 40 of
    each other, and each loss is clearly higher at both ends of the range. Every network with
    m ≥ 180 must say the same, with a free P and with an orthonormal one.
    """
    if not found.stored.is_complete:
        return None
    if not any(job["learned"] for job in found.jobs):
        return NOTHING_LEARNED
    large = [job for job in found.jobs if job["m"] >= _LARGE_M]
    readings, columns = {}, []
    for reading in READINGS:
        scans = {kind: [scan_of(job, reading, kind) for job in large] for kind in KINDS}
        verdicts = {kind: agreed(map(_shared_dip, scans[kind])) for kind in FITTED}
        fitted = [scan for kind in FITTED for scan in scans[kind]]
        curves = [scan[test] for scan in fitted for test in SATISFIED]
        shared = list(map(_passes_together, fitted))
        dips = [_shared_dip(scan) == Verdict.CONFIRMED for scan in fitted]
        rising = f", and in {_tally(dips)} the losses clearly rise on both sides of it"
        summary = (
            f"With {READINGS[reading]}, {_tally(shared)} searches find a best dimension at which "
            f"the paper's four tests all pass{rising if any(shared) else ''}."
        )
        readings[reading] = Finding(agreed(verdicts.values()), summary, figures=verdicts)
        flags = {
            "searches that pass at a shared best p": shared,
            "and are worse on both sides of it": dips,
            "searches that pass at some p": list(map(_satisfied, fitted)),
            "the same with a random P": list(map(_satisfied, scans["random"])),
            "curves lowest between the ends": [
                _dip(one) != Verdict.NOT_REPRODUCED for one in curves
            ],
            "flat curves": [curve.is_flat for curve in curves],
        }
        columns.append(map(_tally, flags.values()))
    rows = list(zip(flags, *columns, strict=True))
    return replace(
        readings["all_states"],
        notes={
            "Setting": f"There are {len(large)} GRUs with m ≥ {_LARGE_M} on "
            f"{found.options['data']}, each with a free and an orthonormal P. Each test in each "
            "search gives a curve of loss against p.",
            "Level": "95%, since all the comparisons must agree.",
        },
        readings=readings,
        figures={name: plain(getattr(found, name)) for name in found._derived},
        table=Table.of_numbers(["with", *READINGS.values()], rows),
    )


def _tally(flags: Sequence[bool]) -> str:
    return f"{sum(flags)} of {len(flags)}"


def _passes_together(scan: Scan) -> bool:
    """Whether the four tests share a best p, and each passes at its best."""
    return _satisfied(scan) and _shared(scan) is not None


def _shared_dip(scan: Scan) -> Verdict:
    if not _passes_together(scan):
        return Verdict.NOT_REPRODUCED
    return every(_dip(scan[test]) for test in SATISFIED)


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
    for row, job in zip(panels, found.jobs, strict=True):
        for axes, test in zip(row, TESTS, strict=True):
            stored = job["curves"][reading][test]
            for kind, (colour, style) in _STYLES.items():
                curve = Curve(job["dimensions"], stored[kind])
                losses = curve.losses.clip(min=TOLERANCE)
                axes.plot(curve.dimensions, curve.mean, style, c=colour, ms=4, label=f"{kind} P")
                band = (losses.min(1), losses.max(1))
                axes.fill_between(curve.dimensions, *band, color=colour, alpha=0.2, linewidth=0)
            axes.axhline(max(np.float64(stored["unprojected"]), TOLERANCE), c="C2", label="no P")
            axes.axhline(THRESHOLD, color="black", linestyle=":", label="threshold")
        row[0].set_ylabel(f"{_name(job)}\n{job['accuracy']:.1%} accurate")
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
