"""The claim of the paper's §4.3, that the tests which hold share a best dimension p.

It is judged with one word for all states, on the networks with m ≥ 180. The four tests are the
inverse, sentence closure, composite closure and composite inverse. A network agrees with the paper
if:

- each of the four tests is under 1% at its best p;
- those best p lie within 40 of each other, as the paper's 100 to 140 do; and
- each loss is higher at both ends of the range, by a 95% interval paired over repeats.

Losses under 0.01% tie, since the solver stops there. The claim is confirmed if every network
agrees, with a free P and with an orthonormal one. It is not reproduced if, with both, every network
misses the threshold, the shared region, or a minimum between the ends. Otherwise it is
inconclusive, as it is if no network beats guessing.
"""

import math
from dataclasses import replace

from rnnscope.claims import Finding, Topic, Verdict
from rnnscope.claims.rules import agreed, every, within
from rnnscope.text import READINGS

from ..gru_grid.claims import NOTHING_LEARNED
from ..registry import study_claim
from .plan import NAME, SATISFIED
from .summary import FITTED, Curve, Network, Projections, Scan

CLAIMS = Topic(study_claim, study=NAME, paper="liegroup")

_LARGE_M = 180  # The paper finds a shared p at m = 280 and 180, and none at 100.


@CLAIMS.declare(
    "latent-dimension",
    "§4.3: after a projection, the tests that hold share a best dimension p, and "
    "worsen away from it",
    formula="argmin_{p} loss(P_{p}) is the same for the tests that hold",
    figure="projection-all-states",
    caption="Each test's loss against the dimension p, with one word for all states.",
)
def latent_dimension(found: Projections) -> Finding | None:
    """With one word for all states, the four tests must pass in a dip that they share.

    Every network must say the same, with a free P and with an orthonormal one.
    """
    if len(found.networks) < found.planned:
        return None
    if not any(network.learned for network in found.networks):
        return NOTHING_LEARNED
    large = [network for network in found.networks if network.m >= _LARGE_M]
    readings = {reading: _dips_under(large, reading) for reading in READINGS}
    axiom = readings["all_states"]
    details = (
        f"{axiom.details} {readings['per_state'].evidence} These are {len(large)} GRUs with "
        f"m ≥ {_LARGE_M} on {found.options['data']}, each with a free and an orthonormal P."
    )
    return replace(axiom, details=details, readings=readings, figures=found.to_dict())


def _dips_under(networks: list[Network], reading: str) -> Finding:
    scans = {kind: [network.scans[reading, kind] for network in networks] for kind in FITTED}
    verdicts = {kind: agreed(map(_shared_dip, each)) for kind, each in scans.items()}
    fitted = [scan for each in scans.values() for scan in each]
    curves = [scan.curves[test] for scan in fitted for test in SATISFIED]
    shared = sum(_shared_dip(scan) == Verdict.CONFIRMED for scan in fitted)
    dips = sum(_dip(curve) != Verdict.NOT_REPRODUCED for curve in curves)
    by_chance = sum(network.scans[reading, "random"].satisfied for network in networks)
    return Finding(
        agreed(verdicts.values()),
        f"With {READINGS[reading]}, {shared} of {len(fitted)} searches find a best dimension at "
        "which the paper's four tests all pass.",
        f"The tests pass at some dimension in {sum(one.satisfied for one in fitted)} searches, and "
        f"with a random projection in {by_chance} of {len(networks)}. Each test in each search "
        f"gives a curve of loss against dimension. Of {len(curves)} curves, {dips} are lowest "
        f"between the ends and {sum(curve.is_flat for curve in curves)} are flat.",
        figures=verdicts,
    )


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
