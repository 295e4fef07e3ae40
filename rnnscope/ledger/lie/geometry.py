"""The two conclusions of the paper's §4.4."""

import math
from typing import TYPE_CHECKING

from ..claim import Context, Finding, Verdict
from .experiment import on_corpus, trained
from .rules import every, within

if TYPE_CHECKING:
    from liegroup.geometry import ActionSimilarity, WordGeometry

_NEAR_PERPENDICULAR = math.cos(math.radians(75))


def cone_geometry(context: Context) -> Finding:
    return on_corpus(context, judge_cone(context.shared(words)))


def distance_predicts_action(context: Context) -> Finding:
    return on_corpus(context, judge_distance(*context.shared(actions)))


def words(context: Context) -> "WordGeometry":
    """Measure the trained word vectors."""
    from liegroup import word_geometry

    _, embeddings, sentences = context.shared(trained).inputs
    return word_geometry(embeddings, sentences, seed=context.seed)


def actions(context: Context) -> list["ActionSimilarity"]:
    """Compare the words' actions in the trained GRU, and in its untrained twin."""
    from liegroup import action_similarity, as_action

    cell, *text = context.shared(trained).inputs
    twin = as_action(cell).untrained(context.seed)
    assert twin is not None
    return [action_similarity(one, *text, seed=context.seed) for one in (cell, twin)]


def judge_cone(geometry: "WordGeometry") -> Finding:
    """Words of a sentence must be within 15° of perpendicular, yet closer than shuffled ones.

    The paper's own two signs of a cone show in any sentences, so they are quoted and not judged.
    """
    cone = geometry.cone
    average, tangents = (
        geometry.cosines[name] for name in ("word_to_sentence", "adjacent_tangents")
    )
    perpendicular = abs(cone.mean) < _NEAR_PERPENDICULAR
    low, high = cone.excess_interval or (math.nan, math.nan)
    return Finding(
        every(
            [
                Verdict.CONFIRMED if perpendicular else Verdict.NOT_REPRODUCED,
                within(cone.excess_interval, 0, math.inf),
            ]
        ),
        f"two words of a sentence have mean cosine {cone.mean:.3f}, {cone.excess:+.3f} "
        f"({low:+.3f} to {high:+.3f}) against shuffled sentences; the paper's signs, real and "
        f"shuffled: {average.mean:.2f} and {average.shuffled_mean:.2f} to the sentence's average, "
        f"{tangents.mean:.2f} and {tangents.shuffled_mean:.2f} between tangents.",
        figures=geometry.to_dict(),
    )


def judge_distance(found: "ActionSimilarity", untrained: "ActionSimilarity") -> Finding:
    """Over random pairs, the distance must have the higher rank correlation with Eq. 3.3."""
    pairs, twin = found.random, untrained.random
    predicts = Verdict.CONFIRMED if pairs.by_distance > 0 else Verdict.NOT_REPRODUCED
    return Finding(
        every([predicts, within(pairs.advantage_interval, 0, math.inf)]),
        f"Eq. 3.3 has rank correlation {pairs.by_distance:.2f} with distance and "
        f"{pairs.by_cosine:.2f} with angle (untrained {twin.by_distance:.2f} and "
        f"{twin.by_cosine:.2f}); a line in the distance has R² {pairs.linear_fit():.2f}, or "
        f"{pairs.linear_fit(initial=True):.2f} on the initial state alone.",
        figures={"trained": found.to_dict(), "untrained": untrained.to_dict()},
    )
