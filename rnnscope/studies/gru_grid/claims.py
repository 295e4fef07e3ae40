"""The claims of the paper's §4.1 and §4.2 that take a whole grid of trainings."""

import math
from dataclasses import asdict, replace

from rnnscope.claims import Finding, Topic, Verdict
from rnnscope.claims.rules import RETRAINING_NOISE, agreed, every, within
from rnnscope.text import READINGS

from ..intervals import LATE_GAIN, late_gain, points, shortfall
from ..registry import study_claim
from .plan import NAME, PIECES, WORDS_IN_WORDS
from .sensitivity import PRINTED_RATIO, Sensitivity, lead_of_n, sensitivity, shift_in_words, tilted
from .strata import STRATIFIED, Strata
from .summary import Grid

CLAIMS = Topic(study_claim, study=NAME, paper="liegroup")

NOTHING_LEARNED = Finding(
    Verdict.INCONCLUSIVE,
    "No network is clearly better than guessing, so there is nothing to judge.",
)
_WELL_ORDERED = -0.5  # a rank correlation of loss with m / n


@CLAIMS.declare(
    "dimension-strata",
    "§4.2: the inverse and sentence losses fall in strata as m grows against n, "
    "until the tests pass",
    formula="loss(m, n) falls in steps as m grows against n, to under 1%",
    figure="gru-grid-all-states",
    caption="Each test's loss over (m, n), with one word for all states.",
)
def dimension_strata(grid: Grid) -> Finding | None:
    """With one word for all states, four losses must fall with m / n, until they pass."""
    if not grid.strata:
        return None
    if not grid.learned:
        return NOTHING_LEARNED
    readings = {reading: _strata_under(grid, reading) for reading in grid.strata}
    axiom = readings["all_states"]
    details = f"{axiom.details} {readings['per_state'].evidence} {_where(grid)}"
    return replace(axiom, details=details, readings=readings, figures={})


@CLAIMS.declare(
    "accuracy-grid",
    "§4.1: accuracy rises with m and n, and is more sensitive to n (1.76 times)",
    formula="I_{n} / I_{m} = 1.76,  I_{θ} = mean of (∂a/∂θ)² / (a (1 − a))",
    figure="gru-grid-accuracy",
    caption="Accuracy over (m, n).",
)
def accuracy_grid(grid: Grid) -> Finding | None:
    """Accuracy must rise with each size, and n's Fisher information or its slope must exceed m's.

    The second fails if both measures exclude the paper's ratio. The verdict must stand when the
    grid is tilted as each other way to train would tilt it.
    """
    if (found := grid.sensitivity) is None:
        return None
    if not grid.learned:
        return NOTHING_LEARNED
    slopes, (low, high) = found.per_doubling, found.ratio_interval
    parts = _parts(found)
    verdicts, retrained = [every(parts.values())], ""
    for way, shift in grid.shifts.items():
        moved = sensitivity(tilted(grid.accuracy, grid.sizes, shift), grid.sizes)
        verdicts.append(every(_parts(moved).values()))
        effect = "leaves" if verdicts[-1] == verdicts[0] else "changes"
        retrained += f" {shift_in_words(way, shift)}, which {effect} the verdict."
        lead = lead_of_n(shift)
        if effect == "changes" and abs(lead.mean) < lead.margin:
            retrained += f" Telling that from chance would take {shortfall(lead)} the retrainings."
    results = (one.result or {} for one in grid.records if one.settings["part"] == "grid")
    curves = filter(None, (result.get("validation") for result in results))
    if rising := sum(late_gain(curve) > LATE_GAIN for curve in curves):
        retrained += f" The last third of the epochs still helped {rising} of the grid's networks."
    open_slopes = "".join(
        f" Settling the slope in {size} would take {shortfall(slope)} as many networks."
        for size, slope in slopes.items()
        if parts[f"rises_with_{size}"] == every(parts.values()) == Verdict.INCONCLUSIVE
    )
    return Finding(
        agreed(verdicts),
        f"Doubling the size m of a word vector adds {points(slopes['m'], '', 2)} points of "
        f"accuracy, and doubling the size n of the state adds {points(slopes['n'], '', 2)}.",
        f"The Fisher information of n is {found.ratio:.2f} times that of m ({low:.2f} to "
        f"{high:.2f}), where the paper has {PRINTED_RATIO}. {_noise(found)} Accuracy runs from "
        f"{grid.accuracy.min():.1%} to {grid.accuracy.max():.1%}, and the paper's from 50.1% to "
        f"89.7%. {_where(grid)}{retrained}{open_slopes}",
        figures=found.to_dict() | {"parts": parts},
    )


@CLAIMS.declare(
    "pretrained-vectors",
    "§4.1: end-to-end embeddings clearly beat GloVe's, which reach about 50% on its tweets",
    formula="accuracy(frozen GloVe) ≈ 50% ≪ accuracy(end to end)",
    figure="gru-grid-accuracy",
    caption="Frozen GloVe vectors beside learned ones.",
)
def pretrained_vectors(grid: Grid) -> Finding | None:
    """End to end must gain more than the paper's own retraining did, even on the covered words.

    Runs that were still improving cannot confirm it. Word pieces cover every text, so where they
    were compared, they alone decide.
    """
    if (found := grid.pretrained) is None or not found.complete:
        return None
    if not found.learned:
        return NOTHING_LEARNED
    judged = [one for one in found.comparisons if one.words == PIECES] or found.comparisons
    gaps = [one.gap for one in judged]
    each = " ".join(
        f"On {WORDS_IN_WORDS[one.words]}, with n = {one.n}, learned vectors reach "
        f"{one.end_to_end.mean:.1%} and frozen ones {one.frozen.mean:.1%}, a gap of "
        f"{points(one.gap)} points."
        for one in found.comparisons
    )
    each += (
        f" The frozen vectors have size {found.m}. Those of {grid.options['embeddings']} cover "
        f"{found.coverage['tokens']:.0%} of the tokens of {grid.options['data']}."
    )
    if len(judged) < len(found.comparisons):
        each += " BERT's pieces cover them all, so they give the verdict."
    gained = " to ".join(
        dict.fromkeys(f"{100 * end(one.mean for one in gaps):.1f}" for end in (min, max))
    )
    verdicts = [within(gap.interval, RETRAINING_NOISE, math.inf) for gap in gaps]
    if every(verdicts) == Verdict.INCONCLUSIVE:
        hardest = min(gaps, key=lambda gap: abs(gap.mean - RETRAINING_NOISE) - gap.margin)
        each += (
            f" Settling it would take {shortfall(hardest, RETRAINING_NOISE)} as many seeds and "
            "test texts."
        )
    if rising := sum(one.rising for one in judged):
        verdicts.append(Verdict.INCONCLUSIVE)
        each += f" The last third of the epochs still helped {rising} of the trainings."
    return Finding(
        every(verdicts),
        f"Learned word vectors gain {gained} points of accuracy over frozen ones, "
        f"and retraining alone moved the paper's by {100 * RETRAINING_NOISE:.1f}.",
        each,
        figures=grid.to_dict()["pretrained"],
    )


def _parts(found: Sensitivity) -> dict[str, Verdict]:
    parts = {
        f"rises_with_{size}": within(slope.interval, 0, math.inf)
        for size, slope in found.per_doubling.items()
    }
    return parts | {"more_sensitive_to_n": _more_sensitive_to_n(found)}


def _more_sensitive_to_n(found: Sensitivity) -> Verdict:
    """Noise pulls the ratio of informations towards 1, so it cannot fail the claim by itself."""
    low, high = found.ratio_interval
    if low > 1 or lead_of_n(found.per_doubling).interval[0] > 0:
        return Verdict.CONFIRMED
    # Information goes as the square of a slope.
    against_paper = lead_of_n(found.per_doubling, math.sqrt(PRINTED_RATIO))
    fails = high <= PRINTED_RATIO and against_paper.interval[1] < 0
    return Verdict.NOT_REPRODUCED if fails else Verdict.INCONCLUSIVE


def _noise(found: Sensitivity) -> str:
    return (
        f"The two are {found.fisher['n']:.1e} and {found.fisher['m']:.1e}. Chance alone would give "
        f"each {found.fisher_of_noise:.1e}, and it pulls their ratio towards 1. The slopes are "
        "free of that pull. The slope in n minus that in m is "
        f"{points(lead_of_n(found.per_doubling), '+', 2)} points."
    )


def _where(grid: Grid) -> str:
    side, options = len(grid.sizes), grid.options
    planned = sum(record.settings["part"] == "grid" for record in grid.records)
    return (
        f"The grid has {side**2} GRUs"
        + (f" of the {planned} planned" if planned > side**2 else "")
        + f", trained on {options['data']}. The size m of a word vector and the size n of the state"
        f" each take {side} values from {grid.sizes[0]} to {grid.sizes[-1]}."
    )


def _strata_under(grid: Grid, reading: str) -> Finding:
    found = [grid.strata[reading][test] for test in STRATIFIED]
    trained, untrained = [one.trained for one in found], [one.untrained for one in found]
    verdict = _stratified(trained)
    fall = "fall" if all(one.interval[1] < 0 for one in trained) else "do not all clearly fall"
    return Finding(
        verdict,
        f"With {READINGS[reading]}, the paper's four losses {fall} as m grows against n, and the "
        f"tests {_passing(trained)}.",
        f"The losses {_order(trained)}. In untrained networks the tests {_passing(untrained)}, "
        f"and the losses {_order(untrained)}.",
        figures={test: asdict(one) for test, one in grid.strata[reading].items()},
        untrained_too=verdict == _stratified(untrained) == Verdict.CONFIRMED,
    )


def _stratified(tests: list[Strata]) -> Verdict:
    if any(one.holds_from is None or math.isnan(one.correlation) for one in tests):
        return Verdict.NOT_REPRODUCED
    return every(within(one.interval, -math.inf, _WELL_ORDERED) for one in tests)


def _order(tests: list[Strata]) -> str:
    if known := [one.correlation for one in tests if not math.isnan(one.correlation)]:
        return f"have rank correlations of {min(known):+.2f} to {max(known):+.2f} with m/n"
    return "are level"


def _passing(tests: list[Strata]) -> str:
    ratios = [one.holds_from for one in tests if one.holds_from is not None]
    if len(ratios) == len(tests):
        return f"pass once m is {max(ratios):.3g} times n"
    some = any(one.passing for one in tests)
    return "do not all pass even at the largest m/n" if some else "pass at no size tried"
