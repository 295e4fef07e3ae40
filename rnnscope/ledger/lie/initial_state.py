"""The paper's §3.2 does not say whether it retrained from other initial states, or swapped them."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ..claim import Context, Finding
from .experiment import Experiment, on_corpus, train, trained
from .rules import RETRAINING_NOISE, either, every, within

if TYPE_CHECKING:
    from liegroup.geometry import InitialStateEffect


def initial_state(context: Context) -> Finding:
    experiment = context.shared(trained)
    finding = judge_starts(
        experiment.right(),
        retrained={"zero": train(context, "zero").right()},
        swapped={
            "zero": _scaled(experiment, 0).right(),
            "the opposite state": _scaled(experiment, -1).right(),
        },
    )
    effect = context.shared(fading)
    evidence = (
        f"{finding.evidence} Swapping in zero changes "
        f"{effect.starts['zero'].changed:.1%} of the predictions."
    )
    return on_corpus(context, replace(finding, evidence=evidence, figures=effect.to_dict()))


def fading(context: Context) -> "InitialStateEffect":
    """Follow the states from other starts, word by word."""
    from liegroup import initial_state_effect

    experiment = context.shared(trained)
    readout = experiment.model.head
    return initial_state_effect(*experiment.inputs, readout=readout, seed=context.seed)


def judge_starts(right: Sequence[bool], **others: Mapping[str, Sequence[bool]]) -> Finding:
    """A reading holds if each of its starts moves the accuracy less than the paper's retraining."""
    readings = {name: _judge_reading(name, right, starts) for name, starts in others.items()}
    return Finding(
        either(one.verdict for one in readings.values()),
        f"accuracy moves, in points, {'; '.join(one.evidence for one in readings.values())} "
        f"(retraining alone moved the paper's by {100 * RETRAINING_NOISE:.1f}).",
        readings,
    )


def _judge_reading(
    reading: str, right: Sequence[bool], starts: Mapping[str, Sequence[bool]]
) -> Finding:
    from liegroup.statistics import mean, mean_interval

    verdicts, cells, figures = [], [], {}
    for name, other in starts.items():
        changes = [after - before for before, after in zip(right, other, strict=True)]
        low, high = interval = mean_interval(changes)
        verdicts.append(within(interval, -RETRAINING_NOISE, RETRAINING_NOISE))
        cells.append(f"{100 * mean(changes):+.1f}±{50 * (high - low):.1f} from {name}")
        figures[name] = {"change": mean(changes), "interval": interval}
    return Finding(every(verdicts), f"{' and '.join(cells)} if {reading}", figures=figures)


def _scaled(experiment: Experiment, factor: float) -> Experiment:
    model = copy.deepcopy(experiment.model)
    model.initial_state *= factor
    return replace(experiment, model=model)
