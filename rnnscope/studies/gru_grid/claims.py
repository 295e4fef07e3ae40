"""The claims of the paper's §4.1 to §4.3 that take many trainings, judged from stored studies."""

import math
from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING

from ..claim import Claim, Finding, Verdict
from ..stored import from_study
from .rules import RETRAINING_NOISE, either, every, within

if TYPE_CHECKING:
    from rnnscope.studies.gru_grid.strata import Strata
    from rnnscope.studies.gru_grid.summary import Grid
    from rnnscope.studies.projection.summary import Curve, Projections, Scan

_NOTHING_LEARNED = Finding(
    Verdict.INCONCLUSIVE,
    "No network is clearly better than guessing, so there is nothing to judge.",
)
_WELL_ORDERED = -0.5  # a rank correlation of loss with m / n
_LARGE_M = 180  # The paper finds a shared p at m = 280 and 180, and none at 100.


def accuracy_grid(grid: "Grid") -> Finding | None:
    """Accuracy must rise with each size, and n's Fisher information must exceed m's.

    The second fails if the ratio's interval admits 1 and excludes the paper's ratio.
    """
    from rnnscope.studies.gru_grid.sensitivity import PRINTED_RATIO
    from rnnscope.studies.intervals import points

    if (found := grid.sensitivity) is None:
        return None
    if not grid.learned:
        return _NOTHING_LEARNED
    slopes, (low, high) = found.per_doubling, found.ratio_interval
    parts = {
        f"rises_with_{size}": within(slope.interval, 0, math.inf) for size, slope in slopes.items()
    }
    parts["more_sensitive_to_n"] = (
        Verdict.CONFIRMED if low > 1 else within((low, high), PRINTED_RATIO, math.inf)
    )
    evidence = (
        f"{_where(grid)}: accuracy {grid.accuracy.min():.1%} to {grid.accuracy.max():.1%} (paper: "
        f"50.1% to 89.7%). Doubling m adds {points(slopes['m'], '+', 2)} points, and doubling n "
        f"{points(slopes['n'], '+', 2)}. n's Fisher information over m's is {found.ratio:.2f} "
        f"({low:.2f} to {high:.2f}; paper: {PRINTED_RATIO})."
    )
    return Finding(every(parts.values()), evidence, figures=found.to_dict() | {"parts": parts})


def pretrained_vectors(grid: "Grid") -> Finding | None:
    """End to end must gain more than the paper's own retraining did, even on the covered words."""
    from rnnscope.studies.intervals import points

    if (found := grid.pretrained) is None or not found.complete:
        return None
    if not found.learned:
        return _NOTHING_LEARNED
    gaps = [within(one.gap.interval, RETRAINING_NOISE, math.inf) for one in found.comparisons]
    each = "; ".join(
        f"{one.end_to_end.mean:.1%} against {one.frozen.mean:.1%} on {one.words} words at "
        f"n = {one.n} ({points(one.gap, '+')} points)"
        for one in found.comparisons
    )
    evidence = (
        f"On {grid.options['data']}, end to end against frozen vectors of size {found.m}: {each}. "
        f"The vectors cover {found.coverage['tokens']:.0%} of the tokens."
    )
    return Finding(every(gaps), evidence, figures=grid.to_dict()["pretrained"])


def dimension_strata(grid: "Grid") -> Finding | None:
    """Under either reading, four losses must fall with m / n, and pass from some ratio on.

    As for the tests themselves, the untrained twins are in the evidence and not in the verdict.
    """
    if not grid.strata:
        return None
    if not grid.learned:
        return _NOTHING_LEARNED
    readings = {reading: _strata_under(grid, reading) for reading in grid.strata}
    return Finding(
        either(one.verdict for one in readings.values()),
        f"{_where(grid)}. " + " ".join(one.evidence for one in readings.values()),
        readings,
    )


def latent_dimension(found: "Projections") -> Finding | None:
    """Under either reading, with a free or an orthonormal P, the four tests must share a dip."""
    from rnnscope.studies.projection.summary import READINGS

    if len(found.networks) < found.planned:
        return None
    if not any(network.learned for network in found.networks):
        return _NOTHING_LEARNED
    readings = {reading: _dips_under(found, reading) for reading in READINGS}
    count = sum(network.m >= _LARGE_M for network in found.networks)
    return Finding(
        either(one.verdict for one in readings.values()),
        f"On {found.options['data']}, {count} GRUs with m ≥ {_LARGE_M}, each with a free and an "
        "orthonormal P. " + " ".join(one.evidence for one in readings.values()),
        readings,
        found.to_dict(),
    )


def _where(grid: "Grid") -> str:
    side, options = len(grid.sizes), grid.options
    return f"On {options['data']}, {side} × {side} GRUs at the {options['scale']} scale"


def _strata_under(grid: "Grid", reading: str) -> Finding:
    from rnnscope.studies.gru_grid.strata import STRATIFIED

    found = [grid.strata[reading][test] for test in STRATIFIED]
    trained, untrained = [one.trained for one in found], [one.untrained for one in found]
    evidence = f"Under {reading}, the four losses {_strata_in_words(trained)}"
    if _stratified(untrained) == Verdict.CONFIRMED:
        evidence += f"; untrained twins have strata too, and {_passing(untrained)}"
    elif _stratified(trained) != Verdict.NOT_REPRODUCED:
        evidence += f"; the untrained twins' {_strata_in_words(untrained)}"
    figures = {test: asdict(one) for test, one in grid.strata[reading].items()}
    return Finding(_stratified(trained), f"{evidence}.", figures=figures)


def _stratified(tests: list["Strata"]) -> Verdict:
    if any(one.holds_from is None or math.isnan(one.correlation) for one in tests):
        return Verdict.NOT_REPRODUCED
    return every(within(one.interval, -math.inf, _WELL_ORDERED) for one in tests)


def _strata_in_words(tests: list["Strata"]) -> str:
    known = [one.correlation for one in tests if not math.isnan(one.correlation)]
    order = f"correlate {min(known):+.2f} to {max(known):+.2f} with m/n" if known else "are level"
    return f"{order} and {_passing(tests)}"


def _passing(tests: list["Strata"]) -> str:
    ratios = [one.holds_from for one in tests if one.holds_from is not None]
    if len(ratios) == len(tests):
        return f"hold from m/n = {max(ratios):.3g}"
    return (
        "do not all hold at the largest m/n" if any(one.passing for one in tests) else "never hold"
    )


def _dips_under(found: "Projections", reading: str) -> Finding:
    from rnnscope.studies.projection.scanning import SATISFIED
    from rnnscope.studies.projection.summary import FITTED

    large = [network for network in found.networks if network.m >= _LARGE_M]
    scans = {kind: [network.scans[reading, kind] for network in large] for kind in FITTED}
    verdicts = {kind: _agreed(map(_shared_dip, each)) for kind, each in scans.items()}
    fitted = [scan for each in scans.values() for scan in each]
    curves = [scan.curves[test] for scan in fitted for test in SATISFIED]
    dips = sum(_dip(curve) != Verdict.NOT_REPRODUCED for curve in curves)
    evidence = f"Under {reading}, {dips} of {len(curves)} curves are lowest between the ends"
    if flat := sum(curve.is_flat for curve in curves):
        evidence += f" and {flat} are flat"
    evidence += (
        f"; the four tests hold in {sum(one.satisfied for one in fitted)} of {len(fitted)} scans"
    )
    if by_chance := sum(network.scans[reading, "random"].satisfied for network in large):
        evidence += f", and with a random P in {by_chance} of {len(large)}"
    return Finding(either(verdicts.values()), f"{evidence}.", figures=verdicts)


def _agreed(verdicts: Iterable[Verdict]) -> Verdict:
    """Judge from several networks, which must all say the same."""
    different = set(verdicts)
    return different.pop() if len(different) == 1 else Verdict.INCONCLUSIVE


def _shared_dip(scan: "Scan") -> Verdict:
    from rnnscope.studies.projection.scanning import SATISFIED

    if not scan.satisfied or scan.shared is None:
        return Verdict.NOT_REPRODUCED
    return every(_dip(scan.curves[test]) for test in SATISFIED)


def _dip(curve: "Curve") -> Verdict:
    """Judge whether the loss is higher at both ends than at its best p, pairing the repeats."""
    from liegroup.statistics import mean_interval

    if {curve.dimensions[0], curve.dimensions[-1]} & set(curve.best):
        return Verdict.NOT_REPRODUCED
    lowest = curve.losses[curve.dimensions.index(curve.best[0])]
    rises = [mean_interval(curve.losses[end] - lowest) for end in (0, -1)]
    return every(within(rise, 0, math.inf) for rise in rises)


CLAIMS = (
    Claim(
        "dimension-strata",
        "§4.2: the inverse and sentence losses fall in strata as m grows against n",
        from_study("gru-grid", dimension_strata),
    ),
    Claim(
        "latent-dimension",
        "§4.3: after a projection, the tests that hold share a best dimension p, and worsen away "
        "from it",
        from_study("projection", latent_dimension),
    ),
    Claim(
        "accuracy-grid",
        "§4.1: accuracy rises with m and n, and is more sensitive to n (1.76 times)",
        from_study("gru-grid", accuracy_grid),
    ),
    Claim(
        "pretrained-vectors",
        "§4.1: end-to-end embeddings clearly beat GloVe's, which reach about 50% on its tweets",
        from_study("gru-grid", pretrained_vectors),
    ),
)
