"""§6.2's claim, judged from the study ``context-similarity``."""

from typing import TYPE_CHECKING

from ..claim import Claim, Finding, Verdict
from ..stored import from_study

if TYPE_CHECKING:
    from rnnscope.studies.context_similarity.summary import Similarities
    from rnnscope.studies.intervals import Estimate

# The paper's three hypotheses: each says that an effect is positive on some pairs of words.
_HYPOTHESES = {
    "width": ("near", "width on near words"),
    "depth": ("far", "depth on far words"),
    "depth over width": ("all", "depth less width on all pairs"),
}


def judge(found: "Similarities") -> Finding | None:
    """Judge the paper's three hypotheses on the plain cosine, as it states them.

    A second reading asks the same of the excess over words from different sentences.
    """
    from rnnscope.studies.context_similarity.design import EFFECTS

    compared = [found.models.get(size) for pair in EFFECTS.values() for size in pair]
    if not all(model and len(model.results) > 1 for model in compared):
        return None
    missed = f" Off that target and left out: {'; '.join(found.missed)}." if found.missed else ""
    seeds = min(len(found.paired_runs(name)) for name in EFFECTS)
    widths = [model.width for model in found.models.values()]
    setting = (
        f"Widths {min(widths)} to {max(widths)} on {found.options['data']}, at perplexity "
        f"{found.target:.1f}; {seeds} matched seed{'s' * (seeds != 1)}.{missed}"
    )
    if seeds < 2:
        return Finding(Verdict.INCONCLUSIVE, f"Too few models met the same perplexity. {setting}")
    stated, excess = _reading(found, "trained"), _reading(found, "excess")
    return Finding(
        stated.verdict,
        f"Change in mean cosine (95% interval): {stated.evidence}. Less the cosine of words from "
        f"different sentences: {excess.evidence}. {setting}",
        readings={"as stated": stated, "beyond different sentences": excess},
        figures=stated.figures,
    )


def _reading(found: "Similarities", measure: str) -> Finding:
    """Confirmed if all three intervals lie above zero; not reproduced if one lies below."""
    effects = {
        wording: effect
        for name, (band, wording) in _HYPOTHESES.items()
        if (effect := found.effect(name, measure, band))
    }
    if any(effect.interval[1] < 0 for effect in effects.values()):
        verdict = Verdict.NOT_REPRODUCED
    elif all(effect.interval[0] > 0 for effect in effects.values()):
        verdict = Verdict.CONFIRMED
    else:
        verdict = Verdict.INCONCLUSIVE
    evidence = "; ".join(f"{wording} {_outcome(effect)}" for wording, effect in effects.items())
    figures = {wording: effect.to_dict() for wording, effect in effects.items()}
    return Finding(verdict, evidence, figures=figures)


def _outcome(effect: "Estimate") -> str:
    low, high = effect.interval
    word = "holds" if low > 0 else "reversed" if high < 0 else "open"
    return f"{effect.mean:+.3f} ({low:+.3f} to {high:+.3f}), {word}"


CLAIMS = (
    Claim(
        "context-similarity",
        "§6.2: width raises the similarity of near words' states, depth that of distant ones, "
        "and depth does more than width",
        from_study("context-similarity", judge),
    ),
)
