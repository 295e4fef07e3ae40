"""§6.2's claim: how width and depth change the similarity of words' states."""

import math
from dataclasses import replace

from rnnscope.claims import Finding, Topic, Verdict
from rnnscope.claims.rules import every, within

from ..intervals import points
from ..registry import study_claim
from .plan import EFFECTS, NAME
from .summary import Similarities

CLAIMS = Topic(study_claim, study=NAME, paper="seprank")

# The paper's three hypotheses: each says that an effect is positive on some pairs of words.
_HYPOTHESES = {
    "width": ("near", "width on near words", "width {} the similarity of near words"),
    "depth": ("far", "depth on far words", "depth {} that of distant words"),
    "depth over width": (
        "all",
        "depth less width on all pairs",
        "trading width for depth {} the average",
    ),
}
_OUTCOMES = {
    Verdict.CONFIRMED: "raises",
    Verdict.NOT_REPRODUCED: "lowers",
    Verdict.INCONCLUSIVE: "does not clearly change",
}


@CLAIMS.declare(
    "context-similarity",
    "§6.2: width raises the similarity of near words' states, depth that of distant "
    "ones, and depth does more than width",
    formula="cos(h_{i}, h_{j}) rises with R where |i − j| is small, and with L where it is large",
    figure=f"{NAME}-distances",
    caption="Mean similarity against distance.",
)
def judge(found: Similarities) -> Finding | None:
    """Judge the paper's three hypotheses on the plain cosine, as it states them.

    The same is asked of the excess over words from different sentences, and of untrained models.
    """
    compared = [found.models.get(size) for pair in EFFECTS.values() for size in pair]
    if not all(model and len(model.results) > 1 for model in compared):
        return None
    missed = f" Off that target and left out: {'; '.join(found.missed)}." if found.missed else ""
    seeds = min(len(found.paired_runs(name)) for name in EFFECTS)
    widths = [model.width for model in found.models.values()]
    setting = (
        f"Models of width {min(widths)} to {max(widths)} were trained on {found.options['data']} "
        f"to a perplexity of {found.target:.1f}, with {seeds} matched seed{'s' * (seeds != 1)}."
        f"{missed}"
    )
    if seeds < 2:
        return Finding(Verdict.INCONCLUSIVE, "Too few models met the same perplexity.", setting)
    stated, excess, untrained = (_reading(found, one) for one in ("trained", "excess", "untrained"))
    return replace(
        stated,
        details=f"{stated.details} With the cosine between different sentences taken off, "
        f"it changes by {_changes(found, 'excess')}. In the untrained models it changes by "
        f"{_changes(found, 'untrained')}. {setting}",
        readings={"as stated": stated, "beyond different sentences": excess},
        untrained_too=stated.verdict == untrained.verdict == Verdict.CONFIRMED,
    )


def _reading(found: Similarities, measure: str) -> Finding:
    """Confirmed if all three intervals lie above zero; not reproduced if one lies below."""
    verdicts, outcomes, figures = [], [], {}
    for name, (band, key, wording) in _HYPOTHESES.items():
        if effect := found.effect(name, measure, band):
            verdicts.append(within(effect.interval, 0, math.inf))
            outcomes.append(wording.format(_OUTCOMES[verdicts[-1]]))
            figures[key] = effect.to_dict()
    summary = "{}, {}, and {}.".format(*outcomes).capitalize()
    details = f"The mean cosine changes by {_changes(found, measure)} in turn (95% intervals)."
    return Finding(every(verdicts), summary, details, figures=figures)


def _changes(found: Similarities, measure: str) -> str:
    effects = (found.effect(name, measure, band) for name, (band, *_) in _HYPOTHESES.items())
    return "{}, {} and {}".format(*(points(one, "+", digits=3, scale=1) for one in effects))
