"""The paper's §3.2 does not say whether it retrained from other initial states, or swapped them."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from rnnscope.claims import Context, Drawing, Finding, Verdict
from rnnscope.claims.rules import RETRAINING_NOISE, agreed, every, within
from rnnscope.studies.gru_grid.plan import ScoredGRU

from .experiment import gru_claim, trained, untrained

if TYPE_CHECKING:
    from liegroup.geometry import InitialStateEffect

_MATTERS = {
    Verdict.CONFIRMED: "The initial state hardly matters",
    Verdict.NOT_REPRODUCED: "The initial state matters",
    Verdict.INCONCLUSIVE: "It is open whether the initial state matters",
}
_HOW = {"retrained": "If the network is retrained", "swapped": "If its weights are kept"}


def judge_starts(right: Sequence[bool], **others: Mapping[str, Sequence[bool]]) -> Finding:
    """No start may move the accuracy as far as the paper's retraining. The readings must agree."""
    readings = {name: _judge_reading(name, right, starts) for name, starts in others.items()}
    verdict = agreed(one.verdict for one in readings.values())
    most = max(abs(start["change"]) for one in readings.values() for start in one.figures.values())
    return Finding(
        verdict,
        f"{_MATTERS[verdict]}: other starts move the accuracy by up to {100 * most:.1f} points, "
        f"and retraining alone moved the paper's by {100 * RETRAINING_NOISE:.1f}.",
        " ".join(one.summary for one in readings.values()),
        readings,
    )


def _judge_reading(
    reading: str, right: Sequence[bool], starts: Mapping[str, Sequence[bool]]
) -> Finding:
    from liegroup.statistics import mean, mean_interval

    verdicts, moves, figures = [], [], {}
    for name, other in starts.items():
        changes = [after - before for before, after in zip(right, other, strict=True)]
        low, high = interval = mean_interval(changes)
        verdicts.append(within(interval, -RETRAINING_NOISE, RETRAINING_NOISE))
        points = f"{100 * mean(changes):+z.1f}±{50 * (high - low):.1f} points"
        moves.append(f"by {points} when it starts from {name}")
        figures[name] = {"change": mean(changes), "interval": interval}
    summary = f"{_HOW[reading]}, the accuracy changes {', and '.join(moves)}."
    return Finding(every(verdicts), summary, figures=figures)


def _judge(context: Context) -> Finding:
    gru, twin, effect = context.shared(trained), context.shared(untrained), context.shared(_fading)
    retrained = {"zero": trained(context, "zero").right}
    finding = judge_starts(gru.right, retrained=retrained, swapped=_swapped(gru))
    control = judge_starts(twin.right, swapped=_swapped(twin))
    changed = f"Starting from zero changes {effect.starts['zero'].changed:.1%} of its predictions."
    return replace(
        finding,
        details=f"{finding.details} {changed}",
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


def _fading(context: Context) -> "InitialStateEffect":
    from liegroup import initial_state_effect

    gru = context.shared(trained)
    return initial_state_effect(*gru.inputs, readout=gru.model.head, seed=context.seed)


def _draw(context: Context, _: Finding) -> Drawing:
    from rnnscope.report import axioms, geometry

    return geometry.draw_initial_state(context.shared(_fading)), axioms.CAPTIONS["initial-state"]


CLAIMS = (
    gru_claim(
        id="initial-state",
        statement="§3.2: the network is insensitive to its initial state",
        formula="accuracy(h₀) ≈ accuracy(h₀′)",
        judge=_judge,
        figure=_draw,
    ),
)
