"""The two conclusions of the paper's §4.4."""

import math
from typing import TYPE_CHECKING, Any

from rnnscope.claims import Context, Drawing, Finding, Verdict
from rnnscope.claims.rules import within

from .experiment import gru_claim, trained, untrained

if TYPE_CHECKING:
    from liegroup.geometry import ActionSimilarity, WordGeometry

_NEAR_PERPENDICULAR = math.cos(math.radians(75))


def judge_cone(geometry: "WordGeometry", twin: "WordGeometry") -> Finding:
    """Words of a sentence must be within 15° of perpendicular, yet closer than shuffled ones.

    The paper's own two signs of a cone show in any sentences, so they are quoted and not judged.
    """

    def verdict(found: "WordGeometry") -> Verdict:
        if abs(found.cone.mean) < _NEAR_PERPENDICULAR:
            return within(found.cone.excess_interval, 0, math.inf)
        return Verdict.NOT_REPRODUCED

    cone, cosines = geometry.cone, geometry.cosines
    average, tangents = cosines["word_to_sentence"], cosines["adjacent_tangents"]
    low, high = cone.excess_interval or (math.nan, math.nan)
    return Finding(
        verdict(geometry),
        f"Two words of a sentence meet at {_angle(cone.mean)}, and two words of a shuffled "
        f"sentence at {_angle(cone.shuffled_mean)}.",
        f"Their mean cosine is {cone.mean:.3f}. It differs from that in shuffled sentences by "
        f"{cone.excess:+.3f} (95% interval {low:+.3f} to {high:+.3f}), and by "
        f"{twin.cone.excess:+z.3f} in an untrained network. The paper has two signs of a cone of "
        f"its own. A word's cosine with its sentence's average is {average.mean:.2f}, and "
        f"{average.shuffled_mean:.2f} in shuffled sentences. The cosine between one step from word "
        f"to word and the next is {tangents.mean:.2f}, and {tangents.shuffled_mean:.2f} in "
        "shuffled sentences.",
        figures=geometry.to_dict(),
        untrained_too=verdict(geometry) == verdict(twin) == Verdict.CONFIRMED,
    )


def judge_distance(found: "ActionSimilarity", twin: "ActionSimilarity") -> Finding:
    """Over random pairs, the distance must have the higher rank correlation with Eq. 3.3."""

    def verdict(similarity: "ActionSimilarity") -> Verdict:
        if similarity.random.by_distance > 0:
            return within(similarity.random.advantage_interval, 0, math.inf)
        return Verdict.NOT_REPRODUCED

    pairs = found.random
    return Finding(
        verdict(found),
        f"How differently two words act has rank correlation {pairs.by_distance:.2f} with their "
        f"distance, and {pairs.by_cosine:.2f} with their angle.",
        f"An untrained network has {twin.random.by_distance:.2f} and {twin.random.by_cosine:.2f}. "
        f"A straight line in the distance explains {pairs.linear_fit():.0%} of the variance in "
        f"that difference (Eq. 3.3), or {pairs.linear_fit(initial=True):.0%} on the initial state "
        "alone.",
        figures={"trained": found.to_dict(), "untrained": twin.to_dict()},
        untrained_too=verdict(found) == verdict(twin) == Verdict.CONFIRMED,
    )


def _angle(cosine: Any) -> str:
    return f"{math.degrees(math.acos(min(max(cosine, -1), 1))):.1f}°"


def _words(context: Context) -> list["WordGeometry"]:
    from liegroup import word_geometry

    both = map(context.shared, (trained, untrained))
    return [word_geometry(*gru.inputs[1:], seed=context.seed) for gru in both]


def _actions(context: Context) -> list["ActionSimilarity"]:
    from liegroup import action_similarity

    both = map(context.shared, (trained, untrained))
    return [action_similarity(*gru.inputs, seed=context.seed) for gru in both]


def _draw_cone(context: Context, _: Finding) -> Drawing:
    from rnnscope.report import axioms, geometry

    return geometry.draw_cosines(context.shared(_words)[0]), axioms.CAPTIONS["cosines"]


def _draw_distance(context: Context, _: Finding) -> Drawing:
    from rnnscope.report import axioms, geometry

    return geometry.draw_similarity(context.shared(_actions)[0]), axioms.CAPTIONS["similarity"]


CLAIMS = (
    gru_claim(
        id="cone-geometry",
        statement="§4.4: words of one sentence are near perpendicular, and occupy a cone",
        formula="cos(w₁, w₂) is small and positive within a sentence",
        judge=lambda context: judge_cone(*context.shared(_words)),
        figure=_draw_cone,
    ),
    gru_claim(
        id="distance-predicts-action",
        statement="§4.4: two words' distance predicts how differently they act, better than their "
        "cosine",
        formula="|R_{w₁}h − R_{w₂}h| / |h| follows |w₁ − w₂| more closely than cos(w₁, w₂)",
        judge=lambda context: judge_distance(*context.shared(_actions)),
        figure=_draw_distance,
    ),
)
