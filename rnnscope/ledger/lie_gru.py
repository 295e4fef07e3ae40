"""The small GRU on which the Lie paper's claims are judged, and those of its §3.2 and §4.4.

The GRU is trained afresh on the built-in corpus or on ``--data``. Each judge's docstring gives its
rule. In the seven tests, the untrained twin has fresh cell weights and reads the trained word
vectors. Elsewhere its word vectors are fresh too.
"""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from rnnscope import models
from rnnscope.claims import (
    RETRAINING_NOISE,
    Basis,
    Claim,
    Context,
    Finding,
    Topic,
    Verdict,
    agreed,
    every,
    level,
    within,
)
from rnnscope.corpora import Labelled, Split, load_labelled
from rnnscope.corpora.named.docstrings import BUILT_IN
from rnnscope.errors import UserError
from rnnscope.lazy import liegroup
from rnnscope.report.axioms import draw_cosines, draw_initial_state, draw_similarity
from rnnscope.studies.gru_grid.plan import ScoredGRU, train_gru
from rnnscope_core.results import Table

if TYPE_CHECKING:
    from liegroup.geometry.effects import ActionSimilarity, InitialStateEffect
    from liegroup.geometry.words import WordGeometry

# At m = 2n, m is large against n, as the paper's claims ask. The epochs and the rate were
# chosen on the validation part of tweets10.
_SIZES = {"m": 64, "n": 32}
_TRAINING = {"epochs": 3, "learning_rate": 0.01, "max_length": 64, "device": "cpu"}
_MIN_TEXTS = 100
_MAX_TEXTS = {"train": 25_000, "validation": 3_000, "test": 3_000}
_NEAR_PERPENDICULAR = math.cos(math.radians(75))
_MATTERS = {
    Verdict.CONFIRMED: "The initial state hardly matters",
    Verdict.NOT_REPRODUCED: "The initial state matters",
    Verdict.INCONCLUSIVE: "It is open whether the initial state matters",
}


def gru_claim(*, judge: Callable[[Context], Finding], **declared: Any) -> Claim:
    """Make a claim that ``judge`` settles, unless the GRU has learned nothing."""

    def check(context: Context) -> Finding:
        finding, model = judge(context), context.shared(_scores)
        figures = {**finding.figures, "model": model}
        if model["learned"]:
            return replace(finding, figures=figures)
        reason = "The network is not clearly better than guessing, so there is nothing to judge."
        return Finding(Verdict.INCONCLUSIVE, reason, figures=figures)

    return Claim(paper="liegroup", basis=Basis.EXPERIMENT, check=check, **declared)


CLAIMS = Topic(gru_claim)


def trained(context: Context, initial_state: str = "uniform") -> ScoredGRU:
    """Train on the run's corpus; the seed fixes the split, the first weights and the batches."""
    return train_gru(
        context.shared(_corpus)[1],
        {"n": _SIZES["n"], "seed": context.seed, "training": _TRAINING},
        embedding_size=_SIZES["m"],
        initial_state=initial_state,
        progress=lambda stage, done, total: context.progress(
            f"GRU from the {initial_state} state, {stage}", done, total
        ),
    )


def untrained(context: Context) -> ScoredGRU:
    """Return a network of the same shape and on the same texts, with every weight drawn afresh."""
    gru = context.shared(trained)
    with models.seeded(context.seed + 1):
        return replace(gru, model=models.GRUClassifier(**gru.model.config))


def described(context: Context) -> str:
    """Say which network the claims were judged on."""
    return (
        "The Lie paper's claims that need no study share one GRU with m = {m} and n = {n}, trained "
        "on {corpus}. It gets {accuracy:.0%} of {test_texts:,} test texts right, and guessing "
        "gets {guessing:.0%}."
    ).format(**context.shared(_scores))


def _corpus(context: Context) -> tuple[str, Split[Labelled]]:
    corpus = load_labelled(context.data, progress=context.progress)
    if len(corpus) < _MIN_TEXTS:
        raise UserError(
            f"training and testing the paper's GRU takes at least {_MIN_TEXTS} labelled texts; "
            f"got {corpus.description}"
        )
    split = corpus.split(seed=context.seed)
    parts = {
        part: getattr(split, part).sample(count, seed=context.seed)
        for part, count in _MAX_TEXTS.items()
    }
    return "the built-in corpus" if corpus.name == BUILT_IN else corpus.name, Split(**parts)


def _scores(context: Context) -> dict[str, Any]:
    gru, (corpus, split) = context.shared(trained), context.shared(_corpus)
    found = {"test_texts": len(split.test), "guessing": gru.guessing, **gru.scores()}
    return {"corpus": corpus, **_SIZES, "seed": context.seed, **found}


def _fading(context: Context) -> "InitialStateEffect":
    gru = context.shared(trained)
    return liegroup.initial_state_effect(*gru.inputs, readout=gru.model.head, seed=context.seed)


def _words(context: Context) -> list["WordGeometry"]:
    both = map(context.shared, (trained, untrained))
    return [liegroup.word_geometry(*gru.inputs[1:], seed=context.seed) for gru in both]


def _actions(context: Context) -> list["ActionSimilarity"]:
    both = map(context.shared, (trained, untrained))
    return [liegroup.action_similarity(*gru.inputs, seed=context.seed) for gru in both]


@CLAIMS.declare(
    "initial-state",
    "§3.2: the network is insensitive to its initial state",
    formula="accuracy(h₀) ≈ accuracy(h₀′)",
    figure=lambda context, _: draw_initial_state(context.shared(_fading)),
    exploratory="At first either retraining or swapping could confirm it. Now the two must agree, "
    "and the intervals allow for two swaps.",
)
def _initial_state(context: Context) -> Finding:
    gru, twin, effect = context.shared(trained), context.shared(untrained), context.shared(_fading)
    retrained = {"zero": trained(context, "zero").right}
    finding = judge_starts(gru.right, retrained=retrained, swapped=_swapped(gru))
    control = judge_starts(twin.right, swapped=_swapped(twin))
    return replace(
        finding,
        details=f"Swapping in zero changes {effect.starts['zero'].changed:.1%} of the predictions.",
        figures=effect.to_dict(),
        untrained_too=finding.verdict == control.verdict == Verdict.CONFIRMED,
    )


def _swapped(gru: ScoredGRU) -> dict[str, list[bool]]:
    """Score the same weights from two other initial states."""
    scored = {}
    for name, factor in {"zero": 0, "the opposite state": -1}.items():
        model = copy.deepcopy(gru.model)
        model.initial_state *= factor
        scored[name] = replace(gru, model=model).right
    return scored


def judge_starts(right: Sequence[bool], **others: Mapping[str, Sequence[bool]]) -> Finding:
    """No start may move the accuracy as far as retraining alone did in the paper.

    The paper does not say whether it retrained from other starts or swapped them in, so these
    readings must agree. Within a reading, any one start could decide.
    """
    readings, rows = {}, []
    for reading, starts in others.items():
        confidence, verdicts, figures = level(len(starts)), [], {}
        for start, other in starts.items():
            changes = [after - before for before, after in zip(right, other, strict=True)]
            change = sum(changes) / len(changes)
            low, high = interval = liegroup.statistics.mean_interval(changes, confidence)
            verdicts.append(within(interval, -RETRAINING_NOISE, RETRAINING_NOISE))
            figures[start] = {"change": change, "interval": interval}
            points = f"{100 * change:+z.1f}±{50 * (high - low):.1f}"
            rows.append((reading, start, points, f"{confidence:.1%}"))
        verdict = every(verdicts)
        readings[reading] = Finding(verdict, f"{_MATTERS[verdict]}.", figures=figures)
    verdict = agreed(one.verdict for one in readings.values())
    moves = [abs(start["change"]) for one in readings.values() for start in one.figures.values()]
    return Finding(
        verdict,
        f"{_MATTERS[verdict]}: other starts move the accuracy by up to {100 * max(moves):.1f} "
        f"points, and retraining alone moved the paper's by {100 * RETRAINING_NOISE:.1f}.",
        readings=readings,
        table=Table.of_numbers(("", "start", "change in points", "level"), rows, left=(0, 1)),
    )


@CLAIMS.declare(
    "cone-geometry",
    "§4.4: words of one sentence are near perpendicular, and occupy a cone",
    formula="cos(w₁, w₂) is small and positive within a sentence",
    figure=lambda context, _: draw_cosines(context.shared(_words)[0]),
    exploratory="The interval was widened, so that common phrases cannot pass for a cone.",
)
def _cone(context: Context) -> Finding:
    return judge_cone(*context.shared(_words))


def judge_cone(geometry: "WordGeometry", twin: "WordGeometry") -> Finding:
    """Words of a sentence must be within 15° of perpendicular, yet closer than shuffled ones."""

    def verdict(found: "WordGeometry") -> Verdict:
        if abs(found.cone.mean) < _NEAR_PERPENDICULAR:
            return within(found.cone.excess_interval, 0, math.inf)
        return Verdict.NOT_REPRODUCED

    pairs = {
        "two words of a sentence": geometry.cone,
        "the same, untrained": twin.cone,
        "a word and its sentence's average": geometry.cosines["word_to_sentence"],
        "one step between words and the next": geometry.cosines["adjacent_tangents"],
    }
    rows = []
    for name, one in pairs.items():
        low, high = one.excess_interval or (math.nan, math.nan)
        excess = f"{low:+z.3f} to {high:+z.3f}"
        rows.append((name, f"{one.mean:z.3f}", f"{one.shuffled_mean:z.3f}", excess))
    return Finding(
        verdict(geometry),
        f"Two words of a sentence meet at {_angle(geometry.cone.mean)}, and two words of a "
        f"shuffled sentence at {_angle(geometry.cone.shuffled_mean)}.",
        "The last two rows are the paper's signs of a cone. Any sentences show them, so they are "
        "not judged.",
        figures=geometry.to_dict(),
        untrained_too=verdict(geometry) == verdict(twin) == Verdict.CONFIRMED,
        table=Table.of_numbers(("mean cosine of", "real", "shuffled", "excess (95%)"), rows),
    )


def _angle(cosine: Any) -> str:
    return f"{math.degrees(math.acos(min(max(cosine, -1), 1))):.1f}°"


@CLAIMS.declare(
    "distance-predicts-action",
    "§4.4: two words' distance predicts how differently they act, better than their cosine",
    formula="|R_{w₁}h − R_{w₂}h| / |h| follows |w₁ − w₂| more closely than cos(w₁, w₂)",
    figure=lambda context, _: draw_similarity(context.shared(_actions)[0]),
)
def _distance(context: Context) -> Finding:
    return judge_distance(*context.shared(_actions))


def judge_distance(found: "ActionSimilarity", twin: "ActionSimilarity") -> Finding:
    """Over random pairs, the distance must have the higher rank correlation with Eq. 3.3."""

    def verdict(similarity: "ActionSimilarity") -> Verdict:
        if similarity.random.by_distance > 0:
            return within(similarity.random.advantage_interval, 0, math.inf)
        return Verdict.NOT_REPRODUCED

    pairs, both = found.random, (found.random, twin.random)
    measures = {
        "rank correlation with distance": [one.by_distance for one in both],
        "rank correlation with angle": [one.by_cosine for one in both],
        "R² of a straight line in distance": [one.linear_fit for one in both],
        "the same, on the initial state": [one.initial_linear_fit for one in both],
    }
    rows = [(name, f"{own:.2f}", f"{other:.2f}") for name, (own, other) in measures.items()]
    return Finding(
        verdict(found),
        f"How differently two words act has rank correlation {pairs.by_distance:.2f} with their "
        f"distance, and {pairs.by_cosine:.2f} with their angle.",
        figures={"trained": found.to_dict(), "untrained": twin.to_dict()},
        untrained_too=verdict(found) == verdict(twin) == Verdict.CONFIRMED,
        table=Table.of_numbers(("", "trained", "untrained"), rows),
    )
